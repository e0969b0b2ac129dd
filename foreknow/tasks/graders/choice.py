"""The grader for multiple choice."""

import re
from string import ascii_uppercase as LETTERS

from foreknow.records import Attempt, Item
from foreknow.tasks.graders.replies import final_part, split_thinking
from foreknow.tasks.graders.text import content, lenient
from foreknow.tasks.reading.choices import right_options, with_options
from foreknow.tasks.reading.layouts import last_boxed

# "A" and "I" are also words, so before another word they count only when it is a verb or a conjunction.
_LETTER = re.compile(r"(?<![\w'.-])([B-HJ-Z]|[AI](?!\s+(?!(?:is|or|and|because|since)\b)\w))(?![\w'-]|\.\w)")
_DENIED = re.compile(r"(?i)(?:\bnot|n't|\bnor|neither|rather than|instead of)(?: be)?(?: option)?\W*$")


def choice(item: Item, attempt: Attempt) -> bool:
    """The reply picks the right option and no other, by its letter or its text."""
    right = right_options(item) if item.choices else {LETTERS.find(a.strip("(). ").upper()) for a in item.answers}
    return chosen_option(item, attempt) in right


def chosen_option(item: Item, attempt: Attempt) -> int | None:
    letters = LETTERS[: len(item.choices) or len(LETTERS)]
    text = split_thinking(attempt.text)[1].replace(with_options(item), " ").replace(item.question or "\0", " ")
    text = final_part(text)
    text = (last_boxed(text) or text).replace("*", "").strip()
    if (alone := re.fullmatch(r"\(?([A-Za-z])[).:]?", text)) and alone[1].upper() in letters:
        return letters.index(alone[1].upper())
    same = [index for index, option in enumerate(item.choices) if text and content(option) == content(text)]
    if same and not attempt.cut_off:
        return same[0]
    leading = re.findall(r"(?m)^\(?([A-Za-z])[).:]\s", text)
    if len(leading) == 1 and text.lstrip("(").startswith(leading[0]) and leading[0].upper() in letters:
        return letters.index(leading[0].upper())
    for part in (re.split(r"\n\n|(?<=[a-z]{2}[.!?])\s|(?<=\b[A-Z]\.)\s(?=[A-Z][a-z])", text)[0], text):
        named = {
            match[1]
            for match in _LETTER.finditer(part)
            if match[1] in letters
            and not _DENIED.search(part[max(0, match.start() - 30) : match.start()])
            and not re.match(r"\)? is (?:not|wrong|incorrect)", part[match.end() : match.end() + 20])
        }
        if named:
            return letters.index(named.pop()) if len(named) == 1 else None
    described = [i for i, option in enumerate(item.choices) if lenient(Item("", item.question, (option,)), attempt)]
    return described[0] if len(described) == 1 else None
