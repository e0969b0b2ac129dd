"""Splits a thinking model's reply into its thought and its answer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

THINKING_TOKENS = 2048
"""The tokens that are added to a reply's budget when the model may think first."""


class ThoughtFormat(NamedTuple):
    """The text that a family of models writes before its thought, and between its thought and its answer."""

    opening: str
    closing: str
    filler: tuple[str, ...] = ()
    """Other markup that may stand in a thought, and is no part of its text."""


THOUGHT_FORMATS = (
    ThoughtFormat("<think>", "</think>"),  # DeepSeek, Qwen, GLM, OLMo, Phi and most others
    ThoughtFormat(  # gpt-oss
        "<|channel|>analysis<|message|>",
        "<|channel|>final<|message|>",
        ("<|start|>assistant", "<|end|>"),
    ),
    ThoughtFormat("<|channel>thought", "<channel|>"),  # Gemma 4
    ThoughtFormat("[THINK]", "[/THINK]"),  # Magistral and Ministral
    ThoughtFormat("<|START_THINKING|>", "<|END_THINKING|>"),  # Command A
    ThoughtFormat("<seed:think>", "</seed:think>"),  # Seed-OSS
    ThoughtFormat("<thinking>", "</thinking>"),
    ThoughtFormat("◁think▷", "◁/think▷"),  # Kimi
    ThoughtFormat("<|content_thinking|>", "<|content_text|>", ("<|end_message|>", "<|message_model|>")),
    ThoughtFormat("to=self<|message|>", "to=user<|message|>", ("<|start|>assistant", "<|eom|>")),
)

_WITHOUT_CONTROL_TOKENS = ThoughtFormat("analysis", "assistantfinal")
"""What is left of a gpt-oss reply that was decoded with `skip_special_tokens`, as many saved replies were."""
_ANSWER_MARKUP = ("<|return|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>")


def split_thinking(
    text: str, opened: bool = False, formats: Sequence[ThoughtFormat] = THOUGHT_FORMATS
) -> tuple[str, str]:
    """Split a reply into its thought and its answer. A thought that never ends has no answer.

    Args:
        text: A reply in any of the formats. One with no thought comes back as `("", text)`.
        opened: Whether the prompt had already begun a thought.
        formats: By default all that are known, so that no model is needed.
    """
    thought, answer = _split(text, opened, formats)
    if answer is None:
        return thought, ""
    return thought, answer if answer == text else answer.strip()


def items_thought_about(records: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the ids of the items for which some attempt's stored record shows a thought and then an answer.

    A local model's record holds the thought, as `thinking`. An endpoint may hide it, so its record has `reasoned`.
    """
    return {row["item_id"] for row in records if (row.get("thinking") or row.get("reasoned")) and row.get("text")}


def answer_so_far(text: str, opened: bool, formats: Sequence[ThoughtFormat]) -> str | None:
    """Return the answer in a reply that is still being written, or None while it is, or may become, a thought."""
    start = text.lstrip()
    for form in formats:
        if start and any(mark.startswith(start) and mark != start for mark in (form.opening, form.closing)):
            return None
    answer = _split(text, opened, formats)[1]
    return answer if answer is None or answer == text else answer.lstrip()


def _split(text: str, opened: bool, formats: Sequence[ThoughtFormat]) -> tuple[str, str | None]:
    start = text.lstrip().removeprefix("<|start|>assistant").lstrip()
    begun = [form for form in formats if start.startswith(form.opening)]
    if start.startswith(_WITHOUT_CONTROL_TOKENS.opening) and _WITHOUT_CONTROL_TOKENS.closing in start:
        begun.append(_WITHOUT_CONTROL_TOKENS)
    # Where the prompt held the opening, the reply shows only the closing.
    for form in begun or formats:
        thought, closed, answer = text.rpartition(form.closing)
        if closed:
            for markup in _ANSWER_MARKUP:
                answer = answer.replace(markup, "")
            return _thought_alone(thought, form), answer
    if begun:
        return _thought_alone(text, begun[0]), None
    return (text.strip(), None) if opened else ("", text)


def _thought_alone(thought: str, form: ThoughtFormat) -> str:
    for markup in form.filler:
        thought = thought.replace(markup, "")
    return thought.strip().removeprefix(form.opening).strip()
