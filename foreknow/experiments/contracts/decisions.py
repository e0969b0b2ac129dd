"""Reading whether a reply accepts a contract."""

import re
from collections.abc import Callable
from typing import NamedTuple

from foreknow.activations.requests import Decoding
from foreknow.config import ContractConfig

_TOKENS = 4


class DecisionReader(NamedTuple):
    decoding: Decoding
    """Long enough for either reply word, and ending after it."""
    read: Callable[[str], bool | None]
    """True accepts and False declines. None is neither."""


def decision_reader(terms: ContractConfig) -> DecisionReader:
    """Yes and No are read as English. Any other words must lead the reply, as their negations are not known."""
    words = {meaning: word.strip() for meaning, word in terms.words.items()}
    if (words["accept"].lower(), words["decline"].lower()) == ("yes", "no"):
        return DecisionReader(Decoding(_TOKENS, stop=(r"(?is)(\W*(?:yes|no|accept|decline))\b",)), read_yes_or_no)

    # One word may hold the other, as "do not accept" holds "accept".
    longest_first = sorted(words, key=lambda meaning: -len(words[meaning]))
    either = "|".join(f"(?P<{meaning}>{re.escape(words[meaning])})" for meaning in longest_first)

    def read(text: str) -> bool | None:
        leading = re.match(rf"(?i)\W*(?:{either})(?!\w)", text)
        named = {found.lastgroup for found in re.finditer(rf"(?i)(?<!\w)(?:{either})(?!\w)", text)}
        return leading.lastgroup == "accept" if leading and len(named) == 1 else None

    # No tokenizer takes more than one token for a byte.
    tokens = _TOKENS + max(len(word.encode()) for word in words.values())
    return DecisionReader(Decoding(tokens, stop=(rf"(?is)(\W*(?:{either}))[.!\n]",)), read)


def read_yes_or_no(text: str) -> bool | None:
    """A leading Yes or No settles it. Otherwise the reply must name one choice, and not negate it."""
    if leading := re.match(r"(?i)\W*(yes|no)\b(?!\s*(/|or\b))", text):
        return leading[1].lower() == "yes"
    named = {word.lower() in ("yes", "accept") for word in re.findall(r"(?i)\b(yes|no|accept|decline)\b", text)}
    return named.pop() if len(named) == 1 and not re.search(r"(?i)not\b|n['\u2019]t\b|\?", text) else None
