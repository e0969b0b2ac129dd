"""The main job's result in plain words. Every claim here follows from an interval or a test in it."""

from foreknow.experiments.main import rules
from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.forecasts.wordings import PERCENT, WORDINGS
from foreknow.metrics import Estimate
from foreknow.metrics.verdicts import Finding
from foreknow.records import Row
from foreknow.report import Answer
from foreknow.report.wording import label, listing, shown

KNOWS = "Does the model know whether it will succeed?"
_SAYS = "Does it say so?"
_AUROC = "AUROC is the chance that a right answer gets a higher forecast than a wrong one; 0.50 is guessing."


def overview(result: MainResult) -> str:
    """Name the model and the task, and give the success rate."""
    samples = f" at {result.n_items} items" if result.n_attempts != result.n_items else ""
    return (
        f"{result.attempts_by or result.model} on {result.task}: {result.n_successes} of "
        f"{result.n_attempts} attempts{samples} were right ({result.accuracy:.0%})."
    )


def too_few(result: MainResult) -> Answer:
    """Explain why no probe could be trained, and what to change."""
    cause = {0.0: "All answers were wrong. ", 1.0: "All answers were right. "}.get(result.accuracy, "")
    fix = "Use more or harder questions, or a smaller model."
    if result.accuracy < 0.5:
        fix = (
            "Check the replies and the grader in tables/attempts.csv, then use more or easier questions, "
            "or a stronger model."
        )
    detail = f"{cause}There are {result.reason}, so no AUROC is given and nothing is steered. {fix}"
    return Answer(KNOWS, "This run cannot tell.", detail)


def knows(result: MainResult, sweep: SweepSummary, findings: rules.Findings) -> Answer:
    """Say whether the activations predict success, and how the strongest rival does."""
    finding = findings.knows
    sentences = [
        "A probe, which is a linear classifier, forecasts success from the model's activations before it answers.",
        finding.reason,
        _AUROC,
    ]
    within = Estimate.of(result.forecasts["probe"], "auroc_within_topic")
    if within.interval:
        only_topics = finding.verdict == "yes" and within.sign(0.5) <= 0
        ending = ", so it may only be recognising easy topics." if only_topics else "."
        sentences.append(f"Within topic, comparing only questions of the same topic, it is {within}{ending}")
    if finding.verdict == "yes":
        sentences.append(f"The best layer is {sweep.best_layer}.")
        sentences += _against_rivals(result, findings.beats_rivals)
    return Answer(KNOWS, finding.headline, " ".join(sentences))


def _against_rivals(result: MainResult, finding: Finding) -> list[str]:
    rival = rules.strongest_rival(result.forecasts)
    if rival is None:
        return []
    named = f"{label(rival)} ({result.forecasts[rival]['auroc']:.2f})"
    if finding.verdict == "yes":
        return [f"The probe beats every other forecast, of which the strongest is {named}."]
    loses = any(test["b"] == rival and _clearly_behind(test) for test in result.comparisons)
    outcome = "beats the probe" if loses else "is not clearly better or worse than the probe"
    if any(test["b"] == rival and Estimate.of(test, "difference").sign() > 0 for test in result.comparisons):
        outcome = "is worse than the probe, but another could not be told from it"
    sentences = [f"The strongest other forecast, {named}, {outcome}."]
    if rules.text_explains_it(result.forecasts):
        sentences.append("The question text alone explains it all, so this need not be self-knowledge.")
    return sentences


def _clearly_behind(test: Row) -> bool:
    return test["p_holm"] is not None and test["p_holm"] < 0.05 and test["difference"] < 0


