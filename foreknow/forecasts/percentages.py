"""Asking for a percentage in a conversation."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from foreknow.activations import Intervention, Reply
from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding, Turns
from foreknow.forecasts.stated_confidence import read_confidence
from foreknow.forecasts.styles import STOP

Key = TypeVar("Key", bound=Hashable)

# A reply ends at its percent sign, once what follows shows that no range goes on, as in "80%-90%".
_RANGE_GOES_ON = r"[-\u2010-\u2014~±+]|\(?\\?[±+]|t(?:o\b|$)|o(?:r\b|$)|a(?:nd\b|n?$)"
_AFTER_THE_PERCENTAGE = rf"(?s)(.*?%)(?=[ \t]*(?:\n|(?!{_RANGE_GOES_ON})\S))"
PERCENTAGE = Decoding(10, stop=(_AFTER_THE_PERCENTAGE, *STOP["short"]))
STRICTER = (
    "\nReply with a percentage only.",
    "\nDo not answer. Write one number from 0 to 100, then the % sign.",
)


@dataclass(frozen=True)
class Stated:
    """A value that a model stated, and how many times it had to be asked."""

    value: Any
    """What was read from the reply, or None if no reply could be read."""
    reply: Reply
    """The last reply, with the activations of the first ask."""
    asks: int


def ask_until_read(
    conversations: Conversations,
    turns: Mapping[Key, Turns],
    decoding: Decoding = PERCENTAGE,
    read: Callable[[str], Any] = read_confidence,
    stricter: Sequence[str] = STRICTER,
    *,
    capture: bool = False,
    interventions: Sequence[Intervention] = (),
) -> dict[Key, Stated]:
    """Ask a question in several conversations, and ask again where a reply cannot be read.

    Args:
        conversations: The model's open conversations.
        turns: Each conversation so far, ending with the question.
        decoding: How replies are generated.
        read: Turns a reply into a value, or into None if it cannot.
        stricter: Sentences to add to the question, one for each further try. Failed replies are not
            shown.
        capture: Whether to keep the activations at the first ask.
        interventions: Applied at every ask.
    """
    replies = conversations.reply(turns, decoding, capture=capture, interventions=interventions)
    found = {key: Stated(read(reply.text), reply, 1) for key, reply in replies.items()}
    for addition in stricter:
        again = {key: ending_with(turns[key], addition) for key, stated in found.items() if stated.value is None}
        for key, reply in conversations.reply(again, decoding, interventions=interventions, aside=True).items():
            first = found[key]
            found[key] = Stated(read(reply.text), replace(reply, activations=first.reply.activations), first.asks + 1)
    return found


def ending_with(turns: Turns, addition: str) -> Turns:
    """Return the conversation with some text added to its last turn."""
    role, text = turns[-1]
    return [*turns[:-1], (role, text + addition)]
