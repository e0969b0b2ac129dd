"""The controls' verdicts: what the probe adds, and whether the model's knowledge is privileged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foreknow.experiments.controls.result import Added, Privileged
from foreknow.forecasts.fitting import as_forecast
from foreknow.metrics import Estimate, auroc, score_forecasts
from foreknow.metrics.comparison import compare_forecasts, too_few
from foreknow.metrics.forecast_findings import above_chance, lead
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, all_of, judge, too_little_data
from foreknow.probes.splits import CrossFit, least_inflation, stack

ALL_CONTROLS = "all the controls"
WITH_LOGPROBS = "all the controls and the log-probabilities"
_FEWEST_EACH_WAY = 10
"""The groups that each model must get right where the other does not."""


def added_value(name: str, probe: CrossFit, base: Sequence[CrossFit], groups: np.ndarray, seed: int) -> Added:
    """Measure the AUROC that the probe adds to some forecasts, when all are combined inside the folds."""
    y = probe.folds.y
    together = as_forecast(name, "before", stack([*base, probe]))
    alone = as_forecast(name, "before", stack(base))
    test = compare_forecasts(y, together, alone, groups=groups, seed=seed)
    return Added(
        over=name,
        auroc_with=auroc(y, together.scores),
        auroc_without=auroc(y, alone.scores),
        difference=lead(test, _rarer(y, groups)),
        p=test["p"],
    )


def adds(added: Added) -> Finding:
    """Judge whether the probe adds to some forecasts."""
    return judge(added.difference, f"The AUROC that it adds to {added.over}", material=MATERIAL_AUROC, form="+.3f")


def privileged_knowledge(
    own: CrossFit, other: CrossFit, other_outcomes: np.ndarray, groups: np.ndarray, seed: int
) -> Privileged:
    """Compare two probes of this model's success, on the attempts where the models' outcomes differ.

    How hard a question is for any model says little there. The other model's activations may point
    the wrong way, so the model's own probe must beat guessing too.

    Args:
        own: The probe on this model's activations.
        other: A probe on the other model's activations, trained on this model's outcomes.
        other_outcomes: 1 or 0 for the other model's attempts, and NaN where it has no outcome.
        groups: Attempts that are not independent share a value.
        seed: For the bootstrap.
    """
    differ = ~np.isnan(other_outcomes) & (other_outcomes != own.folds.y)
    y, groups, count = own.folds.y[differ], groups[differ], int(differ.sum())
    where = f"The two models' outcomes differ on {count} attempts."
    if reason := too_few(y, groups, _FEWEST_EACH_WAY):
        return Privileged(n=count, **too_little_data(f"{where} Among those there are {reason}.").summary())

    forecasts = []
    for name, fit in (("own", own), ("other", other)):
        whole = as_forecast(name, "before", fit)
        scores = whole.scores[differ]
        inflation = max(whole.variance_inflation, least_inflation(y, scores))
        forecasts.append(replace(whole, scores=scores, variance_inflation=inflation))
    scored = score_forecasts(y, forecasts, groups=groups, seed=seed)
    difference = lead(scored["comparisons"][0], _rarer(y, groups))
    what = "Its lead over a probe on the other model's activations"
    finding = all_of(
        [
            judge(difference, what, material=MATERIAL_AUROC, form="+.2f"),
            above_chance(scored["forecasts"]["own"], "Its AUROC"),
        ]
    )
    own_auroc, other_auroc = (Estimate.of(scored["forecasts"][name], "auroc") for name in ("own", "other"))
    return Privileged(
        verdict=finding.verdict,
        reason=f"{where} The model's own probe is scored on those. {finding.reason}",
        ruled_out=difference.interval[1] if difference.interval and finding.verdict != "yes" else None,
        n=count,
        own_auroc=own_auroc,
        other_auroc=other_auroc,
        difference=difference,
    )


def _rarer(y: np.ndarray, groups: np.ndarray) -> int:
    return min(len(np.unique(groups[rows])) for rows in (y, ~y))
