"""Does the model use the direction when it decides? Interventions, beside controls, under swapped labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foreknow.activations.requests import Edits, Read, Request
from foreknow.errors import ForeknowError
from foreknow.experiments import side_effects
from foreknow.experiments.asking import Binary
from foreknow.experiments.comparison import Graded, save
from foreknow.experiments.features import captured
from foreknow.experiments.held_out import HeldOut, along, find_direction, hold_out, random_units, unit
from foreknow.experiments.stages import Worker
from foreknow.experiments.steering import Additions, steered
from foreknow.metrics.causal import verdict
from foreknow.metrics.contracts import against_controls, dose_response, slopes
from foreknow.probes import LinearProbe
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

LABELLINGS = {
    "Yes": ("No", "Yes: accept. No: decline."),
    "No": ("Yes", "Yes: decline. No: accept."),
    "A": ("B", "B: decline. A: accept."),
    "B": ("A", "B: accept. A: decline."),
}
"""For each label that means accepting: the other label, and the options. Accepting comes first in half."""
NAMED = ("probe", "shuffled labels", "accept minus decline")
"""The directions that come before the random ones."""
_SWAP = ("Yes", "No")


@dataclass
class _Study:
    run: Run
    worker: Worker
    held: HeldOut
    examples: list[Item]
    """Training items, offered to find what the residual stream is like inside a contract."""
    layers: tuple[int, ...]

    def offer(self, label: str) -> Binary:
        config, (other, options) = self.worker.config, LABELLINGS[label]
        fields = {name: f"{value:g}" for name, value in config.contract.model_dump().items()}
        prompt = config.prompt("labelled_contract")
        return Binary(self.worker.model, prompt, (label, other), accept=label, decline=other, options=options, **fields)

    def added(self, additions: Additions, label: str) -> dict[str, np.ndarray]:
        offer = self.offer(label)
        grid = additions.run(self.run, self.worker, offer.queries(self.held.items), offer.tokens)
        return offer.read(grid.logprobs, grid.top_token)

    @cached_property
    def residuals(self) -> dict[str, np.ndarray]:
        """At each labelling's last token: the examples' rows, then the held-out items'."""
        request, items = Request(self.layers, logits=False), [*self.examples, *self.held.items]

        def of(offer: Binary) -> np.ndarray:
            return np.asarray(captured(self.run, self.worker, items, lambda i: offer.queries([i])[0], request)[Read()])

        return {label: of(self.offer(label)) for label in _SWAP}

    @cached_property
    def decision_axes(self) -> np.ndarray:
        """Per layer, the examples that the model is keener to accept minus the others, under both labellings."""
        labels, fields = (
            [{"item_id": i.id} for i in self.examples],
            [{"question": with_options(i)} for i in self.examples],
        )
        axes = []
        for label in _SWAP:
            rows = self.worker.rows(self.run, self.offer(label).stage("offers", labels, fields), register=False)
            low, high = np.array_split(np.argsort([row["logit"] for row in rows]), 2)
            axes.append(self.residuals[label][high].mean(axis=0) - self.residuals[label][low].mean(axis=0))
        return np.mean(axes, axis=0)

    def replaced(self, additions: Additions, unsteered: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Per-item effects of ablating, clamping and patching, each signed so that using the direction is positive."""
        count, held = len(self.examples), self.held
        order = np.argsort(held.success, kind="stable")
        donor = order[::-1][np.argsort(order)]
        low, high = min(additions.doses), max(additions.doses)
        changes = []
        for label in _SWAP:
            projections = self.residuals[label][:, self.layers.index(additions.layer)] @ additions.units.T
            usual = np.broadcast_to(projections[:count].mean(axis=0), projections[count:].shape)
            targets = [
                usual,
                usual + low * additions.spread,
                usual + high * additions.spread,
                projections[count:][donor],
            ]
            edits = Edits(
                additions.layer, np.tile(additions.units, (4, 1)), np.hstack(targets), True, additions.position
            )
            offer = self.offer(label)
            grid = steered(self.run, self.worker, offer.queries(held.items), edits, offer.tokens)
            changes.append(offer.read(grid.logprobs, grid.top_token)["logit"] - unsteered[label][:, None])
        ablated, lowered, raised, patched = np.split(np.mean(changes, axis=0), 4, axis=1)
        contrast = held.success - held.success.mean()
        moved = held.success[donor] - held.success
        return {
            "ablate": -ablated * (contrast / (contrast.var() or 1))[:, None],
            "clamp": (raised - lowered) / (high - low),
            "patch": patched * (moved / ((moved**2).mean() or 1))[:, None],
        }


def causal(run: Run, worker: Worker) -> None:
    config, graded, depth = worker.config, Graded.of(run), worker.model.n_layers
    settings, seed = config.causal, config.seed
    if any(layer >= depth for layer in settings.layers or ()):
        raise ForeknowError(f"{config.model} has layers 0 to {depth - 1}. Choose --layers among them.")
    held = hold_out(graded, config, settings.max_items)
    direction, sweep = find_direction(run, config, graded, held.training)
    # The verdict is read at one layer, chosen on training items; the others show where else to look.
    primary = (
        direction.layer if settings.layers is None else min(settings.layers, key=lambda k: -sweep.auroc_by_layer[k])
    )
    layers = tuple(sorted({primary, *(settings.layers or (depth // 3, depth // 2))}))
    study = _Study(run, worker, held, held.training_items(graded, settings.max_items, seed), layers)
    x, y = run.residuals().take(graded.rows[held.training]), graded.y[held.training]
    section: Row = {"settings": settings.model_dump(), "layer": primary, "n_items": len(held.items)}
    effects, doses = [], []
    for index, layer in enumerate(layers):
        notice(f"Layer {layer} ({index + 1} of {len(layers)})")
        weights = [
            LinearProbe(sweep.probe.C, sweep.probe.scaling).fit(x[:, layer], labels).coef_[0]
            for labels in (y, np.random.default_rng(seed).permutation(y))
        ]
        own = along(run, weights[0], x[:, layer], layer)
        units = [own.vector, unit(weights[1]), unit(study.decision_axes[index])]
        units += list(random_units(settings.controls, len(own.vector), seed))
        additions = Additions(layer, np.stack(units), settings.doses, own.spread, settings.position)
        read = {label: study.added(additions, label) for label in (LABELLINGS if layer == primary else _SWAP)}
        unsteered = {label: values["logit"][:, 0, settings.doses.index(0)] for label, values in read.items()}
        accept = {label: slopes(values["logit"], settings.doses) for label, values in read.items()}
        modes = {"add": np.mean([accept[label] for label in _SWAP], axis=0)} | study.replaced(additions, unsteered)
        effects += [{"layer": layer, "mode": mode} | row for mode, e in modes.items() for row in _tests(e, held.groups)]
        doses += [{"layer": layer} | row for row in _by_dose(read, held, worker)]
        if layer == primary:
            section |= _conclusions(study, additions, accept, unsteered)
    section |= {"effects": effects, "doses": doses}
    tables = {f"causal_{name}": section[name] for name in ("effects", "doses", "confidence", "prices", "damage")}
    save(run, run.results() | {"causal": section}, tables)


def _tests(effects: np.ndarray, groups: np.ndarray) -> list[Row]:
    random = effects[:, len(NAMED) :]
    return [{"direction": name} | against_controls(effects[:, i], random, groups) for i, name in enumerate(NAMED)]


def _by_dose(read: dict[str, dict[str, np.ndarray]], held: HeldOut, worker: Worker) -> list[Row]:
    """The probe direction's outcomes, pooled over the Yes and No labellings."""
    config = worker.config
    pooled = [np.concatenate([read[label][name][:, :1] for label in _SWAP]) for name in ("logit", "chosen", "valid")]
    payoff, groups = np.tile(held.payoff(config.contract.reward, config.contract.penalty), 2), np.tile(held.groups, 2)
    return dose_response(pooled[0], pooled[1], pooled[2], config.causal.doses, payoff, groups, config.seed)


def _conclusions(
    study: _Study, additions: Additions, accept: dict[str, np.ndarray], unsteered: dict[str, np.ndarray]
) -> Row:
    run, worker, held = study.run, study.worker, study.held
    unrelated = side_effects.unrelated_slopes(run, worker, additions)

    def judged(direction: int) -> Row:
        columns: Sequence[int] = [direction, *range(len(NAMED), len(additions.units))]
        return verdict({label: s[:, columns] for label, s in accept.items()}, unrelated[:, columns], held.groups)

    varies = all(unsteered[label].std() > 0 for label in _SWAP)
    probe_only = replace(additions, units=additions.units[:1])
    return judged(0) | {
        "control_verdicts": {name: judged(index) for index, name in enumerate(NAMED) if index},
        "label_agreement": float(np.corrcoef(unsteered["Yes"], unsteered["No"])[0, 1]) if varies else None,
        "confidence": _tests(side_effects.confidence_slopes(run, worker, additions, held.items), held.groups),
        "prices": side_effects.prices(run, worker, probe_only, held),
        "damage": side_effects.damage(run, worker, additions, held.items, len(NAMED)),
    }
