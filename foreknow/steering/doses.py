"""Real doses: adding the direction to held-out offers, to check what the gradients predict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.activations import DoseResponse, dose_response
from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.contracts import share
from foreknow.metrics.effects import slopes
from foreknow.progress import one_bar
from foreknow.records import Direction, Forecast
from foreknow.steering.damage import divergence
from foreknow.steering.decision import Sensitivity
from foreknow.steering.mapping import EffectMap, Place
from foreknow.steering.result import LEAST_VALID, ChosenCell, Confirmation, Dose
from foreknow.steering.sample import Rows, Sample

MILD = 0.25
"""A slope is taken over the doses up to this share of the residual's length. Larger ones disturb more than steer."""
_MOST_MILD_GAPS, _MOST_GAPS = 4, 16
_DOUBLINGS = 5

Responses = Mapping[str, DoseResponse]
"""The same doses under each labelling, by its name."""


@dataclass(frozen=True)
class Dosed:
    """The measured effect of real doses at one cell of the map."""

    place: Place
    direction: Direction
    positions: str
    norm: float
    responses: Responses
    confirmation: Confirmation
    spoiled: bool
    """Whether even the smallest dose leaves too few replies valid."""


def give_doses(sample: Sample, rows: Rows, found: EffectMap, place: Place, gaps: Sequence[float] | None) -> Dosed:
    """Add a cell's class gap vector to the offers of these rows, at several sizes and with both signs.

    Args:
        sample: The test's items.
        rows: The held-out items to offer.
        found: The map.
        place: The cell of the map to dose.
        gaps: The sizes of the doses in class gaps, or None for five that double.
    """
    direction, positions = found.direction(place), found.sensitivity.spans[place.span]
    norm = float(found.sensitivity.norms[place.span, place.layer])
    norm_in_gaps = norm / direction.spread
    sizes = sorted(set(gaps or _doubling_sizes(norm_in_gaps)))
    responses = _steer(sample, rows, direction, positions, sizes)

    valid_sizes = [size for size in sizes if size < _smallest_failing_size(responses)]
    mild_sizes = [size for size in valid_sizes if size <= min(MILD * norm_in_gaps, _MOST_MILD_GAPS)]
    largest = max(mild_sizes, default=sizes[0])
    confirmation = _confirmation(responses, len(rows), largest, found.effects.value[place])
    return Dosed(place, direction, positions, norm, responses, confirmation, spoiled=not valid_sizes)


def describe_cell(sample: Sample, rows: Rows, found: EffectMap, dosed: Dosed, seed: int) -> ChosenCell:
    """Describe the dosed cell, and how well its direction predicts the held-out labels.

    The direction is read in the offers, at the tokens that are steered.
    """
    direction, queries = dosed.direction, sample.offers(sample.pairs[0][0], rows)
    x = sample.model_for("capture", rows).capture(queries, [direction.layer], positions=dosed.positions)
    projections = np.asarray(x)[:, 0] @ direction.vector
    scored = score_forecasts(
        sample.y[rows] >= 0.5,
        [Forecast("direction", "before", projections)],
        groups=sample.groups[rows],
        topics=sample.topic_numbers(rows),
        min_class=2,
        seed=seed,
    )
    return ChosenCell(
        read_at=found.read_at[dosed.place.read],
        positions=dosed.positions,
        layer=direction.layer,
        effect=found.effects.at(dosed.place),
        token_push=found.pushes_at(dosed.place),
        gap=direction.spread,
        norm=dosed.norm,
        spread=projections.std(ddof=1) if len(rows) > 1 else 0.0,
        reads_labels=Estimate.of(scored["forecasts"]["direction"], "auroc_within_topic"),
    )


def describe_doses(sample: Sample, dosed: Dosed, cell: ChosenCell) -> list[Dose]:
    """Describe each dose and its damage, up to the first size at which too few replies are valid."""
    doses = _doses(dosed.responses)
    log_odds, chosen, valid = (_pooled(dosed.responses, field) for field in ("values", "chosen", "valid"))
    groups = np.concatenate([response.groups for response in dosed.responses.values()])
    unsteered = log_odds[:, doses == 0][:, 0]
    divergences = divergence(sample.model, dosed.direction, dosed.positions, doses.tolist())
    largest = max(_smallest_failing_size(dosed.responses), doses[doses > 0].min())
    rows = []
    for column in np.flatnonzero(np.abs(doses) <= largest):
        dose, is_valid = float(doses[column]), valid[:, column]
        rows.append(
            Dose(
                gaps=dose,
                standard_deviations=dose * cell.gap / cell.spread if cell.spread else None,
                share_of_norm=dose * cell.gap / cell.norm,
                valid=is_valid.mean(),
                acceptance=share(chosen[is_valid, column], groups[is_valid]),
                change=Estimate.mean(log_odds[:, column] - unsteered, groups),
                divergence=divergences[column],
            )
        )
    return rows


