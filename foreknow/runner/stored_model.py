"""A model whose calls are kept in a run, so that repeating one costs nothing."""

from __future__ import annotations

import copy
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from foreknow.activations import Model, Reply
from foreknow.activations.requests import Edits, Grid, Query, Request, stacked
from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.runner import keys
from foreknow.runner.stages import Output, Stage, Stored

_FIRST_TOKEN = ("top_token", "top_logprob", "entropy")
_GENERATED = ("text", "tokens", "stop", "thought", "reasoned", "missing", "prompt_tokens", "answer_tokens")


class State(NamedTuple):
    """The identity of a model at one moment, which changes if it is trained or hooked."""

    key: list[Any]
    """All that affects what it reads from a query: activations, scores and gradients."""
    fingerprint: str
    is_known: bool
    """False under a hook that has no name. The key is then new each time, so that no work is read back."""
    writer: Row | None = None
    """What identifies the server that writes its replies, if one does."""

    @property
    def writing_key(self) -> list[Any]:
        """All that affects the replies that it writes."""
        return [*self.key, self.writer] if self.writer else self.key


class StoredModel(Model):
    """A model whose calls are stored in a run. `Study.model` and `Study.using` give one.

    Each call is stored under the model as it is at that call, so it may be trained or changed in between.
    """

    def __init__(
        self, live: Model, store: Callable[[Stage], Stored], part_size: int | None = None, state: str = ""
    ) -> None:
        super().__init__(live.engine)
        self.live = live
        """The same model, with nothing stored."""
        self._store, self._part_size, self._state = store, part_size, state
        self._stage: str | None = None
        self._labels: Sequence[Row] | None = None
        self._hooks_pointed_out: set[str] = set()
        self.as_given = self.state_now()
        """The model's state when it was given to the study."""

    def state_now(self) -> State:
        """Identify the model as it is now. This reads its weights once."""
        identity = self.engine.identity()
        if not identity.hooks:
            return State([*identity.key, self._state], identity.fingerprint, True, identity.writer)
        if self._state:
            return State([*identity.key, self._state, identity.hooks], identity.fingerprint, True)
        if not self._hooks_pointed_out.issuperset(identity.hooks):
            self._hooks_pointed_out.update(identity.hooks)
            notice(
                f"{self.name} has {identity.hooks[0]}, so its work is computed again each time. To have it read "
                'back, name what the hook does: study.using(model, state=f"scale {scale}").'
            )
        return State([*identity.key, secrets.token_hex(16)], identity.fingerprint, False)

    @property
    def key(self) -> list[Any]:
        """Everything that affects what the model computes, as it was when it was given to the study."""
        return self.as_given.writing_key

    @property
    def conversation_key(self) -> list[Any]:
        """Everything that affects the model's replies now, for a stage whose prompts are not known beforehand."""
        turns = [("system", "a"), ("user", "b")]
        rendered = [self.engine.encode(turns, None, thinking).tokens for thinking in (False, True)]
        return [*self.state_now().writing_key, rendered]

    def part_size(self, conversations: bool = False) -> int:
        """Return how many prompts, or whole conversations, are done between two saves."""
        return self._part_size or self.engine.part_size(conversations)

    def named(self, stage: str, labels: Sequence[str | Row] | None = None) -> Self:
        """Return this model with its calls stored under a name of your own, which `status` and `prompts` show.

        Args:
            stage: Letters, digits, `_` and `-`.
            labels: An id for each prompt of the call, such as its item's.
        """
        if not isinstance(stage, str) or not re.fullmatch(r"\w[\w-]*", stage):
            raise ForeknowError(f"A stage is a folder, so {stage!r} may hold only letters, digits, _ and -.")
        model = copy.copy(self)
        model._stage = stage
        model._labels = None if labels is None else [x if isinstance(x, dict) else {"item_id": str(x)} for x in labels]
        return model

    def for_some(self, queries: Sequence[Query], rows: Sequence[int]) -> Self:
        """Return this model with only the ids of these rows, for a call on those queries alone."""
        labels = self._labels_for(queries)
        return self if labels is None else self.named(str(self._stage), [labels[row] for row in rows])

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Answer each query, or read its reply back."""
        stored = self.store(queries, request)
        replies = [_as_reply(row) for row in stored.rows]
        for name in request.outputs:
            for reply, values in zip(replies, np.asarray(stored.residuals(name)), strict=True):
                reply.activations[name] = values
        return replies

    def store(self, queries: Sequence[Query], request: Request) -> Stored:
        """Do what `respond` does, but return the stored stage, whose activations stay on disk."""

        def work(model: Model, rows: list[int], some: list[Query]) -> Output:
            replies = model.respond(some, request.of(rows))
            return [_as_record(reply, request) for reply in replies], stacked(replies)

        name = self._stage or _call_name(request)
        labels = self._labels_for(queries) or [{}] * len(queries)
        if request.edits:
            labels = [label | {"amounts": keys.of_amounts(request.edits, row)} for row, label in enumerate(labels)]
        stage = Stage(
            name,
            self,
            labels,
            queries.__getitem__,
            work,
            settings=keys.of_request(request),
            new_tokens=request.decoding.max_new_tokens if request.decoding else 0,
            activations=bool(request.layers),
            layers=request.layers,
            moments=len(request.outputs),
        )
        return self._store(stage)

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        """Give the next token under each cell of an intervention, or read it back."""
        fields = ["logprobs", "top_token", *(["divergence"] if divergence else [])]

        def work(model: Model, rows: list[int], some: list[Query]) -> Output:
            grid = model.grid(some, [edit.of(rows) for edit in edits], tokens, divergence)
            return [{field: getattr(grid, field)[n].tolist() for field in fields} for n in range(len(rows))], {}

        ids = self._labels_for(queries) or [{"item_id": f"number {n + 1}"} for n in range(len(queries))]
        labels = [label | {"amounts": keys.of_amounts(edits, row)} for row, label in enumerate(ids)]
        settings = [*keys.of_edits(edits), tokens, divergence]
        rows = self._store(Stage(self._stage or "grids", self, labels, queries.__getitem__, work, settings)).rows
        return Grid(*(np.array([row[field] for row in rows]) for field in fields))

    def _labels_for(self, queries: Sequence[Query]) -> Sequence[Row] | None:
        if self._labels is not None and len(self._labels) != len(queries):
            raise ForeknowError(f"`named` has {len(self._labels)} ids for {len(queries)} prompts. Give one for each.")
        return self._labels


def _call_name(request: Request) -> str:
    if request.first_options:
        return "sensitivity"
    return "generate" if request.decoding else "score" if request.logits else "capture"


def _as_record(reply: Reply, request: Request) -> Row:
    record: Row = {"logprobs": reply.option_logprobs} if reply.option_logprobs else {}
    if reply.top_token >= 0 and request.logits:
        record |= {name: getattr(reply, name) for name in _FIRST_TOKEN}
    if request.decoding:
        record |= {name: getattr(reply, name) for name in _GENERATED} | {"token_logprobs": reply.logprobs}
    return record


def _as_reply(record: Row) -> Reply:
    known = {name: record[name] for name in (*_FIRST_TOKEN, *_GENERATED) if record.get(name) is not None}
    return Reply(option_logprobs=record.get("logprobs", []), logprobs=record.get("token_logprobs", []), **known)
