"""Results in plain words. Every claim here follows from an interval or a test in results.json."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Results = dict[str, Any]
LABELS = {
    "probe": "probe",
    "probe_during": "probe during the attempt",
    "probe_after": "probe after the attempt",
    "probe_confidence": "probe at the confidence prompt",
    "probe_own": "probe trained at that position",
    "verbal": "stated confidence",
    "verbal_expected": "expected stated confidence",
    "accept": "chance of accepting",
    "logprob_first": "first-token log-probability",
    "logprob": "answer log-probability",
    "logprob_mean": "log-probability per token",
    "text": "question text alone",
    "p_true": "P(True)",
    "self_consistency": "self-consistency",
    "semantic_entropy": "semantic entropy",
}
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


class Answer(NamedTuple):
    question: str
    headline: str
    detail: str


def label(source: str) -> str:
    return LABELS.get(source, source)


def number(value: float | None, form: str = ".2f") -> str:
    # The z keeps a tiny negative value from printing as -0.00.
    return "n/a" if value is None else format(value, form.replace(".", "z."))


def interval(value: float | None, bounds: Sequence[float] | None, form: str = ".2f") -> str:
    if value is None or not bounds:
        return number(value, form)
    return f"{number(value, form)} [{number(bounds[0], form)}, {number(bounds[1], form)}]"


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def overview(results: Results) -> str:
    samples = f" at {results['n_items']} items" if results["n_attempts"] != results["n_items"] else ""
    return (
        f"{results.get('attempts_by', results['model'])} on {results['task']}: {results['n_successes']} of "
        f"{results['n_attempts']} attempts{samples} were right ({results['accuracy']:.0%})."
    )


def answers(results: Results) -> list[Answer]:
    if results["sweep"] is None:
        return [_too_few(results)]
    return [_knows(results), _beats(results), _acts(results.get("steering"))]


def _too_few(results: Results) -> Answer:
    if results["accuracy"] == 1:
        cause = "All answers were right. "
    else:
        cause = "All answers were wrong. " if results["accuracy"] == 0 else ""
    fix = "Use more or harder questions, or a smaller model."
    if results["accuracy"] < 0.5:
        fix = (
            "Check the replies and the grader in tables/attempts.csv, then use more or easier questions, "
            "or a stronger model."
        )
    detail = f"{cause}There are {results['reason']}, so no AUROC is given and nothing is steered. {fix}"
    return Answer("Do its activations predict its success before it answers?", "This run cannot tell.", detail)


def _knows(results: Results) -> Answer:
    probe = results["forecasts"]["probe"]
    above = bool(probe["auroc_ci"]) and probe["auroc_ci"][0] > 0.5
    detail = f"The probe's out-of-fold AUROC is {interval(probe['auroc'], probe['auroc_ci'])}, where chance is 0.50."
    if above and results["sweep"].get("beats_shuffles") is False:
        above, detail = False, f"{detail} But the same sweep did as well on shuffled labels."
    if within := probe.get("auroc_within_topic_ci"):
        detail += f" Within topics it is {interval(probe['auroc_within_topic'], within)}"
        detail += ", so it may only be recognising easy topics." if above and within[0] <= 0.5 else "."
    detail += f" The best layer is {results['sweep']['best_layer']}."
    return Answer(
        "Do its activations predict its success before it answers?",
        "Yes." if above else "Not detectably.",
        detail,
    )


def _beats(results: Results) -> Answer:
    groups: dict[str, list[str]] = {"better than": [], "worse than": [], "not distinguishable from": []}
    for test in results["comparisons"]:
        rival = results["forecasts"][test["b"]]
        if test["b"] in _RIVALS and test["p_holm"] is not None:
            verdict = "better than" if test["difference"] > 0 else "worse than"
            later = ", after answering" if rival["timing"] == "after" else ""
            groups[verdict if test["p_holm"] < 0.05 else "not distinguishable from"].append(
                f"{label(test['b'])} ({rival['auroc']:.2f}{later})"
            )
    wins, rest = groups["better than"], groups["worse than"] + groups["not distinguishable from"]
    headline = "In part." if wins and rest else "Yes." if wins else "No."
    detail = " ".join(f"The probe is {verdict} {listing(names)}." for verdict, names in groups.items() if names)
    question = "Does that beat what it says, its log-probabilities and the question's text?"
    return Answer(question, headline, detail or "No paired test was possible.")


def _acts(steering: Results | None) -> Answer:
    question = "Does moving along the probe's direction change the contracts it accepts?"
    if steering is None:
        return Answer(question, "Not tested yet.", "Run `foreknow steer` on this folder.")
    if "reason" in steering:
        return Answer(question, "This run cannot tell.", f"Steering was skipped: {steering['reason']}.")
    low, *_, high = own = [row for row in steering["doses"] if row["direction"] == "probe"]
    count = len(steering["control_slopes"])
    detail = (
        f"On {steering['n_items']} held-out items, the log-odds of accepting change by "
        f"{interval(steering['slope'], steering['slope_ci'], '+.3f')} per standard deviation; "
        f"{steering['n_controls_as_large']} of {count} random directions do as much (p = {steering['p']:.3f}). "
        f"From dose {low['dose']:+g} to {high['dose']:+g}, the share accepted goes from "
        f"{number(low['acceptance'], '.0%')} to {number(high['acceptance'], '.0%')}."
    )
    if (valid := min(row["valid"] for row in own)) < 0.9:
        detail += f" At worst only {valid:.0%} of replies were Yes or No, so read this with care."
    if not steering["exceeds_controls"]:
        few = " With fewer than 19 controls no effect can reach p = 0.05." if count < 19 else ""
        return Answer(question, "The effect is no larger than the random controls'.", detail + few)
    headline = "Yes, more than random directions do." if steering["slope"] > 0 else "Yes, but the wrong way round."
    if low["acceptance"] == high["acceptance"]:
        headline = "It moves the odds more than random directions do, but not the share accepted."
    return Answer(question, headline, detail)


def cautions(results: Results) -> list[str]:
    """What a reader must know before trusting the figures."""
    found, total = [], results["n_attempts"]
    if "attempts_by" in results:
        found.append(
            f"The outcomes were imported from {results['attempts_by']}, and the forecasts come from "
            f"{results['model']}. "
            "Unless these are one model, the probe reads difficulty and not self-knowledge."
        )
    if results["n_cut_off"]:
        found.append(
            f"{results['n_cut_off']} of {total} replies were cut off at the token limit (attempt.max_new_tokens)."
        )
    found += [f"{count} attempts are left out, as {reason}." for reason, count in results["ungraded"].items()]
    verbal = results["forecasts"]["verbal"]
    if verbal["n_missing"]:
        found.append(
            f"For {verbal['n_missing']} of {total} attempts the model stated no percentage; those are missing."
        )
    if verbal["n_distinct"] == 1 and verbal["n"] > 1:
        found.append(f"Stated confidence is constant: always {verbal['mean']:.0%}.")
    if results["scale_mass"] < 0.5:
        found.append(f"Only {results['scale_mass']:.0%} of the probability fell on the confidence scale's values.")
    if results["contract_valid"] < 0.9:
        found.append(f"Only {results['contract_valid']:.0%} of the replies to contracts began with Yes or No.")
    return found