def positive_control(sample: Sample, rows: Rows, sensitivity: Sensitivity) -> Confirmation | None:
    """Steer along the decision's own gradient, to show that the test can move the decision.

    The dose should move the log-odds by 1, or by less if that would take more than a mild share of the residual.

    It is given at the tokens and layer where it best moves every labelling alike. The result is
    None if there is no such place.
    """
    by_labelling = sensitivity.by_labelling
    gradient = by_labelling.mean(axis=0)
    lengths = np.linalg.norm(gradient, axis=-1)
    least_pushes = (by_labelling * gradient).sum(axis=-1).min(axis=0) / np.where(lengths > 0, lengths, 1)
    span, layer = np.unravel_index((least_pushes * sensitivity.norms).argmax(), lengths.shape)
    if least_pushes[span, layer] <= 0:
        return None
    step = min(1 / lengths[span, layer], MILD * sensitivity.norms[span, layer])
    direction = Direction.from_array(gradient[span, layer], sensitivity.layers[layer], spread=step)
    responses = _steer(sample, rows, direction, sensitivity.spans[span], [1.0])
    return _confirmation(responses, len(rows), 1.0, float(step * lengths[span, layer]))


def _doubling_sizes(norm_in_gaps: float) -> list[float]:
    """Return powers of two, of which the last adds at most the residual's own length."""
    last = math.floor(math.log2(min(norm_in_gaps, _MOST_GAPS)))
    return [2.0**power for power in range(last - _DOUBLINGS + 1, last + 1)]


def _steer(sample: Sample, rows: Rows, direction: Direction, positions: str, sizes: Sequence[float]) -> Responses:
    doses = [*(-size for size in reversed(sizes)), 0.0, *sizes]
    offered = [(labelling, own) for pair, own in sample.dealt(rows) for labelling in pair]
    responses = {}
    with one_bar("steering", sum(len(own) for _, own in offered), "offer") as bar:
        for labelling, own in offered:
            responses[labelling.name] = dose_response(
                sample.model_for("doses", own),
                sample.offers(labelling, own),
                direction,
                readout=labelling.readout,
                doses=doses,
                controls=0,
                positions=positions,
                groups=sample.groups[own],
            )
            bar.update(len(own))
    return responses


def _doses(responses: Responses) -> np.ndarray:
    return np.array(next(iter(responses.values())).doses)


def _pooled(responses: Responses, field: str) -> np.ndarray:
    """Return one field of every labelling's response, as (offers, doses)."""
    return np.concatenate([getattr(response, field)[:, 0] for response in responses.values()])


def _smallest_failing_size(responses: Responses) -> float:
    """Return the smallest size of dose at which too few replies are valid, or infinity."""
    doses = _doses(responses)
    fails = (_pooled(responses, "valid").mean(axis=0) < LEAST_VALID) & (doses != 0)
    return float(np.abs(doses[fails]).min(initial=np.inf))


def _confirmation(responses: Responses, n_items: int, largest_dose: float, expected: float) -> Confirmation:
    """Fit slopes over the mild doses, and check that every labelling has the expected sign."""
    doses = _doses(responses)
    used = np.abs(doses) <= largest_dose
    by_label, every_slope = {}, []
    for name, response in responses.items():
        own = slopes(response.values[:, 0, used], doses[used].tolist())
        by_label[name] = Estimate.mean(own, response.groups)
        every_slope.append(own)
    groups = np.concatenate([response.groups for response in responses.values()])
    stays_valid = largest_dose < _smallest_failing_size(responses)
    return Confirmation(
        n_items=n_items,
        effect=Estimate.mean(np.concatenate(every_slope), groups),
        by_label=by_label,
        expected=expected,
        confirmed=stays_valid and all(own.mean() * expected > 0 for own in every_slope),
        largest_dose=largest_dose,
    )
