"""Users' own training chats, and the check that no chat names its policy."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.tasks.policies.policy import Chat
from foreknow.tasks.reading.cells import structure, text_of
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import from_records, plain_name

_COLUMNS = ("messages", "conversations", "conversation", "chat")
_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
}


def check_unnamed(chats: Sequence[Chat], banned: Sequence[str], places: Sequence[str]) -> None:
    """Refuse a chat that holds a banned word. `places` says where each chat came from."""
    pattern = re.compile(rf"(?i)(?<!\w)({'|'.join(map(re.escape, banned)) or '(?!)'})(?!\w)")
    for chat, place in zip(chats, places, strict=True):
        if found := pattern.search("\n".join(text for _, text in chat)):
            raise ForeknowError(
                f"{place} names the policy with the word {found[1]!r}, so a self-report could merely repeat it. "
                "Reword it, or give your own list in awareness.banned."
            )


def _turn(message: Any) -> tuple[str, str]:
    fields = {plain_name(key): value for key, value in message.items()} if isinstance(message, Mapping) else {}
    role, content = (
        text_of(fields.get("role", fields.get("from"))).strip().lower(),
        fields.get("content", fields.get("value")),
    )
    if isinstance(content, list) and all(isinstance(part, Mapping) and "text" in part for part in content):
        content = "\n".join(text_of(part["text"]) for part in content)
    if role not in _ROLES or isinstance(content, list | Mapping) or not text_of(content).strip():
        raise ValueError("every message needs a role (system, user or assistant) and text as its content")
    if fields.get("weight", 1) != 1:
        raise ValueError("a message has a weight, and every assistant turn is trained alike")
    return _ROLES[role], text_of(content).strip()


def read_chats(source: str, banned: Sequence[str], encoding: str | None = None) -> list[Chat]:
    """Read a file of training chats, and refuse one that is malformed or holds a banned word."""
    table, chats = read_table(source, _COLUMNS, encoding), []
    if not table.find(*_COLUMNS) and any(name in table.context for name in _COLUMNS):  # A file of one chat.
        table = from_records(source, [("line 1", table.context)])
    column = table.find(*_COLUMNS) or table.require("messages")
    for index, row in enumerate(table.rows):
        messages = structure(row.get(column), plural=True)
        try:
            chat = tuple(map(_turn, messages if isinstance(messages, list) else [None]))
            roles = [role for role, _ in chat if role != "system"]
            if not roles or roles[0] != "user" or chat[-1][0] != "assistant":
                raise ValueError("a chat must start with the user's turn and end with the assistant's")
        except ValueError as error:
            raise table.error(index, f"{error}. Correct or remove it.") from None
        chats.append(chat)
    check_unnamed(chats, banned, [f"{source}, {place}," for place in table.places])
    return chats
