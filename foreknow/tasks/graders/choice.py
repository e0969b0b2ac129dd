"""The grader for multiple choice."""

import re
import unicodedata
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from foreknow.records import Attempt, Item
from foreknow.tasks.graders import replies
from foreknow.tasks.graders.quantities import read_quantity
from foreknow.tasks.graders.text import is_same_text, lenient
from foreknow.tasks.reading.choices import right_options, with_options
from foreknow.tasks.solutions import boxed_answer, boxes

_LATIN = r"A-Za-z\u00c0-\u024f\d"
# "A" and "I" are also words, so before another word they count only when it is a verb or a conjunction.
_NO_WORD = rf"(?![ ]+(?!(?:is|or|and|are|because|since|as|would be|seems)\b|[A-Z]\b)[{_LATIN}])"
_LETTER = re.compile(
    rf"(?<![{_LATIN}'.°-])(?<!\d )([B-HJ-Z]|[AI]{_NO_WORD})(?![{_LATIN}#-]|\+\+|['\u2019][a-z]|\.[a-z])"
)
_DENIED = re.compile(
    r"(?i)(?:\bnot|n't|\bnor|neither|rather than|instead of|\bunlike|eliminate|rule out|不是|不选|排除)"
    r"(?: be| choose| pick)?(?: options?)?(?: \(?(?-i:[A-Z])\)?(?:,(?= \(?[A-Z]\b.* n?or)|,? n?or))*\W*$"
)
_REJECTED = re.compile(r"\)?(?: is|(?:,? (?:and |or )?\(?[A-Z]\)?)* are)(?: not|n't| wrong| incorrect| false)|项?错")
_CHOOSING = re.compile(
    r"(?i)(?:\b(?:correct|right|best|final|my|likely|appropriate) (?:choice|option|letter|one|statement|response)s?"
    r"(?: here)?\s*(?:is\b:?|are\b:?|would be\b|:)|\b(?:choice|selection)\s*:|"
    r"\b(?:I|we)(?:'d|'ll|'m| would| will| am)? (?:choose|pick|select|go(?:ing)? with|say|answer)\b:?|"
    r"\b(?:corresponds to|matches)(?= option)|故选|(?<!不)选择?(?!项)|正确的?选项[是为]):?\s*"
)
_PRAISED = re.compile(
    rf"(?<![{_LATIN}])(?<!and )(?<!or )\(?([A-Z])\)?"
    r"(?: (?:is|seems) (?:the )?(?:correct|right|best|better|answer)\b|项?正确|が正)"
)
_CLOSING_LETTER = re.compile(
    r"(?:^\s*|\b(?:(?:only|best) \w+ is|(?:must|would|should) be|[Ii]t(?: is|'s))(?: option)? )"
    r"\(?([A-Z])\)?\.?$"
)
_REASON = re.compile(r"\b(?:because|since|while|whereas)\b|;")
_JOINER = r"(?:\s*[,/&+、和]\s*(?:and |or )?|\s+(?:and|or)\s+|\s+)"
_OPENING = r"(?:[\s(\[{<\"':]|[Oo]ptions?\b|[Cc]hoices?\b|[Ll]etter\b|选项)*"


def choice(item: Item, attempt: Attempt) -> bool:
    """Pass a reply that picks the right option and no other, by its letter or its text.

    Where the item is `select_all`, it must pick every right option.
    """
    if item.choices:
        right = right_options(item)
    else:
        labels = [answer.strip("(). ").upper() for answer in item.answers]
        right = {LETTERS.index(label) for label in labels if label in list(LETTERS)}
    picked = chosen_options(item, attempt)
    return bool(picked) and (picked == right if item.select_all else picked <= right)


def chosen_option(item: Item, attempt: Attempt) -> int | None:
    """Return the index of the one option that a reply picks, or None if it picks none or several."""
    picked = chosen_options(item, attempt)
    return min(picked) if len(picked) == 1 else None


