"""Finding the part of a reply that is its answer."""

import re

from foreknow.records import Attempt
from foreknow.records.thinking import split_thinking

# Words after "the answer is" that comment on the answer and do not give it.
_COMMENT = (
    r"not|helpful|useful|clear|correct|right|accurate|based|derived|obtained|consistent|reasonable|"
    r"satisfactory|sufficient|what|given|shown|above|rounded|expressed|supported|verified|confirmed|"
    r"also|complete|unique|easy|brief|short|simple|obvious|quite|very"
)
_CUES = (
    r"(?<!this )(?<!that )(?<!your )\banswers?(?: to (?:the|this|your) (?:question|problem))?\**\s*"
    rf"(?:is|are|should be|would be|must be)\b(?!\s+(?:{_COMMENT})\b(?!-| angle))\**:?",
    r"\banswers?[*\"']*\s*[:=\uff1a]",
    r"(?:^|\n)[#* ]*(?:final )?answer[* ]*\n",
    r"####(?=[^\n]*\s*$|[ \t]*[-$]?[\d.,/]*\d[ \t]*\n)",
    r"(?:^|\n)(?-i:A):(?![^\n]*\n+(?-i:B):)",
    r"(?:答案|答え|正解|정답|답)\s*(?:应该是|应为|是|为|為|は|은|[:\uff1a])[:\uff1a、]?",
    r"\b(?:respuesta|resposta|risposta|réponse|antwort|antwoord|ответ|jawaban(?:nya)?|đáp án|cevap)"
    r"(?: (?:correcta|correta|corretta|correcte|finale?))?\**\s*"
    r"(?:(?:es|é|è|est|ist|lautet|is|adalah|là)\b:?|[:\u2014])",
)
STATEMENT = re.compile(rf"(?i)(?:{'|'.join(_CUES)})\s*(?:\*+\s+)?(?=\S)")
"""Words that announce the answer, such as `the answer is`."""

_CORRECTION = re.compile(
    r"(?i)(?:[.,;!?\n\u2014…]|\s-)\s*(?:(?:but|oh|no|hmm)\b,?\s*){0,3}"
    r"(?:(?P<mild>actually|sorry)|wait|i meant?|correction|on second thoughts?|scratch that|make that|"
    r"no(?=,)|or rather)\b[\s,:.!]*(?=\S)"
)
_CONFIRMATION = re.compile(
    r"(?i)(?:let me [^.\n]*[.\n]*\s*)?"
    r"(?:yes\b|(?:that|this|it)(?:'s| is) (?:right|correct)|$|[^.\n]*\balso\b|(?:for|if|about|until|really)\b)"
)
# "Actually" and "sorry" often add a remark. They take an answer back only where another follows.
_OTHER_ANSWER = re.compile(
    r"(?:(?:I think |I believe )?(?:it|that)(?:'s| is| was| should be) )?\S+(?: \S+)?$"
    r"|(?!I\b|It\b)[A-Z\d]|.*(?:\b(?:is|was|are|were|be|get|meant?|wrong)|'s|=),? (?:the )?[*$(\\-]*[A-Z\d]"
    r"|.*\b(?:not|wrong|mistake|instead)\b"
)
_NEXT_QUESTION = re.compile(
    r"(?:\n[ \t#*]*|(?<=[.!?]) +)(?:(?:Q|Question|QUESTION|Problem|Exercise|Human|User|Input|Instruction|"
    r"Frage|Pregunta|Pergunta|Domanda|Swali|Вопрос|Задача|问题|問題|질문|문제|प्रश्न|প্রশ্ন|ప్రశ్న|โจทย์|سؤال)"
    r" ?\d{0,3}\** ?[:\uff1a]|\[Question\]|"
    r"(?:Question|Problem|Exercise) \d{1,3}(?:\.|[* ]*\n))[* ]*\n?(?=[^\s*])(?!A(?:nswer)?:)"
)
# A bare answer of a few words, and then a question with no label.
_BARE_ANSWER_THEN_QUESTION = re.compile(
    r"\s*(?!(?i:step|part|sure|ok|hmm|well|solution|let)\b)(\w[\w'-]*(?: [\w'-]+){0,3})\n+"
    r"(?:Who|What|Which|When|Where|How)\b[^\n]*\?[ \t]*\n"
)
# After an announced answer, a paragraph that asks something is a new question, unless it doubts that answer.
_ASKING_PARAGRAPH = re.compile(
    r"(?i)\n\n(?:example \d+:|(?![^\n]*\b(?:wait|but|hmm|why|right|correct|sure|check|i|we|that|this)\b)"
    r"[^\n]{12,500}[?\uff1f][ \t]*\n)"
)
_END_OF_TURN = re.compile(r"<\|(?:endoftext|im_end|eot_id|end_of_text)\|>|</s>|<end_of_turn>")
_CLOSING_REMARK = re.compile(
    r"(?i)(?:(?<=[.!?])\s+|\n)[(*]*(?:i hope|hope (?:this|that)|(?:please )?let me know|feel free|"
    r"if you (?:have|need|want|would)|would you like|is there anything|(?:my )?confidence\b|"
    r"i(?: am|'m) (?:about )?\d+ ?%|(?:note|sources?|check|verification)\**:)[^\n]*\s*$"
)
_ANSWER_TAGS = re.compile(
    r"(?is)<(answer|final_answer|final|solution|result)>\s*(.{1,2000}?)\s*</\1>"
    r"|<\|begin_of_box\|>(.{1,2000}?)<\|end_of_box\|>"
)
_SENTENCE_END = re.compile(
    r"\n|[。\uff01\uff1f]|(?<!\b[A-Z])(?<!\b(?:St|Mr|Ms|Dr|Mt|Jr|vs))(?<!\bMrs)(?<![ap]\.m)[.!?]\**\s+(?![a-z])"
)


