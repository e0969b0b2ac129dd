"""Graders for short free-text answers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from foreknow.records import Attempt, Item
from foreknow.tasks.graders import replies
from foreknow.tasks.graders.numeric import ORDER_MATTERS, numeric
from foreknow.tasks.graders.quantities import is_formula, plain_notation, read_quantity, read_several, slashed_fractions
from foreknow.tasks.graders.words import BREAK, accents_clash, content, is_number, is_unspaced, words
from foreknow.tasks.solutions import boxed_answer

__all__ = ["content", "exact", "lenient"]

_ARTICLES = {"a", "an", "the"}
_JOINERS = {"and", "of", "in", "on", "at", "to"}
_NEGATIONS = {"not", "never", "neither", "nor", "cannot", "except", "unlike", "than", "instead"}
_NEGATIONS |= {"nicht", "pas", "\u043d\u0435", "ليست", "ليس"}
_NAME_STARTS = {"new", "north", "south", "east", "west", "northern", "southern", "equatorial", "non"}
_MONTHS = "january february march april may june july august september october november december"
_DATE = r"\D*(?:\d\d?\D+)?\d{4}"
_SHORT_WORDS = "a i am an as at be he in is it of or so to us"
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
# Parts that a sign joins into one code or expression: Se-O-S, 2k+2, COVID-19, 2^10.
_COMPOUND = re.compile(r"(?<![\w.])[\w.]*\w(?:(?:[-\u2013/_%]|\^\{?| ?[+\u00d7] ?|(?<=\d[a-z]) - (?=\d))\w+)+")


def exact(item: Item, attempt: Attempt) -> bool:
    """Pass a reply that is an accepted answer and no more, apart from case, accents, punctuation and articles."""
    if attempt.cut_off:
        return False
    reply = replies.own_turn(replies.visible(attempt))
    return any(is_same_text(answer, reply, item.question) for answer in item.answers)


def is_same_text(answer: str, reply: str, question: str = "") -> bool:
    """Tell whether two texts have the same words. In an expression the signs must be the same too."""
    if _is_expression(answer):
        return _squeezed(answer) == _squeezed(reply)
    reply = re.sub(r"^\s*<(\w+)>(.*)</\1>\s*$", r"\2", reply, flags=re.DOTALL)
    said = _content(reply)
    return bool(said) and said == _content(answer) and not accents_clash(answer, reply, question)


def _is_expression(answer: str) -> bool:
    return is_formula(answer) or bool(re.fullmatch(r"-?\d+[xyzni]", answer))


def _content(text: str) -> list[str]:
    return content(_without_latex(text))


def _without_latex(text: str) -> str:
    return slashed_fractions(plain_notation(text)) if "\\" in text else text


def _squeezed(formula: str) -> str:
    return re.sub(r"\s", "", plain_notation(formula)).strip("*`").removesuffix(".")


def lenient(item: Item, attempt: Attempt) -> bool:
    """Pass a reply whose final answer asserts an accepted one, in whole words."""
    if exact(item, attempt):
        return True
    reply = _final_answer(item, attempt)
    if not attempt.cut_off and (_shortened(item, content(reply)) or _same_quantity(item, reply)):
        return True
    # An answer of signs alone, such as closing brackets, has no words to look for.
    if any(not re.search(r"\w", answer) and _squeezed(answer) == _squeezed(reply) != "" for answer in item.answers):
        return True
    truths = {_YES_OR_NO.get(answer.lower().strip(".")) for answer in item.answers}
    if truths in ({True}, {False}):
        return {_yes_or_no(reply)} == truths
    for answer in (*item.answers, *_years_alone(item, reply)):
        if _is_expression(answer) or (re.search(r"[,;] ", answer) and read_several(answer)):
            if numeric(replace(item, answers=(answer,)), attempt):
                return True
        elif _asserts(item, answer, reply) and not accents_clash(answer, reply, item.question):
            return True
    return False


def _years_alone(item: Item, reply: str) -> list[str]:
    """Return the years of an item's dates, if it asks when and the reply gives one year and no other date."""
    said = content(reply)
    if content(item.question)[:1] != ["when"] or sum(map(is_number, said)) != 1 or set(said) & set(_MONTHS.split()):
        return []
    dates = [answer for answer in item.answers if set(content(answer)) & set(_MONTHS.split())]
    return [date[-4:] for date in dates if re.fullmatch(_DATE, date)]


