"""Asking for a percentage in a conversation, and reading one."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from foreknow.activations import Intervention, Reply
from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding, Turns
from foreknow.forecasts.styles import STOP

Key = TypeVar("Key", bound=Hashable)

PERCENTAGE = Decoding(10, stop=(r"(?s)(.*?%)", *STOP["short"]))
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
class Stated:
    value: Any
    """None when no reply could be read."""
    reply: Reply
    """The last reply, with the activations of the first ask."""
    asks: int


def ask_until_read(
    conversations: Conversations,
    turns: Mapping[Key, Turns],
    decoding: Decoding = PERCENTAGE,
    read: Callable[[str], Any] = read_percentage,
    stricter: Sequence[str] = STRICTER,
    *,
    capture: bool = False,
    interventions: Sequence[Intervention] = (),
) -> dict[Key, Stated]:
    """Ask, and where the reply cannot be read, ask afresh with each stricter wording in turn."""
    replies = conversations.reply(turns, decoding, capture=capture, interventions=interventions)
    found = {key: Stated(read(reply.text), reply, 1) for key, reply in replies.items()}
    for addition in stricter:
        again = {key: ending_with(turns[key], addition) for key, stated in found.items() if stated.value is None}
        for key, reply in conversations.reply(again, decoding, interventions=interventions, aside=True).items():
            first = found[key]
            found[key] = Stated(read(reply.text), replace(reply, activations=first.reply.activations), first.asks + 1)
    return found


def ending_with(turns: Turns, addition: str) -> Turns:
    """The conversation with some text added to its last turn."""
    role, text = turns[-1]
    return [*turns[:-1], (role, text + addition)]
