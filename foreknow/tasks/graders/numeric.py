"""The grader for numbers and mathematical expressions."""

import re
import threading
from fractions import Fraction

from foreknow.records import Attempt, Item
from foreknow.tasks.graders.replies import STATEMENT, final_part, visible, without_echo
from foreknow.tasks.graders.words import bare_numbers, is_number, words
from foreknow.tasks.reading.layouts import final_answer, last_boxed

_NUMBER = re.compile(
    r"(?<![\w.])(?P<sign>(?<!\))-)?(?:(?P<whole>\d{1,15}) (?=\d+/\d))?"
    r"(?P<value>\d{1,99}/[1-9]\d{0,99}|(?:\d{1,300}(?:\.\d{1,300})?|\.\d{1,300})(?:[eE][-+]?\d{1,2}\b)?)(?!\d)"
    r"(?: ?(?P<scale>thousand|million|billion)\b)?"
)
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_DENIAL = re.compile(r"(?i)(?:\bnot|n['\u2019]t|rather than|instead of)(?: be| equal(?: to)?)?\s*$")
_SYMBOLIC = re.compile(r"\\(?!text|mbox|%|[()\[\]])[a-zA-Z]|\^|√|π")


def numeric(item: Item, attempt: Attempt) -> bool:
    """The reply's final number or expression equals an accepted one."""
    said = stated_value(item, attempt)
    return said is not None and any(_equal(final_answer(answer), said) for answer in item.answers)


def stated_value(item: Item, attempt: Attempt) -> str | None:
    """The text of the final answer: boxed, or announced, or else the last number."""
    text = without_echo(visible(attempt), item.question)
    tail = final_part(text)
    announced = tail != text
    if (boxed := last_boxed(tail)) is not None:
        return boxed
    if attempt.cut_off and not STATEMENT.search(text):
        return None  # The last number of unfinished work is not an answer.
    if not announced and (tail.strip() in item.answers or _SYMBOLIC.search(tail)):
        return tail.strip()
    if announced:
        sentence = re.split(r"\n|(?<=[.!?])\s", tail)[0]
        if _SYMBOLIC.search(sentence) or any(_value(answer) is None for answer in item.answers):
            return sentence.rstrip(". ")
        sentence = re.sub(r"\([^)]*[a-z=+*][^)]*\)", "", sentence)
        for part in (re.split(r"(?i)\b(?:because|since|as)\b", sentence)[0].rpartition("=")[2], tail):
            if numbers := _numbers(part):
                return numbers[0]
        if _NUMBER.search(tail):
            return None
    numbers = _numbers(re.sub(r"(?<=\w) \([^)]*\)\W*$", "", text))
    return numbers[-1] if numbers else last_boxed(text) or text.strip() or None


def _numbers(text: str) -> list[str]:
    """The numbers that a text asserts: none that it denies, or offers as one of two."""
    text = bare_numbers(text.replace("\u2013", "-"))
    if not re.search(r"\d", text):
        text = " ".join(words(text))
    return [
        match[0]
        for match in _NUMBER.finditer(text)
        if not _DENIAL.search(before := text[max(0, match.start() - 30) : match.start()])
        and not re.search(r"\d or $", before)
        and not re.match(r" or -?\d| is (?:not|wrong|incorrect)", text[match.end() : match.end() + 20])
    ]


def _value(text: str) -> Fraction | None:
    """The value of a plain number, with or without a currency sign or a unit."""
    text = bare_numbers(re.sub(r"\\(?:text|mbox)\{([^}]*)\}", r" \1", text)).strip()
    if not re.search(r"\d", text) and len(spelled := words(text)) == 1 and is_number(spelled[0]):
        text = spelled[0]
    match = _NUMBER.match(text)
    if not match or not re.fullmatch(r"\s*(?:\\?%|°[CF]?|\s[a-zA-Z]{2}[a-zA-Z ]*)?\.?", text[match.end() :]):
        return None
    value = (int(match["whole"] or 0) + Fraction(match["value"])) * _SCALES[match["scale"]]
    return -value if match["sign"] else value


def _equal(gold: str, said: str) -> bool:
    a, b = _value(gold), _value(said)
    if a is not None and b is not None:
        # Six decimals, as in math-verify, so that 0.333333 is a third; but never zero for a small number.
        return a == b or (a.denominator > 1 < b.denominator and abs(a - b) < min(5e-7, abs(a) * 1e-5))
    if gold == said:
        return True
    from math_verify import parse, verify

    # Its time limit uses a signal, which only the main thread may set.
    seconds = 5 if threading.current_thread() is threading.main_thread() else None

    def read(text: str) -> list[object]:
        delimited = re.search(r"\$.+\$|\\[(\[]", text)
        return parse(text if delimited else f"${text}$", parsing_timeout=seconds)

    return bool(verify(read(gold), read(said), timeout_seconds=seconds))
