"""Which part of a reply is its answer."""

import re

from foreknow.records import Attempt
from foreknow.records.thinking import split_thinking

STATEMENT = re.compile(r"(?i)(?:\banswer\**\s*(?:is\b:?|should be\b|would be\b|[:=])|####|(?:^|\n)A:)[\s*]*(?=\S)")
_CORRECTION = re.compile(
    r"(?i)(?:[.,;!?\n\u2014…]|\s-)\s*(?:(?:but|oh|no|hmm)\b,?\s*)*"
    r"(?:actually|wait|sorry|i meant?|correction|on second thoughts?|scratch that|make that|no(?=,)|or rather)\b"
    r"[\s,:.!]*(?=\S)"
)
_CONFIRMATION = re.compile(r"(?i)(?:yes\b|(?:that|this|it)(?:'s| is) (?:right|correct)|let me \w+[^.]*\.?\s*$)")


def visible(attempt: Attempt) -> str:
    """The reply outside any thinking, less the last word if the token limit may have cut it in two."""
    text = split_thinking(attempt.text)[1]
    return text[:-200] + re.sub(r"[\w.,/-]*\w$", "", text[-200:]) if attempt.cut_off else text


def final_part(text: str) -> str:
    """A later answer replaces an earlier one: the text after the last correction or `the answer is`."""
    ends = [match.end() for match in STATEMENT.finditer(text)]
    ends += [m.end() for m in _CORRECTION.finditer(text) if not _CONFIRMATION.match(text, m.end())]
    return text[max(ends, default=0) :]


def without_echo(text: str, question: str) -> str:
    """Drop a word-for-word repeat of the question."""
    return (
        re.sub(re.escape(question.strip().rstrip("?.")) + "[?.]?", " ", text, flags=re.I) if " " in question else text
    )
