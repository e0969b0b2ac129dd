"""CUDA graphs, which replay a step of writing without Python. They have never been run on a card.

So each graph is first compared with the ordinary step on the user's own card, and any failure ends their use.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from foreknow.activations.engines.network import Network
from foreknow.activations.engines.recording import Step, take_step
from foreknow.activations.engines.sessions import Batch, Mask
from foreknow.activations.engines.shared_prefix import Heads, SharedPrefixSession
from foreknow.activations.engines.shortcuts import relative_error, rounding_tolerance
from foreknow.errors import first_line

GRAPHS = "CUDA graphs"
"""The key under which `Network.verified` records that graphs have failed on a model."""
_STEPS_PER_GRAPH = 256


def can_use_graphs(network: Network) -> bool:
    """Tell whether a step runs on one card, and runs no Python that a graph would leave out."""
    if not (network.tuning.untouched and network.backend.name == "hooks" and network.verified.get(GRAPHS, True)):
        return False
    return _has_graphs(network.device) and all(
        weight.device == network.device for weight in network.module.parameters()
    )


def _has_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_available()


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """All graphs are recorded on one stream, as cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


@contextmanager
def _waiting_is_an_error() -> Iterator[None]:
    """A step that waits for the card cannot be recorded. It is safer to learn that before recording starts."""
    usual_mode = torch.cuda.get_sync_debug_mode()
    try:
        with warnings.catch_warnings(action="ignore"):  # torch says that this mode is a prototype.
            torch.cuda.set_sync_debug_mode("error")
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual_mode)


def _capture(compute: Callable[[], Step], device: torch.device) -> Callable[[], Step]:
    """Record a computation, and return a function that repeats it into the same output tensors."""
    graph, stream = torch.cuda.CUDAGraph(), _recording_stream(device)
    torch.cuda.synchronize(device)
    with torch.cuda.device(device), torch.cuda.stream(stream):
        try:
            compute()  # Libraries set themselves up at their first call on a stream.
            with _waiting_is_an_error():
                compute()
        finally:  # Even half a step writes to the cache, and must not land after the ordinary step's writes.
            torch.cuda.synchronize(device)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = compute()

    def replay() -> Step:
        graph.replay()
        return outputs

    return replay


class _FixedShapes(SharedPrefixSession):
    """A session's next steps, on its own cache, with all that changes between steps held in four tensors.

    Rows that have ended are still computed, and tokens that are yet to come are masked.
    """

    def __init__(self, session: SharedPrefixSession) -> None:
        self.network, self.shared, self.slots, self.alternatives = session.network, session.shared, session.slots, False
        (rows, end), device = session.mask.shape, session.mask.device
        self.room = min(session.room, end + _STEPS_PER_GRAPH)
        self.own = {layer: (k[:, :, : self.room], v[:, :, : self.room]) for layer, (k, v) in session.own.items()}
        for key, value in self.own.values():
            key[:, :, end:], value[:, :, end:] = 0, 0
        self.tokens, self.positions = (torch.zeros(rows, 1, dtype=torch.long, device=device) for _ in range(2))
        self.column = torch.tensor([end], device=device)
        self.bias = torch.zeros(rows, 1, 1, self.room, device=device)

    def fits(self, session: SharedPrefixSession) -> bool:
        """Tell whether the session still has the same buffers, with a column left for its next token."""
        return session.slots == self.slots and session.mask.shape[1] < self.room

    def load(self, session: SharedPrefixSession, tokens: Batch) -> None:
        """Set the inputs to the session's next step."""
        rows, end = session.mask.shape
        self.tokens[:rows] = tokens
        self.positions[:rows] = session.prefix_length + session.mask.sum(1, keepdim=True)
        self.column.fill_(end)
        visible = torch.nn.functional.pad(session.mask, (0, 1), value=True)
        self.bias[:rows] = -torch.inf
        self.bias[:rows, 0, 0, : end + 1].masked_fill_(visible, 0)

    def grow(self, mask: Mask) -> Batch:
        return self.positions

    def attend(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        self._calls += 1
        keys, values = self.own[layer]
        keys.index_copy_(2, self.column, key)
        values.index_copy_(2, self.column, value)
        return self._in_pieces(layer, query.float() * scale, keys, values, self.bias)


class GraphSteps:
    """Takes one session's steps by replaying a graph, and reads the residuals of `layers` in each."""

    def __init__(self, session: SharedPrefixSession, layers: tuple[int, ...]) -> None:
        self._session, self._layers = session, layers
        self._recorded: tuple[_FixedShapes, Callable[[], Step]] | None = None

    def step(self, tokens: Batch, may_record: bool) -> Step:
        """Append a token to each row. With no graph that fits, take the ordinary step, and perhaps record one."""
        session = self._session
        if self._recorded and self._recorded[0].fits(session):
            step = self._replayed(tokens)
            session.grow(torch.ones_like(tokens, dtype=torch.bool))
            return step
        self._recorded = None
        if may_record and session.network.verified.get(GRAPHS, True):
            return self._record_and_check(tokens)
        return take_step(session, tokens, self._layers)

    def _replayed(self, tokens: Batch) -> Step:
        assert self._recorded
        fixed, replay = self._recorded
        fixed.load(self._session, tokens)
        logprobs, residuals = replay()
        return Step(logprobs[: len(tokens)], None if residuals is None else residuals[: len(tokens)].clone())

    def _record_and_check(self, tokens: Batch) -> Step:
        """Record a graph on blank inputs, and replay it on this step's. The ordinary step's result is the one used."""
        session, network = self._session, self._session.network
        try:
            fixed = _FixedShapes(session)
            self._recorded = fixed, _capture(lambda: take_step(fixed, fixed.tokens, self._layers), network.device)
            replayed = self._replayed(tokens)
        except Exception as error:  # A model or a driver can refuse a graph in any way at all.
            self._give_up(f"they do not run on it ({first_line(error)})")
            return take_step(session, tokens, self._layers)
        ordinary = take_step(session, tokens, self._layers)
        errors = [relative_error(replayed.logprobs, ordinary.logprobs)]
        if replayed.residuals is not None and ordinary.residuals is not None:
            errors.append(relative_error(replayed.residuals, ordinary.residuals))
        if not all(error < rounding_tolerance(network) for error in errors):
            self._give_up(f"they differ from the ordinary step by {max(errors):.1e}")
        return ordinary

    def _give_up(self, reason: str) -> None:
        network = self._session.network
        self._recorded, network.verified[GRAPHS] = None, False
        network.fall_back(f"{network.name} writes replies without CUDA graphs: {reason}.")
