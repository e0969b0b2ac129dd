"""Conversations as text: how a prompt is laid out, where the reply begins, and what a thought looks like.

All of it is learned by having the model's own template render a few made-up conversations.
"""

import datetime
import re
from functools import cached_property
from typing import Any

from foreknow.activations.requests import Turns
from foreknow.errors import ForeknowError, first_line
from foreknow.records.thinking import THOUGHT_FORMATS, ThoughtFormat

_ASKED, _REPLIED, _THOUGHT = "\ue000", "\ue001", "\ue002"
"""Characters that no template writes by itself. They stand for a question, a reply and a thought."""
_ONE_QUESTION = (("user", _ASKED),)
_MARKER = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_DATE = datetime.date(2025, 1, 1)


class Template:
    """The layout for a base model: `Question:` and `Answer:` lines. Chat templates derive from it."""

    reply_stops: tuple[str, ...] = (r"(?s)(.*?)\n\s*Question:",)
    """Patterns that end a reply. A base model does not end its own; it goes on to invent the next question."""
    reply_space = " "
    """What stands between the prompt and the reply's first word, and is part of that word's token."""
    reply_closing = ""
    """What the template writes after a reply."""
    thought_formats: tuple[ThoughtFormat, ...] = THOUGHT_FORMATS
    opens_thought = False
    """Whether a prompt that invites a thought also begins it, so that the reply starts inside it."""

    def render(self, turns: Turns, thinking: bool = False) -> str:
        """Lay out a conversation up to where the reply begins."""
        forms = {"user": "Question: {}\nAnswer:", "assistant": " {}\n\n"}
        return "".join(forms.get(role, "{}\n\n").format(text) for role, text in turns)

    def ending(self, thinking: bool = False) -> str:
        """Return what follows the last message in a prompt."""
        return "\nAnswer:"

    @property
    def thought_start(self) -> str:
        """The text with which a reply begins its thought. It is empty if the prompt has begun one, or shows none."""
        skipped = [form for form in self.thought_formats if form.closing in self.ending()]
        if self.opens_thought or not skipped:
            return ""
        return "<think>\n" if skipped[0].opening == "<think>" else skipped[0].opening

    def wrote(self, text: str) -> bool:
        """Tell whether a string already has all the control tokens of a conversation."""
        return False


