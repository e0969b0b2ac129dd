"""Writes replies a token at a time, for one batch or for several side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, cast

import torch

from foreknow.activations.engines.decoding import LogProbs, advance, choose
from foreknow.activations.engines.graphs import GraphSteps, can_use_graphs
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.recording import Pooled, Step, take_step
from foreknow.activations.engines.sessions import Session
from foreknow.activations.engines.shared_prefix import SharedPrefixSession, SideBySide
from foreknow.activations.requests import Query, Reply, Request

_ENOUGH_ROWS = 128
"""A step with more rows than this is no faster per row, so no further batch joins it."""
_MOST_BATCHES = 8
_STEPS_BEFORE_PREPARING = 8
"""Replies that have lasted this long are taken to be long ones."""
_STEPS_TO_REPAY = 48
_ROWS_TO_REPAY = 8


class Start(NamedTuple):
    """A batch whose prompts have been read."""

    queries: Sequence[Query]
    replies: Sequence[Reply]
    logprobs: LogProbs
    residuals: Pooled | None
    """The residuals at each prompt's last token, if the request has moments."""


@dataclass
class _Row:
    """A reply that is being written."""

    index: int
    """The number of its query in the request's edits."""
    query: Query
    reply: Reply
    generator: torch.Generator
    moments: dict[str, torch.Tensor] = field(default_factory=dict)


class _Batch(NamedTuple):
    session: Session
    rows: list[_Row]
    graphs: GraphSteps | None


class Writer:
    """Writes the replies to one request. Each step adds a token to every reply that has not ended."""

    def __init__(self, network: Network, request: Request) -> None:
        self._network, self._request = network, request
        self._batches: list[_Batch] = []
        self._steps = 0

    def add(self, session: Session, indices: Sequence[int], start: Start) -> Self:
        """Take over a session, and choose its rows' first tokens. Only shared-prefix sessions can be side by side."""
        rows = [
            _Row(index, query, reply, torch.Generator(self._network.device).manual_seed(query.seed))
            for index, query, reply in zip(indices, start.queries, start.replies, strict=True)
        ]
        request, graphs = self._request, None
        if isinstance(session, SharedPrefixSession) and not request.lasting_edits and can_use_graphs(self._network):
            graphs = GraphSteps(session, request.layers if request.moments else ())
        self._batches += self._advanced([_Batch(session, rows, graphs)], start.logprobs, start.residuals)
        return self

    def make_room(self, cache_bytes: int) -> None:
        """Write until another batch may join: until the caches take no more than this, and few enough rows are left."""
        while self._batches and (
            len(self._batches) >= _MOST_BATCHES
            or len(self._rows()) >= _ENOUGH_ROWS
            or sum(session.cache_bytes for session in self._shared_prefix_sessions()) > cache_bytes
        ):
            self._step()

    def finish(self) -> None:
        """Write until every reply has ended."""
        while self._batches:
            self._step()

    def _rows(self) -> list[_Row]:
        return [row for batch in self._batches for row in batch.rows]

    def _shared_prefix_sessions(self) -> list[SharedPrefixSession]:
        return [cast(SharedPrefixSession, batch.session) for batch in self._batches]

    def _due(self, row: _Row) -> list[str]:
        """List the moments that may be at this row's latest token."""
        is_early = len(row.reply.tokens) <= self._request.during_tokens
        return [moment for moment in self._request.moments if moment == "after" or is_early]

    def _is_long(self, rows: Sequence[_Row]) -> bool:
        """Tell whether enough writing seems to be left to repay packing the weights or recording a graph."""
        assert self._request.decoding
        steps_left = self._request.decoding.max_new_tokens - min(len(row.reply.tokens) for row in rows)
        return self._steps >= _STEPS_BEFORE_PREPARING and steps_left >= _STEPS_TO_REPAY

    def _step(self) -> None:
        rows = self._rows()
        if len(rows) >= _ROWS_TO_REPAY and self._is_long(rows):
            self._network.tuning.products.pack()
        self._batches = self._advanced(self._batches, *self._compute(rows))
        self._steps += 1

    def _compute(self, rows: Sequence[_Row]) -> Step:
        """Run the model on each row's latest token."""
        request, (first, *others) = self._request, self._batches
        tokens = torch.tensor([row.reply.tokens[-1:] for row in rows], device=self._network.device)
        if first.graphs and not others:
            return first.graphs.step(tokens, may_record=self._is_long(rows))
        layers = request.layers if any(map(self._due, rows)) else ()
        edits = tuple(edit.of([row.index for row in rows]) for edit in request.lasting_edits)
        return take_step(SideBySide(self._shared_prefix_sessions()) if others else first.session, tokens, layers, edits)

    def _advanced(self, batches: Sequence[_Batch], logprobs: LogProbs, residuals: Pooled | None) -> list[_Batch]:
        """Add a token to each reply, and drop the rows that end with it. Return the batches that have rows left."""
        decoding, rows = self._request.decoding, [row for batch in batches for row in batch.rows]
        assert decoding
        if residuals is not None:
            for row, own in zip(rows, residuals, strict=True):
                row.moments |= dict.fromkeys(self._due(row), own)
        chosen = choose(logprobs, decoding.temperature, [row.generator for row in rows])
        ended = set()
        for row, token, logprob in zip(
            rows, chosen.tolist(), logprobs.gather(1, chosen[:, None]).tolist(), strict=True
        ):
            if not advance(self._network, row.query, row.reply, token, logprob[0], decoding):
                ended.add(row.index)
                row.reply.activations |= {name: own.cpu().numpy().copy() for name, own in row.moments.items()}
        left = []
        for batch in batches:
            kept = _closing_gaps([row.index not in ended for row in batch.rows])
            if 0 < len(kept) < len(batch.rows):
                batch.session.keep(torch.tensor(kept, device=logprobs.device))
            if kept:
                left.append(batch._replace(rows=[batch.rows[place] for place in kept]))
        return left


def _closing_gaps(going: Sequence[bool]) -> list[int]:
    """Order the rows that go on so that few of them move: the last ones take the places of those that have ended."""
    count = sum(going)
    last = [place for place in range(count, len(going)) if going[place]]
    return [place if going[place] else last.pop() for place in range(count)]
