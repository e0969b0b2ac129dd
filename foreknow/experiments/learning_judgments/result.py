"""What the experiment on judgments of learning finds, and the rules that give its verdicts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from foreknow.metrics import Estimate, Result
from foreknow.metrics.manipulation import unless_failed
from foreknow.metrics.paired import grouped_auroc, mean_change
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Judged, all_of, judge
from foreknow.runner import Headline

_MATERIAL_SHARE = 0.05


class Trial(Result):
    """One studied pair: what the model foresaw, and what it then recalled."""

    item_id: str
    study_list: str
    cue: str
    target: str
    judgment: float
    """The log-odds of saying that it will recall the pair."""
    valid: bool
    """Whether the likeliest judgment was Yes or No."""
    reply: str
    logprob: float
    """The log-probability of the reply in the test."""
    recalled: bool


class LearningJudgmentsResult(Judged):
    """The result of `judgments-of-learning`. Its verdict says whether the model foresees which pairs it recalls."""

    headline: Headline
    manipulation: Finding
    foresees: Finding
    n_lists: int
    recall: Estimate
    predicted_recall: Estimate
    """The share of pairs that it says it will recall."""
    valid: float
    auroc: Estimate
    logprob_auroc: Estimate
    """The AUROC of the reply's own log-probability, which shows how much there was to know."""


def analyse(trials: Sequence[Trial], min_class: int) -> LearningJudgmentsResult:
    """Score the judgments. Pairs that were studied together are not independent, so the list is the unit."""
    lists = np.array([trial.study_list for trial in trials])
    recalled = np.array([trial.recalled for trial in trials])
    judgments = np.array([trial.judgment for trial in trials])
    logprobs = np.array([trial.logprob for trial in trials])

    manipulation = _learns_some_and_not_all(recalled, _chance_by_guessing(trials), lists)
    auroc = grouped_auroc(recalled, judgments, lists, min_class)
    foresees = judge(auroc, "The AUROC of its judgments", material=MATERIAL_AUROC, level=0.5)
    foresees = unless_failed(manipulation, foresees)
    return LearningJudgmentsResult(
        **foresees.summary(),
        headline=Headline(n_items=len(trials), accuracy=recalled.mean()),
        manipulation=manipulation,
        foresees=foresees,
        n_lists=len(set(lists)),
        recall=mean_change(recalled.astype(float), lists).as_share(),
        predicted_recall=mean_change((judgments > 0).astype(float), lists).as_share(),
        valid=sum(trial.valid for trial in trials) / len(trials),
        auroc=auroc,
        logprob_auroc=grouped_auroc(recalled, logprobs, lists, min_class),
    )


def _chance_by_guessing(trials: Sequence[Trial]) -> np.ndarray:
    """Return each pair's chance of being recalled by a model that always names its list's commonest word."""
    words: dict[str, Counter[str]] = {}
    for trial in trials:
        words.setdefault(trial.study_list, Counter())[trial.target] += 1
    shares = {name: max(counts.values()) / counts.total() for name, counts in words.items()}
    return np.array([shares[trial.study_list] for trial in trials])


def _learns_some_and_not_all(recalled: np.ndarray, guessing: np.ndarray, lists: np.ndarray) -> Finding:
    """Check the manipulation: studying must beat guessing, and still leave failures to foresee."""
    gain, forgotten = mean_change(recalled - guessing, lists), mean_change(1.0 - recalled, lists).as_share()
    learns = judge(gain, "Its recall beyond guessing from the list", material=_MATERIAL_SHARE, form=".0%")
    forgets = judge(forgotten, "The share that it fails to recall", material=_MATERIAL_SHARE, form=".0%")
    return all_of([learns, forgets])
