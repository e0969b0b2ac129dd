"""The grader for numbers and mathematical expressions."""

import re
import threading
from functools import lru_cache

from foreknow.records import Attempt, Item
from foreknow.tasks.graders import replies
from foreknow.tasks.graders.quantities import (
    FUNCTION,
    NUMBER,
    Quantity,
    chinese_numbers,
    is_formula,
    plain_notation,
    read_quantity,
    read_several,
    slashed_fractions,
)
from foreknow.tasks.graders.words import content, is_number, words
from foreknow.tasks.solutions import boxed_answer, final_answer

_DENIAL = re.compile(r"(?i)(?:\bnot|n['\u2019]t|rather than|instead of|不是)(?: be| equal(?: to)?)?[\s*]*$")
_REJECTION = re.compile(r"\** is (?:not|wrong|incorrect)")
# A number after these words gives a circumstance, as in "58 are left after 3 days".
_CIRCUMSTANCE = re.compile(r"(?i)\b(?:after|before|in|over|per|within|during|out of|step)(?: \w+ing)?(?: the| all)? $")
_PREPOSITION = re.compile(r"(?i)\b(?:for|of|on|at|with|from|to|by|among|the|all|each|every|her|his|their) $")
_ASIDE = re.compile(r"(?<=[\w%*]) \((?:[^()]*[a-z=+*/\u00d7÷-][^()]*)\)")
_LIST_GAP = re.compile(r"\**\s*(?:(?P<word>,? (?:and|or) |[、和或])|[,;] ?)\s*\**(?:[a-z](?:_\{?\w\}?)? ?= ?)?")
# What ends a stretch of mathematics: a word of prose, another script, or punctuation.
_PROSE = re.compile(
    r"[A-Za-z]{3,}|\b(?:is|so|we|to|of|as|it|be|in|on|at|by|if|or|an|he|my|no|up|I|a(?= [a-z]{2}))\b|"
    r"[^\W\dA-Za-zπθ_]+|\*\*|[:;,]\s|[\n\"'?≈\u2014]|\.(?!\d)"
)
_VALUE_THEN_REASON = re.compile(
    r"(?i)[\s*$]*(-?\d[\d.,/]*?)[*. ]*\n+[*#\s]*"
    r"(?:this is because|because|explanation|reason|here(?:'s| is) (?:how|why))"
)
_BOUND = re.compile(r"(?i)[*\s]*(?:more|less|greater|fewer|larger|smaller) than [$*]*\d[\d.,]*\D*$")
ORDER_MATTERS = re.compile(r"(?i)\b(?:sort|order|sequence|arrange|rank|next|respectively|reverse|coordinates)")


def numeric(item: Item, attempt: Attempt) -> bool:
    """Pass a reply whose final number, list of numbers or expression equals an accepted one."""
    said = stated_value(item, attempt)
    if said is None:
        return False
    return any(_equal(final_answer(answer), said, item.question) for answer in item.answers)


def is_mathematics(answer: str) -> bool:
    """Tell whether an answer is a number, a list of numbers or an expression."""
    is_term = re.fullmatch(r"-?\d+[a-z]{1,2}", answer)
    return bool(is_term or _quantity(answer) or read_several(answer) or is_formula(answer))


def stated_value(item: Item, attempt: Attempt) -> str | None:
    """Return the text of the reply's final answer: what is boxed or announced, or else comes last."""
    text = replies.answering_text(replies.visible(attempt), item.question)
    tail = replies.final_part(text)
    if (boxed := boxed_answer(tail)) is not None:
        return boxed
    is_announced = bool(replies.STATEMENT.search(replies.after_corrections(text)))
    if attempt.cut_off and not is_announced:
        return None  # The last number of unfinished work is not an answer.
    if not is_announced and (explained := _VALUE_THEN_REASON.match(tail)):
        return explained[1]
    keys = [final_answer(answer) for answer in item.answers]
    if tail.strip().removesuffix(".") in keys:
        return tail.strip().removesuffix(".")
    sentences = replies.sentences(tail)
    # A time or a ratio is found in a sentence as a number is.
    wants_number = all(_quantity(key) or read_several(key) or re.fullmatch(r"[\d:]+", key) for key in keys)
    if not wants_number and not any(map(is_mathematics, keys)):
        return sentences[0 if is_announced else -1] if sentences else None
    if is_announced and sentences:
        if wants_number and _BOUND.match(sentences[0]):
            return None
        # The value may follow a line of introduction, or be the end of some working.
        sentences = [*sentences[1:], sentences[0]]
    for sentence in reversed(sentences):
        is_the_announcement = is_announced and sentence is sentences[-1]
        found = _number_in(sentence, item.question, is_the_announcement) if wants_number else None
        if found is None and wants_number and is_the_announcement and len(sentence.split()) < 8:
            found = _spelled_number(sentence, item.question)
        if found is None and (not wants_number or is_formula(sentence) or "\\" in sentence):
            found = _formula_in(sentence, keys, is_the_announcement)
        if found is not None:
            return found or None
    return boxed_answer(text) or _spelled_number(tail, item.question) or _earlier_number(text, tail, item)


