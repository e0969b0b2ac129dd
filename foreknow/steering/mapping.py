"""The first-order effect of each success direction at every layer and span, beside those of shuffled labels."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Float

from foreknow.activations.requests import Read
from foreknow.errors import Undefined
from foreknow.forecasts.attempts import TaskPrompt, at_the_task_prompt
from foreknow.metrics.effects import ALPHA
from foreknow.probes.directions import FITS, centred, class_gap, fitted_units, topic_codes
from foreknow.probes.graded import groups_of
from foreknow.probes.shuffling import with_shuffles
from foreknow.progress import progress
from foreknow.records import Direction
from foreknow.steering.decision import SPANS, Sensitivity
from foreknow.steering.intervals import FamilyWise, family_wise
from foreknow.steering.result import MapRow, Route, SteeringMap
from foreknow.steering.subject import Subject

READ_AT = ("question_end", "last")
"""The tokens of the task's prompt at which directions are found."""
_SOURCES = list(product(READ_AT, FITS))


@dataclass(frozen=True)
class Chosen:
    """A cell of the map. Its direction is dosed in class gaps."""

    route: Route
    direction: Direction
    effect: float
    z: float
    norm: float


@dataclass(frozen=True)
class _Fitted:
    """The effects are per unit of length, with the real labels first and then the shuffled ones."""

    vectors: Float[np.ndarray, "sources layers width"]
    gaps: Float[np.ndarray, "sources 1 layers"]
    on_the_decision: Float[np.ndarray, "sources spans layers sets"]
    on_the_tokens: Float[np.ndarray, "sources pairs spans layers sets"]
    n_items: int


def steering_map(subject: Subject, sensitivity: Sensitivity) -> tuple[SteeringMap, Chosen]:
    fitted = _fit(subject, sensitivity)
    test = family_wise(fitted.on_the_decision)
    effects = fitted.on_the_decision[..., 0] * fitted.gaps
    rows = []
    for source, span in np.ndindex(effects.shape[:2]):
        by_layer = {"effects": effects[source, span], "z": test.z[source, span], "p": test.p[source, span]}
        rows.append(MapRow(**dict(_route(source, span)), **by_layer))
    found = SteeringMap(
        n_fitted=fitted.n_items,
        n_offers=sensitivity.n_offers,
        n_controls=subject.settings.acting.controls,
        p=test.p.min(),
        critical_z=test.critical,
        bias_p=family_wise(fitted.on_the_tokens).p.min(),
        bound=(np.abs(effects) + test.critical * test.spread * fitted.gaps).max(),
        rows=rows,
    )
    source, span, layer = cell = _best_cell(test, effects, fitted.gaps)
    gap, norm = float(fitted.gaps[source, 0, layer]), float(sensitivity.norms[span, layer])
    direction = Direction(fitted.vectors[source, layer], layer, gap, "")
    return found, Chosen(_route(source, span), direction, float(effects[cell]), float(test.z[cell]), norm)


def _route(source: int, span: int) -> Route:
    read_at, fit = _SOURCES[source]
    return Route(fit=fit, read_at=read_at, positions=SPANS[span])


def _best_cell(test: FamilyWise, effects: np.ndarray, gaps: np.ndarray) -> tuple[int, int, int]:
    """The largest effect that passes the test or, if none does, the one that comes nearest."""
    passing = test.p <= ALPHA
    merit = np.abs(effects) * passing if passing.any() else np.abs(test.z)
    source, span, layer = np.unravel_index(np.where(gaps > 0, merit, -1).argmax(), merit.shape)
    return int(source), int(span), int(layer)


def _fit(subject: Subject, sensitivity: Sensitivity) -> _Fitted:
    settings, model = subject.settings, subject.model
    items = subject.training_items(settings.acting.fitted_items)
    y, topics = subject.graded.mean_by_item(subject.graded.y, items), topic_codes(items)
    if not centred(y, topics).any():
        raise Undefined("no topic holds both a success and a failure among the training items")
    labels = with_shuffles(y, topics, groups_of(items), settings.acting.controls, settings.seed)
    reads = [Read(position=position) for position in READ_AT]
    captured = at_the_task_prompt(model, TaskPrompt(model, settings, subject.style), items, reads)
    residuals = dict(zip(READ_AT, captured, strict=True))

    of_the_decision, of_the_tokens = sensitivity.of_the_decision, sensitivity.of_the_tokens
    vectors = np.zeros((len(_SOURCES), *of_the_decision.shape[1:]), np.float32)
    gaps = np.zeros((len(_SOURCES), 1, model.n_layers))
    on_the_decision = np.zeros((len(_SOURCES), *of_the_decision.shape[:-1], labels.shape[1]), np.float32)
    on_the_tokens = np.zeros((len(_SOURCES), *of_the_tokens.shape[:-1], labels.shape[1]), np.float32)
    with progress("directions", model.n_layers, unit="layer") as bar:
        for layer in range(model.n_layers):
            at_the_layer = {read_at: centred(own[:, layer], topics) for read_at, own in residuals.items()}
            for source, (read_at, fit) in enumerate(_SOURCES):
                x = at_the_layer[read_at]
                units = fitted_units(fit, x, labels)
                vectors[source, layer] = units[:, 0]
                gaps[source, 0, layer] = max(0.0, class_gap(x @ units[:, 0], y, topics))
                on_the_decision[source, :, layer] = of_the_decision[:, layer] @ units
                on_the_tokens[source, :, :, layer] = of_the_tokens[:, :, layer] @ units
            bar.update()
    if not gaps.any():
        raise Undefined("the activations do not vary within topics, so they give no direction")
    return _Fitted(vectors, gaps, on_the_decision, on_the_tokens, len(items))
