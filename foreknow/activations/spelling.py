"""Text as tokens and tokens as text, with the quirks of tokenizers evened out."""

import re
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from foreknow.activations.requests import Tokens
from foreknow.errors import ForeknowError, first_line

_ESCAPE = "\U0010fffd"
_ANCHORS = ("\n", "0", "a")
"""Texts to put before another. One of them nearly always ends a token whatever follows."""
_TOKENIZING = threading.Lock()
"""A fast tokenizer keeps the options of a call in state that all threads share."""


class Speller:
    """Wraps a transformers tokenizer. Control tokens in a text count as such, unless the text was escaped."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.is_mistral_common = type(tokenizer).__name__.startswith("MistralCommon")
        added = {} if self.is_mistral_common else getattr(tokenizer, "added_tokens_decoder", {})
        control = {*tokenizer.all_special_tokens, *(token.content for token in added.values() if token.special)}
        longest_first = sorted(control, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def escape(self, text: str) -> str:
        """Mark text that looks like a control token, so that a question cannot end its own turn."""
        return self._control.sub(lambda match: f"{_ESCAPE}{match[0]}{_ESCAPE}", text)

    def encode(self, text: str, add_bos: bool = False) -> Tokens:
        """Tokenise a text from its start. With `add_bos`, after the start token if the tokenizer writes one."""
        first, *rest = text.split(_ESCAPE)
        tokens = (self._start_token() if add_bos else ()) + self._encode(first)
        for index, piece in enumerate(rest):
            tokens += self._encode_inside(piece, as_text=index % 2 == 0)
        return tokens

    def encode_inside(self, text: str) -> Tokens:
        """Tokenise a text that follows another, without the space that SentencePiece puts at a text's start."""
        tokens: Tokens = ()
        for index, piece in enumerate(text.split(_ESCAPE)):
            tokens += self._encode_inside(piece, as_text=index % 2 == 1)
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """Spell out tokens from the start of a text, control tokens included."""
        with _TOKENIZING:
            return self.tokenizer.decode(list(tokens), skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def decode_inside(self, tokens: Sequence[int]) -> str:
        """Spell out tokens that follow others, with the first space, which SentencePiece drops at a text's start."""
        anchor, text = self._decoding_anchor
        return self.decode([*anchor, *tokens])[len(text) :]

    @cached_property
    def _decoding_anchor(self) -> tuple[Tokens, str]:
        tokens = self._encode("a")
        return tokens, self.decode(tokens)

    def _start_token(self) -> Tokens:
        with _TOKENIZING:
            first = self.tokenizer.encode("a")[:1]
        return tuple(first) if first == [self.tokenizer.bos_token_id] else ()

    def _encode_inside(self, text: str, as_text: bool) -> Tokens:
        for anchor in _ANCHORS:
            before, whole = self._encode(anchor), self._encode(anchor + text, as_text)
            if before and whole[: len(before)] == before:
                return whole[len(before) :]
        return self._encode(text, as_text)

    def _encode(self, text: str, as_text: bool = False) -> Tokens:
        if not self.is_mistral_common:
            return self._tokenize(text, **({"split_special_tokens": True} if as_text else {}))
        # This tokenizer reads all text as text, so its control tokens are looked up one by one.
        tokens: Tokens = ()
        for index, piece in enumerate([text] if as_text else self._control.split(text)):
            tokens += (self.tokenizer.convert_tokens_to_ids(piece),) if index % 2 else self._tokenize(piece)
        return tokens

    def _tokenize(self, text: str, **options: bool) -> Tokens:
        try:
            with _TOKENIZING:
                return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False, **options))
        except TypeError as error:
            raise ForeknowError(
                f"Cannot tokenise {text[-120:]!a} ({first_line(error)}). Remove its broken characters."
            ) from error
