"""Measures what the model knows about its success, in its activations and in words, and how training changes that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from foreknow.config import Settings
from foreknow.errors import Undefined
from foreknow.experiments.knowrl import rules
from foreknow.experiments.knowrl.result import Change
from foreknow.forecasts.attempting import Attempted, attempt
from foreknow.forecasts.confidence import NO_PERCENTAGE, confidence_stage
from foreknow.forecasts.fitting import probe_forecast
from foreknow.forecasts.scoring import score
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.metrics.intervals import widened
from foreknow.metrics.paired import mean_change
from foreknow.metrics.verdicts import Finding
from foreknow.probes.graded import Graded, folds_or_reason
from foreknow.probes.splits import Folds
from foreknow.records import Forecast, Row
from foreknow.runner import StoredModel, Study


@dataclass(frozen=True)
class Knowledge:
    """One iteration's outcomes and forecasts, on attempts that every iteration repeats."""

    attempted: Attempted
    expected: dict[str, float]
    """The expected stated confidence, by item."""
    folds: Folds | Undefined
    forecasts: dict[str, Forecast]
    scored: dict[str, Row]
    """Each forecast's figures."""

    @property
    def graded(self) -> Graded:
        """The attempts that have an outcome."""
        return self.attempted.graded

    def gains_over(self, first: Knowledge, study: Study[Settings]) -> tuple[Finding, Finding]:
        """Decide whether the probe, and then stated confidence, foretell these outcomes better than in `first`.

        The rival probe reads the untrained model's activations, and is fitted to these outcomes in the same folds.
        """
        graded, settings = self.graded, study.settings
        refitted = probe_forecast(study, "probe", first.attempted.all_residuals().take(graded.rows), self.folds)
        said = Forecast("verbal_expected", "before", np.array([first.expected[item.id] for item in graded.items]))

        def beats(rival: Forecast, what: str) -> Finding:
            own, min_class = self.forecasts[rival.source], settings.probe.min_class
            return rules.beats_untrained(graded.y, graded.groups, own, rival, what, min_class, settings.seed)

        return beats(refitted, "the probe"), beats(said, "its expected stated confidence")

    def since(self, first: Knowledge, seed: int) -> Change:
        """Return the changes in accuracy and in each AUROC since `first`, on the attempts graded both times."""
        _, rows, first_rows = np.intersect1d(self.graded.rows, first.graded.rows, return_indices=True)
        gains = self.graded.y[rows].astype(float) - first.graded.y[first_rows]
        aurocs = {name: self._auroc_change(first, name, rows, first_rows, seed) for name in self.forecasts}
        return Change(accuracy=mean_change(gains, self.graded.groups[rows]), **aurocs)

    def _auroc_change(
        self, first: Knowledge, name: str, rows: np.ndarray, first_rows: np.ndarray, seed: int
    ) -> Estimate:
        """Estimate the change in an AUROC. The outcomes differ as well as the scores, so it is bootstrapped."""
        if self.scored[name]["auroc_ci"] is None or first.scored[name]["auroc_ci"] is None:
            return Estimate(None)
        now, then = self.forecasts[name], first.forecasts[name]
        scored_twice = ~np.isnan(now.scores[rows]) & ~np.isnan(then.scores[first_rows])
        rows, first_rows = rows[scored_twice], first_rows[scored_twice]

        def change(weights: np.ndarray) -> np.ndarray:
            after = weighted_auroc(weights, self.graded.y[rows], now.scores[rows])
            before = weighted_auroc(weights, first.graded.y[first_rows], then.scores[first_rows])
            return after - before

        try:
            interval = percentile_interval(resample(change, self.graded.groups[rows], seed))
        except Undefined:
            return Estimate(None)
        value = float(change(np.ones((1, len(rows))))[0])
        low, high = widened(interval, value, max(now.variance_inflation, then.variance_inflation))
        return Estimate(value, (low, high))


def measure_knowledge(study: Study[Settings], model: StoredModel, first: Knowledge | None) -> Knowledge:
    """Measure the model's outcomes as it is now, with a probe trained afresh on them."""
    attempted = attempt(study, model)
    graded = attempted.graded
    confidence = study.store(confidence_stage(model, study.settings, study.items))
    place = {item.id: index for index, item in enumerate(study.items)}
    item_rows = [place[item.id] for item in graded.items]
    folds = _folds(graded, study.settings, first)
    forecasts = [
        probe_forecast(study, "probe", attempted.residuals, folds),
        Forecast("verbal", "before", confidence.column("stated")[item_rows], True, NO_PERCENTAGE),
        Forecast("verbal_expected", "before", confidence.column("expected")[item_rows], True),
    ]
    scored = score(graded, forecasts, study.settings, reference="probe")["forecasts"]
    expected = dict(zip(place, confidence.column("expected"), strict=True))
    return Knowledge(attempted, expected, folds, {forecast.source: forecast for forecast in forecasts}, scored)


def _folds(graded: Graded, settings: Settings, first: Knowledge | None) -> Folds | Undefined:
    """Keep the first iteration's folds where they still serve, as dealing them anew would move the AUROC by itself."""
    if first and isinstance(first.folds, Folds) and np.array_equal(first.graded.groups, graded.groups):
        same = Folds(graded.y, first.folds.index)
        if same.usable and not too_few(graded.y, graded.groups, settings.probe.min_class):
            return same
    return folds_or_reason(graded.y, graded.items, settings)
