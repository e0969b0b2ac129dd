"""The causal test: does the model use the direction of success when it decides?

Each intervention is set beside control directions, and repeated with the reply words swapped.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foreknow.activations import DoseResponse
from foreknow.errors import ForeknowError
from foreknow.experiments.causal import side_effects
from foreknow.experiments.causal.links import find_links
from foreknow.experiments.causal.offers import SWAPPED, Directions, Effects, LabelledOffers
from foreknow.experiments.causal.result import AtLayerAndDose, CausalResult, ModeEffect
from foreknow.experiments.causal.section import causal_section
from foreknow.experiments.causal.settings import CausalSettings
from foreknow.experiments.causal.statistics import AcrossLabellings, across_labellings
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import LABELLINGS
from foreknow.forecasts.steering import steer_contracts, write_tables
from foreknow.forecasts.success import best_layer, probe_direction
from foreknow.metrics.contracts import by_dose
from foreknow.metrics.effects import against_controls
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import hold_out
from foreknow.progress import notice
from foreknow.records.activations import layers_of
from foreknow.records.direction import unit
from foreknow.report import Section
from foreknow.runner import Experiment, Study

Responses = Mapping[str, DoseResponse]
"""The accept log-odds under added directions, by labelling."""


class Causal(Experiment):
    """The steering test with real doses, the links to stated confidence, and four kinds of intervention."""

    name = "causal"
    Settings = CausalSettings
    Result = CausalResult
    follows = "main"
    place = 3

    def measure(self, study: Study[CausalSettings]) -> CausalResult:
        """Run the steering test, intervene along the probe's direction, and measure the side effects."""
        settings, own, depth = study.settings, study.settings.causal, study.model.n_layers
        if any(layer >= depth for layer in own.layers or ()):
            raise ForeknowError(f"{settings.model} has layers 0 to {depth - 1}. Choose --layers among them.")
        primary, layers = _layers(study)
        graded = collected_attempts(study)
        steered = steer_contracts(study, graded, always_dose=True)
        write_tables(study, steered.result, self.name)

        held = hold_out(graded, settings, own.max_items)
        offers = LabelledOffers(study, held, held.training_items(graded, own.max_items, settings.seed), layers)

        effects, doses, tested = [], [], {}
        for number, layer in enumerate(layers, 1):
            notice(f"Layer {layer} ({number} of {len(layers)})")
            directions = _directions(offers, graded, layer)
            responses = {name: offers.added(directions, name) for name in (LABELLINGS if layer == primary else SWAPPED)}
            effects += _mode_effects(offers, directions, responses)
            doses += _by_dose(offers, responses, layer)
            tested[layer] = directions, responses

        directions, responses = tested[primary]
        by_direction = _by_direction(directions, responses, held.groups)
        result = CausalResult(
            **dict(by_direction.pop("probe")),
            verdict=steered.result.verdict,
            acting=steered.result,
            links=find_links(study, graded, steered),
            settings=own.model_dump(),
            layer=primary,
            n_items=len(held.items),
            control_directions=by_direction,
            label_agreement=_agreement(_unsteered(responses)),
            confidence=side_effects.confidence(directions, held),
            prices=side_effects.prices(directions, held),
            damage=side_effects.damage(directions, held.items),
            effects=effects,
            doses=doses,
        )
        for name in ("effects", "doses", "confidence", "prices", "damage"):
            study.table(f"causal_{name}", getattr(result, name))
        study.table("causal_links", result.links.effects if result.links else ())
        return result

    def section(self, result: CausalResult) -> Section:
        """Build the report's section."""
        return causal_section(result)


def _layers(study: Study[CausalSettings]) -> tuple[int, tuple[int, ...]]:
    """Return the layer that gets every measurement, and all the layers that are steered."""
    stored, best = [int(layer) for layer in layers_of(study.run.residuals())], best_layer(study)
    wanted = study.settings.causal.layers
    if not wanted:
        return best, tuple(sorted({best, stored[len(stored) // 3], stored[len(stored) // 2]}))
    if not set(wanted) <= set(stored):
        raise ForeknowError(f"This run holds the layers {stored}. Choose --layers among them.")
    aurocs = dict(zip(stored, study.run.results()["sweep"]["auroc_by_layer"]["probe"], strict=True))
    return max(wanted, key=aurocs.__getitem__), tuple(sorted(set(wanted)))


def _directions(offers: LabelledOffers, graded: Graded, layer: int) -> Directions:
    """Return the probe refitted at this layer, the same on shuffled labels, and the decision's own axis."""
    study, training = offers.study, offers.held.training
    shuffled = graded.y.copy()
    shuffled[training] = np.random.default_rng(study.settings.seed).permutation(graded.y[training])
    probe = probe_direction(study, graded, training, layer)
    null = probe_direction(study, replace(graded, y=shuffled), training, layer)
    named = {
        "probe": probe,
        "shuffled labels": replace(probe, vector=null.vector),
        "accept minus decline": replace(probe, vector=unit(offers.decision_axes[offers.layers.index(layer)])),
    }
    return Directions(study, named, study.settings.causal.controls)


def _unsteered(responses: Responses) -> dict[str, np.ndarray]:
    return {name: own.values[:, 0, own.doses.index(0)] for name, own in responses.items()}


def _mode_effects(offers: LabelledOffers, directions: Directions, responses: Responses) -> list[ModeEffect]:
    by_mode: dict[str, Effects] = {"add": np.mean([responses[name].slopes for name in SWAPPED], axis=0)}
    by_mode |= offers.replaced(directions, _unsteered(responses))
    rows = []
    for mode, effects in by_mode.items():
        for index, name in enumerate(directions.named):
            effect = against_controls(effects[:, index], effects[:, len(directions.named) :], offers.held.groups)
            rows.append(ModeEffect(layer=directions.probe.layer, mode=mode, direction=name, **dict(effect)))
    return rows


def _by_dose(offers: LabelledOffers, responses: Responses, layer: int) -> list[AtLayerAndDose]:
    """Return the probe direction's outcomes, pooled over the Yes and No labellings."""
    settings, held = offers.study.settings, offers.held

    def pooled(field: str) -> np.ndarray:
        return np.concatenate([getattr(responses[name], field)[:, :1] for name in SWAPPED])

    logit, accepted, valid = map(pooled, ("values", "chosen", "valid"))
    payoff, groups = np.tile(held.payoff(settings.contract), 2), np.tile(held.groups, 2)
    rows = by_dose(logit, accepted, valid, settings.causal.doses, payoff, groups, settings.seed)
    return [AtLayerAndDose(layer=layer, **row.to_json()) for row in rows]


def _by_direction(directions: Directions, responses: Responses, groups: np.ndarray) -> dict[str, AcrossLabellings]:
    unrelated = side_effects.unrelated_slopes(directions)
    found = {}
    for index, name in enumerate(directions.named):
        with_the_random = [index, *range(len(directions.named), unrelated.shape[1])]
        accept = {labelling: own.slopes[:, with_the_random] for labelling, own in responses.items()}
        found[name] = across_labellings(accept, unrelated[:, with_the_random], groups)
    return found


def _agreement(unsteered: Mapping[str, np.ndarray]) -> float | None:
    """Return the correlation of the unsteered accept log-odds between a labelling and its swap."""
    first, second = (unsteered[name] for name in SWAPPED)
    return float(np.corrcoef(first, second)[0, 1]) if first.std() > 0 and second.std() > 0 else None
