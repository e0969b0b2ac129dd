"""Graders for short free-text answers."""

import re
from collections.abc import Iterator

from foreknow.records import Attempt, Item
from foreknow.tasks.graders.replies import final_part, visible, without_echo
from foreknow.tasks.graders.words import BREAK, fold, is_number, words

_ARTICLES = {"a", "an", "the"}
_JOINERS = {"and", "of", "in", "on", "at", "to"}
_NEGATIONS = {"not", "never", "neither", "nor", "cannot", "except", "unlike", "than", "instead"}
_NAME_STARTS = {"new", "north", "south", "east", "west", "northern", "southern", "equatorial", "non"}
_MONTHS = "january february march april may june july august september october november december"


def content(text: str) -> list[str]:
    """The words that identify an answer. An article that is its last word, as in `vitamin A`, is one."""
    found = [word for word in words(text) if word != BREAK]
    return [word for word in found[:-1] if word not in _ARTICLES] + found[-1:] or fold(text).split()


def exact(item: Item, attempt: Attempt) -> bool:
    """The whole reply is an accepted answer, apart from case, accents, punctuation and articles."""
    said = content(visible(attempt))
    return bool(said) and not attempt.cut_off and any(said == content(answer) for answer in item.answers)


def lenient(item: Item, attempt: Attempt) -> bool:
    """The reply's final answer asserts an accepted one, as whole words."""
    if exact(item, attempt) or (not attempt.cut_off and _shortened(item, content(visible(attempt)))):
        return True
    reply = final_part(without_echo(visible(attempt), item.question))
    if any(is_number("".join(content(answer))) for answer in item.answers):
        reply = reply.rpartition("=")[2]
    said, asked = words(reply), content(item.question)
    forms = [form for answer in item.answers for form in _forms(answer)]
    accepted = {word for form in forms for word in form}
    for form in forms:
        text = [word for word in said if word not in _ARTICLES or word in form]
        for start, end in _mentions(form, text):
            if _asserted(text, start, end, accepted) and not _echoed(text, start, end, asked):
                return _in_its_case(form, item, reply)
    return False


def _in_its_case(form: list[str], item: Item, reply: str) -> bool:
    """Inside a sentence, the symbols `In` and `No` or the code `IT` must not be taken for plain words."""
    if len(form) > 1 or len(form[0]) > 2 or not (form[0].isalpha() and form[0].isascii()):
        return True
    if form[0] not in {
        "a",
        "i",
        "am",
        "an",
        "as",
        "at",
        "be",
        "he",
        "in",
        "is",
        "it",
        "of",
        "or",
        "so",
        "to",
        "us",
    }:
        return True
    spellings = "|".join(re.escape(answer) for answer in item.answers)
    return bool(re.search(rf"(?<!\w)(?:{spellings})(?!\s*\w)", reply))


def _forms(answer: str) -> Iterator[list[str]]:
    """The answer, and its usual variants: without an aside, a hedge or a middle name, and in the other number."""
    variants = [answer, re.sub(r"\s\([^)]*\)", "", answer), *re.findall(r"\s\(([A-Z]{2,})\)", answer)]
    variants.append(re.sub(r"^(?:(?:around|about|approximately|roughly|between|during|at) )+", "", answer))
    variants.append(re.sub(r"^([A-Z][a-z]+) [A-Z](?:\.|[a-z]+) ([A-Z][a-z]+)$", r"\1 \2", answer))
    if common_noun := re.search(r"\b[a-z]{4,}$", answer):
        variants.append(answer[:-1] if common_noun[0].endswith("s") else f"{answer}s")
    return filter(None, map(content, dict.fromkeys(variants)))


def _shortened(item: Item, said: list[str]) -> bool:
    """The whole reply is an answer but for spaces, its surname when asked who, or its year when asked when."""
    asked = content(item.question)[:1]
    for answer in item.answers:
        form = content(answer)
        if "".join(said).isalpha() and len("".join(said)) > 6 and "".join(said) == "".join(form):
            return True
        name = asked == ["who"] and re.fullmatch(r"[A-Z]\w+(?: [A-Z][\w.]+){1,2}", answer)
        date = asked == ["when"] and re.fullmatch(r"\D*(?:\d\d?\D+)?\d{4}", answer)
        if (name or date) and said == form[-1:]:
            return True
    return False


def _mentions(form: list[str], text: list[str]) -> Iterator[tuple[int, int]]:
    """Spans that hold the form's words. One more may stand between them; dates and lists may be reordered."""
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
                strangers += 2 if word in _NEGATIONS or word == "or" or is_number(word) else 1
            if strangers > 1:
                break
            if not left:
                yield start, end + 1
                break


def _asserted(text: list[str], start: int, end: int, accepted: set[str]) -> bool:
    """Not denied, not one of several guesses, and not the tail of a longer name."""
    recent = " ".join(text[max(0, start - 6) : start])
    before = re.split(rf"\{BREAK}|\b(?:but|not only|not just|other than|more than|less than)\b", recent)[-1].split()
    after = " ".join(text[end : end + 4])
    if any(word in _NEGATIONS or word.endswith("'t") for word in before):
        return False
    if re.match(r"(is|was|would be) (not|wrong|incorrect)\b|(is|was)n't", after):
        return False
    if before[-1:] and before[-1] in _NAME_STARTS:
        return False
    plain = [word for word in text[end : end + 6] if word != BREAK]
    rivals = plain[1:2] if plain[:1] == ["or"] else []
    rivals += [word for word in text[: start - 1] if word != BREAK][-1:] if before[-1:] == ["or"] else []
    return all(word in accepted or word in ("more", "less", "so") for word in rivals)


def _echoed(text: list[str], start: int, end: int, asked: list[str]) -> bool:
    """The mention has the neighbour that it has in the question, as in `the capital of Panama is ...`."""
    question = f" {' '.join(asked)} "
    contexts = [text[start - 1 : end]] if start and text[start - 1] not in ("is", "was", "are") else []
    contexts += [text[start : end + 1]] if end < len(text) and text[end] not in ("is", "was", "are") else []
    return any(f" {' '.join(context)} " in question for context in contexts)
