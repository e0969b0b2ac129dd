"""Real doses on held-out offers, under swapped labels."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from foreknow.activations import DoseResponse, Intervention, dose_response
from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.contracts import share
from foreknow.metrics.effects import slopes
from foreknow.probes.directions import topic_codes
from foreknow.probes.graded import groups_of
from foreknow.records import Direction, Forecast
from foreknow.steering import damage
from foreknow.steering.decision import SPANS, Sensitivity
from foreknow.steering.mapping import Chosen
from foreknow.steering.result import LEAST_VALID, Cell, Confirmation, Dose, confirmation
from foreknow.steering.subject import Subject, by_labelling

MILD = 0.25
"""A slope is taken over the doses up to this share of the residual's length. Larger ones disturb more than steer."""
_DOUBLINGS = 5

Responses = Mapping[str, DoseResponse]
"""By labelling."""


def described(subject: Subject, chosen: Chosen) -> Cell:
    """The cell, with what its direction reads in held-out offers at the tokens where it is added."""
    direction, items = chosen.direction, subject.held_items(subject.settings.acting.held_items)
    queries = subject.offer("capture", items, "Yes").queries(items)
    x = subject.named("capture", items).capture(queries, [direction.layer], positions=chosen.route.positions)
    projections = x[:, 0] @ direction.vector

    place, attempts = {item.id: index for index, item in enumerate(items)}, subject.graded.of(items)
    of_item = [place[item.id] for item in attempts.items]
    scored = score_forecasts(
        attempts.y,
        [Forecast("direction", "before", projections[of_item])],
        groups=attempts.groups,
        topics=topic_codes(items)[of_item],
        min_class=2,
        seed=subject.settings.seed,
    )
    return Cell(
        **dict(chosen.route),
        layer=direction.layer,
        effect=chosen.effect,
        z=chosen.z,
        gap=direction.spread,
        norm=chosen.norm,
        spread=projections.std(ddof=1),
        reads_success=Estimate.of(scored["forecasts"]["direction"], "auroc_within_topic"),
    )


def confirm(subject: Subject, cell: Cell, direction: Direction) -> tuple[Confirmation, list[Dose]]:
    """Doses are reported as far as the replies stay valid, and for one step more."""
    sizes = sorted(set(subject.settings.acting.gaps or _doubling_gaps(cell)))
    responses = _steered(subject, direction, cell.positions, sizes)
    doses = np.array(responses["Yes"].doses)
    log_odds, accepted, valid = (_pooled(responses, field) for field in ("values", "chosen", "valid"))
    groups = np.concatenate([response.groups for response in responses.values()])

    first_invalid = np.abs(doses[valid.mean(axis=0) < LEAST_VALID]).min(initial=np.inf)
    largest = max((size for size in sizes if size < first_invalid), default=sizes[0])
    mild = max((size for size in sizes if size <= min(largest, MILD * cell.norm / cell.gap)), default=sizes[0])

    items = subject.held_items(subject.settings.acting.dosed_items)
    divergences = damage.divergence(subject.model, direction, cell.positions, doses.tolist())
    rows = []
    for column in np.flatnonzero(np.abs(doses) <= max(first_invalid, sizes[0])):
        dose, readable = float(doses[column]), valid[:, column]
        push = Intervention(direction, dose, positions=cell.positions)
        attempted = abs(dose) in (0, mild, largest)
        rows.append(
            Dose(
                gaps=dose,
                standard_deviations=dose * cell.gap / cell.spread if cell.spread else None,
                share_of_norm=dose * cell.gap / cell.norm,
                valid=readable.mean(),
                acceptance=share(accepted[readable, column], groups[readable]),
                change=Estimate.mean(log_odds[:, column] - log_odds[:, len(sizes)], groups),
                divergence=divergences[column],
                **(damage.accuracy(subject.study, subject.model, subject.style, push, items) if attempted else {}),
            )
        )
    return _confirmation(responses, np.abs(doses) <= mild, cell.effect), rows


def positive_control(subject: Subject, sensitivity: Sensitivity) -> Confirmation | None:
    """The decision's own gradient, where it best moves every labelling alike. None if there is no such place.

    Its dose should move the log-odds by 1, or by less if that would take more than a mild share of the residual.
    """
    gradient = sensitivity.of_the_decision
    lengths = np.linalg.norm(gradient, axis=-1)
    least_pushes = (sensitivity.gradients * gradient).sum(axis=-1).min(axis=0) / np.where(lengths > 0, lengths, 1)
    span, layer = np.unravel_index((least_pushes * sensitivity.norms).argmax(), lengths.shape)
    if least_pushes[span, layer] <= 0:
        return None
    step = min(1 / lengths[span, layer], MILD * sensitivity.norms[span, layer])
    direction = Direction.from_array(gradient[span, layer], int(layer), spread=step)
    responses = _steered(subject, direction, SPANS[span], [1.0])
    return _confirmation(responses, np.ones(3, bool), float(step * lengths[span, layer]))


def _doubling_gaps(cell: Cell) -> list[float]:
    """Powers of two, of which the last adds between half of the residual's length and all of it."""
    last = math.floor(math.log2(cell.norm / cell.gap))
    return [2.0**power for power in range(last - _DOUBLINGS + 1, last + 1)]


def _steered(subject: Subject, direction: Direction, positions: str, sizes: Sequence[float]) -> Responses:
    doses = [*(-size for size in reversed(sizes)), 0.0, *sizes]
    responses = {}
    for labelling, items in by_labelling(subject.held_items(subject.settings.acting.dosed_items)).items():
        offer = subject.offer("doses", items, labelling)
        responses[labelling] = dose_response(
            subject.named("doses", items),
            offer.queries(items),
            direction,
            readout=offer.readout,
            doses=doses,
            controls=0,
            positions=positions,
            groups=groups_of(items),
        )
    return responses


def _pooled(responses: Responses, field: str) -> np.ndarray:
    """As (offers, doses)."""
    return np.concatenate([getattr(response, field)[:, 0] for response in responses.values()])


def _confirmation(responses: Responses, used: np.ndarray, expected: float) -> Confirmation:
    by_label = {}
    for labelling, response in responses.items():
        by_label[labelling] = slopes(response.values[:, 0, used], np.array(response.doses)[used].tolist())
    return confirmation(by_label, {labelling: own.groups for labelling, own in responses.items()}, expected)