def visible(attempt: Attempt) -> str:
    """Return the reply outside any thinking, less a last word that the token limit may have cut in two."""
    text = split_thinking(attempt.text)[1]
    if attempt.cut_off:
        return text[:-200] + re.sub(r"[\w.,/-]*\w$", "", text[-200:])
    return text


def answering_text(text: str, question: str) -> str:
    """Strip a reply of what is no answer: an echo of the question, a next question, a closing remark."""
    text = re.sub(r"\n\s*\n", "\n\n", text)
    text = own_turn(without_echo(text, question))
    text = without_markup(text)
    while (remark := _CLOSING_REMARK.search(text)) and not STATEMENT.search(remark[0]):
        if not text[: remark.start()].strip():
            break
        text = text[: remark.start()]
    return text


def own_turn(text: str) -> str:
    """Cut a reply where a base model runs on into a question of its own making."""
    text = _END_OF_TURN.split(text)[0]
    if bare := _BARE_ANSWER_THEN_QUESTION.match(text):
        return bare[1]
    answer = STATEMENT.search(text)
    if answer and (asking := _ASKING_PARAGRAPH.search(text, answer.end())):
        is_stated = len(text[answer.end() : asking.start()].split()) <= 5
        text = text[: asking.start()] if is_stated else text
    for question in _NEXT_QUESTION.finditer(text):
        before = text[: question.start()].strip()
        is_introduction = before.endswith(":") or re.fullmatch(r"(?i)(?:sure|ok|let'?s|let me|here)\D*", before)
        if before and not is_introduction:
            return before
    return text


def without_markup(text: str) -> str:
    """Turn answer tags into `Answer:`, write all bold as **bold**, and drop other emphasis and struck text."""
    text = re.sub(r"~~[^~\s][^~\n]*~~ ?", "", text)
    text = _ANSWER_TAGS.sub(lambda tag: f"\nAnswer: {tag[2] or tag[3]}\n", text)
    text = re.sub(r"</?(?:b|strong)>", "**", text)
    text = re.sub(r"</?(?:i|em|u|p|code|span|mark)>|```\w*\n|`", "", text)
    text = re.sub(r"(?<!\w)__([^_\n]+)__(?!\w)", r"**\1**", text)
    return re.sub(r"(?<![\w}])_([^_\n]+)_(?!\w)", r"\1", text)


def after_corrections(text: str) -> str:
    """Return the text after the last place where the reply takes its answer back."""
    start = 0
    for correction in _CORRECTION.finditer(text):
        following = text[correction.end() : correction.end() + 300]
        if _CONFIRMATION.match(following):
            continue
        if not correction["mild"] or _OTHER_ANSWER.match(first_sentence(following)):
            start = correction.end()
    return text[start:]


def final_part(text: str) -> str:
    """Return the text after the last correction or `the answer is`: a later answer replaces an earlier."""
    text = after_corrections(text)
    ends = [statement.end() for statement in STATEMENT.finditer(text)]
    return text[max(ends, default=0) :]


def sentences(text: str) -> list[str]:
    """Split a text into sentences and lines. Initials and common abbreviations end none."""
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if re.search(r"[^\s*$\\\[\]]", sentence)]


def first_sentence(text: str) -> str:
    """Return a text's first sentence or line."""
    return next(iter(sentences(text)), text.strip())


def without_echo(text: str, question: str) -> str:
    """Drop a word-for-word repeat of the question."""
    wording = question.strip().rstrip("?.")
    if " " not in wording or wording.casefold() not in text.casefold():
        return text
    return re.sub(re.escape(wording) + r"(?!\w)[?.]?", " ", text, flags=re.IGNORECASE)
