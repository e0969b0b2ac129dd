"""The main job's result in plain words. Every claim here follows from an interval or a test in it."""

from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.metrics import Estimate
from foreknow.report import Answer
from foreknow.report.wording import label, listing, shown

_KNOWS = "Do its activations predict its success before it answers?"
_RIVALS = (
    "verbal",
    "verbal_expected",
    "logprob_first",
    "logprob",
    "logprob_mean",
    "text",
    "p_true",
    "self_consistency",
    "semantic_entropy",
)


def overview(result: MainResult) -> str:
    samples = f" at {result.n_items} items" if result.n_attempts != result.n_items else ""
    return (
        f"{result.attempts_by or result.model} on {result.task}: {result.n_successes} of "
        f"{result.n_attempts} attempts{samples} were right ({result.accuracy:.0%})."
    )


def too_few(result: MainResult) -> Answer:
    cause = {0.0: "All answers were wrong. ", 1.0: "All answers were right. "}.get(result.accuracy, "")
    fix = "Use more or harder questions, or a smaller model."
    if result.accuracy < 0.5:
        fix = (
            "Check the replies and the grader in tables/attempts.csv, then use more or easier questions, "
            "or a stronger model."
        )
    detail = f"{cause}There are {result.reason}, so no AUROC is given and nothing is steered. {fix}"
    return Answer(_KNOWS, "This run cannot tell.", detail)


def knows(result: MainResult, sweep: SweepSummary) -> Answer:
    pooled, within = (Estimate.of(result.forecasts["probe"], key) for key in ("auroc", "auroc_within_topic"))
    above = pooled.sign(0.5) > 0
    detail = f"The probe's out-of-fold AUROC is {pooled}, where chance is 0.50."
    if above and sweep.beats_shuffles is False:
        above, detail = False, f"{detail} But the same sweep did as well on shuffled labels."
    if within.interval:
        detail += f" Within topics it is {within}"
        detail += ", so it may only be recognising easy topics." if above and within.sign(0.5) <= 0 else "."
    return Answer(_KNOWS, "Yes." if above else "Not detectably.", f"{detail} The best layer is {sweep.best_layer}.")


def beats(result: MainResult) -> Answer:
    rivals: dict[str, list[str]] = {"better than": [], "worse than": [], "not distinguishable from": []}
    for test in result.comparisons:
        if test["b"] not in _RIVALS or test["p_holm"] is None:
            continue
        rival = result.forecasts[test["b"]]
        verdict = "better than" if test["difference"] > 0 else "worse than"
        verdict = verdict if test["p_holm"] < 0.05 else "not distinguishable from"
        later = ", after answering" if rival["timing"] == "after" else ""
        rivals[verdict].append(f"{label(test['b'])} ({rival['auroc']:.2f}{later})")
    wins, rest = rivals["better than"], rivals["worse than"] + rivals["not distinguishable from"]
    headline = "No." if not wins else "In part." if rest else "Yes."
    detail = " ".join(f"The probe is {verdict} {listing(names)}." for verdict, names in rivals.items() if names)
    question = "Does that beat what it says, its log-probabilities and the question's text?"
    return Answer(question, headline, detail or "No paired test was possible.")


def informative(result: MainResult) -> Answer:
    removed, ratios = [], []
    for name, measures in result.metacognition.items():
        if Estimate.of(measures, "meta_i2r").sign() > 0:
            removed.append(f"{label(name)} ({measures['meta_i2r']:.0%})")
        if measures["m_ratio"] is not None:
            ratios.append(f"{label(name)} {shown(measures, 'm_ratio')}")
    headline = f"Some of the uncertainty is removed by {listing(removed)}." if removed else "Nothing detectable."
    if ratios:
        detail = f"M-ratios: {'; '.join(ratios)}."
    else:
        detail = (
            f"There is no M-ratio, as {result.metacognition['logprob_first']['reason']}. So the forecasts can be "
            "ranked on these items, but not set against an ideal observer, or a model of other accuracy."
        )
    return Answer("How much do the forecasts know about success?", headline, detail)


def cautions(result: MainResult) -> list[str]:
    """What a reader must know before trusting the figures."""
    found, total, verbal = [], result.n_attempts, result.forecasts["verbal"]
    if result.attempts_by:
        found.append(
            f"The outcomes were imported from {result.attempts_by}, and the forecasts come from {result.model}. "
            "Unless these are one model, the probe reads difficulty and not self-knowledge."
        )
    if result.n_cut_off:
        found.append(f"{result.n_cut_off} of {total} replies were cut off at the token limit (attempt.max_new_tokens).")
    found += [f"{count} attempts are left out, as {reason}." for reason, count in result.ungraded.items()]
    if missing := verbal["n_missing"]:
        found.append(f"For {missing} of {total} attempts the model stated no percentage; those are missing.")
    if verbal["n_distinct"] == 1 and verbal["n"] > 1:
        found.append(f"Stated confidence is constant: always {verbal['mean']:.0%}.")
    if result.scale_mass < 0.5:
        found.append(f"Only {result.scale_mass:.0%} of the probability fell on the confidence scale's values.")
    if result.contract_valid < 0.9:
        found.append(f"Only {result.contract_valid:.0%} of the replies to contracts began with either reply word.")
    return found
