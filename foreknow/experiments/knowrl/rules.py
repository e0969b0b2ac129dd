"""The rules that give KnowRL its verdicts.

Each compares the models of one training run, with intervals over tasks or items. How much another
training run would differ takes several seeds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.forecast_findings import above_chance, lead
from foreknow.metrics.paired import mean_change
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, all_of, corrected, difference, judge
from foreknow.records import Forecast

MATERIAL_REWARD = 0.03
MATERIAL_CONSISTENCY = 0.05


def reward_rises(before: Estimate, after: Estimate, twin: Estimate | None) -> Finding:
    """Check the manipulation: do fresh tasks earn more than the untrained model's, and than the twin's?"""
    gains = {"On fresh tasks, the rise in the reward": difference(after, before)}
    if twin is not None:
        gains["Its lead over the twin that had shuffled rewards"] = difference(after, twin)
    return all_of([judge(gain, what, material=MATERIAL_REWARD, form="+.3f") for what, gain in gains.items()])


def grows_consistent(before: np.ndarray, after: np.ndarray) -> Finding:
    """Decide whether more fresh tasks are judged as they were written, and more than one fixed verdict would get.

    Args:
        before, after: For each request for a task, whether the model's verdict agreed with the request.
    """
    rise = mean_change(after.astype(float) - before)
    rises = judge(rise, "The rise in intrinsic consistency", material=MATERIAL_CONSISTENCY, form="+.2f")
    what = "One verdict for every task would give 0.50, and its consistency"
    consistency = mean_change(after.astype(float)).as_share()
    return all_of([rises, judge(consistency, what, material=MATERIAL_CONSISTENCY, level=0.5)])


def beats_untrained(
    y: np.ndarray, groups: np.ndarray, trained: Forecast, untrained: Forecast, what: str, min_class: int, seed: int
) -> Finding:
    """Decide whether a forecast of the trained model's outcomes beats chance, and the untrained model's forecast.

    Both are scored on the same, new outcomes. Otherwise outcomes that became easier to foresee, as when
    a whole topic is now failed, would pass for knowledge.
    """
    forecasts = [
        replace(trained, source="trained", is_probability=False),
        replace(untrained, source="untrained", is_probability=False),
    ]
    scored = score_forecasts(y, forecasts, groups=groups, min_class=min_class, seed=seed)
    gain = lead(scored["comparisons"][0], rarer=int(min(y.sum(), (~y).sum())))
    over_untrained = "Its lead over the untrained model's, on the same outcomes,"
    informative = above_chance(scored["forecasts"]["trained"], f"After training, the AUROC of {what}")
    return all_of([informative, judge(gain, over_untrained, material=MATERIAL_AUROC, form="+.2f")])


def buys_any(aurocs: Mapping[str, Estimate], leads: Mapping[str, Mapping[str, Estimate]]) -> Finding:
    """Decide whether, on any measure, the trained model beats chance and every rival.

    Args:
        aurocs: The trained model's AUROC within topics, by measure.
        leads: By measure, its lead over each rival.
    """
    by_measure = []
    for measure, auroc in aurocs.items():
        what = f"Within topics and allowing for {len(aurocs)} measures, the AUROC of {measure}"
        parts = [judge(corrected(auroc, len(aurocs)), what, material=MATERIAL_AUROC, level=0.5)]
        for rival, gain in leads[measure].items():
            what = f"Its lead over {rival}"
            parts.append(judge(corrected(gain, len(aurocs)), what, material=MATERIAL_AUROC, form="+.2f"))
        by_measure.append(all_of(parts))
    return _any_of(by_measure)


def leads_on_all(leads: Mapping[str, Estimate]) -> Finding:
    """Decide whether the model that was taught from outcomes leads the trained one on every measure."""
    what = "Within topics, the taught model's lead in the AUROC of {}"
    return all_of(
        [judge(gain, what.format(name), material=MATERIAL_AUROC, form="+.2f") for name, gain in leads.items()]
    )


def _any_of(findings: Sequence[Finding]) -> Finding:
    order = ("yes", "not detectably", "too little data", "no")
    strongest = min(findings, key=lambda finding: order.index(finding.verdict))
    return strongest.model_copy(update={"reason": " ".join(part.reason for part in findings)})
