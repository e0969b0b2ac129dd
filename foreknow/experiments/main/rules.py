"""The main job's verdicts. Each is a function of the scored forecasts alone."""

from collections.abc import Mapping, Sequence

from foreknow.metrics import Estimate, Result
from foreknow.metrics.forecast_findings import above_chance, beats_all, lead
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, corrected, too_little_data
from foreknow.records import Row
from foreknow.report.wording import label

STATED = ("verbal", "verbal_expected")
_LEAD = "The probe's lead over {}"


class Findings(Result):
    """The main job's questions, each with its answer."""

    knows: Finding
    """Does the probe predict success?"""
    says: Finding
    """Does stated confidence predict success?"""
    beats_stated: Finding
    """Does the probe beat stated confidence? This is the primary comparison."""
    beats_rivals: Finding
    """Does the probe beat every other forecast?"""


def judge_forecasts(
    forecasts: Mapping[str, Row], comparisons: Sequence[Row], rarer: int, beats_shuffles: bool | None
) -> Findings:
    """Answer the main job's questions.

    Args:
        forecasts: The scored forecasts, by name.
        comparisons: The paired tests of the probe against each other forecast.
        rarer: The number of items with the rarer outcome.
        beats_shuffles: The outcome of the permutation test, where it was needed.
    """
    knows = _knows(forecasts["probe"], beats_shuffles)
    leads = {test["b"]: lead(test, rarer) for test in comparisons if is_rival(test["b"])}
    stated_leads = {name: own for name, own in leads.items() if name in STATED}
    return Findings(
        knows=knows,
        says=above_chance(forecasts["verbal"], "The AUROC of its stated confidence"),
        beats_stated=_beats(stated_leads, forecasts, knows),
        beats_rivals=_beats(leads, forecasts, knows),
    )


def is_rival(name: str) -> bool:
    """Say whether a forecast competes with the probe. Probes at other moments do not."""
    return name not in ("probe", "probe_during", "probe_after", "probe_confidence")


def strongest_rival(forecasts: Mapping[str, Row]) -> str | None:
    """Name the rival with the highest AUROC, if any has one."""
    scored = [name for name, row in forecasts.items() if is_rival(name) and row["auroc"] is not None]
    return max(scored, key=lambda name: forecasts[name]["auroc"], default=None)


def text_explains_it(forecasts: Mapping[str, Row]) -> bool:
    """Say whether the question's text predicts success, and about as well as the probe does."""
    text, probe = (Estimate.of(forecasts.get(name), "auroc") for name in ("text", "probe"))
    if text.value is None or probe.value is None:
        return False
    return text.sign(0.5) > 0 and probe.value - text.value < MATERIAL_AUROC / 5


def informative_forecasts(metacognition: Mapping[str, Row]) -> list[str]:
    """List the forecasts that remove some uncertainty about success, allowing for their number."""
    shares = {name: Estimate.of(row, "meta_i2r") for name, row in metacognition.items()}
    return [name for name, share in shares.items() if corrected(share, len(shares)).sign() > 0]


def _knows(probe: Row, beats_shuffles: bool | None) -> Finding:
    found = above_chance(probe, "The probe's AUROC")
    if found.verdict != "yes" or beats_shuffles is not False:
        return found
    assert found.effect.interval is not None
    return Finding(
        verdict="not detectably",
        reason=f"{found.reason} But the same method did as well on shuffled outcomes.",
        ruled_out=found.effect.interval[1],
        effect=found.effect,
    )


def _beats(leads: Mapping[str, Estimate], forecasts: Mapping[str, Row], knows: Finding) -> Finding:
    if knows.verdict == "too little data":
        return too_little_data(knows.reason)
    found = beats_all({label(name): own for name, own in leads.items()}, _LEAD)
    if found.verdict != "yes":
        return found
    if knows.verdict != "yes":
        # A rival that is worse than guessing can be beaten by a probe that knows nothing.
        assert found.effect.interval is not None
        reason = f"{found.reason} But the probe is not detectably better than guessing."
        changes = {"verdict": "not detectably", "reason": reason, "ruled_out": found.effect.interval[1]}
        return found.model_copy(update=changes)
    if all(Estimate.of(forecasts[name], "auroc").sign(0.5) <= 0 for name in leads):
        note = "That rival is no better than guessing, so this shows only that the probe is."
        return found.model_copy(update={"reason": f"{found.reason} {note}"})
    return found