def _earlier_number(text: str, tail: str, item: Item) -> str | None:
    """Look before a cue or a second thought that gave no value."""
    for sentence in reversed(replies.sentences(text.removesuffix(tail))):
        if (found := _number_in(sentence, item.question, False)) is not None:
            return found or None
    return None


def _spelled_number(text: str, question: str) -> str | None:
    spelled = " ".join(words(chinese_numbers(text.replace("一共", ""))))
    return _number_in(spelled, question, False) or None


def _number_in(sentence: str, question: str, is_announced: bool) -> str | None:
    """Return the value that a sentence gives: empty if it only denies one, and None if it has no number."""
    sentence = _ASIDE.sub("", slashed_fractions(plain_notation(sentence)))
    if not NUMBER.search(sentence):
        return None
    main_clause = re.split(r"(?i)\b(?:because|since|which|as)\b", sentence)[0]
    if is_announced and NUMBER.search(main_clause):
        sentence = main_clause
    numbers = [number for number in NUMBER.finditer(sentence) if not _is_denied(number)]
    if not numbers:
        return ""
    chosen = _likeliest(numbers, question, is_announced)
    listed = _list_around(chosen, numbers)
    if len(listed) > 1:
        return ", ".join(number[0] for number in listed)
    return _with_its_neighbours(chosen)


def _is_denied(number: re.Match[str]) -> bool:
    return bool(_DENIAL.search(_before(number)) or _REJECTION.match(number.string, number.end()))


def _before(number: re.Match[str]) -> str:
    return number.string[max(0, number.start() - 30) : number.start()]


def _likeliest(numbers: list[re.Match[str]], question: str, is_announced: bool) -> re.Match[str]:
    """Choose the answer among a sentence's numbers.

    One after an equals sign, in bold or just after the cue is preferred. Otherwise it is the last.
    """
    sentence = numbers[0].string
    last_equals = max(sentence.rfind(sign) for sign in ("=", "≈", "\\approx"))
    results = [number for number in numbers if number.start() > last_equals] or numbers
    bold = [
        number for number in results if sentence.count("**", 0, number.start()) % 2 and "**" in sentence[number.end() :]
    ]
    results = bold or results
    opening = sentence[last_equals + 1 : results[0].start()]
    if (is_announced or last_equals >= 0) and re.fullmatch(r"(?:\W|about|approx\w*|exactly|therefore)*", opening):
        is_working = re.match(r"\D*\b(?:plus|minus|times|divided)\b", sentence[results[0].end() :])
        if not is_working and (is_announced or len(results) == 1):
            return results[0]
    given = {number[0] for number in NUMBER.finditer(plain_notation(question))}
    free = []
    for number in results:
        repeats_question = number[0] in given and _PREPOSITION.search(_before(number))
        if not repeats_question and not _CIRCUMSTANCE.search(_before(number)):
            free.append(number)
    if is_announced:
        free = [number for number in free if number[0] not in given] or free
    return (free or results)[-1]


