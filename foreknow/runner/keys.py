"""What goes into the name of a part, field by field.

Stored parts are found by these hashes. A field that is added here must be left out while it has its default,
or every part of every run that users have would be computed again.
"""

from collections.abc import Sequence
from typing import Any

from foreknow.activations.requests import Decoding, Edits, Query, Request
from foreknow.files import content_key
from foreknow.records import Row

REVISION = 1
"""Raise this when a change to foreknow alters what all stages compute, so that old parts are not reused."""

IDS = ("item_id", "sample")
"""The fields of a label that say which row it is, and cannot change what is computed for it."""


PLAIN_ASK: Row = {"stop": (), "capture": False, "aside": False, "push": None, "draw": 0}
"""The fixed part of the key of attempts at an endpoint."""


def of_query(query: Query) -> Row:
    key = {"tokens": query.tokens, "question": query.question, "options": query.options, "seed": query.seed}
    if query.tokens:
        return key
    return key | {"turns": query.turns} | ({"thinking": True} if query.thinking else {})


def of_decoding(decoding: Decoding | None) -> Row | None:
    if decoding is None:
        return None
    return {"max_new_tokens": decoding.max_new_tokens, "temperature": decoding.temperature, "stop": decoding.stop}


def of_request(request: Request) -> Row:
    """Without the amounts of its edits, which belong to single rows."""
    return {
        "layers": request.layers,
        "reads": [(read.kind, read.position) for read in request.reads],
        "moments": request.moments,
        "during_tokens": request.during_tokens if "during" in request.moments else Request.during_tokens,
        "decoding": of_decoding(request.decoding),
        "logits": request.logits,
        "edit": of_edits(request.edits) or None,
    } | ({"first_options": request.first_options} if request.first_options else {})


def of_edits(edits: Sequence[Edits]) -> list[Any]:
    key: list[Any] = []
    for edit in edits:
        key += [edit.layer, edit.replace, edit.position, content_key(edit.units.tolist())]
        key += [] if edit.kind == "residual" else [edit.kind]
    return key


def of_amounts(edits: Sequence[Edits], row: int) -> str:
    return content_key([amount for edit in edits for amount in edit.amounts[row].tolist()])


def in_the_first_release(stage: str, request: Request, state: str) -> Any:
    """The settings by which the first release named these stages' parts, which hold all that is read from them."""
    if stage == "answers":
        return [state, request.layers, of_decoding(request.decoding)]
    former = {"choices": request.layers, "ratings": request.layers, "written": of_decoding(request.decoding)}
    return None if state else former.get(stage)
