"""Finds the direction of one contrast between known and unknown, compares it with success, and steers along it."""

from collections.abc import Sequence

import numpy as np

from foreknow import probes
from foreknow.activations import DoseResponse, Intervention, LogOdds, dose_response
from foreknow.activations.requests import Query
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.familiarity import rules
from foreknow.experiments.familiarity.alignment import Labelled, alignment
from foreknow.experiments.familiarity.result import AbstentionEffect, Contrast
from foreknow.experiments.familiarity.settings import FamiliaritySettings
from foreknow.forecasts.attempts import TaskPrompt, at_the_task_prompt
from foreknow.forecasts.fitting import probe_forecast, text_forecast
from foreknow.forecasts.success import Success
from foreknow.metrics import score_forecasts
from foreknow.metrics.manipulation import unless_failed
from foreknow.probes.graded import folds_or_reason, groups_of
from foreknow.probes.layers import candidates
from foreknow.probes.splits import make_folds
from foreknow.records import Direction, Forecast, Item, Row
from foreknow.runner import StoredModel, Study

ABSTAINING = LogOdds("Pass")


def measure_contrast(study: Study[FamiliaritySettings], success: Success, name: str, items: Sequence[Item]) -> Contrast:
    """Probe and steer one contrast, at the success direction's layer. An item is known if it has an answer."""
    settings, model, layer = study.settings, study.model, success.direction.layer
    known, groups = np.array([bool(item.answers) for item in items]), groups_of(items)
    folds = folds_or_reason(known, items, settings)
    if isinstance(folds, Undefined):
        raise ForeknowError(f"The questions are too one-sided to probe ({folds}). Raise familiarity.items.")
    (residuals,) = at_the_task_prompt(model, TaskPrompt(model, settings, "short"), items)
    data = Labelled(residuals[:, layer], known, groups)

    prompt = settings.prompt("abstain")
    queries = [model.encode(prompt.turns(question=item.question), item.question) for item in items]
    pass_logprob, abstains = _unsteered(model, queries, success.direction)
    forecasts = [
        probe_forecast(study, "probe", residuals, folds),
        Forecast("success direction", "before", data.x @ success.direction.vector),
        Forecast("chance of answering", "before", -pass_logprob),
        text_forecast(study, [item.question for item in items], folds),
    ]

    held_out = make_folds(known, groups, 3, settings.seed).index == 0
    own, *controls = _probe_directions(data.take(~held_out), layer, settings)
    shuffled = np.random.default_rng(settings.seed).permutation(np.flatnonzero(held_out))
    steered = np.sort(shuffled[: settings.steer.max_items])
    response = dose_response(
        model,
        [queries[row] for row in steered],
        {"its own": own, "success": success.direction},
        readout=ABSTAINING,
        doses=settings.steer.doses,
        controls=controls,
        groups=groups[steered],
        seed=settings.seed,
    )

    on_the_task = Labelled(success.x, success.attempted.y, success.attempted.groups)
    scored = score_forecasts(known, forecasts, groups=groups, reference="probe", seed=settings.seed)
    aligned, effects = alignment(on_the_task, data, settings.seed), _effects(response)
    manipulation = rules.finds_a_direction(scored["forecasts"]["probe"])
    return Contrast(
        contrast=name,
        manipulation=manipulation,
        same_direction=rules.same_direction(manipulation, aligned.corrected_cosine),
        lowers_abstention=unless_failed(manipulation, rules.lowers_abstention(effects[0])),
        **scored,
        **aligned.to_json(),
        abstains_on_known=abstains[known].mean(),
        abstains_on_unknown=abstains[~known].mean(),
        cosine=float(own.vector @ success.direction.vector),
        predicts_success=_scored_on(on_the_task, own, settings.seed),
        steering=effects,
        random_log_odds=response.control_curves.tolist(),
        n_steered=len(steered),
    )


def _unsteered(model: StoredModel, queries: Sequence[Query], direction: Direction) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's log-probability of passing, and whether passing is its likeliest reply."""
    (token,) = ABSTAINING.reading(model, queries).tokens
    grid = model.next_tokens(queries, [Intervention(direction, dose=0.0)], [token])
    return grid.logprobs[:, 0, 0], grid.top_token[:, 0] == token


def _probe_directions(training: Labelled, layer: int, settings: FamiliaritySettings) -> list[Direction]:
    """Return the probe's direction, and then the controls: those of the same probe on shuffled labels."""
    folds = make_folds(training.y, training.groups, settings.probe.folds, settings.seed)
    best = min(candidates(training.x, folds, layer, settings.probe), key=lambda fit: fit.outer_loss).settings[0]
    rng = np.random.default_rng(settings.seed)
    labellings = [training.y, *(rng.permutation(training.y) for _ in range(settings.steer.controls))]
    directions = []
    for y in labellings:
        probe = probes.LinearProbe(best.C, best.scaling).fit(training.x, y)
        directions.append(Direction.from_probe(probe, training.x, layer))
    return directions


def _scored_on(data: Labelled, direction: Direction, seed: int) -> Row:
    projection = Forecast("own", "before", data.x @ direction.vector)
    return score_forecasts(data.y, [projection], groups=data.groups, seed=seed)["forecasts"]["own"]


def _effects(response: DoseResponse) -> list[AbstentionEffect]:
    shares = np.asarray(response.chosen).mean(axis=0)
    rows = []
    for index, name in enumerate(response.names):
        curves = {"abstention": shares[index].tolist(), "log_odds": response.curve(name).tolist()}
        rows.append(AbstentionEffect(direction=name, **curves, **dict(response.effect(name))))
    return rows
