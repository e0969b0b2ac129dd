"""The one place that decides which tokens a prompt, an option, a word or a begun reply is."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from foreknow.activations.questions import find_question
from foreknow.activations.requests import REPLY, Query, Tokens, Turns
from foreknow.activations.spelling import Speller
from foreknow.activations.templates import ChatTemplate, MistralTemplate, Template
from foreknow.errors import ForeknowError
from foreknow.records.thinking import ThoughtFormat, answer_so_far

_NEARBY = 200
"""How many characters at the end of a prompt are tokenised again with each text that may follow it."""
_SPACE_COMES_NEXT = re.compile(r"([^\W\d]|[:;?!]|\D[.,]|\s[=+*/<>-]+)\Z")
"""Endings after which people write a space before a number, as in "is", "Answer:" and "3 + 4 ="."""


class Chat(Speller):
    """A tokenizer with the layout of its conversations.

    Args:
        tokenizer: A transformers tokenizer.
        chat_template: False ignores its chat template. Without one, `Question:` and `Answer:` lines are used.
        own_thought: The thought that the model begins though its template has not invited one.
    """

    def __init__(self, tokenizer: Any, chat_template: bool = True, own_thought: ThoughtFormat | None = None) -> None:
        super().__init__(tokenizer)
        self._uses_template, self._own_thought = chat_template, own_thought
        self._learned: tuple[str, Template] | None = None
        self._closing_tokens: dict[str, int | None] = {}

    @property
    def has_template(self) -> bool:
        """Whether conversations get the model's own chat template."""
        return self._uses_template and bool(self.is_mistral_common or getattr(self.tokenizer, "chat_template", None))

    @property
    def template(self) -> Template:
        """The layout of conversations. It is learned again if the tokenizer is given another template."""
        source = str(getattr(self.tokenizer, "chat_template", None))
        if self._learned is None or self._learned[0] != source:
            kind = MistralTemplate if self.is_mistral_common else ChatTemplate
            self._learned = source, kind(self.tokenizer, self._own_thought) if self.has_template else Template()
        return self._learned[1]

    @property
    def reply_stops(self) -> tuple[str, ...]:
        """Patterns that end a reply, for a model that has no token to end its turn with."""
        return () if self.has_template else Template.reply_stops

    @property
    def opens_thought(self) -> bool:
        """Whether the template itself begins the thought, so that a thinking reply starts inside it."""
        return self.template.opens_thought

    def ends_in_a_thought(self, query: Query) -> bool:
        """Tell whether a thought is still open at the end of a prompt, begun by its template or in its `start`."""
        return query.thinking and answer_so_far(query.start, self.opens_thought, self.template.thought_formats) is None

    # Prompts

    def render(self, turns: Turns, thinking: bool = False) -> str:
        """Return a prompt's text, up to where the reply begins."""
        return turns[0][1] if turns[0][0] == "raw" else self.template.render(turns, thinking)

    def query(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        """Tokenise a conversation that ends with the user's turn, and find `question` in it."""
        given, is_raw = tuple(turns), turns[0][0] == "raw"
        escaped = given if is_raw else [(role, self.escape(text)) for role, text in turns]
        text = self.render(escaped, thinking)
        add_bos = self._needs_start_token(text, is_raw)
        tokens = self.encode(text, add_bos)
        if not tokens:
            raise ForeknowError("A prompt gave no tokens. Check that it has text and the model a tokenizer.")
        query = Query(tokens, turns=given, thinking=thinking, question_text=question)
        characters = self._question_characters(query, text)
        if characters is None:
            return query
        before, through = (self.encode(text[:end], add_bos) for end in characters)
        first = min(self._tokens_within(tokens, before)[0], len(tokens) - 1)
        return replace(query, question=(first, max(self._tokens_within(tokens, through)[1], first + 1)))

    def _needs_start_token(self, text: str, is_raw: bool) -> bool:
        """Tell whether to add the start token. A chat template writes it itself, if the model takes one."""
        bos = self.tokenizer.bos_token
        if bos and text.startswith(bos):
            return False
        if not self.has_template:
            return True
        try:
            return is_raw and not self.template.wrote(text)
        except ForeknowError:  # A string does not need the template to work.
            return True

    def _question_characters(self, query: Query, text: str) -> tuple[int, int] | None:
        """Find where the question starts and ends in the prompt's whole text."""
        question = query.question_text or ""
        places = find_question(query.turns, question)
        if not places:
            return None
        turn, start = places[-1]
        if query.raw_text is not None:
            return start, start + len(question.strip())
        # Each message is looked for before the next, as a short one may also occur in the template's own words.
        message_start = len(text.removesuffix(self.template.ending(query.thinking)))
        for _, later in reversed(query.turns[turn + 1 :]):
            found = text.rfind(self.escape(later).strip(), 0, message_start)
            message_start = message_start if found < 0 else found
        message = query.turns[turn][1]
        message_start = text.rfind(self.escape(message).strip(), 0, message_start)
        if message_start < 0:
            return None
        start = message_start + len(self.escape(message[:start]).lstrip())
        return start, start + len(self.escape(question.strip()))

    def _tokens_within(self, tokens: Tokens, beginning: Tokens) -> tuple[int, int]:
        """Count a text's tokens that lie wholly in its beginning, and those that lie at least partly in it.

        The beginning alone may end in other tokens: two line breaks are often one token, but two before a word.
        """
        count = common_length(tokens, beginning)
        if count == len(beginning):
            return count, count
        shared, left = count, len(self.decode_inside(beginning[count:]))
        while count < len(tokens):
            covered = len(self.decode_inside(tokens[shared : count + 1]))
            if covered >= left:
                return count + (covered == left), count + 1
            count += 1
        return count, count

    # What follows a prompt

    def continuation(self, reply: str) -> Tokens:
        """Return the tokens of a reply to any conversation. Text that looks like a control token stays text."""
        return self._after_messages(self.escape(reply))

    def reply_ending(self, end_tokens: Collection[int]) -> Tokens:
        """Return the tokens with which the template closes a reply, up to the one that ends the turn."""
        closing = self.encode_inside(self.template.reply_closing)
        for index, token in enumerate(closing):
            if token in end_tokens:
                return closing[: index + 1]
        return () if self.tokenizer.eos_token_id is None else (self.tokenizer.eos_token_id,)

    def closes_reply(self, token: int) -> bool:
        """Tell whether the template writes this control token after a reply. Not all models list it as an end."""
        closing = self.template.reply_closing.lstrip()
        if closing not in self._closing_tokens:
            first = self._control.match(closing)
            self._closing_tokens[closing] = self.tokenizer.convert_tokens_to_ids(first[0]) if first else None
        return token == self._closing_tokens[closing]

    def begun(self, query: Query, start: str) -> Query:
        """Add the start of the reply to a prompt, as the template would write it."""
        query = self.with_options(query, [start])
        tokens, reply_from = query.tokens + query.options[0], query.span(REPLY)[0]
        return replace(query, tokens=tokens, options=(), start=query.start + start, reply_from=reply_from)

    def with_thought_begun(self, query: Query) -> Query:
        """Begin the thought that a prompt invites. After earlier replies without one, a model may skip it otherwise."""
        start = self.template.thought_start
        return self.begun(query, start) if start else query

    def with_options(self, query: Query, texts: Sequence[str]) -> Query:
        """Give a query the tokens of some texts that may follow it, as its `options`.

        Where a text would share a token with the end of a string or of a begun reply, as "cold" does with the
        space in "hot is ", that end moves from the prompt to all the options, which stay comparable.
        """
        if not all(texts):
            raise ForeknowError("An option is empty, so it has no probability. Give it some text.")
        if query.raw_text is None and not query.start:
            return replace(query, options=tuple(self._after_messages(text) for text in texts))
        tail = self._text_before_reply(query)[-_NEARBY:]
        before = self.encode(tail)
        wholes = [self.encode(tail + text) for text in texts]
        kept = min(common_length(before, whole) for whole in wholes)
        options = tuple(whole[kept:] for whole in wholes)
        if not all(options):
            raise ForeknowError(f"One of {list(texts)!r:.80} gives no tokens, so it has no probability.")
        return replace(self._without_end(query, before[kept:]), options=options)

    def _after_messages(self, text: str) -> Tokens:
        """Tokenise the start of a reply, leaving the template's own tokens as they are even if the two could merge."""
        template = self.template
        text = text if text[:1].isspace() else template.reply_space + text
        ending = f"?{template.ending()}"
        before, whole = self.encode(ending), self.encode(ending + text)
        return whole[len(before) :] if whole[: len(before)] == before else self.encode_inside(text)

    def _text_before_reply(self, query: Query) -> str:
        """Return the end of a prompt's text. After messages it is the same whatever they say."""
        if query.raw_text is not None:
            return query.raw_text + query.start
        space = "" if query.start[:1].isspace() or not query.start else self.template.reply_space
        return f"?{self.template.ending(query.thinking)}{space}{query.start}"

    def _without_end(self, query: Query, end: Tokens) -> Query:
        if not end:
            return query
        length = len(query.tokens) - len(end)
        if length < 1 or query.tokens[length:] != end:
            raise ForeknowError(
                f"A prompt ends in {self.decode(end)!r:.60}, which shares a token with what is to follow it. "
                "End the prompt with a whole word, and begin each option with its space."
            )
        question = query.question and (min(query.question[0], length - 1), min(query.question[1], length))
        query, moved = replace(query, tokens=query.tokens[:length], question=question), self.decode_inside(end)
        if query.start or query.raw_text is None:
            return replace(query, start=query.start.removesuffix(moved))
        return replace(query, turns=(("raw", query.raw_text.removesuffix(moved)),))

    # Words that are read from one token

    def first_tokens(self, *words: str) -> list[list[int]]:
        """List, for each word, the tokens that begin it in any usual case and begin none of the other words."""
        starts = [self._starts(word.strip()) for word in words]
        own = []
        for index, tokens in enumerate(starts):
            others = set().union(*starts[:index], *starts[index + 1 :])
            own.append(sorted(token for token in tokens - others if self.decode_inside([token]).strip()))
        as_written = [self._first_visible_token(self.continuation(word.strip())) for word in words]
        if len(set(as_written)) < len(words) or not all(own):
            raise ForeknowError(
                f"This tokenizer cannot tell {' from '.join(words)} by one token. Use words that begin differently."
            )
        return own

    def _starts(self, word: str) -> set[int]:
        """Return the tokens that can begin a word.

        A form that is seldom written counts only as a whole token, as the "N" of "NEGATIVE" also begins "No".
        """
        whole = self._whole_tokens(word)
        starts = whole | {tokens[0] for tokens in self._usual_spellings(word)}
        return starts if whole else starts | {self.continuation(word.lower())[0]}

    def spelled_out(self, word: str, first_tokens: Sequence[int]) -> list[Tokens]:
        """Complete each of a word's `first_tokens` that is only a stub, as "In" is of "Incorrect".

        A word that is never one whole token is known by its first token alone, so it is left as it is.
        """
        word, completed = word.strip(), {}
        if self._whole_tokens(word):
            completed = {tokens[0]: tokens for tokens in self._usual_spellings(word)}
        return [completed.get(token, (token,)) for token in first_tokens]

    def _usual_spellings(self, word: str) -> list[Tokens]:
        return self._spellings([word, word[:1].upper() + word[1:]])

    def _whole_tokens(self, word: str) -> set[int]:
        forms = [word, word[:1].upper() + word[1:], word.capitalize(), word.lower(), word.upper()]
        return {tokens[0] for tokens in self._spellings(forms) if len(tokens) == 1}

    def _spellings(self, forms: Sequence[str]) -> list[Tokens]:
        texts = [space + form for space in ("", " ") for form in dict.fromkeys(forms)]
        return [self.encode_inside(self.escape(text)) for text in texts]

    def _first_visible_token(self, tokens: Tokens) -> int:
        return next((token for token in tokens if self.decode_inside([token]).strip()), tokens[0])

    def before_words(self, query: Query, words: Sequence[str]) -> Query:
        """Make a prompt end where the next token is one of the words' `first_tokens`.

        A space that ends the prompt goes to words whose tokens hold their space. A space that is a token of its
        own, as it often is before a digit, joins the prompt.
        """
        text = self._text_before_reply(query)
        if query.raw_text is None and not query.start:
            spaced = [bool(self.template.reply_space)] * len(words)
        elif text.endswith(" "):
            joined = self.with_options(query, [word.strip() for word in words])
            if joined.tokens == query.tokens or self._shared_lone_space(words):
                return query
            return replace(joined, options=query.options)
        else:
            before_number = _SPACE_COMES_NEXT.search(text[-_NEARBY:]) is not None
            spaced = [word[:1] == " " or (before_number and word[:1].isdigit()) for word in words]
        if not any(spaced):
            return query
        space = self._shared_lone_space(words)
        return replace(query, tokens=query.tokens + space, start=query.start + " ") if space else query

    def _shared_lone_space(self, words: Sequence[str]) -> Tokens:
        """Return the token of the space before the words, or nothing if their first tokens hold it."""
        firsts = [self.encode_inside(f" {word.strip()}")[:1] for word in words]
        spaces = {() if self.decode_inside(first).strip() else first for first in firsts}
        if len(spaces) > 1:
            raise ForeknowError(
                f"{' and '.join(map(repr, words))} cannot be told apart by one token, as the space before only "
                "one of them is a token of its own. Use two words or two numbers, or call model.score."
            )
        return spaces.pop()


def common_length(a: Tokens, b: Tokens) -> int:
    """Count the tokens with which two sequences both begin."""
    for index, (ours, theirs) in enumerate(zip(a, b, strict=False)):
        if ours != theirs:
            return index
    return min(len(a), len(b))
