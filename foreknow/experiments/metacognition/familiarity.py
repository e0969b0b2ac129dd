"""Is "I know this" the success direction or another one, and does steering it change abstention?"""

from collections.abc import Sequence

import numpy as np

from foreknow.activations.requests import Edits, Query, Read, Request
from foreknow.config import Config
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments import study
from foreknow.experiments.attempts import Asker
from foreknow.experiments.collection import Job
from foreknow.experiments.comparison import as_forecast
from foreknow.experiments.features import captured
from foreknow.experiments.held_out import random_units, unit
from foreknow.experiments.metacognition.success import Success, find_success
from foreknow.experiments.stages import Worker
from foreknow.experiments.steering import Additions, steered
from foreknow.metrics import score_forecasts
from foreknow.metrics.contracts import against_controls, slopes
from foreknow.probes import LinearProbe
from foreknow.probes.layers import candidates
from foreknow.probes.splits import make_folds
from foreknow.probes.text import text_baseline
from foreknow.records import Forecast, Item
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.answerability import read_self_aware
from foreknow.tasks.entities import entities

ABSTAIN = "Pass"
_SPLITS, _RELIABLE = 10, 0.1
Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Residuals at one layer, labels and groups."""


def _tuned_probe(data: Labelled, config: Config) -> LinearProbe:
    x, y, groups = data
    fits = candidates(x, make_folds(y, groups, config.probe.folds, config.seed), 0, config.probe)
    best = min(fits, key=lambda fit: fit.outer_loss).settings[0]
    return LinearProbe(best.C, best.scaling).fit(x, y)


def alignment(first: Labelled, second: Labelled, seed: int) -> Row:
    """Noise pulls a cosine towards 0, so it is divided by how well each direction agrees with itself across halves.

    These are differences of means: a probe's weights also depend on the noise that it must cancel in its own data.
    """
    rng, cosines = np.random.default_rng(seed), []
    for _ in range(_SPLITS):
        halves = []
        for x, y, groups in (first, second):
            codes = np.unique(groups, return_inverse=True)[1]
            side = rng.permutation(codes.max() + 1)[codes] % 2 == 0
            halves += [
                unit(x[rows & y].mean(axis=0) - x[rows & ~y].mean(axis=0))
                for rows in (side, ~side)
                if 0 < y[rows].sum() < rows.sum()
            ]
        if len(halves) == 4:
            products = np.array(halves) @ np.array(halves).T
            cosines.append((products[0, 1], products[2, 3], products[:2, 2:].mean()))
    own, other, across = np.mean(cosines or [(0, 0, 0)], axis=0).tolist()
    out: Row = {"reliability_success": own, "reliability": other, "cosine_of_halves": across, "corrected_cosine": None}
    if min(own, other) < _RELIABLE:
        return out | {"reason": "a direction does not agree with itself across halves of the items"}
    return out | {"corrected_cosine": float(np.clip(across / np.sqrt(own * other), -1, 1))}


def _log_odds(logprobs: np.ndarray) -> np.ndarray:
    return logprobs - np.log(-np.expm1(np.minimum(logprobs, -1e-7)))


def _contrast(run: Run, worker: Worker, success: Success, items: Sequence[Item]) -> Row:
    config, chat, layer = worker.config, worker.model._chat, success.direction.layer
    y, groups = np.array([bool(item.answers) for item in items]), np.array([item.group for item in items])
    if isinstance(folds := study.folds_or_reason(y, items, config), Undefined):
        raise ForeknowError(f"The questions are too one-sided to probe ({folds}). Raise familiarity.items.")
    request = Request(tuple(range(worker.model.n_layers)), logits=False)
    stored = captured(run, worker, items, Asker(worker.model, config, "short").query, request)[Read()]
    x, token = stored[:, layer], chat.continuation(ABSTAIN)[0]
    queries: list[Query] = [chat.query(config.prompt("abstain").turns(question=i.question), i.question) for i in items]
    plain = steered(
        run, worker, queries, Edits(layer, success.direction.vector[None], np.zeros((len(items), 1))), [token]
    )
    abstains = plain.top_token[:, 0] == token
    forecasts = [
        study.probe_forecast("probe", stored, folds, config),
        Forecast("success direction", "before", x @ success.direction.vector),
        Forecast("chance of answering", "before", -plain.logprobs[:, 0, 0]),
        as_forecast("text", "before", text_baseline([item.question for item in items], folds)),
    ]
    found = score_forecasts(y, forecasts, groups=groups, reference="probe", seed=config.seed)
    held = make_folds(y, groups, 3, config.seed).index == 0
    vector = unit(_tuned_probe((x[~held], y[~held], groups[~held]), config).coef_[0])
    graded, doses = success.attempted.graded, config.steer.doses
    reverse = score_forecasts(
        graded.y, [Forecast("own", "before", success.x @ vector)], groups=graded.groups, seed=config.seed
    )
    units = np.vstack([vector, success.direction.vector, random_units(config.steer.controls, len(vector), config.seed)])
    rows = np.sort(np.random.default_rng(config.seed).permutation(np.flatnonzero(held))[: config.steer.max_items])
    grid = Additions(layer, units, doses, float((x[~held] @ vector).std(ddof=1))).run(
        run, worker, [queries[n] for n in rows], [token]
    )
    odds = _log_odds(grid.logprobs[..., 0])
    slope, rates = slopes(odds, doses), (grid.top_token == token).mean(axis=0)
    steering = [
        {"direction": name, "abstention": rates[n].tolist(), "log_odds": odds[:, n].mean(axis=0).tolist()}
        | against_controls(slope[:, n], slope[:, 2:], groups[rows])
        for n, name in enumerate(("its own", "success"))
    ]
    return (
        found
        | alignment((success.x, graded.y, graded.groups), (x, y, groups), config.seed)
        | {
            "abstains_on_known": float(abstains[y].mean()),
            "abstains_on_unknown": float(abstains[~y].mean()),
            "cosine": float(vector @ success.direction.vector),
            "predicts_success": reverse["forecasts"]["own"],
            "steering": steering,
            "random_log_odds": odds[:, 2:].mean(axis=0).tolist(),
            "n_steered": len(rows),
        }
    )


def conduct(run: Run, job: Job) -> None:
    config, count = job.config, job.config.familiarity.items
    study.check_task(job)
    contrasts = {"real or invented": entities(count, config.seed)}
    if config.selfaware:
        contrasts["answerable or not"] = read_self_aware(config.selfaware, count, config.seed)
    worker = study.open_worker(job)
    study.begin(run, job, worker, [item.to_json() for items in contrasts.values() for item in items])
    success = find_success(run, job, worker)
    found: list[Row] = [
        {"contrast": name} | _contrast(run, worker, success, items) for name, items in contrasts.items()
    ]
    section = {
        "layer": success.direction.layer,
        "success_auroc": success.sweep.auroc,
        "doses": list(config.steer.doses),
        "contrasts": found,
    }
    tables = {
        "contrasts": found,
        "forecasts": [{"contrast": c["contrast"], "forecast": n} | f for c in found for n, f in c["forecasts"].items()],
        "steering": [{"contrast": c["contrast"]} | row for c in found for row in c["steering"]],
        "questions": [
            {"contrast": n, "question": i.question, "known": int(bool(i.answers))}
            for n, own in contrasts.items()
            for i in own
        ],
    }
    study.finish(run, section, tables, **success.attempted.headline)
