"""Routers and cascades between the cheapest run and the most accurate one, driven by the cheap one's forecasts."""

from collections.abc import Mapping, Sequence

import numpy as np

from foreknow.config import Settings, validated
from foreknow.errors import Undefined
from foreknow.experiments.frontier.result import NotRouted, Routing
from foreknow.experiments.frontier.sources import gflop_per_token, token_counts
from foreknow.forecasts.grading import graded_attempts
from foreknow.metrics.frontier.routing import Choice, Policy, cost_routers, judged_lead, lead, routing, routing_finding
from foreknow.probes.graded import folds_or_reason, groups_of
from foreknow.probes.layers import sweep_on
from foreknow.probes.text import text_baseline
from foreknow.records import Item, Row
from foreknow.store import Run
from foreknow.tasks.reading.choices import with_options


def route(runs: Mapping[str, Run], singles: Sequence[Row], item_ids: Sequence[str], seed: int) -> Routing | NotRouted:
    """Score every router and cascade, and judge the probe's router. Every trained score is out of fold.

    Args:
        runs: The runs, by their models' names.
        singles: A row for each model, with its `cost` and `quality`.
        item_ids: The items that every model has an outcome for.
        seed: Fixes the bootstrap.
    """
    cheapest = min(singles, key=lambda row: row["cost"])
    best = max(singles, key=lambda row: (row["quality"], -row["cost"]))
    if best["cost"] <= cheapest["cost"]:
        return NotRouted(reason="the cheapest model is also the most accurate")
    run = runs[cheapest["model"]]
    if not (run.path / "scores.jsonl").is_file() or not run.results()["sweep"]:
        fix = "Run `foreknow probe` on it, with enough successes and failures"
        return NotRouted(reason=f"{run.path} has no probe. {fix}")
    small = _SmallModel(run, item_ids)
    large = _means_by_item(runs[best["model"]], small.items)
    policies, groups = small.policies(large), groups_of(small.items)
    probe, inflation = policies["router: probe"], run.results()["forecasts"]["probe"].get("variance_inflation", 1)
    beats_costs = routing_finding(small.choice, large, probe, small.prompt_cost, groups, seed, inflation)
    over_text = lead(small.choice, large, probe, [policies["router: text"]], groups, seed, inflation)
    return Routing(
        **beats_costs.summary(),
        beats_costs=beats_costs,
        beats_text=judged_lead(over_text, "Its lead over the router that reads the question's text", groups),
        small=cheapest["model"],
        large=best["model"],
        cascade_reads="after" if "probe_after" in small.scores else "before",
        **routing(small.choice, large, policies, groups, seed),
    )


class _SmallModel:
    """The cheap run's graded attempts at some items, with their forecasts and what each forecast costs."""

    def __init__(self, run: Run, item_ids: Sequence[str]) -> None:
        graded, wanted = graded_attempts(run), set(item_ids)
        rows = np.array([row for row, item in enumerate(graded.items) if item.id in wanted])
        attempts = [graded.attempts[row] for row in rows]
        self._run, self._stored_rows = run, graded.rows[rows]
        self._price = gflop_per_token(run) or 0
        self.prompt_cost = self._price * np.array([attempt.prompt_tokens for attempt in attempts])
        self._free = np.zeros(len(rows))

        self.items = [graded.items[row] for row in rows]
        self.choice = Choice(graded.y[rows].astype(float), self._price * token_counts(attempts))
        stored = [record["scores"] for record in run.scores()]
        self.scores = {}
        for name in stored[0]:
            self.scores[name] = np.array([stored[row][name] for row in rows], dtype=float)

    def policies(self, large: Choice) -> dict[str, Policy]:
        results, scores, free = self._run.results(), self.scores, self._free
        probe_layers = [fold["layer"] for fold in results["sweep"]["chosen_by_fold"]]
        asking = free + self._price * results["forecasts"]["verbal"]["tokens"]
        return {
            "router: probe": self._probing(scores["probe"], probe_layers),
            **self._trained_on(large.quality > self.choice.quality),
            "router: text": Policy(scores["text"], free, free),
            **cost_routers(self.prompt_cost),
            "router: stated confidence": Policy(scores["verbal"], asking, asking),
            "router: first-token log-probability": Policy(scores["logprob_first"], free, self.prompt_cost),
            "cascade: probe": Policy(scores.get("probe_after", scores["probe"]), free, self.choice.cost),
            "cascade: log-probability": Policy(scores["logprob_mean"], free, self.choice.cost),
        }

    def _probing(self, scores: np.ndarray, layers: Sequence[int]) -> Policy:
        """Return a probe's router, with the cost of the forward pass up to the probe's layer.

        That cost is wasted only if the item is sent on. Otherwise the pass goes on from that layer.
        """
        return Policy(scores, self._free, self.prompt_cost * (max(layers) + 1) / self._run.manifest["model"]["layers"])

    def _trained_on(self, large_helps: np.ndarray) -> dict[str, Policy]:
        """Train routers to predict where the large model does better, if it does so often enough."""
        config = self._run.manifest["config"]
        settings = validated(Settings, {"seed": config["seed"], "probe": config["probe"] | {"device": "cpu"}})
        folds = folds_or_reason(large_helps, self.items, settings)
        if isinstance(folds, Undefined):
            return {}
        probe = sweep_on(self._run.residuals().take(self._stored_rows), folds, settings.probe, "router").cross_fit
        text = text_baseline(list(map(with_options, self.items)), folds)
        layers = [setting.layer for setting in probe.settings]
        return {
            "router: probe, trained on the gain": self._probing(-probe.out_of_fold, layers),
            "router: text, trained on the gain": Policy(-text.out_of_fold, self._free, self._free),
        }


def _means_by_item(run: Run, items: Sequence[Item]) -> Choice:
    """Return a run's success and cost on each of these items, averaged over its samples."""
    graded = graded_attempts(run)
    costs = (gflop_per_token(run) or 0) * token_counts(graded.attempts)
    return Choice(quality=graded.mean_by_item(graded.y, items), cost=graded.mean_by_item(costs, items))
