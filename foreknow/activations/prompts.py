"""Checks the prompts that a user writes, and turns them into (role, text) pairs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from foreknow.activations.requests import Query, Turns
from foreknow.errors import ForeknowError

PromptLike = str | Sequence[Mapping[str, str]] | Turns | Query
"""A string, used as it is; messages, which get the chat template; or what `Model.encode` made of either."""

_ROLES = ("system", "user", "assistant")


def as_list(prompts: Any) -> list[Any]:
    """Return a user's prompts as a list, and refuse anything that is not a collection of prompts."""
    if hasattr(prompts, "columns"):
        raise ForeknowError('A table is no list of prompts. Give one of its columns, as in table["prompt"].')
    is_collection = isinstance(prompts, Iterable) and not isinstance(prompts, str | Mapping)
    listed = list(prompts) if is_collection else []
    if not listed or isinstance(listed[0], Mapping):
        raise ForeknowError(
            "Give a list of one or more prompts. Each is a string, or a list of messages such as "
            '[{"role": "user", "content": "Why?"}].'
        )
    return listed


def as_turns(prompt: Any, answered: bool = False) -> Turns:
    """Turn a string or a list of messages into (role, text) pairs. If `answered`, a reply may end them."""
    if isinstance(prompt, str):
        return (("raw", str(prompt)),)
    if not isinstance(prompt, Sequence) or not prompt:
        raise ForeknowError(f"A prompt is a string or a list of messages, not {prompt!r:.60}.")
    turns = tuple(map(_as_turn, prompt))
    if without_reply(turns)[0][-1][0] in ("user", "raw") and answered:
        return turns
    if turns[-1][0] not in ("user", "raw"):
        raise ForeknowError(
            "A conversation must end with the user's message. To begin the reply yourself, pass "
            'model.encode(messages, start="The answer is"), or the string model.render(messages) + start.'
        )
    return turns


def without_reply(turns: Turns) -> tuple[Turns, str]:
    """Split the assistant's last turn off a conversation that ends with one."""
    if len(turns) < 2 or turns[-1][0] != "assistant":
        return turns, ""
    return turns[:-1], turns[-1][1]


def _as_turn(message: Any) -> tuple[str, str]:
    if isinstance(message, tuple) and len(message) == 2:
        return message
    if not isinstance(message, Mapping) or message.get("role") not in _ROLES:
        raise ForeknowError(f"A message needs a role, one of {', '.join(_ROLES)}, and content: {message!r:.80}.")
    if not isinstance(message.get("content"), str):
        raise ForeknowError(f"A message's content must be a string: {message!r:.80}.")
    return message["role"], message["content"]