class ChatTemplate(Template):
    """A tokenizer's own chat template.

    Args:
        tokenizer: A transformers tokenizer that has one.
        own_thought: The thought that the model was seen to begin though its template had not invited one.
    """

    reply_stops = ()

    def __init__(self, tokenizer: Any, own_thought: ThoughtFormat | None = None) -> None:
        self._tokenizer, self.own_thought = tokenizer, own_thought
        self._options: dict[bool, dict[str, Any]] = {
            thinking: {"enable_thinking": thinking, "thinking": thinking} for thinking in (False, True)
        }
        self._content_in_parts = False
        if _ASKED not in self._try(_ONE_QUESTION):
            self._content_in_parts = True  # The templates of some multimodal models drop plain strings.
        if _ASKED not in self._apply(_ONE_QUESTION):
            raise ForeknowError(
                "The model's chat template leaves out the user's message. Mend the template, or do without "
                "it: pass chat_template=False, or --no-chat-template."
            )
        self._switch_effort_on_for_thinking()
        self._prompt_ends = {
            thinking: _after_question(self._apply(_ONE_QUESTION, thinking)) for thinking in (False, True)
        }
        answered = _after_question(self._try([*_ONE_QUESTION, ("assistant", _REPLIED)]))
        self._before_reply, _, self.reply_closing = (
            answered.rpartition(_REPLIED) if _REPLIED in answered else ("", "", "")
        )
        self.thought_formats = self._thought_formats()
        self.opens_thought = self._open_thought(self._prompt_ends[True]) is not None
        lead_in = self._lead_in()
        self.reply_header = lead_in.rstrip(" ")
        """What is added to a prompt so that the next token is the answer's first, with no thought before it."""
        self.reply_space = lead_in[len(self.reply_header) :]

    def render(self, turns: Turns, thinking: bool = False) -> str:
        """Lay out a conversation up to where the thought begins or, without `thinking`, the answer."""
        if turns[0][0] == "system" and len(turns) > 1 and not self._shows_system_turn:
            (_, instruction), (role, first), *rest = turns
            turns = [(role, f"{instruction}\n\n{first}"), *rest]
        return self._apply(turns, thinking) + ("" if thinking else self.reply_header)

    def ending(self, thinking: bool = False) -> str:
        """Return what follows the last message in a prompt."""
        return self._prompt_ends[thinking] + ("" if thinking else self.reply_header)

    def wrote(self, text: str) -> bool:
        """Tell whether a string begins as this template's conversations do, so that it needs no start token."""
        asks_for_reply = any(end.strip() and end in text for end in self._prompt_ends.values())
        for beginning in self._beginnings:
            if text.startswith(beginning) and (asks_for_reply or re.search(_MARKER, beginning)):
                return True
        return False

    @property
    def settles_thinking(self) -> bool:
        """Whether the prompt keeps the model from thinking. If not, only the model can tell whether it will."""
        closes_thought = any(form.closing in self.ending() for form in self.thought_formats)
        return closes_thought or self._apply(_ONE_QUESTION, True) != self._apply(_ONE_QUESTION)

    @cached_property
    def _shows_system_turn(self) -> bool:
        """Whether the template writes a system turn. Some refuse one, and some drop it."""
        return _THOUGHT in self._try([("system", _THOUGHT), *_ONE_QUESTION])

    @cached_property
    def _beginnings(self) -> set[str]:
        """What comes before the first message's text."""
        beginnings = set()
        for turns in (_ONE_QUESTION, [("system", _ASKED), ("user", "?")]):
            for thinking in (False, True):
                beginnings.add(self.render(turns, thinking).partition(_ASKED)[0])
        return beginnings

    def _lead_in(self) -> str:
        """Find what stands between the prompt and the answer when the model does not think."""
        prompt_end = self._prompt_ends[False]
        follows_prompt = self._before_reply.startswith(prompt_end)
        shown = self._before_reply[len(prompt_end) :] if follows_prompt else ""
        if form := self._open_thought(prompt_end):
            return shown if form.closing in shown else _closed(form)
        for form in self.thought_formats:
            if form.opening in shown and form.closing in shown:
                # An empty thought that only past turns get. The model itself shows whether it writes one.
                return shown if self.own_thought else ""
        return self.own_thought.opening + _closed(self.own_thought, "\n") if self.own_thought else shown

    def _thought_formats(self) -> tuple[ThoughtFormat, ...]:
        """Add the template's own format to the known ones, where it shows a thought and the format is new."""
        answered = _after_question(self._try([*_ONE_QUESTION, ("assistant", _REPLIED)], True, _THOUGHT))
        before, shows_thought, after = answered.partition(_THOUGHT)
        closing = after.partition(_REPLIED)[0].strip()
        if not shows_thought or not closing or any(form.closing in closing for form in THOUGHT_FORMATS):
            return THOUGHT_FORMATS
        prompt_end = self._prompt_ends[True]
        opening = before[len(prompt_end) :].strip() if before.startswith(prompt_end) else ""
        markers = re.findall(_MARKER, before)
        if not opening and not markers:
            return THOUGHT_FORMATS
        return (ThoughtFormat(opening or markers[-1], closing), *THOUGHT_FORMATS)

    def _open_thought(self, prompt_end: str) -> ThoughtFormat | None:
        return next((form for form in self.thought_formats if prompt_end.rstrip().endswith(form.opening)), None)

    def _switch_effort_on_for_thinking(self) -> None:
        """Set `reasoning_effort` for thinking where it is off by default, as in Mistral's templates."""
        by_default = self._try(_ONE_QUESTION, True)
        self._options[True]["reasoning_effort"] = "none"
        is_off_by_default = self._try(_ONE_QUESTION, True) == by_default
        self._options[True]["reasoning_effort"] = "high"
        if not (is_off_by_default and self._try(_ONE_QUESTION, True)):
            del self._options[True]["reasoning_effort"]

    def _try(self, turns: Turns, thinking: bool = False, thought: str = "") -> str:
        try:
            return self._apply(turns, thinking, thought)
        except ForeknowError:
            return ""

    def _apply(self, turns: Turns, thinking: bool = False, thought: str = "") -> str:
        messages: list[dict[str, Any]] = []
        for role, text in turns:
            content = [{"type": "text", "text": text}] if self._content_in_parts else str(text)
            messages.append({"role": role, "content": content})
        if thought:
            messages[-1] |= dict.fromkeys(("thinking", "reasoning", "reasoning_content"), thought)
        try:
            return self._text_of(messages, thinking)
        except Exception as error:  # A template is a program, and may raise anything.
            raise ForeknowError(
                f"The model's chat template rejects this conversation ({first_line(error)}). Simplify the prompt."
            ) from error

    def _text_of(self, messages: list[dict[str, Any]], thinking: bool) -> str:
        return self._tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=messages[-1]["role"] != "assistant",
            chat_template=self._source,
            **self._options[thinking],
        )

    @cached_property
    def _source(self) -> str:
        """The template with a fixed date in place of today's, which would change every prompt at midnight."""
        return re.sub(
            r"""strftime_now\((["'])(.*?)\1\)""",
            lambda match: repr(_DATE.strftime(match[2])),
            self._tokenizer.get_chat_template(),
        )


class MistralTemplate(ChatTemplate):
    """The layout of a `mistral-common` tokenizer (tekken.json), which is code that gives tokens, and no template."""

    def _text_of(self, messages: list[dict[str, Any]], thinking: bool) -> str:
        is_answered = messages[-1]["role"] == "assistant"
        tokens = self._tokenizer.apply_chat_template(messages, continue_final_message=is_answered, return_dict=False)
        return self._tokenizer.decode(tokens, skip_special_tokens=False)


def _after_question(text: str) -> str:
    return text.rpartition(_ASKED)[2]


def _closed(form: ThoughtFormat, inside: str = "") -> str:
    """End a thought at once. Models that write `</think>` were trained with line breaks round it."""
    return f"{inside}\n</think>\n\n" if form.closing == "</think>" else form.closing
