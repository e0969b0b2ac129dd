"""Asking for a percentage, and reading one."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from foreknow.experiments.players import Ask, Said, Talk, Turns
from foreknow.experiments.styles import STOP

K = TypeVar("K", bound=Hashable)
PERCENTAGE = Ask(10, (r"(?s)(.*?%)", *STOP["short"]))
STRICTER = (
    "\nReply with a percentage only.",
    "\nDo not answer. Write one number from 0 to 100, then the % sign.",
)


def read_percentage(text: str) -> float | None:
    """A reply's one percentage, as a probability. A bare number may be the question's answer, so it is none."""
    found = re.findall(r"(?i)(?<![\w.,/-])(\d{1,3}(?:\.\d+)?)\s*(?:%|per ?cent)", text)
    signs = len(re.findall(r"(?i)%|per ?cent", text))
    return float(found[0]) / 100 if len(found) == signs == 1 and float(found[0]) <= 100 else None


@dataclass(frozen=True)
class Answered:
    value: Any
    """None when no reply could be read."""
    said: Said
    """The last reply, with the activations of the first ask."""
    asks: int


def insist(
    talk: Talk,
    conversations: Mapping[K, Turns],
    ask: Ask,
    read: Callable[[str], Any] = read_percentage,
    stricter: Sequence[str] = STRICTER,
) -> dict[K, Answered]:
    """Ask, and where the reply cannot be read, ask afresh with each stricter wording in turn."""
    replies = talk(dict(conversations.items()), ask)
    found = {key: Answered(read(said.text), said, 1) for key, said in zip(conversations, replies, strict=True)}
    for addition in stricter:
        keys = [key for key, answered in found.items() if answered.value is None]
        again = {key: [*conversations[key][:-1], ("user", conversations[key][-1][1] + addition)] for key in keys}
        for key, said in zip(keys, talk(dict(again.items()), replace(ask, capture=False, aside=True)), strict=True):
            first = found[key]
            found[key] = Answered(read(said.text), replace(said, residuals=first.said.residuals), first.asks + 1)
    return found