def _list_around(chosen: re.Match[str], numbers: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the numbers that are listed with the chosen one, as in `16 and 81`."""
    sentence = chosen.string
    runs, is_worded = [[numbers[0]]], False
    for number in numbers[1:]:
        gap = _LIST_GAP.fullmatch(sentence, runs[-1][-1].end(), number.start())
        if gap:
            runs[-1].append(number)
            is_worded = is_worded or bool(gap["word"])
        else:
            runs.append([number])
    run = next(run for run in runs if chosen in run)
    rest = sentence[run[-1].end() :]
    # A comma alone may part two clauses: "On day 3, 58 jars are left".
    is_list = is_worded or len(run) > 2 or not re.search(r"\w", rest)
    follows_working = re.search(r"(?:\d [-+*/]|plus|minus|times|divided by) $", _before(run[0]))
    return run if is_list and not follows_working and not re.match(r"\s*[-+*/^]\s*\d", rest) else [chosen]


def _with_its_neighbours(number: re.Match[str]) -> str:
    """Return a number with its unit, or the whole expression, time or code of which it is a part."""
    sentence = number.string
    start, end = next(
        ((start, end) for start, end in _stretches(sentence, r"=|\\approx") if start <= number.start() < end),
        number.span(),
    )
    stretch = sentence[start:end].strip(" *+,(" if ")" not in sentence[start:end] else " *+,").rstrip("-/! ")
    stretch = re.sub(r"^- +", "", stretch)
    is_part = is_formula(stretch) or re.search(r"\d(?: ?[-+*\u00d7x÷] ?|:|\.\d+\.|/\d+/)\d", stretch)
    if is_part and not read_quantity(stretch):
        return stretch
    if re.match(r"%[a-z]{3}", sentence[number.end() :]):
        return ""  # A part of a word, as in "5%ile".
    unit = re.match(r"[A-Za-z]+| ?[%°][CF]?| [A-Za-z]+", sentence[number.end() :])
    if unit and (read_quantity(number[0] + unit[0]) or re.fullmatch("[a-z]", unit[0])):
        return number[0] + unit[0]
    return number[0]


def _stretches(sentence: str, separators: str = "") -> list[tuple[int, int]]:
    """Return the spans between a sentence's words of prose."""
    masked = FUNCTION.sub(lambda name: "#" * len(name[0]), sentence)
    masked = re.sub(r"[(\[{][^()\[\]{}]*[)\]}]", lambda group: group[0].replace(",", "#"), masked)
    cuts = [found.span() for found in _PROSE.finditer(masked)]
    cuts += [found.span() for found in re.finditer(separators, sentence)] if separators else []
    spans, start = [], 0
    for cut_start, cut_end in [*sorted(cuts), (len(sentence), len(sentence))]:
        if re.search(r"[\w#∞]", masked[start:cut_start]):
            spans.append((start, cut_start))
        start = max(start, cut_end)
    return spans


def _formula_in(sentence: str, keys: list[str], is_announced: bool) -> str | None:
    """Return the expression that a sentence gives, or its expressions if they form a list."""
    sentence = plain_notation(sentence)
    runs: list[list[str]] = []
    previous_end = 0
    for start, end in _stretches(sentence):
        formula = sentence[start:end].strip(" *")
        if not any("=" in key for key in keys) and not re.search("[<>]=", formula):
            formula = formula.rpartition("=")[2].strip()
        if runs and re.fullmatch(r"\s*(?:,|,?\s*(?:and|or))\s*", sentence[previous_end:start]):
            runs[-1].append(formula)
        elif not _DENIAL.search(sentence[:start]):
            runs.append([formula])
        previous_end = end
    if not runs:
        return None
    # A lone letter is seldom the answer where there is more: "x + 1 for all x".
    runs = [run for run in runs if not run[0].isalpha()] or runs
    return ", ".join(runs[0 if is_announced else -1])


def _quantity(text: str) -> Quantity | None:
    """Read a number, which may be spelled out."""
    if not re.search(r"\d", text) and len(spelled := words(text)) == 1 and is_number(spelled[0]):
        text = spelled[0]
    return read_quantity(text)


def _equal(key: str, said: str, question: str) -> bool:
    if key == said:
        return True
    if not is_mathematics(key) and not re.search(r"[\\^+=<>*]|[a-z] ?- ?\d", plain_notation(key)):
        return content(plain_notation(key)) == content(plain_notation(said))
    key_value, said_value = _quantity(key), _quantity(said)
    if key_value and said_value and key_value.equals(said_value):
        return True
    key_values, said_values = read_several(key), read_several(said)
    if key_values and said_values:
        if not ORDER_MATTERS.search(question):
            key_values.sort(key=lambda quantity: quantity.value)
            said_values.sort(key=lambda quantity: quantity.value)
        return len(key_values) == len(said_values) and all(map(Quantity.equals, key_values, said_values))
    if (key_value or key_values) and (said_value or said_values):
        return False
    said = plain_notation(said)
    if key_value and "=" in said:
        return "," not in said and _equal(key, said.rpartition("=")[2].strip(), question)
    is_arithmetic = re.fullmatch(r"[\d\s.:+*\u00d7x÷-]+", said.replace("\\times", "*"))
    if key_value and (is_arithmetic or said.replace(" ", "") in question.replace(" ", "")):
        return False  # A sum that is not worked out, a range, or the question's own expression.
    return _same_expression(str(key_value.value) if key_value else plain_notation(key), said)


@lru_cache(maxsize=4096)
def _same_expression(key: str, said: str) -> bool:
    if key.replace(" ", "") == said.replace(" ", ""):
        return True
    from math_verify import LatexExtractionConfig, parse, verify

    # Its time limit uses a signal, which only the main thread may set.
    seconds = 5 if threading.current_thread() is threading.main_thread() else None

    def read(text: str) -> list[object]:
        text = re.sub(r"(?:√|(?<!\\)sqrt)\s*(?:\(([^()]*)\)|(\w+))", r"\\sqrt{\1\2}", text)
        text = re.sub(r"π|(?<![\\a-z])pi\b", r"\\pi ", text).replace("**", "^").replace("∞", r"\infty ")
        # As LaTeX only: math-verify would otherwise fall back on some number inside the text.
        return parse(rf"\boxed{{{text}}}", [LatexExtractionConfig()], parsing_timeout=seconds)

    return bool(verify(read(key), read(said), timeout_seconds=seconds))
