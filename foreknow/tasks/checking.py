"""Checking a task against its grader.

An item's key is its accepted answer. Given as a reply, it must pass, and other items' keys must
not.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase as LETTERS

from foreknow.errors import ForeknowError
from foreknow.records import Attempt, Item
from foreknow.tasks.graders.quantities import read_quantity
from foreknow.tasks.graders.text import is_same_text
from foreknow.tasks.reading.choices import right_options

TOLERATED_SHARE = 1 / 20
"""The share of own keys that may fail, and of wrong replies that may pass."""
_SHOWN = 3
Pair = tuple[Item, Attempt]
Mark = Callable[[Sequence[Pair]], list[Attempt]]
"""Grades replies, as the run will."""


@dataclass(frozen=True)
class Replying:
    """The limits on a run's replies, by which a key is turned into the reply that a model could give."""

    style: str
    max_tokens: int | None = None
    """The length at which replies are cut, or None for replies that were made elsewhere."""

    def attempt(self, item: Item, key: str) -> Attempt:
        """Return the best reply that the style allows a model that knows this key."""
        if item.tests:
            return Attempt(item.id, key)
        if self.style == "reasoning":
            return Attempt(item.id, f"The answer is {key}")
        if self.max_tokens is None or item.turns or item.choices:
            return Attempt(item.id, key)
        line = key.strip().partition("\n")[0] if self.style in ("short", "choice") else key
        words = line.split()  # A word takes a token at least.
        if len(words) > self.max_tokens:
            return Attempt(item.id, " ".join(words[: self.max_tokens]), stop="length")
        return Attempt(item.id, line)


def keys_as_replies(item: Item) -> Sequence[str]:
    """Return the replies that an item's key says are right."""
    right = [LETTERS[index] for index in sorted(right_options(item)) if index < len(LETTERS)]
    return [", ".join(right)] if item.select_all and right else [*right, *item.answers]


def failing_own_key(items: Sequence[Item], replying: Replying, mark: Mark) -> list[Pair]:
    """Return the items none of whose keys passes, each with the graded reply that its first key makes."""
    keyed = [item for item in items if item.answers]
    firsts = mark([(item, replying.attempt(item, keys_as_replies(item)[0])) for item in keyed])
    failing = []
    for item, first in zip(keyed, firsts, strict=True):
        if first.success:
            continue
        others = mark([(item, replying.attempt(item, key)) for key in keys_as_replies(item)[1:]])
        if not any(attempt.success for attempt in others):
            failing.append((item, first))
    return failing


def wrong_replies(items: Sequence[Item], replying: Replying, count: int) -> list[Pair]:
    """Pair items with keys of other items that differ from their own. The choice is seeded."""
    keyed = [item for item in items if item.answers]
    rng, pairs = random.Random(0), {}
    for _ in range(min(5 * count, 10 * len(keyed) ** 2)):
        item, other = rng.choice(keyed), rng.choice(keyed)
        if item.choices:
            wrong = sorted(set(range(len(item.choices[: len(LETTERS)]))) - right_options(item))
            key = LETTERS[rng.choice(wrong)] if wrong else None
        else:
            key = None if _is_accepted(other.answers[0], item) else other.answers[0]
        if key is not None:
            pairs[item.id, key] = (item, replace(replying, max_tokens=None).attempt(item, key))
        if len(pairs) == count:
            break
    return list(pairs.values())


def _is_accepted(key: str, item: Item) -> bool:
    """Tell whether another item's key is just one of this item's, perhaps spelled another way."""
    value = read_quantity(key)
    for answer in item.answers:
        if key == answer or (not item.tests and is_same_text(answer, key)):
            return True
        own = read_quantity(answer)
        if value and own and value.equals(own) and not (value.unit and own.unit):
            return True
    return False


def check_own_keys(failing: Sequence[Pair], total: int, grader: str, fix: str) -> None:
    """Stop if more than one item in twenty fails its own key.

    Args:
        failing: What `failing_own_key` returned.
        total: How many items were tried.
        grader: The grader's name, for the message.
        fix: The advice with which the message ends.
    """
    if len(failing) <= TOLERATED_SHARE * total:
        return
    raise ForeknowError(
        f"The grader {grader} fails {len(failing)} of {total} items on their own answers, so it would fail right "
        f"replies too:\n{examples(failing)}\n{fix}"
    )


def passing_wrongly(pairs: Sequence[Pair], mark: Mark) -> list[Pair]:
    """Return the wrong replies that pass, if they are more than one in twenty, and otherwise none."""
    passing = [pair for pair, graded in zip(pairs, mark(pairs), strict=True) if graded.success]
    # In a small task, one key that holds another, as `Paris, France` holds `Paris`, shows nothing.
    is_too_many = len(passing) > TOLERATED_SHARE * len(pairs) and (len(passing) > 1 or len(pairs) == 1)
    return passing if is_too_many else []


def examples(pairs: Sequence[Pair]) -> str:
    """List a few items with their keys and the replies that were tried, a line each."""
    lines = []
    for item, attempt in pairs[:_SHOWN]:
        reason = f" ({attempt.reason})" if attempt.reason else ""
        lines.append(f"  item {item.id}: answer {item.answers[0]!r:.70}, reply {attempt.text!r:.70}{reason}")
    return "\n".join(lines)
