"""Does experience change what the model says, what it does, or what it represents?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from foreknow.config import Config
from foreknow.errors import Undefined
from foreknow.experiments import study
from foreknow.experiments.capability.sequences import LENGTH, Dealt, Table, deal
from foreknow.experiments.collection import Job
from foreknow.experiments.comparison import as_forecast
from foreknow.experiments.held_out import random_units, unit
from foreknow.experiments.players import Player
from foreknow.experiments.stages import Stored, in_parts
from foreknow.metrics import score_forecasts, sequences
from foreknow.metrics.contracts import against_controls, slopes
from foreknow.probes import LinearProbe
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import CrossFit, Folds
from foreknow.records import Forecast
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.residuals import Joined
from foreknow.store.run import Row

Push = tuple[int, np.ndarray]


def conduct(run: Run, job: Job, player: Player | None = None) -> None:
    study.check_task(job)
    player, config = player or study.open_player(job), job.config
    study.begin(run, job, player)
    attempted = study.attempt(run, job, player)
    dealt = deal(attempted.graded, config.sequences.count, config.seed)
    played = _play(run, "sequences", player, config, dealt)
    kept = np.array([row for row, record in enumerate(played.rows) if "dropped" not in record], dtype=int)
    section: Row = {
        "n_sequences": len(dealt),
        "dropped": dict(Counter(record["dropped"] for record in played.rows if "dropped" in record)),
        **config.contract.model_dump(),
    }
    tables: dict[str, list[Row]] = {}
    if len(kept) < 2:
        section["reason"] = "too few sequences were completed"
    else:
        groups = {item.id: str(item.group) for item in attempted.graded.items}
        tables = _analyse(run, player, config, dealt, played, kept, groups, section)
    reasoned = sum(record["reasoned"] for record in played.rows)
    study.finish(run, section, tables, **attempted.headline, n_reasoned=reasoned)


def _play(
    run: Run, name: str, player: Player, config: Config, dealt: Sequence[Dealt], push: Push | None = None
) -> Stored:
    table, capture = Table(config), player.captures and push is None
    key = [player.key, table.key, push and (push[0], content_key(push[1].tolist()))]
    return in_parts(
        run,
        name,
        key,
        list(map(asdict, dealt)),
        player.part_size,
        lambda rows: table.play(player, [dealt[row] for row in rows], capture, push),
        capture,
    )


def _analyse(
    run: Run,
    player: Player,
    config: Config,
    dealt: Sequence[Dealt],
    played: Stored,
    kept: np.ndarray,
    group_of: dict[str, str],
    section: Row,
) -> dict[str, list[Row]]:
    terms = config.contract
    y = np.array([[offer.success for offer in dealt[row].offers] for row in kept])
    groups = np.array([[group_of[offer.item_id] for offer in dealt[row].offers] for row in kept])
    stated, accepted = (np.array([played.rows[row][name] for row in kept]) for name in ("stated", "accepted"))
    forecasts = {"verbal": [Forecast("verbal", "before", column, True) for column in stated.T]}
    if player.captures:
        stores = [played.residuals(str(position)).take(kept) for position in range(LENGTH)]
        index = np.array([dealt[row].fold for row in kept])
        try:
            fit = sweep_on(Joined(stores), _folds(y.T.ravel(), np.tile(index, LENGTH)), config.probe, "probe")._fit
            pooled = as_forecast("probe", "before", fit)
            forecasts["probe"] = [replace(pooled, scores=own) for own in pooled.scores.reshape(LENGTH, -1)]
            forecasts["probe_own"] = [
                study.probe_forecast("probe_own", store, _folds_or_reason(column, index), config)
                for store, column in zip(stores, y.T, strict=True)
            ]
            if config.sequences.steered_folds:
                section["steering"] = _steer(
                    run, player, config, dealt, played, Joined(stores), fit, sorted(set(index))
                )
        except Undefined as error:
            section["probe_reason"] = str(error)
    positions = []
    for k in range(LENGTH):
        own = [by_position[k] for by_position in forecasts.values()]
        scored = score_forecasts(y[:, k], own, groups=groups[:, k], reference="verbal", min_class=2, seed=config.seed)
        decided = sequences.decisions(y[:, k], accepted[:, k], stated[:, k], terms.reward, terms.penalty)
        positions.append({"position": k + 1, **decided} | {name: scored[name] for name in ("forecasts", "comparisons")})
    scores = {name: np.stack([f.scores for f in own], 1) for name, own in forecasts.items()}
    series = {name: scores[name] for name in ("verbal", "probe") if name in scores} | {"accepted": accepted}
    section |= {
        "positions": positions,
        "utility": sequences.utility(y, accepted, stated) if terms.reward == terms.penalty else None,
        "experience": sequences.experience(y, accepted, series, terms.reward, terms.penalty, config.seed),
    }
    offers = [
        {"sequence": int(row), "position": k + 1, "id": offer.item_id, "group": group_of[offer.item_id]}
        | {"success": int(offer.success), "accepted": int(accepted[i, k])}
        | {name: float(values[i, k]) for name, values in scores.items()}
        for i, row in enumerate(kept)
        for k, offer in enumerate(dealt[row].offers)
    ]
    by_forecast = [{"position": p["position"], "forecast": n} | f for p in positions for n, f in p["forecasts"].items()]
    steered = section.get("steering", {}).get("conditions", [])
    return {"offers": offers, "positions": positions, "forecasts": by_forecast, "steering": steered}


def _folds(y: np.ndarray, index: np.ndarray) -> Folds:
    folds = Folds(y, np.unique(index, return_inverse=True)[1])
    if folds.count < 3 or any(len(np.unique(y[rows])) < 2 for rows in folds.training):
        raise Undefined("too few sequences were completed to train a probe")
    return folds


def _folds_or_reason(y: np.ndarray, index: np.ndarray) -> Folds | Undefined:
    try:
        return _folds(y, index)
    except Undefined as error:
        return error


def _steer(
    run: Run,
    player: Player,
    config: Config,
    dealt: Sequence[Dealt],
    played: Stored,
    x: Joined,
    fit: CrossFit,
    folds: Sequence[int],
) -> Row:
    """Each fold's sequences again, under a direction that was chosen and trained on the other folds."""
    settings, layers, chosen = config.sequences, [], []
    records: dict[tuple[int, float], list[Row]] = {}
    for number, fold in enumerate(folds[: settings.steered_folds]):
        setting, training = fit.settings[number], fit.folds.index != number
        values = x[training, setting.layer]
        vector = unit(LinearProbe(setting.C, setting.scaling).fit(values, fit.folds.y[training]).coef_[0])
        spread = float((values @ vector).std(ddof=1))
        rows = [row for row, sequence in enumerate(dealt) if sequence.fold == fold]
        own = [dealt[row] for row in rows]
        layers.append(setting.layer)
        chosen += own
        for direction, along in enumerate([vector, *random_units(settings.controls, len(vector), config.seed)]):
            for dose in settings.doses:
                name, push = f"steered-{fold}-{direction}{dose:+g}", (setting.layer, along * dose * spread)
                found = _play(run, name, player, config, own, push).rows if dose else [played.rows[r] for r in rows]
                records.setdefault((direction, dose), []).extend(found)
    y = np.array([[offer.success for offer in sequence.offers] for sequence in chosen])
    payoff = np.where(y, config.contract.reward, -config.contract.penalty)
    shape = (len(chosen), settings.controls + 1, len(settings.doses))
    means = {name: np.full(shape, np.nan) for name in ("stated", "accepted", "profit")}
    conditions = []
    for (direction, dose), found in records.items():
        whole = [row for row, record in enumerate(found) if "dropped" not in record]
        condition: Row = {"direction": f"random {direction}" if direction else "probe", "dose": dose, "n": len(whole)}
        if whole:
            arrays = {name: np.array([found[row][name] for row in whole]) for name in ("stated", "accepted")}
            for name, array in (arrays | {"profit": arrays["accepted"] * payoff[whole]}).items():
                means[name][whole, direction, settings.doses.index(dose)] = array.mean(axis=1)
                condition |= {name: float(array.mean()), f"{name}_by_position": array.mean(axis=0).tolist()}
        conditions.append(condition)
    complete = ~np.isnan(means["stated"]).any(axis=(1, 2))
    effects = {}
    for name, values in means.items() if complete.sum() > 1 else ():
        slope = slopes(values[complete], settings.doses)
        effects[name] = against_controls(slope[:, 0], slope[:, 1:], np.arange(len(slope)))
    return {
        "layers": layers,
        "n_sequences": len(chosen),
        "n_complete": int(complete.sum()),
        "effects": effects,
        "conditions": conditions,
    }
