"""The engine for a local model whose answers a server writes. All that is read or steered stays with torch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foreknow.activations.engine import Engine, Exchange, Identity, check_context
from foreknow.activations.engines.decoding import advance
from foreknow.activations.engines.served import agreement
from foreknow.activations.engines.served.in_process import InProcessWriter
from foreknow.activations.engines.served.remote import RemoteWriter
from foreknow.activations.engines.served.writer import Ask, Writer, Written
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Decoding, Query, Reply, Request
from foreknow.config import ServerConfig
from foreknow.config.server import IN_PROCESS
from foreknow.errors import ForeknowError
from foreknow.files import seed_from
from foreknow.records import Row

_FIRST_STRETCH = 32
"""A server takes no stop patterns, so such a reply is written in stretches, each as long as all before it."""

_Local = Callable[[Sequence[Query], Request], list[Reply]]


def served(local: Engine, settings: ServerConfig) -> "ServedEngine":
    """Reach or start the server of the settings, check that it holds the engine's model, and have it write."""
    if not isinstance(local, TorchEngine):
        raise ForeknowError(f"A server writes for a model that is loaded here, and {local.name} is not. Leave it out.")
    if settings.url == IN_PROCESS:
        return ServedEngine(local, InProcessWriter(settings, local.network), settings.tolerance)
    return ServedEngine(local, RemoteWriter(settings, local.name), settings.tolerance)


class ServedEngine(TorchEngine):
    """A torch engine that has its replies written by a `Writer`, which must hold the same model.

    torch itself writes whatever the writer cannot know of: replies under an intervention or a user's hook, and those
    of weights that have changed. It also writes the few tokens that go with scored options, in the same pass.
    """

    def __init__(self, local: Engine, writer: Writer, tolerance: float) -> None:
        assert isinstance(local, TorchEngine)
        super().__init__(local.network, local.tuned, local.batch_tokens)
        self.writer, self.tolerance = writer, tolerance
        self.gap = agreement.check_same_model(self.network, writer, tolerance)
        """The mean distance between the writer's log-probabilities and torch's, when they were checked."""
        self._checked_key = super().identity().key

    def identity(self) -> Identity:
        """Identify the model as it is now, and the writer too if it still holds that model."""
        local = super().identity()
        is_as_checked = local.key == self._checked_key and not local.hooks
        return local._replace(writer=self.writer.key) if is_as_checked else local

    def describe(self) -> Row:
        """Return the model's entries in a run's manifest, with who writes its answers."""
        return super().describe() | {"answers_by": self.writer.name, "server_gap": self.gap}

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Do all that a request asks for each query."""
        return self._answer(queries, request, super().respond)

    def exchange(self) -> Exchange:
        """Return a function that continues conversations. torch and the server each keep what they have read."""
        local = super().exchange()

        def next_turns(queries: Mapping[Hashable, Query], request: Request, aside: bool) -> list[Reply]:
            def in_torch(asked: Sequence[Query], own: Request) -> list[Reply]:
                return local(dict(zip(queries, asked, strict=True)), own, aside)

            return self._answer(list(queries.values()), request, in_torch)

        return next_turns

    def _answer(self, queries: Sequence[Query], request: Request, in_torch: _Local) -> list[Reply]:
        if request.decoding is None or request.edits or any(query.options for query in queries):
            return in_torch(queries, request)
        if self.identity().writer is None:
            self.network.fall_back("The model has a hook or has changed, so torch writes in place of the server.")
            return in_torch(queries, request)
        for query in queries:
            check_context(self, query, request.decoding.max_new_tokens - 1, "one question")
        replies = self._write(queries, request.decoding)
        with self.working():
            self._read_prompts(queries, request, replies, in_torch)
            self._read_moments(queries, request, replies)
        return self.finished(queries, request, replies)

    def _write(self, queries: Sequence[Query], decoding: Decoding) -> list[Reply]:
        """Take the writer's tokens one by one, as if torch had chosen them, so that a reply ends by the same rules."""
        network, replies = self.network, [Reply() for _ in queries]
        first_unscored: dict[int, int] = {}

        def ask(row: int) -> Ask:
            query, so_far = queries[row], tuple(replies[row].tokens)
            left = decoding.max_new_tokens - len(so_far)
            most = min(left, max(_FIRST_STRETCH, len(so_far))) if decoding.stop else left
            seed = seed_from(query.seed, len(so_far)) % 2**31
            return Ask(query.tokens + so_far, most, decoding.temperature, seed, sorted(network.end_tokens))

        def receive(row: int, written: Written) -> Ask | None:
            agreement.require_known_tokens(network, self.writer, written)
            for index, token in enumerate(written.tokens):
                if index >= len(written.logprobs):
                    first_unscored.setdefault(row, len(replies[row].tokens))
                logprob = written.logprobs[index] if index < len(written.logprobs) else 0.0
                if not advance(network, queries[row], replies[row], token, logprob, decoding):
                    return None
            return ask(row)  # The stretch is over, or the writer stopped at a token that ends no reply here.

        self.writer.write([ask(row) for row in range(len(queries))], receive)
        for row, first in first_unscored.items():  # torch supplies the log-probabilities that the writer left out.
            local = agreement.local_logprobs(network, queries[row].tokens, replies[row].tokens)
            replies[row].logprobs[first:] = local[first:]
        return replies

    def _read_prompts(self, queries: Sequence[Query], request: Request, replies: list[Reply], in_torch: _Local) -> None:
        """Add what torch reads at the prompts. It scores each first token too, in case the server has been changed."""
        scoring = [replace(query, options=((reply.tokens[0],),)) for query, reply in zip(queries, replies, strict=True)]
        gaps = []
        for reply, read in zip(replies, in_torch(scoring, replace(request, decoding=None, moments=())), strict=True):
            reply.activations = read.activations
            reply.top_token, reply.top_logprob, reply.entropy = read.top_token, read.top_logprob, read.entropy
            gaps.append(read.option_logprobs[0] - reply.logprobs[0])
        agreement.require_small(np.abs(gaps), self.network, self.writer, self.tolerance)

    def _read_moments(self, queries: Sequence[Query], request: Request, replies: list[Reply]) -> None:
        """Add the residuals of `during` and `after`, by reading each reply up to that moment."""
        for moment in request.moments:
            most = request.during_tokens if moment == "during" else None
            # The last token of a reply is chosen, but never read.
            so_far = [
                replace(query, tokens=(*query.tokens, *reply.tokens[:-1][:most]))
                for query, reply in zip(queries, replies, strict=True)
            ]
            for reply, read in zip(
                replies, super().respond(so_far, Request(request.layers, logits=False)), strict=True
            ):
                reply.activations[moment] = read.activations["before"]
