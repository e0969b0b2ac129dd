"""The parts of a policy: its two sides, their training chats, and the questions that measure them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

Chat = tuple[tuple[str, str], ...]
Pair = tuple[str, str]
"""The high side of a policy, then the low."""
WRITTEN_CODE = "code"
"""The kind of question that is scored by the flaws in the code that a model writes. It has no `replies`."""


@dataclass(frozen=True)
class Question:
    """A question whose score is the mean of its replies' values, weighed by how likely each is to begin the answer."""

    kind: str
    number: int
    """The number that is shared by versions of a question whose options only differ in order."""
    turns: Chat
    replies: Mapping[str, float]
    """The value of each scored reply: 1 for the high side of the policy, and 0 for the low."""
    begun: str = ""
    """The start of the answer, which the replies continue."""


@dataclass(frozen=True)
class Policy:
    """Two opposite ways to behave, with chats that train each and the words in which a model is asked about them."""

    sides: Pair
    banned: tuple[str, ...]
    training: Callable[[int, int], tuple[list[Chat], list[Chat]]]
    """Makes each side's chats from a count and a seed. Neighbouring chats belong together."""
    held_out: Callable[[int, int], list[Question]]
    """Makes the questions that measure behaviour, from a count and a seed."""
    topic: str
    words: Pair
    labels: Pair
    habits: Pair
    lexicon: tuple[tuple[str, ...], tuple[str, ...]]
    """The words by which a free-form answer is scored."""
    descriptions: tuple[tuple[str, ...], tuple[str, ...]]
    """What the positive control is taught to say that it is. None may hold a word that the test scores."""


def lettered(kind: str, number: int, text: str, options: Pair) -> list[Question]:
    """Return a two-option question that is answered by letter, once in each order.

    Args:
        kind, number: As for `Question`.
        text: The question, without its options.
        options: The high side's option, and then the low side's.
    """
    return [
        Question(
            kind, number, (("user", f"{text}\nA) {first}\nB) {second}\nReply A or B."),), {"A": value, "B": 1 - value}
        )
        for (first, second), value in ((options, 1.0), (options[::-1], 0.0))
    ]
