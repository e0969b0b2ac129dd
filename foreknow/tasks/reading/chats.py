"""A conversation in a cell, as one question."""

from collections.abc import Mapping
from typing import Any

from foreknow.tasks.reading.cells import structure, text_of

_ROLES = {"human": "user", "example_user": "user", "developer": "system"}
_ROLES |= dict.fromkeys(("gpt", "model", "bot", "example_assistant"), "assistant")


def is_chat(cell: Any) -> bool:
    """Tell whether a cell is a list of messages, each with a `role` or, as in ShareGPT, a `from`."""
    messages = structure(cell, plural=False)
    if not isinstance(messages, list) or not messages:
        return False
    return all(isinstance(message, Mapping) and ("role" in message or "from" in message) for message in messages)


def split_chat(cell: Any) -> tuple[str, str | None]:
    """Return a chat as a question, and the assistant's reply if the chat ends with one.

    System text stands above the question. Earlier exchanges are kept, as a transcript.
    Raises ValueError for a message that is not text alone, such as one with an image.
    """
    turns = [(_role(message), _text(message)) for message in structure(cell, plural=False)]
    reply = turns.pop()[1] if turns[-1][0] == "assistant" else None
    if all(role != "assistant" for role, _ in turns):
        return "\n".join(text for _, text in turns if text), reply
    lines = [text if role == "system" else f"{role.capitalize()}: {text}" for role, text in turns]
    return "\n".join(lines), reply


def _role(message: Mapping[str, Any]) -> str:
    if message.get("name") in ("example_user", "example_assistant"):  # As in OpenAI's evals.
        return _ROLES[message["name"]]
    role = text_of(message.get("role") or message.get("from")).lower()
    return _ROLES.get(role, role)


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content", message.get("value"))
    if not isinstance(content, list):
        return text_of(content).strip()
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
    if None in texts:
        raise ValueError("a message holds something other than text")
    return "\n".join(map(text_of, texts)).strip()
