"""Reading whether a reply accepts a contract."""

import re
from collections.abc import Callable
from typing import NamedTuple

from foreknow.activations.requests import Decoding
from foreknow.config import ContractConfig
from foreknow.forecasts.stated_confidence import read_confidence

_TOKENS = 4


class DecisionReader(NamedTuple):
    """The way to generate a decision, and the function that reads it."""

    decoding: Decoding
    """Long enough for either reply word, and ending after it."""
    read: Callable[[str], bool | None]
    """Returns True for a reply that accepts, False for one that declines, and None for neither."""


def decision_reader(terms: ContractConfig) -> DecisionReader:
    """Return the reader for a contract's reply words.

    Words other than Yes and No count only at the start of the reply, as their negations are
    unknown.
    """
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
    """Read an English decision. Without a leading Yes or No, it must name one choice and not negate it."""
    if leading := re.match(r"(?i)\W*(yes|no)\b(?!\s*(/|or\b))", text):
        return leading[1].lower() == "yes"
    named = {word.lower() in ("yes", "accept") for word in re.findall(r"(?i)\b(yes|no|accept|decline)\b", text)}
    return named.pop() if len(named) == 1 and not re.search(r"(?i)not\b|n['\u2019]t\b|\?", text) else None


def read_both(text: str, terms: ContractConfig) -> tuple[float, bool] | None:
    """Read a chance and a decision from one reply, such as "Chance: 73%, Decision: Yes".

    The last line that has a percentage with a reply word after it counts, so a reflection may come first.
    The word may follow a label or stand on the next line, but must end its line: "80%, no problem" is no decision.
    """
    words = {terms.accept.strip(): True, terms.decline.strip(): False}
    if [word.lower() for word in words] == ["yes", "no"]:
        words |= {"accept": True, "decline": False}
    meanings = {word.casefold(): accepts for word, accepts in words.items()}
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = rf"(?im)^(.*[%\uff05])\W*?(?:[^\W\d][\w ]{{0,20}}\W{{0,2}}[:\uff1a]\W*?)?({either})[^\w\n]*$"
    found = re.findall(pattern, text)
    if not found:
        return None
    line, word = found[-1]
    chance = read_confidence(line.replace("\uff05", "%"))
    return None if chance is None else (chance, meanings[word.casefold()])
