"""Forward passes over one prompt in which the outputs of heads and MLPs are recorded or replaced.

Nothing changes before the first token of interest, so the tokens before it run once, and each alternative is one
row of a batch over the remaining tokens. The *lead*, which all the prompts begin with, runs once for them all.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
import torch
from jaxtyping import Float

from foreknow.activations import Model
from foreknow.activations.engines.backward import frozen, require_gradients, watching_gradients
from foreknow.activations.engines.batching import in_batches
from foreknow.activations.engines.decoding import require_finite
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.plain import forget_earlier_lengths
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Query, Request, Site, Tokens
from foreknow.circuits.components import Component, lead_length
from foreknow.circuits.sublayers import Sublayer

Outputs = Mapping[Site, Float[torch.Tensor, "n components size"]]
"""What each component of each sublayer put out, at the tokens of interest."""
Metric = Callable[[torch.Tensor], Float[torch.Tensor, " rows"]]


@dataclass(frozen=True)
class Trial:
    """A prompt, the tokens of interest in it, and the number that is read from it."""

    query: Query
    start: int
    length: int
    """The tokens of interest are the `length` tokens from `start` on."""
    metric: Metric
    """Gives the number, from the activations at `read_at` or, if that is None, from the next token's logits."""
    read_at: Site | None = None


@dataclass(frozen=True)
class Push:
    """A vector that is added at one site, to a trial's first `length` tokens of interest."""

    site: Site
    vector: Float[np.ndarray, " width"]
    length: int


@dataclass
class Recorded:
    """One pass's number, with the components' outputs and, if asked for, its gradient with respect to them."""

    value: float = np.nan
    outputs: dict[Site, torch.Tensor] = field(default_factory=dict)
    gradients: dict[Site, torch.Tensor] = field(default_factory=dict)


Visit = Callable[[Sublayer, Float[torch.Tensor, "rows n components size"]], torch.Tensor]
"""Sees a sublayer's outputs at the tokens of interest, and returns what is to take their place."""


@contextmanager
def visiting(sublayers: Sequence[Sublayer], window: slice, visit: Visit) -> Iterator[dict[Site, Callable]]:
    """Hook the heads of some sublayers, and give the taps for those that have none."""

    def visited(sublayer: Sublayer, hidden: torch.Tensor) -> torch.Tensor:
        inside = hidden[:, window].unflatten(-1, (len(sublayer.components), -1))
        changed = hidden.clone()
        changed[:, window] = visit(sublayer, inside).flatten(-2).to(hidden)
        return changed

    def before_projection(sublayer: Sublayer, _module: Any, inputs: tuple) -> tuple:
        return (visited(sublayer, inputs[0]), *inputs[1:])

    taps: dict[Site, Callable] = {}
    with ExitStack() as stack:
        for sublayer in sublayers:
            if sublayer.projection is None:
                taps[sublayer.site] = partial(visited, sublayer)
            else:
                hook = partial(before_projection, sublayer)
                stack.enter_context(sublayer.projection.register_forward_pre_hook(hook))
        yield taps


def add_tap(taps: dict[Site, Callable], site: Site, tap: Callable) -> None:
    """Add a tap, to run after any that the site has already."""
    earlier = taps.get(site)
    taps[site] = tap if earlier is None else lambda hidden: tap(earlier(hidden))


def from_the_end(query: Query, start: int, length: int) -> slice:
    """Index some of a prompt's tokens from its end, which holds whether or not its beginning was run apart."""
    first = start - len(query.tokens)
    return slice(first, first + length or None)


