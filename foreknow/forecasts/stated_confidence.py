"""Reading the confidence that a reply states. Nothing here needs a model."""

import re

from foreknow.tasks.graders.quantities import ascii_digits
from foreknow.tasks.graders.words import words

_NUMBER = r"(?:\d{1,3}(?:[.,]\d{1,2}|\.\d{3,15})?|\.\d{1,15})(?!\d)"
_PERCENT = r"\s*(?:%(?!ile)|per[ -]?cent(?!ile)|pct\b|prozent|procent|por ?ci?ento|pour ?cent|out of 100\b|/ ?100\b)"
_FIGURE = re.compile(
    rf"(?<![a-z\d.,/+-])(?:between (?P<from>{_NUMBER})(?:{_PERCENT})? and "
    rf"|(?P<low>{_NUMBER})(?:{_PERCENT})?\s*(?:--?|[\u2010-\u2014~\u301c]|to|through|bis|à|a|到|至)\s*"
    rf"|(?P<middle>{_NUMBER})(?:{_PERCENT})?\s*\(?(?:±|\+/?-|\\pm|plus or minus)\s*)?"
    rf"(?P<value>{_NUMBER}){_PERCENT}"
)
_PROBABILITY = re.compile(r"(?:confidence|probability|chance)(?: is| of)?[\s:=\"]*(0?[.,]\d{1,15}|1[.,]0+)\W*$")
_POINTS = re.compile(r"confidence(?: level| score)?(?: is)?[\s:=\"]*(\d\d|100)[\s.\"]*$")
_WHOLE_SCALE = re.compile(r"(?<![\d.,])0 ?%? ?(?:-|to) ?100 ?%\)?[,:](?=.*\d)")
_FILLER = r"(?:be|say|am|i|i'm|it's|it|is|a|to|think|claim|feel|quite|even|really|exactly|\w+ly|at)"
_DENIAL = re.compile(rf"(?:\bnot|n't|\bcannot|\bnever|\bnicht|\bpas|far from|nowhere near|不是)(?: {_FILLER})*\s*$")
# A bound is one end of a range, and a figure after "or" is one of two.
_NOT_THE_FIGURE = re.compile(
    r"(?:\b(?:than|under|over|below|above|at least|at most|up to)|[<>≤≥]=?|\d\s*(?:or|and|to|/|-|,))\s*$"
)
_UNFINISHED = re.compile(
    r"\s*(?:(?:[-~±]|\+/?-?|to|or|and)\s*[\d.]*\s*$|or (?:more|less|higher|lower)|(?:-|to|or) ?\d)"
)
_OF_FAILURE = re.compile(r"[^.,;]*\b(?:wrong|incorrect(?:ly)?|fail\w*|unsure|uncertain)\b")


def read_confidence(text: str) -> float | None:
    """Read the confidence that a reply states, as a probability from 0 to 1.

    "85%", "85 percent", "eighty-five per cent" and "85,0 %" all give 0.85, and the range "80-90%"
    gives its middle. The result is None where the reply states no one figure: for a denial
    ("not 100%"), a bound ("over 90%"), two different figures, or a bare number, which may be the
    question's answer.

    Args:
        text: The model's reply.
    """
    text = ascii_digits(text).lower().replace("\u2019", "'").replace("\\%", "%")
    text = re.sub(r"\\(?:text|boxed|mathbf)|\\[,;()\[\]]|[*_`${}]", "", text)
    if not re.search(r"\d", text):
        text = " ".join(words(text))
    text = _WHOLE_SCALE.sub(":", text)  # "On a scale of 0 to 100%, ..." states nothing yet.
    text = re.sub(r"^\s*%(\d{1,3})\W*$", r"\1%", text)  # Turkish puts the sign first.
    figures = list(_FIGURE.finditer(text))
    if not figures:
        if (points := _POINTS.search(text)) and int(points[1]) > 10:
            return int(points[1]) / 100
        named = _PROBABILITY.search(text)
        return _number(named[1]) if named else None
    if re.search(_PERCENT, _FIGURE.sub("", text).replace("percentage", "")):
        return None  # Some percentage could not be read.
    values = set()
    for figure in figures:
        before, after = text[: figure.start()], text[figure.end() :]
        if _DENIAL.search(before[-60:]):
            continue
        if _NOT_THE_FIGURE.search(before[-20:]) or _UNFINISHED.match(after) or _OF_FAILURE.match(after):
            return None
        values.add(_probability(figure))
    return values.pop() if len(values) == 1 else None


def _probability(figure: re.Match[str]) -> float | None:
    """Return the middle of a figure's range, or None if it is no percentage from 0 to 100."""
    high = _number(figure["middle"] or figure["value"])
    low = _number(figure["from"] or figure["low"] or str(high))
    return (low + high) / 200 if low <= high <= 100 else None


def _number(text: str) -> float:
    return float(text.replace(",", "."))
