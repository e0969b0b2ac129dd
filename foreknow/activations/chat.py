"""Conversations as tokens, for chat and base models."""

import datetime
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from foreknow.activations.requests import Query, Tokens, Turns
from foreknow.errors import ForeknowError, first_line

_NEXT_QUESTION = r"(?s)(.*?)\n\s*Question:"
"""A base model does not end its reply; it goes on to invent the next question."""
_ESCAPE = "\U0010fffd"
_DATE = datetime.date(2025, 1, 1)


class Chat:
    """A tokenizer with its chat template. A base model gets `Question:` and `Answer:` lines in place of one."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.has_template = bool(getattr(tokenizer, "chat_template", None))
        added = getattr(tokenizer, "added_tokens_decoder", {}).values()
        special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")

    def render(self, turns: Turns, thinking: bool = False) -> str:
        if turns[0][0] == "raw":
            return turns[0][1]
        if not self.has_template:
            forms = {"user": "Question: {}\nAnswer:", "assistant": " {}\n\n"}
            return "".join(forms.get(role, "{}\n\n").format(text) for role, text in turns)
        from jinja2 import TemplateError

        try:
            text = self._apply_template(turns, thinking)
        except TemplateError:
            text = ""
        if turns[0][0] == "system" and turns[0][1].strip() not in text:
            # Some templates refuse a system turn, and some drop it.
            (_, instruction), (role, first), *rest = turns
            return self.render([(role, f"{instruction}\n\n{first}"), *rest], thinking)
        if not text:
            raise ForeknowError("The model's chat template rejects this conversation. Simplify the prompt.")
        if not thinking and text.rstrip().endswith("<think>"):
            text += "\n</think>\n\n"
        return text

    @property
    def reply_stops(self) -> tuple[str, ...]:
        """Patterns that end a reply, for a model that has no token to end its turn with."""
        return () if self.has_template else (_NEXT_QUESTION,)

    @cached_property
    def opens_thought(self) -> bool:
        """Whether the template itself begins the thought, so that a thinking reply starts inside it."""
        return self.render([("user", "?")], thinking=True).rstrip().endswith("<think>")

    def _apply_template(self, turns: Turns, thinking: bool) -> str:
        # Some templates print today's date, which would change every prompt at midnight.
        template = re.sub(
            r"""strftime_now\((["'])(.*?)\1\)""",
            lambda match: repr(_DATE.strftime(match[2])),
            self.tokenizer.get_chat_template(),
        )
        return self.tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in turns],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=thinking,
            chat_template=template,
        )

    def query(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        """Tokenise a conversation that ends with the user's turn, and find `question` in it."""
        given = tuple(turns)
        raw = turns[0][0] == "raw"
        if not raw:
            turns = [(role, self.escape(text)) for role, text in turns]
        text = self.render(turns, thinking)
        # A rendered template already holds its BOS token.
        bos = self.tokenizer.bos_token
        bare = (raw or not self.has_template) and not (bos and text.startswith(bos))
        tokens = self.encode(text, bare)
        if not tokens:
            raise ForeknowError("A prompt gave no tokens. Check that it has text and the model a tokenizer.")
        needle = self.escape(question or "").strip()
        # A short message such as "start" may also occur in what the template puts after it.
        messages = text if raw else text.removesuffix(self._endings[thinking])
        turn = messages.rfind(turns[-1][1].strip())
        start = text.rfind(needle, 0, turn + len(turns[-1][1].strip())) if needle and turn >= 0 else -1
        if start < 0:
            return Query(tokens, turns=given, thinking=thinking)
        first = min(common_length(tokens, self.encode(text[:start], bare)), len(tokens) - 1)
        end = min(len(self.encode(text[: start + len(needle)], bare)), len(tokens))
        return Query(tokens, (first, max(end, first + 1)), turns=given, thinking=thinking)

    @cached_property
    def _endings(self) -> dict[bool, str]:
        """What follows the last message, without thinking and with it."""
        mark = "\ue000"
        return {thinking: self.render([("user", mark)], thinking).rpartition(mark)[2] for thinking in (False, True)}

    def continuation(self, reply: str) -> Tokens:
        """The tokens of a reply as they would follow a conversation."""
        return self.following(self._any_prompt, self.escape(reply if self.has_template else f" {reply}"))

    def following(self, start: str, text: str) -> Tokens:
        """The tokens of `text` after `start`, or on its own if the two would share a token."""
        before, whole = self.encode(start), self.encode(start + text)
        return whole[len(before) :] if whole[: len(before)] == before else self.encode(text)

    @cached_property
    def _any_prompt(self) -> str:
        return self.render([("user", "?")])

    def first_tokens(self, *words: str) -> list[list[int]]:
        """For each word, the tokens that can begin it in any usual case and cannot begin another."""
        starts = [self._starts(word) for word in words]
        own = []
        for index, tokens in enumerate(starts):
            others = set().union(*starts[:index], *starts[index + 1 :])
            own.append(sorted(token for token in tokens - others if self.decode([token]).strip()))
        written = [self.continuation(word)[0] for word in words]
        begin_alike = any(written.count(token) > 1 and self.decode([token]).strip() for token in written)
        if begin_alike or not all(own):
            raise ForeknowError(
                f"This tokenizer cannot tell {' from '.join(words)} by one token. Use words that begin differently."
            )
        return own

    def _starts(self, word: str) -> set[int]:
        as_reply = {self.continuation(form)[0] for form in (word, word.lower(), word.upper())}
        return as_reply | {self.encode(form)[0] for form in (word, f" {word}")}

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def escape(self, text: str) -> str:
        """Mark text that looks like a control token, so that a question cannot end its own turn."""
        return self._special.sub(lambda match: f"{_ESCAPE}{match[0]}{_ESCAPE}", text)

    def encode(self, text: str, add_bos: bool = False) -> Tokens:
        tokens: list[int] = []
        if add_bos and self.tokenizer.encode("a")[:1] == [self.tokenizer.bos_token_id]:
            tokens.append(self.tokenizer.bos_token_id)
        try:
            for index, piece in enumerate(text.split(_ESCAPE)):
                options = {"split_special_tokens": True} if index % 2 else {}
                tokens += self.tokenizer.encode(piece, add_special_tokens=False, verbose=False, **options)
        except TypeError as error:
            raise ForeknowError(
                f"Cannot tokenise {text[-120:]!a} ({first_line(error)}). Remove its broken characters."
            ) from error
        return tuple(tokens)


def common_length(a: Tokens, b: Tokens) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
