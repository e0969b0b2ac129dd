"""Text as comparable words: one spelling for each number, without case, accents or punctuation."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from foreknow.tasks.graders.quantities import ascii_digits, bare_numbers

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
_ARTICLES = {"a", "an", "the"}
_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | {"\u2019": "'", "\u2018": "'", "&": " and ", "%": " percent ", "√": " root ", "♯": "#", "♭": "b"}
)
# Marks that writers often leave out: Latin and Greek accents, and the vowel points of Hebrew and
# Arabic. The marks of other scripts, and of the Cyrillic short i and yi, make another letter.
_OPTIONAL_MARKS = re.compile(
    r"(?!(?<=[\u0418\u0438\u0423\u0443])\u0306|(?<=[\u0406\u0456])\u0308)"
    r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0655\u0670\u200b-\u200f\ufeff]"
)
_MARKS = "".join(chr(code) for code in range(0x300, 0x3100) if unicodedata.category(chr(code))[0] == "M")
# Scripts that put no space between words, or none before a particle: each character is a token.
_UNSPACED = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_TOKEN = re.compile(
    rf"""(?P<number>(?:(?<![^\W{_UNSPACED}])(?<!\))-)?(?:\d+(?:[.,/:]\d+)*|(?<![\w.])\.\d+))
        (?:st|nd|rd|th)?(?![^\W{_UNSPACED}])
    | (?P<word>[{_UNSPACED}][{_MARKS}]*
        | \b[a-z]{{1,2}}[-+](?![\w+-])
        | (?:[^\W_{_UNSPACED}][{_MARKS}]*)+(?:'t\b|\+\+|\#(?!\w))?)
    | (?P<stop>[.,;:!?\n()\u2014。、]|\ -\ )""",
    re.VERBOSE,
)
_ENGLISH = re.compile(r"(?i)\b(?:the|of|is|what|which|who|whose|when|where|how|why|name|for|and|from|does|did)\b")
_VIETNAMESE = re.compile("[ơư\u1ea0-\u1ef9]")


def fold(text: str) -> str:
    """Drop case and optional accents, and write digits as ASCII."""
    text = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", ascii_digits(text)))
    return unicodedata.normalize("NFC", text).casefold().translate(_UNACCENTED)


def accents_clash(answer: str, reply: str, question: str) -> bool:
    """Tell whether the reply has a short word of the answer only under other accents, as mà for má.

    A word with no accents at all matches, unless it is then another word in the question's language:
    any in Vietnamese, and in other languages than English one with ñ, å or an umlaut, as año or schön.
    """
    if answer.isascii() and reply.isascii():
        return False
    is_vietnamese = bool(_VIETNAMESE.search(question))
    is_foreign = len(question.split()) > 2 and not _ENGLISH.search(question)
    said = re.findall(r"\w+", unicodedata.normalize("NFC", reply).lower())
    for word in re.findall(r"\b\w{1,6}\b", unicodedata.normalize("NFC", answer).lower()):
        if word in said or not fold(word).isascii() or not word.isalpha():
            continue
        alike = [other for other in said if fold(other) == fold(word)]
        is_strict = is_vietnamese or (is_foreign and re.search("[ñåäöü]", word))
        if alike and (is_strict or not any(other.isascii() for other in (word, *alike))):
            return True
    return False


def is_unspaced(word: str) -> bool:
    """Tell whether a token is one character of a script that has no spaces between its words."""
    return bool(re.match(f"[{_UNSPACED}]", word))


def content(text: str) -> list[str]:
    """Return the words that identify an answer. A last article, as in `vitamin A`, is one of them."""
    found = [word for word in words(text) if word != BREAK]
    return [word for word in found[:-1] if word not in _ARTICLES] + found[-1:] or fold(text).split()


def is_number(word: str) -> bool:
    """Tell whether a token is a whole or decimal number."""
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", word))


def words(text: str) -> list[str]:
    """Split a text into words and numbers, with BREAK between clauses."""
    return list(_words(text))


@lru_cache(maxsize=1024)  # A question, with its passage, is split for each reply and each accepted answer.
def _words(text: str) -> list[str]:
    text = bare_numbers(fold(text))
    text = re.sub(r"\b(?:[a-z]\. ?)+[a-z]\b\.?", lambda match: re.sub(r"[. ]", "", match[0]), text)
    text = re.sub(r"'s\b", "", text)
    text = re.sub(r"(?<=\d)(?=(?:km|cm|mm|kg|mph|ft|am|pm|bc|ad)\b)", " ", text)
    text = re.sub(r"(?<![\d,])(\d+),(\d\d?)(?!,?\d)", r"\1.\2", text)  # A decimal comma.
    text = re.sub(r"(?<=\d) (?=\d/\d\d?\b(?!/))", ":", text)  # 3 1/2 is one number.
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
    """Read the number at `start`, such as `two hundred and six`, and return it with the index after it."""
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
