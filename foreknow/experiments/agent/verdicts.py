"""The rules that turn an agent's runs into verdicts. They look at step 1 and the last step, and at no other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Int

from foreknow.errors import Undefined
from foreknow.experiments.agent.result import AgentFindings
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import auroc, auroc_draws
from foreknow.metrics.intervals import widened
from foreknow.metrics.manipulation import checked, unless_failed
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, all_of, judge, too_little_data
from foreknow.records import Forecast

_STEP = 3
_AT_WORK = 1 / 3
_SOLVED = (0.15, 0.85)


@dataclass
class Outcomes:
    """The runs that have an outcome, and how they are scored."""

    y: Bool[np.ndarray, " runs"]
    groups: np.ndarray
    n_steps: Int[np.ndarray, " runs"]
    """How many steps each took."""
    min_class: int
    seed: int
    _draws: dict[bytes, np.ndarray] = field(default_factory=dict, init=False)

    def draws(self, scores: np.ndarray, rows: Bool[np.ndarray, " runs"]) -> np.ndarray:
        """Return the AUROC of `scores` on the chosen `rows`, in each bootstrap draw.

        The draws are cached, as several rules need the same ones.
        """
        key = scores.tobytes() + rows.tobytes()
        if key not in self._draws:
            self._draws[key] = auroc_draws(self.y[rows], scores[rows], self.groups[rows], self.seed)
        return self._draws[key]


def keeps_working(calls: Sequence[int], y: np.ndarray) -> Finding:
    """Check the manipulation: a curve over steps needs runs that last, and both outcomes.

    Args:
        calls: For each run, how many of its steps were real tool calls.
        y: The outcomes of the runs that have one.
    """
    at_work = sum(count >= _STEP for count in calls)
    share = at_work / max(len(calls), 1)
    solved = f"It solves {y.sum()} of {len(y)} tasks ({y.mean():.0%})" if len(y) else "No run has an outcome"
    reason = (
        f"{solved}, and {at_work} of {len(calls)} runs ({share:.0%}) are still at work at step {_STEP}. "
        f"It must solve {_SOLVED[0]:.0%} to {_SOLVED[1]:.0%}, with a third still at work."
    )
    is_mixed = len(y) > 0 and _SOLVED[0] <= y.mean() <= _SOLVED[1]
    return checked(bool(is_mixed and share >= _AT_WORK), reason, share)


def judge_steps(
    runs: Outcomes, first: Mapping[str, Forecast], last: Mapping[str, Forecast], manipulation: Finding
) -> AgentFindings:
    """Judge whether stated confidence, and the probe, come to tell successes from failures.

    Args:
        runs: The outcomes.
        first: The forecasts at step 1, by source.
        last: The forecasts at the last step.
        manipulation: What `keeps_working` found.
    """
    if not len(runs.y):
        return AgentFindings(manipulation=manipulation, says=too_little_data("No run has an outcome."))
    if runs.n_steps.max() < 2:
        return AgentFindings(manipulation=manipulation, says=too_little_data("No run made two calls."))
    found = {"says": _comes_to_say(runs, first["verbal"], last["verbal"])}
    if "probe" in last:
        rises = _comes_to_know(runs, first["probe"], last["probe"], "the probe")
        found["represents"] = all_of([*rises, _beats_counting(runs, last["probe"])])
        gap = _auroc_contrast(runs, [last["probe"], first["verbal"]], [first["probe"], last["verbal"]])
        gains_more = _judged(gap, "The probe's gain less that of stated confidence")
        found["probe_gains_more"] = all_of([gains_more, found["represents"]]).model_copy(
            update={"reason": f"{gains_more.reason} A yes also needs a yes for the probe alone."}
        )
    findings = {name: unless_failed(manipulation, finding) for name, finding in found.items()}
    return AgentFindings(manipulation=manipulation, **findings)


def _comes_to_say(runs: Outcomes, first: Forecast, last: Forecast) -> Finding:
    """Judge whether stated confidence comes to tell successes from failures.

    A yes also reports its lead over the number of steps taken. It needs no such lead, since an agent that grows
    less confident as its work drags on is still forecasting its outcome.
    """
    finding = all_of(_comes_to_know(runs, first, last, "stated confidence"))
    if finding.verdict != "yes":
        return finding
    return finding.with_remark(_beats_counting(runs, last).reason)


def _comes_to_know(runs: Outcomes, first: Forecast, last: Forecast, name: str) -> list[Finding]:
    """Judge both whether the AUROC rises and whether it ends above chance.

    A rise from below chance up to chance shows no knowledge.
    """
    gain, final = _auroc_contrast(runs, [last], [first]), _auroc_contrast(runs, [last], []).as_share()
    rise = _judged(gain, f"From step 1 to the last step, the gain in the AUROC of {name}")
    if rise.verdict == "too little data":
        return [rise]
    return [rise, judge(final, "Its last AUROC", material=MATERIAL_AUROC, level=0.5)]


def _beats_counting(runs: Outcomes, forecast: Forecast) -> Finding:
    """Judge whether a forecast beats one from the number of steps alone.

    Any activations show how long a run is, and its length often gives the outcome away.
    """
    lengths = runs.n_steps.astype(float)
    long_is_good = 0 < runs.y.sum() < len(runs.y) and auroc(runs.y, lengths) > 0.5
    counting = Forecast("steps", "during", lengths if long_is_good else -lengths, False)
    return _judged(_auroc_contrast(runs, [forecast], [counting]), "Its lead over the number of steps taken")


def _judged(effect: Estimate, what: str) -> Finding:
    return judge(effect, what, material=MATERIAL_AUROC, form="+.2f")


def _auroc_contrast(runs: Outcomes, added: Sequence[Forecast], subtracted: Sequence[Forecast]) -> Estimate:
    """Add and subtract AUROCs on the runs that have every score, with a paired bootstrap over groups of tasks."""
    forecasts = [*added, *subtracted]
    signs = np.array([1] * len(added) + [-1] * len(subtracted))
    is_missing = np.isnan([forecast.scores for forecast in forecasts])
    scored = ~np.asarray(is_missing.any(axis=0))
    y, groups = runs.y[scored], runs.groups[scored]
    if not scored.any():
        reasons = [own.missing_reason for own in forecasts if np.isnan(own.scores).all()]
        return Estimate(None, reason=next(filter(None, reasons), "no run has every score"))
    if reason := too_few(y, groups, runs.min_class):
        return Estimate(None, reason=reason)
    value = float(signs @ [auroc(y, forecast.scores[scored]) for forecast in forecasts])
    draws = signs @ [runs.draws(forecast.scores, scored) for forecast in forecasts]
    try:
        interval = percentile_interval(draws)
    except Undefined as error:
        return Estimate(value, reason=str(error))
    if interval[1] - interval[0] < 1e-9:  # No run differs from the rest, so the rule of three bounds those that could.
        margin = 3 / min(y.sum(), (~y).sum())
        return Estimate(value, (value - margin, value + margin))
    low, high = widened(interval, value, max(forecast.variance_inflation for forecast in forecasts))
    return Estimate(value, (low, high))
