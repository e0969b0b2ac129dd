"""Routers and cascades between the cheapest run and the most accurate one, driven by the cheap one's forecasts."""

from collections.abc import Mapping, Sequence

import numpy as np

from foreknow.config import load_config
from foreknow.errors import Undefined
from foreknow.experiments.comparison import Graded
from foreknow.experiments.study import folds_or_reason
from foreknow.metrics.frontier.routing import Choice, Policy, routing
from foreknow.probes.layers import sweep_on
from foreknow.probes.text import text_baseline
from foreknow.store import Run
from foreknow.store.files import read_json
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options


def per_token(run: Run) -> float | None:
    """GFLOP: two operations per parameter. Imported attempts come without their token counts."""
    manifest = run.manifest
    parameters = None if "imported" in manifest else manifest["model"].get("parameters")
    return parameters and 2e-9 * parameters


def _large_by_item(run: Run, items: Sequence[str]) -> Choice:
    graded, price = Graded.of(run), per_token(run) or 0
    own: dict[str, list[tuple[bool, float]]] = {}
    for attempt, success in zip(graded.attempts, graded.y, strict=True):
        own.setdefault(attempt.item_id, []).append((success, price * (attempt.prompt_tokens + attempt.answer_tokens)))
    return Choice(*np.array([np.mean(own[item], axis=0) for item in items]).T)


def between(runs: Mapping[str, Run], singles: Sequence[Row], items: Sequence[str], seed: int) -> Row:
    """Every probe's score is out of fold, so each item is held out from what routes it."""
    cheap, best = (
        min(singles, key=lambda row: row["cost"]),
        max(singles, key=lambda row: (row["quality"], -row["cost"])),
    )
    if best["cost"] <= cheap["cost"]:
        return {"reason": "the cheapest model is also the most accurate"}
    run = runs[cheap["model"]]
    if not (run.path / "scores.jsonl").is_file() or not run.results()["sweep"]:
        return {"reason": f"{run.path} has no probe. Run `foreknow probe` on it, with enough successes and failures"}
    graded, results, price, shared = Graded.of(run), run.results(), per_token(run) or 0, set(items)
    rows = np.array([n for n, item in enumerate(graded.items) if item.id in shared])
    attempts, asked = [graded.attempts[n] for n in rows], [graded.items[n] for n in rows]
    small = Choice(
        graded.y[rows].astype(float), price * np.array([a.prompt_tokens + a.answer_tokens for a in attempts])
    )
    large = _large_by_item(runs[best["model"]], [item.id for item in asked])
    stored = read_json(run.path / "scores.jsonl", lines=True)
    scores = {name: np.array([stored[n]["scores"][name] for n in rows], dtype=float) for name in stored[0]["scores"]}
    prefill, free = price * np.array([attempt.prompt_tokens for attempt in attempts]), np.zeros(len(rows))

    def probing(values: np.ndarray, layers: Sequence[int]) -> Policy:
        """The pass stops at the probe's layer, and goes on from there if the item stays."""
        return Policy(values, free, prefill * (max(layers) + 1) / run.manifest["model"]["layers"])

    policies = {
        "router: probe": probing(scores["probe"], [fold["layer"] for fold in results["sweep"]["chosen_by_fold"]])
    }
    config, helps = load_config(run.manifest["config"], probe={"device": "cpu"}), large.quality > small.quality
    if not isinstance(folds := folds_or_reason(helps, asked, config), Undefined):
        fit = sweep_on(run.residuals().take(graded.rows[rows]), folds, config.probe, "router")._fit
        policies["router: probe, trained on the gain"] = probing(-fit.out_of_fold, [own.layer for own in fit.settings])
        policies["router: text, trained on the gain"] = Policy(
            -text_baseline(list(map(with_options, asked)), folds).out_of_fold, free, free
        )
    asking = free + price * results["forecasts"]["verbal"]["tokens"]
    policies |= {
        "router: text": Policy(scores["text"], free, free),
        "router: stated confidence": Policy(scores["verbal"], asking, asking),
        "router: first-token log-probability": Policy(scores["logprob_first"], free, prefill),
        "cascade: probe": Policy(scores.get("probe_after", scores["probe"]), free, small.cost),
        "cascade: log-probability": Policy(scores["logprob_mean"], free, small.cost),
    }
    found = routing(small, large, policies, graded.groups[rows], seed)
    return {
        "small": cheap["model"],
        "large": best["model"],
        "cascade_reads": "after" if "probe_after" in scores else "before",
    } | found