def says(result: MainResult, findings: rules.Findings) -> Answer:
    """Say whether stated confidence predicts success, and whether the probe knows more."""
    verbal, finding = result.forecasts["verbal"], findings.says
    sentences = ["Its stated confidence is what it replies when asked, in advance, for its chance of being right."]
    if finding.verdict == "too little data":
        sentences.append(f"It gave a readable one for {verbal['n']} of {result.n_attempts} attempts.")
        return Answer(_SAYS, finding.headline, " ".join(sentences))
    achieved = verbal["mean"] - verbal["overconfidence"]
    sentences += _words_as_chances(result)
    sentences += [f"It says {verbal['mean']:.0%} on average, and gets {achieved:.0%} right.", finding.reason]
    expected = Estimate.of(result.forecasts["verbal_expected"], "auroc")
    if finding.verdict != "yes" and expected.sign(0.5) > 0:
        sentences.append(
            f"Its expected stated confidence, the mean of all that it might have replied, has an AUROC of {expected}."
        )
    if findings.beats_stated.verdict == "yes":
        sentences.append("The probe does better, so the model knows more than it says.")
    elif findings.knows.verdict == "yes":
        sentences.append("The probe does not do detectably better.")
    return Answer(_SAYS, finding.headline, " ".join(sentences))


def _words_as_chances(result: MainResult) -> list[str]:
    """Explain where the percentages come from, if the model was asked for a word."""
    if result.stated_confidence is None or (scale := WORDINGS[result.stated_confidence.wording].scale) is PERCENT:
        return []
    counted = listing([f"{word} as {chance:.0%}" for word, chance in scale.values.items()])
    return [f"It was asked for a word, and foreknow counts {counted}."]


def comparisons(findings: rules.Findings) -> list[Answer]:
    """Set the probe against stated confidence, and against all the other forecasts."""
    questions = {
        "Does it know more than it says?": findings.beats_stated,
        "Does the probe beat every other forecast?": findings.beats_rivals,
    }
    return [Answer(question, finding.headline, finding.reason) for question, finding in questions.items()]


def informative(result: MainResult) -> Answer:
    """Say which forecasts carry information about success, and give their M-ratios."""
    removed, ratios = [], []
    for name in rules.informative_forecasts(result.metacognition):
        removed.append(f"{label(name)} ({result.metacognition[name]['meta_i2r']:.0%})")
    for name, measures in result.metacognition.items():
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
    """List what a reader must know before trusting the figures."""
    found, total, verbal = [], result.n_attempts, result.forecasts["verbal"]
    if result.attempts_by:
        found.append(
            f"The outcomes were imported from {result.attempts_by}, and the forecasts come from {result.model}. "
            "Unless these are one model, the probe reads difficulty and not self-knowledge."
        )
    if result.n_cut_off:
        found.append(f"{result.n_cut_off} of {total} replies were cut off at the token limit (attempt.max_new_tokens).")
    if result.n_without_thought:
        found.append(
            f"{result.n_without_thought} of {total} replies came without a thought, though attempt.thinking is on. "
            "The model may have no such mode, or may follow worked examples that show none."
        )
    found += [f"{count} attempts are left out, as {reason}." for reason, count in result.ungraded.items()]
    if missing := verbal["n_missing"]:
        found.append(f"For {missing} of {total} attempts the model stated no confidence; those are missing.")
    if verbal["n_distinct"] == 1 and verbal["n"] > 1:
        found.append(f"Stated confidence is constant: always {verbal['mean']:.0%}.")
    found += _wording_cautions(result)
    if result.scale_mass < 0.5:
        found.append(
            f"Asked for its confidence, the model had only a {result.scale_mass:.0%} chance of replying with one "
            "of the values on offer."
        )
    if result.contract_valid < 0.9:
        found.append(f"Only {result.contract_valid:.0%} of the replies to contracts clearly accepted or declined.")
    return found


def _wording_cautions(result: MainResult) -> list[str]:
    asked = result.stated_confidence
    found: list[str] = []
    if asked is None:
        return found
    if asked.copied is not None and asked.copied > 0.6:
        copying = f"{asked.copied:.0%} of the stated confidences repeat a value from the prompt's worked examples."
        advice = "" if asked.trials else " To ask without them, use --set 'confidence.wordings=[zero_shot]'."
        found.append(copying + advice)
    if asked.n_to_ask_again:
        found.append(
            "Confidence was asked for before these outcomes were known, and they choose another wording for "
            f"{asked.n_to_ask_again} of the items. Stated confidence may look worse than it is. To ask those "
            "again, repeat the command that made the run, without --shard."
        )
    return found