def chosen_options(item: Item, attempt: Attempt) -> set[int]:
    """Return the indices of the options that a reply picks."""
    # A letter cannot be cut in two, so a reply that met the token limit keeps its last one.
    text = replies.visible(replace(attempt, stop="end")).replace(with_options(item), " ")
    text = replies.answering_text(text, item.question)
    corrected = replies.after_corrections(text)
    for part in dict.fromkeys([corrected, text]):
        picked = _announced(item, part, attempt.cut_off) or _unannounced(item, part, attempt.cut_off)
        if picked or (picked := _described(item, replace(attempt, text=part))):
            return picked
    return set()


def _plain(text: str) -> str:
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"[*$]|\\[()\[\]]", "", unicodedata.normalize("NFKC", text))
    return re.sub(r"['\u2018“«「【]([A-Za-z])['\u2019”»」】]", r"(\1)", text).strip()


def _announced(item: Item, text: str, cut_off: bool) -> set[int]:
    """Read the last cue or box that names an option."""
    text = text.replace("**", "")
    cues = [*replies.STATEMENT.finditer(text), *_CHOOSING.finditer(text)]
    statements = [(cue.end(), text[cue.end() : cue.end() + 2000]) for cue in cues]
    statements += [(end, boxed_answer(text[:end]) or "") for _, end, _ in boxes(text)]
    for _, statement in sorted(statements, reverse=True)[:20]:
        if picked := _at_the_start(item, statement, cut_off):
            return picked
    if cues:
        return _unannounced(item, text[max(cue.end() for cue in cues) :], cut_off)
    return set()


def _at_the_start(item: Item, text: str, cut_off: bool) -> set[int]:
    """Read the letters, or the option's text, with which a statement opens."""
    plain = _plain(text)
    if alone := re.fullmatch(rf"{_OPENING}([A-Za-z])[)\]}}>\"'.:。\s]*", plain):
        return _indices(item, alone[1].upper()) or _by_text(item, plain)
    sentence = replies.first_sentence(text)
    for opening in dict.fromkeys([text, sentence, _REASON.split(sentence)[0]]):
        if not (cut_off and opening == text) and (same := _by_text(item, opening)):
            return same
    if item.select_all and (joined := re.match(rf"{_OPENING}([A-Z]{{2,}})(?![{_LATIN}])", plain)):
        return _indices(item, joined[1])
    if small := re.match(rf"{_OPENING}(?:([a-z])[).](?:\s|$)|([b-hj-z])(?=,? (?:because|since)\b))", plain):
        return _indices(item, (small[1] or small[2]).upper())
    letters, position = "", re.match(_OPENING, plain).end()  # type: ignore[union-attr]
    while letter := _LETTER.match(plain, position):
        # In "B, C is solid" the second letter opens another clause.
        opens_clause = letters and re.match(r"\)? (?:is|has|was|would|does|can)\b", plain[letter.end() :])
        if opens_clause or _REJECTED.match(plain, letter.end()) or re.match(r" ?=", plain[letter.end() :]):
            break
        letters += letter[1]
        position = _after_its_text(item, letter)
        joiner = re.compile(rf"[)\]]?(?!\s*\n){_JOINER}{_OPENING}").match(plain, position)
        if not joiner:
            break
        position = joiner.end()
    if item.select_all and letters and (listed := re.findall(r"(?m)^[-\s(]*([A-Z])[).] ", plain.split("\n\n")[0])):
        letters += "".join(listed)
    return _indices(item, letters)


def _after_its_text(item: Item, letter: re.Match[str]) -> int:
    """Return where a letter ends, with its option's text if that follows it."""
    for index in _indices(item, letter[1]) if item.choices else ():
        quoted = re.compile(rf"[).:\s(]+{re.escape(_plain(item.choices[index]))}\)?", re.IGNORECASE)
        if found := quoted.match(letter.string, letter.end()):
            return found.end()
    return letter.end()


