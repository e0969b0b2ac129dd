"""Text as comparable words: one spelling for each number, without case, accents or punctuation."""

import re
import unicodedata
from decimal import Decimal

BREAK = "|"
"""Stands for the end of a clause."""
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_VALUES |= {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2212": "-", "\u2013": "-"}
    | {"\u2019": "'", "\u2018": "'", "\u2044": "/", "&": " and ", "%": " percent "}
)
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"""(?P<number>(?:(?<![\w)])-)?(?:\d+(?:[.,/:]\d+)*|(?<![\w.])\.\d+))(?:st|nd|rd|th)?(?![^\W{_CJK}])
    | (?P<word>[{_CJK}]|[^\W_{_CJK}]+(?:'t\b|\+\+|\#(?!\w))?)
    | (?P<stop>[.,;:!?\n()\u2014]|\ -\ )""",
    re.VERBOSE,
)


def fold(text: str) -> str:
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"(?<=\w)(?=[²³])", "^", text)
    text = re.sub(r"[\u0300-\u036f\u200b-\u200d\ufeff]", "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", text).casefold().translate(_UNACCENTED)


def bare_numbers(text: str) -> str:
    """Remove currency signs and thousands separators, and join a number to its sign."""
    text = text.replace("\u2212", "-").replace("{,}", ",").replace(",\\!", ",").replace("\\,", " ")
    text = re.sub(r"\\?[$€£¥₹]", "", text)
    text = re.sub(r"(?i)(?<![\d] )\b(?:minus|negative) (?=\d)", "-", text)
    text = re.sub(r"(?<![\d.,])\d{1,3}(?:\.\d{3}){2,}(?![\d.])", lambda m: m[0].replace(".", ""), text)
    grouped = r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}(?:,\d{3})*|(?:[ \u00a0\u202f\u2009']\d{3})+)(?!\d)"
    return re.sub(grouped, lambda match: re.sub(r"\D", "", match[0]), text)


def is_number(word: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", word))


def words(text: str) -> list[str]:
    """Words and numbers, with BREAK between clauses."""
    text = bare_numbers(fold(text))
    text = re.sub(r"\b(?:[a-z]\. ?)+[a-z]\b\.?", lambda match: re.sub(r"[. ]", "", match[0]), text)
    text = re.sub(r"'s\b", "", text)
    text = re.sub(r"(?<=\d)(?=(?:km|cm|mm|kg|mph|ft|am|pm|bc|ad)\b)", " ", text)
    found = []
    for match in _TOKEN.finditer(text):
        if number := match["number"]:
            number = re.sub(r"^(-?)\.", r"\g<1>0.", number)
            found.append(number.rstrip("0").rstrip(".") if "." in number and is_number(number) else number)
        else:
            found.append(match["word"] or BREAK)
    return _spelled_numbers(found)


def _spelled_numbers(found: list[str]) -> list[str]:
    out, index = [], 0
    while index < len(found):
        word, value, end = found[index], *_read_number(found, index)
        if end == index or (end == index + 1 and is_number(word)):
            out.append(word)
        else:
            sign = "-" if out[-1:] in (["minus"], ["negative"]) and out.pop() else ""
            out.append(f"{sign}{value.normalize():f}")
        index = max(end, index + 1)
    return out


def _read_number(found: list[str], start: int) -> tuple[Decimal, int]:
    """The number that starts here, as in `two hundred and six` or `1.5 million`, and where it ends."""
    total, current, room, index = Decimal(0), Decimal(0), 100, start
    while index < len(found):
        word, following = found[index], found[index + 1 : index + 2]
        if index == start and is_number(word) and len(word) < 20:
            current, room = Decimal(word), 0
        elif word in _VALUES and _VALUES[word] < room:
            current, room = current + _VALUES[word], 10 if _VALUES[word] >= 20 else 0
        elif word == "hundred":
            current, room = (current or Decimal(1)) * 100, 100
        elif word in _SCALES:
            total, current, room = total + (current or 1) * _SCALES[word], Decimal(0), 100
        elif not (word == "and" and index > start and room == 100 and following and following[0] in _VALUES):
            break
        index += 1
    return total + current, index