def _final_answer(item: Item, attempt: Attempt) -> str:
    """Return what is boxed, or the sentence that is announced as the answer, or else the whole reply."""
    text = replies.after_corrections(replies.answering_text(replies.visible(attempt), item.question))
    tail = replies.final_part(text)
    if boxed := boxed_answer(tail):
        return _without_latex(boxed)
    if tail != text and all(len(replies.sentences(answer)) < 2 for answer in item.answers):
        sentence = replies.first_sentence(tail)
        is_whole = not sentence.endswith(":") and not re.match(r"[-*•] |1[.)] ", tail)
        # "Answer:" may also open a whole explanation, whose first sentence names no answer yet.
        if is_whole and len(sentence.split()) <= 6:
            tail = sentence
    return _without_latex(tail)


def _asserts(item: Item, answer: str, reply: str) -> bool:
    if is_number("".join(content(answer))):
        reply = reply.rpartition("=")[2]
        is_date = re.search(_MONTHS.replace(" ", "|"), reply.lower())
        if not is_date and read_several(re.sub(r"^\D*?(?=-?\d)", "", reply)) and not re.search(r"\d,\d", reply):
            return False  # It gives several values, and the key has one.
    asked = content(item.question)
    accepted = {word for other in item.answers for form in _forms(other) for word in form}
    forms = list(_forms(answer))
    if re.fullmatch(r"[a-z ]+(?:, [a-z ]+)+", answer) and not ORDER_MATTERS.search(item.question):
        forms += _forms(answer.replace(",", " and"))  # A list, which may come in any order.
    for form in forms:
        said = words(_without_compounds(reply, accepted) if len(form) == 1 else reply)
        text = [word for word in said if word not in _ARTICLES or word in form]
        for start, end in _mentions(form, text):
            if _asserted(text, start, end, accepted) and not _echoed(text, start, end, asked):
                return _in_its_case(form, item, reply)
    return False


def _without_compounds(reply: str, accepted: set[str]) -> str:
    """Blank out codes and expressions, so that no part of one passes for the answer."""

    def blank(compound: re.Match[str]) -> str:
        is_adjective = re.fullmatch(r"[\w.]+(?:-[a-z]{3,})+|[a-z]{3,}-\d+s?", compound[0])  # 38-yard, mid-1990s
        is_years = re.fullmatch(r"[12]\d{3}[-\u2013/](?:[12]\d)?\d\d", compound[0])  # The season 2001-02.
        if is_adjective or is_years or read_quantity(compound[0]) or set(content(compound[0])) <= accepted:
            return compound[0]
        return "something"

    with_powers = re.sub(r"(?<=\d)(?=[⁰¹²³⁴-⁹])|(?<=[A-Za-z])(?=[²³⁴][⁺⁻])", "^", reply)
    return _COMPOUND.sub(blank, with_powers.replace("√", "root^"))


def _yes_or_no(reply: str) -> bool | None:
    """Read a reply to a yes-or-no question, or None if it takes no side."""
    said = " ".join(words(reply))
    said = re.sub(r"\b(?:true or false|false or true|yes or no|no or yes|yes and no)\b", "", said)
    # Inside a sentence, "no" is an answer only at the end of a clause.
    no = r"no(?= \||$| (?:i|it|they|he|she|the|there|this|that|not|because)\b)"
    first = re.search(rf"(?P<denied>(?:\bnot|n't) )?\b(?P<word>yes|true|false|{no})\b", said.strip())
    return _YES_OR_NO[first["word"]] != bool(first["denied"]) if first else None


def _same_quantity(item: Item, reply: str) -> bool:
    """Tell whether the reply is an answer's number in another form: 0.5 for 1/2, or 58 for 58 jars."""
    said = read_quantity(reply.strip(" *\n"))
    if said is None:
        return False
    for answer in item.answers:
        key = read_quantity(answer)
        if key is None or key.unit == "%" or key.value != said.value:
            continue
        if said.unit and not said.has_unit_of(key):
            continue
        is_name = re.match(r"0\d", answer) or re.match("[A-Z][A-Za-z]", key.unit)  # 007, 12 Monkeys
        if not is_name:
            return True
    return False


def _in_its_case(form: list[str], item: Item, reply: str) -> bool:
    """Check the capitals of an answer that is also a common word, such as `In`, `No` or `IT`.

    Inside a sentence, the plain word must not pass for the symbol or the code.
    """
    if len(form) > 1 or form[0] not in _SHORT_WORDS.split():
        return True
    spellings = "|".join(re.escape(answer) for answer in item.answers)
    return bool(re.search(rf"(?<!\w)(?:{spellings})(?!\s*\w)", reply))


