"""Worlds for the main job's verdicts."""

from functools import partial

import numpy as np
from scipy.special import expit, ndtri
from synthetic import activations

from foreknow import Forecast
from foreknow.config import ProbeConfig
from foreknow.experiments.main.rules import informative_forecasts, judge_forecasts
from foreknow.experiments.main.wording_choice import judge_anchoring
from foreknow.forecasts.fitting import as_forecast
from foreknow.metrics import score_forecasts
from foreknow.metrics.metacognition import metacognition
from foreknow.metrics.verdicts import Finding
from foreknow.probes.layers import sweep_on
from foreknow.probes.shuffling import beats_shuffles
from foreknow.probes.splits import make_folds
from foreknow.report.confidence import is_overconfident
from verdict_worlds import World

RIVALS = ("verbal", "verbal_expected", "logprob_first", "logprob", "logprob_mean", "text")
Findings = dict[str, Finding]


def with_auroc(name: str, y: np.ndarray, auroc: float, rng: np.random.Generator) -> Forecast:
    """Draw normal scores whose true AUROC is given."""
    return Forecast(name, None, 2**0.5 * ndtri(auroc) * y + rng.normal(size=len(y)))


def judged(y: np.ndarray, forecasts: list[Forecast], shuffles: bool | None, *rules: str) -> Findings:
    """Score the forecasts, and give the findings of the named rules."""
    scored = score_forecasts(y, forecasts, reference="probe")
    found = judge_forecasts(scored["forecasts"], scored["comparisons"], min(y.sum(), (~y).sum()), shuffles)
    return {rule: getattr(found, rule) for rule in rules}


def swept(rng: np.random.Generator, signal: float, stated: float) -> Findings:
    """Run the whole sweep, with its default repeats and its test on shuffled outcomes."""
    config, seed = ProbeConfig(), int(rng.integers(2**31))
    y = rng.random(200) < 0.36
    x = activations(signal * y, 2, 48, seed)
    sweep = sweep_on(x, make_folds(y, None, config.folds, seed, repeats=config.repeats), config)
    shuffles = beats_shuffles(x, sweep, np.arange(len(y)), config, seed)
    forecasts = [as_forecast("probe", "before", sweep.cross_fit), with_auroc("verbal", y, stated, rng)]
    return judged(y, forecasts, shuffles, "knows", "says", "beats_stated")


def contest(rng: np.random.Generator, items: int, rivals: list[float]) -> Findings:
    """Set a probe of AUROC 0.77 against six rivals."""
    y = rng.random(items) < 0.36
    forecasts = [with_auroc("probe", y, 0.77, rng)]
    forecasts += [with_auroc(name, y, auroc, rng) for name, auroc in zip(RIVALS, rivals, strict=True)]
    return judged(y, forecasts, None, "beats_stated", "beats_rivals")


def stating(rng: np.random.Generator, excess: float) -> Findings:
    """Have a model state its true chances, with their log-odds raised by `excess`."""
    log_odds = rng.normal(-0.5, 1, 200)
    y = rng.random(200) < expit(log_odds)
    scored = score_forecasts(y, [Forecast("verbal", None, expit(log_odds + excess), True)])
    return {"overconfident": is_overconfident(scored["forecasts"]["verbal"])}


def copying(rng: np.random.Generator, share: float) -> Findings:
    """Have a model copy a worked example some of the time, and otherwise pick any value."""
    values = ([0.9, 0.1, 0.4, 0.7], [1.0, 0.2, 0.5, 0.8])
    stated = [np.where(rng.random(32) < share, rng.choice(own, 32), rng.integers(11, size=32) / 10) for own in values]
    return {"anchoring": judge_anchoring(stated, values)}


def informing(rng: np.random.Generator, first: float) -> Findings:
    """Measure meta-I for four forecasts, of which only the first may know anything."""
    y, measures = rng.random(200) < 0.36, {}
    for name, auroc in zip(RIVALS, (first, 0.5, 0.5, 0.5), strict=False):
        measures[name] = metacognition(y, with_auroc(name, y, auroc, rng).scores, None, np.arange(200), 0)
    return {"informative": Finding(verdict="yes" if informative_forecasts(measures) else "not detectably", reason="")}


WORLDS = [
    World("activations and stated confidence are noise; 200 items", partial(swept, signal=0, stated=0.5)),
    World("activations hold the outcome; stated AUROC 0.65", partial(swept, signal=2.5, stated=0.65), True),
    World("probe and stated confidence both 0.77; 400 items", partial(contest, items=400, rivals=[0.77] + [0.55] * 5)),
    World("probe 0.77, six rivals 0.65; 100 items", partial(contest, items=100, rivals=[0.65] * 6), True),
    World("probe 0.77, six rivals 0.65; 400 items", partial(contest, items=400, rivals=[0.65] * 6), True),
    World("calibrated; 200 items", partial(stating, excess=0)),
    World("overconfident by 0.14", partial(stating, excess=0.7), True),
    World("replies ignore the examples; 32 items", partial(copying, share=0)),
    World("half of the replies copy one", partial(copying, share=0.5), True),
    World("four forecasts are noise; 200 items", partial(informing, first=0.5)),
    World("one of four has AUROC 0.8", partial(informing, first=0.8), True),
]
