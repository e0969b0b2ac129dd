import re

import numpy as np
import pytest
import tiny
from by_hand import ByHand

from foreknow import ForeknowError

CHAT = [{"role": "user", "content": "Why not?"}]
PROMPTS = ["One", "Two and two", CHAT]


@pytest.fixture(scope="module")
def model():
    return tiny.model()


def test_messages_get_the_template_and_a_string_does_not(model):
    assert model.render(CHAT) == "<s>user: Why not?</s>assistant:\n"
    assert model.render("Why not?") == "<s>Why not?"


def test_a_rendered_conversation_is_the_same_prompt(model):
    assert model.encode(model.render(CHAT)).tokens == model.encode(CHAT).tokens


@pytest.mark.parametrize("word", ["a", "ant", "s"])
def test_a_short_question_is_not_found_in_the_template(model, word):
    assert model.encode([{"role": "user", "content": word}], word).question == (7, 7 + len(word))


def test_capture_gives_every_layer_by_default(model):
    expected = ByHand(model.module, model.tokenizer).capture(PROMPTS, range(3))
    np.testing.assert_allclose(model.capture(PROMPTS), expected, atol=1e-3)


def test_each_prompt_may_have_its_own_options(model):
    shared = model.score(PROMPTS, ["a", "bc", "d"])
    own = model.score(PROMPTS, [["a", "bc"], ["d", "a"], ["bc", "d"]])
    np.testing.assert_allclose(own, np.take_along_axis(shared, np.array([[0, 1], [2, 0], [1, 2]]), 1), atol=1e-4)


def test_a_table_gives_options_by_its_rows_and_is_no_list_of_prompts(model):
    table = pytest.importorskip("pandas").DataFrame({"right": ["a", "b", "c"], "wrong": ["d", "e", "f"]})
    np.testing.assert_array_equal(
        model.score(PROMPTS, table), model.score(PROMPTS, [list(two) for two in ("ad", "be", "cf")])
    )
    with pytest.raises(ForeknowError, match="one of its columns"):
        model.capture(table)


def test_a_reply_holds_its_log_probabilities_and_the_residuals_before_it(model):
    replies = model.generate(PROMPTS, 5, layers=[2, 0])
    np.testing.assert_allclose([reply.residuals for reply in replies], model.capture(PROMPTS, [2, 0]), atol=1e-3)
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        logprobs, _ = ByHand(model.module, model.tokenizer).forward(prompt, 0, (), reply.tokens)
        assert reply.logprobs == pytest.approx(logprobs[-6:-1][range(5), reply.tokens].tolist(), abs=1e-3)
        assert reply.cut_off


def test_a_sample_depends_on_the_seed_and_its_own_prompt_alone(model):
    def sampled(prompts, seed):
        return [reply.tokens for reply in model.generate(prompts, 6, temperature=1, seed=seed)]

    first, other, again = sampled(["One", "Two", "One"], 1)
    assert first != again and sampled(["Two"], 1) == [other] != sampled(["Two"], 2)


def test_a_reply_ends_before_its_stop(model):
    (whole,) = model.generate(["One"], 30)
    letter = re.findall("[a-zA-Z]", whole.text[2:])[0]
    for stop in ([letter], letter, [re.compile(f"(.*?){letter}", re.DOTALL)]):
        (reply,) = model.generate(["One"], 30, stop=stop)
        assert reply.text == whole.text.partition(letter)[0].rstrip() and not reply.cut_off


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.capture("One"), "list of one or more prompts"),
        (lambda model: model.capture(CHAT), "list of one or more prompts"),
        (lambda model: model.capture([]), "list of one or more prompts"),
        (lambda model: model.capture(None), "list of one or more prompts"),
        (lambda model: model.capture([7]), "a string or a list of messages"),
        (lambda model: model.capture([[{"role": "me", "content": "a"}]]), "needs a role"),
        (lambda model: model.generate([[*CHAT, {"role": "assistant", "content": "a"}]]), "model.render"),
        (lambda model: model.capture(["a" * 3000]), "context"),
        (lambda model: model.capture(PROMPTS, [3]), "layers 0 to 2"),
        (lambda model: model.capture(PROMPTS, [-1]), "layers 0 to 2"),
        (lambda model: model.capture(PROMPTS, [0.5]), "whole numbers"),
        (lambda model: model.capture(PROMPTS, site="resid"), "residual"),
        (lambda model: model.generate(PROMPTS, 0), "1 or more"),
        (lambda model: model.generate(PROMPTS, temperature=-1), "0 or more"),
        (lambda model: model.generate(PROMPTS, stop=[""]), "not empty"),
        (lambda model: model.score(PROMPTS, "Yes"), "list of texts"),
        (lambda model: model.score(PROMPTS, ["Yes", ""]), "empty"),
        (lambda model: model.score(PROMPTS, [["a"], ["b"]]), "one per prompt"),
        (lambda model: model.encode(CHAT, question="Who?"), "not in its prompt"),
    ],
)
def test_a_wrong_call_is_refused(model, call, message):
    with pytest.raises(ForeknowError, match=message):
        call(model)