class Patcher:
    """Runs trials on a model, recording or replacing the outputs of some of its sublayers."""

    def __init__(self, model: Model, sublayers: Sequence[Sublayer], queries: Sequence[Query]) -> None:
        self._network, self._engine = model.network, cast(TorchEngine, model.engine)
        self._sublayers, self._lead = sublayers, lead_length(queries)
        self.components = [component for sublayer in sublayers for component in sublayer.components]
        self._beginning = lru_cache(maxsize=2)(self._run_beginning)  # A pair of prompts takes turns.

    def record(self, trial: Trial, push: Push | None = None, gradients: bool = False) -> Recorded:
        """Run a trial as it is, or with a vector added."""
        seen: dict[Site, torch.Tensor] = {}
        zeros: dict[Site, torch.Tensor] = {}

        def visit(sublayer: Sublayer, outputs: torch.Tensor) -> torch.Tensor:
            seen[sublayer.site] = outputs[0].detach().float().cpu().clone()
            zeros[sublayer.site] = torch.zeros_like(outputs, dtype=torch.float32, requires_grad=gradients)
            return outputs + zeros[sublayer.site]

        if gradients:
            require_gradients(self._network)
        with self._running(trial) as shortcut:
            value = self._run(trial, shortcut, 1, visit, push, gradients)
            recorded = Recorded(float(value.detach()[0]), seen)
            if gradients:
                ones = torch.ones_like(value)
                found = torch.autograd.grad(value, list(zeros.values()), ones, materialize_grads=True)
                recorded.gradients = {site: own[0].cpu() for site, own in zip(zeros, found, strict=True)}
        return recorded

    def replace(
        self, trial: Trial, sets: Sequence[Collection[Component]], source: Outputs, push: Push | None = None
    ) -> Float[np.ndarray, " sets"]:
        """Give the trial's number with each set of components, in turn, putting out what `source` holds."""

        def work(shortcut: Any, batch: list[int]) -> np.ndarray:
            def visit(sublayer: Sublayer, outputs: torch.Tensor) -> torch.Tensor:
                chosen = [[component in sets[row] for component in sublayer.components] for row in batch]
                mask = torch.tensor(chosen, device=outputs.device)[:, None, :, None]
                return torch.where(mask, source[sublayer.site].to(outputs), outputs)

            return self._run(trial, shortcut, len(batch), visit, push).cpu().numpy()

        values = np.empty(len(sets))
        with self._running(trial) as shortcut:
            shared = trial.start if shortcut else 0
            lengths = [len(trial.query.tokens) - shared] * len(sets)
            batches = list(
                in_batches(self._network, lengths, partial(work, shortcut), self._engine.batch_tokens, shared)
            )
        for batch, found in batches:
            values[batch] = found
        return values

    def attribute(self, recorded: Recorded, source: Outputs) -> Float[np.ndarray, " components"]:
        """Estimate from the gradient how the number would change if each component alone put out `source`."""
        estimates = []
        for sublayer in self._sublayers:
            change = source[sublayer.site] - recorded.outputs[sublayer.site]
            estimates.append((change * recorded.gradients[sublayer.site]).sum((0, 2)))
        return torch.cat(estimates).double().numpy()

    @contextmanager
    def _running(self, trial: Trial) -> Iterator[Any]:
        """Prepare the model, and give the engine's way to share the prompt's beginning, or None."""
        shortcut = self._engine.shortcut([trial.query], Request())
        shares = shortcut is not None and shortcut.shares_prefix
        prepared = inference(self._network, shares, float32_head=True)
        with self._engine.working(), prepared, torch.inference_mode(False), torch.no_grad():  # noqa: SIM117
            with frozen(self._network.module):
                yield shortcut if shares else None

    def _run(
        self, trial: Trial, shortcut: Any, rows: int, visit: Visit, push: Push | None, gradients: bool = False
    ) -> Float[torch.Tensor, " rows"]:
        network, tokens = self._network, trial.query.tokens
        window = from_the_end(trial.query, trial.start, trial.length)
        shared = trial.start if shortcut else 0
        inputs = torch.tensor([tokens[shared:]] * rows, device=network.device)
        # The beginning runs here, before any hook is attached.
        session = self._session(shortcut, trial, rows) if shortcut else None
        if session is None:
            forget_earlier_lengths(network, len(tokens))
        read: list[torch.Tensor] = []

        def keep(hidden: torch.Tensor) -> torch.Tensor:
            read.append(hidden[:, window].float())
            return hidden

        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(gradients))
            if gradients:
                stack.enter_context(watching_gradients(network))
            taps = stack.enter_context(visiting(self._sublayers, window, visit))
            if push is not None:
                add_tap(taps, push.site, partial(_pushed, push, from_the_end(trial.query, trial.start, push.length)))
            if trial.read_at is not None:
                add_tap(taps, trial.read_at, keep)
            logits = self._forward(session, inputs, taps, needs_logits=trial.read_at is None)
            values = trial.metric(read[0] if logits is None else logits)
        require_finite(bool(values.isfinite().all()))
        return values

    def _session(self, shortcut: Any, trial: Trial, rows: int) -> Any:
        """Return a batch whose rows have each run up to the trial's first token of interest."""
        tokens, lead = trial.query.tokens, min(self._lead, trial.start)
        if lead == trial.start:
            return shortcut.session(self._network, tokens[:lead], rows, len(tokens) - lead)
        session = self._beginning(shortcut, tokens, lead, trial.start).fork()
        session.keep(torch.zeros(rows, dtype=torch.long, device=self._network.device))
        return session

    def _run_beginning(self, shortcut: Any, tokens: Tokens, lead: int, start: int) -> Any:
        session = shortcut.session(self._network, tokens[:lead], 1, len(tokens) - lead)
        session.extend(torch.tensor([tokens[lead:start]], device=self._network.device))
        return session

    def _forward(self, session: Any, tokens: torch.Tensor, taps: Mapping, needs_logits: bool) -> torch.Tensor | None:
        if session is not None:
            logits = session.extend(tokens, taps=taps, logits=int(needs_logits))
            return logits[:, -1] if needs_logits else None
        inputs: dict[str, Any] = {"input_ids": tokens, "use_cache": False}
        if "logits_to_keep" in self._network.accepts:
            inputs["logits_to_keep"] = 1
        output = self._network.backend.forward(inputs, taps, stop_early=not needs_logits)
        return output.logits[:, -1].float() if needs_logits else None


def _pushed(push: Push, window: slice, hidden: torch.Tensor) -> torch.Tensor:
    changed = hidden.clone()
    changed[:, window] = hidden[:, window].float() + torch.tensor(push.vector, device=hidden.device).float()
    return changed