def _unannounced(item: Item, text: str, cut_off: bool) -> set[int]:
    """Read a reply that has no cue: by how it opens, by what it praises, or by the letters that it names."""
    plain = _plain(text)
    listed = re.findall(r"(?m)^[-\s]*\(?([A-Za-z])[).:]\s", plain)
    praised = "".join(_PRAISED.findall(plain))
    discusses = re.match(rf"{_OPENING}[A-Z]\)? (?!and\b|or\b|because\b|since\b)[a-z]", plain)
    # "A and B are rocky" discusses two options, and "A and B are right" picks them.
    discusses = discusses or re.match(
        r"[A-Z](?:, [A-Z])*,? and [A-Z] are (?!(?:both |all |the )?(?:corr|right|true))", plain
    )
    if len(listed) < 2 and not discusses and (opening := _at_the_start(item, text, cut_off)):
        return opening
    if not cut_off and (same := _by_text(item, text)):
        return same
    if praised:
        return _indices(item, praised)
    # A letter alone, or an option that cannot open the list of them all, may stand above remarks on the others.
    if len(listed) > 1 and not item.select_all and re.match(r"\(?[B-Z][).] [^\n]*\n\n", plain):
        first_line = plain.split("\n")[0]
        if _by_text(item, first_line.partition(" ")[2]):
            return _at_the_start(item, first_line, cut_off)
    if len(listed) > 1 and re.match(r"\(?[A-Z][).]?[ \t]*\n", plain):
        return _at_the_start(item, plain.split("\n")[0], cut_off)
    for option in item.choices:
        if len(option) > 2 and _LETTER.search(option):  # The C of "vitamin C" names no option.
            plain = re.sub(rf"(?<!\w){re.escape(_plain(option))}(?!\w)", " ", plain, flags=re.IGNORECASE)
    sentences = re.split(r"\n|(?<=[.!?])\s+(?=[A-Z])", plain)
    if len(listed) < 2 and (closing := _CLOSING_LETTER.search(sentences[-1])):
        return _indices(item, closing[1])
    first_clause = _REASON.split(sentences[0])[0]
    if re.search(r"(?i)\b(?:so|therefore|thus|hence|leaves)\b", sentences[-1]) and (
        last := _named(item, sentences[-1])
    ):
        return last
    if not discusses and len(listed) < 2 and (first := _named(item, first_clause)):
        return first
    return _named(item, plain)


def _named(item: Item, text: str) -> set[int]:
    """Return the options whose letters a text names and does not reject."""
    letters = ""
    for letter in _LETTER.finditer(text):
        before = text[max(0, letter.start() - 30) : letter.start()]
        if not _DENIED.search(before) and not _REJECTED.match(text, letter.end()):
            letters += letter[1]
    return {index for letter in letters for index in _indices(item, letter)}


def _by_text(item: Item, text: str) -> set[int]:
    """Return the option that a text spells out in full."""
    text = text.strip()
    tests = (
        lambda option: option.strip() == text,
        lambda option: is_same_text(option, text, item.question),
        lambda option: (value := read_quantity(option)) is not None and value == read_quantity(text),
    )
    for is_it in tests if text else ():
        for index, option in enumerate(item.choices):
            if is_it(option):
                return {index}
    return set()


def _described(item: Item, attempt: Attempt) -> set[int]:
    """Return the options whose texts a reply asserts. One that is only a part of another does not count."""
    found = [i for i, option in enumerate(item.choices) if lenient(Item("", item.question, (option,)), attempt)]
    texts = [item.choices[index].casefold() for index in found]
    return {index for index, text in zip(found, texts, strict=True) if not any(text in o != text for o in texts)}


def _indices(item: Item, letters: str) -> set[int]:
    """Return the options that some letters name, or none if one is no option's letter."""
    labels = LETTERS[: len(item.choices) or len(LETTERS)]
    return {labels.index(letter) for letter in letters} if set(letters) <= set(labels) else set()
