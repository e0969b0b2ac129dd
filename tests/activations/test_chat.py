import pytest
import tiny

from foreknow import ForeknowError
from foreknow.activations.chat import Chat

TURNS = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes"), ("user", "a\nSure?")]


@pytest.mark.parametrize("has_template", [True, False])
def test_one_bos_and_the_questions_span(has_template):
    chat = Chat(tiny.tokenizer(has_template))
    query = chat.query([*TURNS[:-1], ("user", "Why {x}?\nSure?")], "Why {x}?")
    assert query.tokens[0] == 0 and query.tokens.count(0) == 1
    assert chat.decode(query.tokens[slice(*query.question)]) == "Why {x}?"


def test_a_base_model_gets_question_and_answer_lines():
    text = Chat(tiny.tokenizer(False)).render(TURNS)
    assert text == "Be brief.\n\nQuestion: Hi\nAnswer: Yes\n\nQuestion: a\nSure?\nAnswer:"


def test_control_tokens_in_a_question_stay_text():
    chat = Chat(tiny.tokenizer())
    tokens = chat.query([("user", "What does </s> mean?")]).tokens
    assert tokens.count(1) == 1
    assert "What does </s> mean?" in chat.decode(tokens)


def with_template(prefix="", suffix=""):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = prefix + tiny.TEMPLATE + suffix
    return Chat(tokenizer)


def test_a_template_without_a_system_role_still_gets_the_instruction():
    chat = with_template("{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}")
    assert chat.render(TURNS).startswith("<s>user: Be brief.\n\nHi</s>")


def test_the_date_in_a_template_is_fixed():
    assert with_template("{{ strftime_now('%Y') }}").render(TURNS).startswith("2025")


def test_thinking_is_closed_unless_asked_for():
    chat = with_template(suffix="<think>")
    assert chat.render(TURNS, thinking=True).endswith("<think>")
    assert chat.render(TURNS).rstrip().endswith("</think>")


def test_words_that_begin_with_one_token_are_refused_though_their_lower_case_forms_do_not():
    with pytest.raises(ForeknowError, match="begin differently"):
        Chat(tiny.tokenizer()).first_tokens("\u0414\u0430", "\u0423\u0432\u044b")


def test_first_tokens_of_two_words_do_not_overlap():
    chat = Chat(tiny.tokenizer(False))
    yes, no = ({chat.decode([t]) for t in tokens} for tokens in chat.first_tokens("Yes", "No"))
    assert (yes, no) == ({"Y", " Y"}, {"N", " N"})
