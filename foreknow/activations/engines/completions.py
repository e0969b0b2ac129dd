"""Reads what an OpenAI-compatible server sent for one prompt: a reply, a refusal or an error."""

import math
from typing import Any

from foreknow.activations.requests import Reply
from foreknow.records import Row
from foreknow.records.thinking import split_thinking

UNKNOWN_TOKEN = -1
"""Stands for each token of a reply, as a server counts its tokens and does not name them."""

_ENDED = {None, "", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "tool_calls", "function_call"}
_CUT_OFF = {"length", "max_tokens", "model_length"}
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "sensitive", "blocklist", "guardrail")
"""How the reason begins when a reply is withheld. Some servers go on to say why, as in `content_filter: OTHER`."""
_FILTERED_PROMPT = {"content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed"}


class ServerFailed(Exception):
    """Raised when a server reports success but its body holds an error. Asking again may help."""


class NotACompletion(Exception):
    """Raised when a response's body is nothing that a chat completions API sends."""


def is_filtered_prompt(error: Any) -> bool:
    """Tell whether an error's body says that a content filter rejected the prompt."""
    return isinstance(error, dict) and str(error.get("code")).lower() in _FILTERED_PROMPT


def read_completion(body: Any) -> Reply:
    """Read the reply in a response's JSON. One that was filtered or refused has no text, and says so in `missing`."""
    if not isinstance(body, dict) or not {"choices", "error"} & body.keys():
        raise NotACompletion
    if is_filtered_prompt(body.get("error")):
        return Reply(missing="filtered")
    if body.get("error") or not body.get("choices"):
        raise ServerFailed(body.get("error") or "it sent no reply")
    try:
        return _read_choice(body["choices"][0], body.get("usage") or {})
    except (AttributeError, KeyError, TypeError):
        raise NotACompletion from None


def _read_choice(choice: Row, usage: Row) -> Reply:
    reason = choice.get("finish_reason") and choice["finish_reason"].lower()
    message = choice.get("message") or {}
    content = message.get("content")
    if reason and reason.startswith(_FILTERED):
        return Reply(missing="filtered")
    if reason == "refusal" or message.get("refusal") or _text_of(content, "refusal"):
        return Reply(missing="refused")
    if choice.get("error") or reason not in _ENDED | _CUT_OFF:
        raise ServerFailed(choice.get("error") or f"its reply ended with the reason {reason!r}")
    if content is None and not reason:
        raise ServerFailed("it sent no reply")

    written_thought, text = split_thinking(content if isinstance(content, str) else _text_of(content, "text"))
    sent_apart = [message.get("reasoning"), message.get("reasoning_content"), _text_of(content, "thinking")]
    thought = written_thought or next((one for one in sent_apart if one and isinstance(one, str)), "")
    hidden_tokens = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    n_tokens = usage.get("completion_tokens") or 0
    return Reply(
        text.strip(),
        tokens=[UNKNOWN_TOKEN] * n_tokens,
        logprobs=[math.nan] * n_tokens,
        stop="length" if reason in _CUT_OFF else "end",
        thought=thought.strip(),
        reasoned=bool(thought.strip() or hidden_tokens),
        prompt_tokens=usage.get("prompt_tokens") or 0,
        answer_tokens=n_tokens,
    )


def _text_of(content: Any, kind: str) -> str:
    """Join the text of one kind in a list of parts, such as `[{"type": "text", "text": "Paris"}]`."""
    if not isinstance(content, list):
        return ""
    pieces = [part[kind] for part in content if part.get("type") == kind]
    return "".join(piece if isinstance(piece, str) else _text_of(piece, "text") for piece in pieces)
