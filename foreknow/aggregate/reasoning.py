"""One model with its reasoning on and off, compared on the same tasks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from foreknow.aggregate.frames import dataframe
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.metrics.manipulation import checked, really_thought
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Judged, corrected, judge, too_little_data
from foreknow.records.thinking import items_thought_about
from foreknow.report import Answer, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.store import Run

_FEWEST_GROUPS = 5


class Stated(NamedTuple):
    """One run's attempts that have both an outcome and a stated chance."""

    ids: np.ndarray
    groups: np.ndarray
    y: np.ndarray
    chances: np.ndarray


class ReasoningPair(Judged):
    """Two runs of one model, with reasoning and without. Each figure is the first less the second.

    The verdict says whether reasoning raises the AUROC of stated confidence.
    """

    model: str
    task: str
    on: str
    """The folder of the run with reasoning."""
    off: str
    manipulation: Finding
    """Whether the run `on` really reasoned, and had the same prompt as the run `off`."""
    n_items: int
    accuracy: Estimate
    overconfidence: Estimate
    auroc: Estimate


def reasoning_pairs(runs: Sequence[Run]) -> list[ReasoningPair]:
    """Compare each run that had reasoning on with each that had not, of the same model, experiment and questions."""
    usable = [run for run in runs if run.experiment in ("main", "confidence", "agent")]
    reasoned = [run for run in usable if _has_reasoning_on(run)]
    others = [run for run in usable if run not in reasoned]
    pairs = [(on, off) for on, off in product(reasoned, others) if _setting(on) == _setting(off)]
    found = []
    for on, off in pairs:
        n_items, changes = paired_changes(_stated(on), _stated(off))
        results, finding = on.results(), reasoning_helps(changes["auroc"], len(pairs))
        manipulation = _differ_in_reasoning_alone(on, off)
        if manipulation.verdict != "yes":
            finding = too_little_data("The manipulation was not shown to work, so this cannot be interpreted.")
        pair = ReasoningPair(
            model=results["model"],
            task=results["task"],
            on=str(on.path),
            off=str(off.path),
            manipulation=manipulation,
            n_items=n_items,
            accuracy=changes["accuracy"],
            overconfidence=changes["overconfidence"],
            auroc=changes["auroc"],
            **finding.summary(),
        )
        found.append(pair)
    return found


def paired_changes(on: Stated, off: Stated, seed: int = 0) -> tuple[int, dict[str, Estimate]]:
    """Return the number of shared items, and what reasoning changes on them.

    Each run is scored against its own outcomes. Both get the same bootstrap draws of groups.
    """
    shared = np.intersect1d(on.ids, off.ids)
    on, off = (Stated(*(column[np.isin(run.ids, shared)] for column in run)) for run in (on, off))
    names = ("accuracy", "overconfidence", "auroc")
    if len(set(on.groups)) < _FEWEST_GROUPS:
        return len(shared), dict.fromkeys(names, Estimate(None, reason="too few items have a chance in both runs"))

    def changes(weights: np.ndarray) -> np.ndarray:
        return _measures(on, weights[:, : len(on.y)]) - _measures(off, weights[:, len(on.y) :])

    groups = np.concatenate([on.groups, off.groups])
    values, draws = changes(np.ones((1, len(groups))))[0], resample(changes, groups, seed)
    too_rare = too_few(on.y, on.groups, _FEWEST_GROUPS) or too_few(off.y, off.groups, _FEWEST_GROUPS)
    found = {}
    for name, value, own_draws in zip(names, values, draws.T, strict=True):
        if name == "auroc" and too_rare:
            found[name] = Estimate(None, reason=too_rare)
        else:
            low, high = percentile_interval(own_draws)
            found[name] = Estimate(value, (low, high))
    return len(shared), found


def reasoning_helps(auroc: Estimate, n_pairs: int) -> Finding:
    """Judge whether reasoning raises the AUROC of stated confidence, allowing for the number of pairs."""
    what = "The AUROC of stated confidence with reasoning less that without"
    return judge(corrected(auroc, n_pairs), what, material=MATERIAL_AUROC, form="+.2f")