def _forms(answer: str) -> Iterator[list[str]]:
    """Yield an answer's words, and those of its usual variants.

    A variant lacks an aside, a hedge or a middle name, has initials, or is the singular or plural.
    """
    variants = [answer, re.sub(r"\s\([^)]*\)", "", answer), *re.findall(r"\s\(([A-Z]{2,})\)", answer)]
    variants.append(re.sub(r"^(?:(?:around|about|approximately|roughly|between|during|at) )+", "", answer))
    variants.append(re.sub(r"^([A-Z][a-z]+) [A-Z](?:\.|[a-z]+) ([A-Z][a-z]+)$", r"\1 \2", answer))
    if re.fullmatch(r"(?:[A-Z][a-z]+ ){2,3}[A-Z][a-z]+", answer):
        *given_names, surname = answer.split()
        variants.append(" ".join([*(f"{name[0]}." for name in given_names), surname]))
    if common_noun := re.search(r"\b[a-z]{4,}$", answer):
        variants.append(answer[:-1] if common_noun[0].endswith("s") else f"{answer}s")
    return filter(None, map(_content, dict.fromkeys(variants)))


def _shortened(item: Item, said: list[str]) -> bool:
    """Tell whether the whole reply is an answer but for spaces, its surname if asked who, or its year if asked when."""
    asked = content(item.question)[:1]
    for answer in item.answers:
        form = content(answer)
        if "".join(said).isalpha() and len("".join(said)) > 6 and "".join(said) == "".join(form):
            return True
        name = asked == ["who"] and re.fullmatch(r"[A-Z]\w+(?: [A-Z][\w.]+){1,2}", answer)
        date = asked == ["when"] and re.fullmatch(_DATE, answer)
        if (name or date) and said == form[-1:]:
            return True
    return False


def _mentions(form: list[str], text: list[str]) -> Iterator[tuple[int, int]]:
    """Yield spans that hold the form's words. One more may stand between them; dates and lists may be reordered."""
    needed = [word for word in form if word not in _JOINERS]
    needed = needed if len(needed) > 1 or len(form) > len(needed) > 0 else form
    any_order = "and" in form or any(word in _MONTHS.split() for word in form)
    for start, first in enumerate(text):
        if first not in (needed if any_order else needed[:1]):
            continue
        left, strangers = list(needed), 0
        for end in range(start, len(text)):
            word = text[end]
            if word in (left if any_order else left[:1]):
                left.remove(word)
            elif word != BREAK and word not in _JOINERS:
                parts_them = word in _NEGATIONS or word == "or" or is_number(word) or is_unspaced(word)
                strangers += 2 if parts_them else 1
            if strangers > 1:
                break
            if not left:
                yield start, end + 1
                break


def _asserted(text: list[str], start: int, end: int, accepted: set[str]) -> bool:
    """Tell whether the reply means a mention of the answer.

    It does not if the mention is denied, is one of several guesses, or ends a longer name.
    """
    recent = " ".join(text[max(0, start - 6) : start])
    before = re.split(rf"\{BREAK}|\b(?:but|not only|not just|other than|more than|less than)\b", recent)[-1].split()
    after = " ".join(text[end : end + 4])
    if any(word in _NEGATIONS or word.endswith("'t") for word in before):
        return False
    if re.match(r"(is|was|would be) (not|wrong|incorrect)\b|(is|was)n't", after):
        return False
    if "".join(before).endswith(("不是", "并非", "而非", "ไม่ใช่")):
        return False
    if re.match("ではな|ではあり|じゃな|[이가]아[니닙]", after.replace(" ", "")):
        return False
    if before[-1:] and before[-1] in _NAME_STARTS:
        return False
    plain = [word for word in text[end : end + 6] if word != BREAK]
    rivals = plain[1:2] if plain[:1] == ["or"] else []
    rivals += [word for word in text[: start - 1] if word != BREAK][-1:] if before[-1:] == ["or"] else []
    return all(word in accepted or word in ("more", "less", "so") for word in rivals)


def _echoed(text: list[str], start: int, end: int, asked: list[str]) -> bool:
    """Tell whether a mention only repeats the question, as Panama does in `the capital of Panama is ...`."""
    question = f" {' '.join(asked)} "
    contexts = [text[start - 1 : end]] if start and text[start - 1] not in ("is", "was", "are") else []
    contexts += [text[start : end + 1]] if end < len(text) and text[end] not in ("is", "was", "are") else []
    return any(f" {' '.join(context)} " in question for context in contexts)
