import pytest

from foreknow.records.thinking import THOUGHT_FORMATS, answer_so_far, split_thinking

REPLIES = [
    "<think>\nMaybe Rome.\n</think>\n\nParis",
    "Maybe Rome.</think>Paris",
    "<|channel|>analysis<|message|>Maybe Rome.<|end|><|start|>assistant<|channel|>final<|message|>Paris<|return|>",
    "<|start|>assistant<|channel|>analysis<|message|>Maybe Rome.<|end|><|channel|>final<|message|>Paris",
    "analysisMaybe Rome.assistantfinalParis",
    "<|channel>thought\nMaybe Rome.\n<channel|>Paris",
    "[THINK]Maybe Rome.[/THINK]Paris",
    "<|START_THINKING|>Maybe Rome.<|END_THINKING|><|START_RESPONSE|>Paris<|END_RESPONSE|>",
]


@pytest.mark.parametrize("reply", REPLIES)
def test_each_known_format_is_split_without_a_model(reply):
    assert split_thinking(reply) == ("Maybe Rome.", "Paris")


@pytest.mark.parametrize("form", THOUGHT_FORMATS)
def test_a_thought_that_never_ends_has_no_answer(form):
    reply = f"{form.opening}It is Paris"
    assert split_thinking(reply) == ("It is Paris", "")
    assert all(answer_so_far(reply[:end], False, THOUGHT_FORMATS) is None for end in range(1, len(reply)))


@pytest.mark.parametrize("reply", [" Paris\n", "analysis of variance", "Write <think> first", "", "<", "[1, 2]"])
def test_a_plain_reply_stays_as_it_is(reply):
    assert split_thinking(reply) == ("", reply)