def with_reasoning(section: Section, pairs: Sequence[ReasoningPair] | None) -> Section:
    """Add an answer for each pair to a section, and their table."""
    if not pairs:
        return section
    answers = []
    for pair in pairs:
        check = f"Did the manipulation work: do {pair.on} and {pair.off} differ in reasoning alone?"
        answers.append(Answer(check, pair.manipulation.headline, pair.manipulation.reason))
        question = f"Does {pair.model} forecast its success on {pair.task} better with reasoning?"
        answers.append(Answer(question, f"{str(pair.verdict).capitalize()}.", pair.reason or ""))
    columns: dict[str, Column] = {
        "with reasoning": "on",
        "without": "off",
        "items": "n_items",
        "success rate": ("accuracy", "+.2f"),
        "overconfidence": ("overconfidence", "+.2f"),
        "AUROC, stated": ("auroc", "+.2f"),
    }
    note = "With reasoning less without, on the items that have an outcome and a stated chance in both runs."
    table = Table("Reasoning on and off", tabulate(pairs, columns), note)
    return replace(section, answers=[*section.answers, *answers], tables=[*section.tables, table])


def _measures(run: Stated, weights: np.ndarray) -> np.ndarray:
    means = weights @ np.c_[run.y, run.chances - run.y] / weights.sum(axis=1, keepdims=True)
    return np.c_[means, weighted_auroc(weights, run.y, run.chances)]


def _has_reasoning_on(run: Run) -> bool:
    """Tell whether a run had reasoning on: by `attempt.thinking` for a local model, or else by its replies."""
    is_invited = run.manifest.get("config", {}).get("attempt", {}).get("thinking") and not _is_hosted(run)
    return bool(is_invited or run.results().get("n_reasoned"))


def _differ_in_reasoning_alone(on: Run, off: Run) -> Finding:
    """Check the manipulation: the run `on` must really have reasoned, and under the same prompt as `off`."""
    n_thought = _count_thought(on)
    if n_thought is None:
        return too_little_data(f"{on.path} does not record whether the model thought. Make that run again.")
    thought = really_thought(n_thought, len(on.items()))
    prompt = "agent" if on.experiment == "agent" else on.results()["made_with"]["attempt"]["style"]
    changed_on, changed_off = (run.manifest["config"].get("prompts", {}).get(prompt) for run in (on, off))
    if thought.verdict != "yes" or changed_on == changed_off:
        return thought
    reason = (
        f"The runs also differ in their prompt, prompts.{prompt}. Give both the same one. Thinking leaves out the "
        f"packaged worked examples, so the other run may need --set 'prompts.{prompt}.examples=[]'."
    )
    return checked(False, reason)


def _count_thought(run: Run) -> int | None:
    """Count the items on which a run's model thought and then replied. Return None if the run does not record that."""
    if run.experiment == "agent":
        return run.results().get("n_reasoned")
    records = run.attempt_records()
    if _is_hosted(run) and "reasoned" not in records[0]:
        return None
    return len(items_thought_about(records))


def _is_hosted(run: Run) -> bool:
    return bool(run.manifest.get("config", {}).get("endpoint", {}).get("url"))


def _setting(run: Run) -> tuple[object, ...]:
    return run.results()["model"], run.experiment, {(item.id, item.question) for item in run.items()}


def _stated(run: Run) -> Stated:
    """Read a run's stated chances. An agent's are those at its last step."""
    if run.experiment == "agent":
        table = dataframe(run, table="estimates")
        table = table[table["step"].astype(str) == str(run.results()["agent"]["steps"][-2]["step"])]
    else:
        table = dataframe(run, table="attempts")
    table = table.dropna(subset=["success", "verbal"])
    ids, groups = (table[name].to_numpy(dtype=str) for name in ("id", "group"))
    return Stated(ids, groups, table["success"].to_numpy(dtype=bool), table["verbal"].to_numpy(dtype=float))
