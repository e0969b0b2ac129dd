"""The result of a worked solution, whether that is a task's key or a model's reply."""

import re

_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:\{|(?<=\s)(?P<bare>[^\s${}]*\w))")
# What may stand between the boxes of one answer, as in "\boxed{16} and x = \boxed{81}".
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;*]|\\[()\[\],; ]|\\q?quad|\\text\{|\}|and|or|和|或|[a-zA-Z](?:_\{?\w\}?)?\s*=)*")
_MARKED_RESULT = re.compile(r"(?:####|\nA:)\s*([^\n]+)$")
_CLOSING_SENTENCE = re.compile(r"[.\n]\s*(?:(?:So|Thus|Therefore),? t|T)he (?:final )?answer is:? ([^\n]{1,40}?)\.?$")


def final_answer(solution: str) -> str:
    """Return the result of a worked solution in the style of GSM8K or MATH, and other text as it is."""
    if marked := _MARKED_RESULT.search(solution):
        return marked[1].strip()
    if boxed := boxed_answer(solution):
        return boxed
    closing = _CLOSING_SENTENCE.search(solution)
    return closing[1] if closing else solution


def boxes(text: str) -> list[tuple[int, int, str]]:
    """Return the start, end and content of each \\boxed{...} that is closed and holds something."""
    found = []
    for opening in list(_BOX.finditer(text))[-50:]:
        if opening["bare"]:
            found.append((opening.start(), opening.end(), opening["bare"]))
            continue
        depth = 1
        for index in range(opening.end(), len(text)):
            depth += (text[index] == "{") - (text[index] == "}")
            if depth == 0:
                content = text[opening.end() : index].strip()
                if content.strip(". ") not in ("", "answer", r"\dots", r"\ldots"):
                    found.append((opening.start(), index + 1, content))
                break
    return found


def boxed_answer(text: str) -> str | None:
    """Return the last box's content. Boxes that stand side by side are one answer: `16, 81`."""
    found = boxes(text)
    if not found:
        return None
    start, _, last = found.pop()
    contents = [last]
    while found and found[-1][1] <= start:
        gap = text[found[-1][1] : start]
        if len(gap) > 60 or not _BETWEEN_BOXES.fullmatch(gap):
            break
        start, _, earlier = found.pop()
        contents.insert(0, earlier)
    return ", ".join(dict.fromkeys(contents))
