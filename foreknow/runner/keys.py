"""Says what goes into the hash that names a part, by which stored work is found again.

Every field of a query or a request counts, so a field that is added there needs no change here.
"""

from collections.abc import Sequence
from typing import Any

from foreknow.activations.requests import Decoding, Edits, Query, Request
from foreknow.files import content_key
from foreknow.records import Row

REVISION = 2
"""Raise this when a change to foreknow alters what all stages compute, so that old parts are not reused."""

IDS = ("item_id", "sample")
"""The fields of a label that say which row it is, and cannot change what is computed for it."""

ONCE = "once-"
"""How the key of a part begins when its work can never be read back, as under a hook that has no name."""


def of_query(query: Query) -> Row:
    """Return all that a reply depends on in a query. Its turns count only at an endpoint, where it has no tokens."""
    key = {name: value for name, value in vars(query).items() if name != "turns" or not query.tokens}
    if query.reply_from is None:
        del key["reply_from"]
    return key


def of_decoding(decoding: Decoding | None) -> Row | None:
    """Return all that a reply depends on in the way that it is written."""
    return None if decoding is None else dict(vars(decoding))


def of_request(request: Request) -> Row:
    """Return all that a reply depends on in a request, but for the amounts of its edits, which differ by row."""
    key = vars(request) | {"decoding": of_decoding(request.decoding), "edits": of_edits(request.edits)}
    return key if "during" in request.moments else key | {"during_tokens": None}


def of_edits(edits: Sequence[Edits]) -> list[Any]:
    """Return all that a reply depends on in some edits, but for their amounts."""
    return [vars(edit) | {"units": content_key(edit.units.tolist()), "amounts": None} for edit in edits]


def of_amounts(edits: Sequence[Edits], row: int) -> str:
    """Hash the amounts of some edits for one row."""
    return content_key([edit.amounts[row].tolist() for edit in edits])
