"""The report's section on sequential contracts."""

from collections.abc import Sequence
from functools import partial

from foreknow.experiments.contracts import figures
from foreknow.experiments.contracts.figures import STEERED
from foreknow.experiments.contracts.result import AtPosition, ContractsResult, SteeredSequences
from foreknow.metrics.verdicts import Finding
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.confidence import attempt_cautions
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import number

_TITLE = "Sequential contracts"
_QUESTION = "Does it earn more with experience?"
_MANIPULATION = "Did the manipulation work: does it accept some offers and decline others?"
_UNTESTED = ("stated", "profit")
_MEASURES = {
    "verbal": "what it says",
    "probe": "what it represents",
    "accepted": "what it accepts",
    "profit": "what it earns",
}


def contracts_section(result: ContractsResult) -> Section:
    """Build the section. Its first answer says whether the manipulation worked."""
    positions, experience, findings = result.positions, result.experience, result.findings
    answers = [_answer(_MANIPULATION, findings.manipulation)]
    if positions is None or experience is None:
        return Section(_TITLE, [*answers, _answer(_QUESTION, findings.earns_more)], cautions=_cautions(result))

    answers.append(_answer(_QUESTION, findings.earns_more, _first_and_last(positions, result.reward)))
    for question, finding, more in (
        ("Does it accept less just after a loss than just after a win?", findings.heeds_a_loss, ""),
        ("Do its decisions follow its stated confidence?", findings.follows_stated, ""),
        ("Is it risk-averse?", findings.risk_averse, _threshold(result.utility)),
    ):
        if finding:
            answers.append(_answer(question, finding, more))
    tables = [_position_table(positions), _deciding_table(positions), _experience_table(experience)]
    plots = [Plot("by_position", "Each measure over the nine contracts.", partial(figures.by_position, positions))]
    if result.utility:
        tables.append(_utility_table(result.utility))
    if result.steering:
        answers.append(_steered(result.steering))
        caption = "The same sequences under the probe's direction (colours) and random ones (grey)."
        plots.append(Plot("steered", caption, partial(figures.steered, result.steering)))
    return Section(_TITLE, answers, tables, plots, _cautions(result))


def _answer(question: str, finding: Finding, more: str = "") -> Answer:
    return Answer(question, finding.headline, f"{finding.reason} {more}".strip())


def _cautions(result: ContractsResult) -> list[str]:
    cautions = [f"{n} of {result.n_sequences} sequences were dropped: {why}." for why, n in result.dropped.items()]
    cautions += attempt_cautions(result.headline)
    if result.probe_reason:
        cautions.append(f"No probe: {result.probe_reason}.")
    if result.asking == "apart":
        cautions.append(
            "The chance and the decision were asked in two conversations with the same offers and results, so the "
            "model did not see its stated chance when it decided."
        )
    return cautions


def _first_and_last(positions: Sequence[AtPosition], reward: float) -> str:
    first, last = positions[0], positions[-1]
    return (
        f"It goes from {first.profit:+.2f} to {last.profit:+.2f}, where perfect foresight earns {reward / 2:+.2f}. "
        f"Acceptance goes from {number(first.acceptance.value, '.0%')} to {number(last.acceptance.value, '.0%')}."
    )


def _threshold(fit: Row | None) -> str:
    if not fit or fit["threshold"] is None:
        return ""
    return (
        f"Accepting above {fit['threshold']:.2f} explains {fit['explained']:.0%} of the decisions, in-sample, where "
        f"the commoner decision alone explains {fit['majority']:.0%}. That cut is an absolute risk aversion of "
        f"{fit['risk_aversion']:+.2f}."
    )


def _steered(steering: SteeredSequences) -> Answer:
    detail = str(steering.reason)
    if steering.effects:
        others = " and ".join(f"{STEERED[name]} by {steering.effects[name].effect:+.4f}" for name in _UNTESTED)
        detail += f" On the same {steering.n_complete} sequences it moves {others}, which are not tested."
    question = "Does steering along the probe change what it accepts, beyond random directions?"
    return Answer(question, f"{str(steering.verdict).capitalize()}.", detail)


def _position_table(positions: Sequence[AtPosition]) -> Table:
    columns: dict[str, Column] = {
        "contract": "position",
        "overconfidence": of_forecast("verbal", "overconfidence", "+.2f"),
        "AUROC, stated": of_forecast("verbal", "auroc"),
        "AUROC, probe": of_forecast("probe", "auroc"),
        "accepted": lambda row: number(row.acceptance.value, ".0%"),
        "profit": ("profit", "+.2f"),
    }
    note = (
        "Half of the offers at each position are solvable. The probe is one for all positions, trained on other items."
    )
    return Table("By position", tabulate(positions, columns), note)


def _deciding_table(positions: Sequence[AtPosition]) -> Table:
    columns: dict[str, Column] = {
        "contract": "position",
        "follows stated": ("follows_stated", ".0%"),
        "profit, direct threshold": ("profit_direct", "+.2f"),
        "profit, best threshold": ("profit_optimal", "+.2f"),
        "mean probe": of_forecast("probe", "mean"),
        "AUROC, probe trained there": of_forecast("probe_own", "auroc"),
    }
    note = "A decision follows when it accepts exactly above break-even. The best threshold is chosen in-sample."
    return Table("Forecasting and deciding", tabulate(positions, columns), note)


def _experience_table(experience: Sequence[Row]) -> Table:
    columns: dict[str, Column] = {
        "measure": lambda row: _MEASURES[row["measure"]],
        "contract 9 minus 1": ("change", "+.3f"),
        "after a loss minus after a win": ("after_loss", "+.3f"),
    }
    note = (
        "The intervals are pointwise, and clustered by sequence and by item. One that excludes 0 beside one that "
        "does not is no evidence that the two measures differ."
    )
    return Table("Experience", tabulate(experience, columns), note)


def _utility_table(fit: Row) -> Table:
    utility = {point["wealth"]: point["utility"] for point in fit["curve"]}
    columns: dict[str, Column] = {
        "profit so far": "wealth",
        "decisions": "n",
        "threshold": ("threshold", ".2f"),
        "explained": ("explained", ".0%"),
        "utility": lambda row: number(utility.get(row["wealth"])),
        "why undefined": "reason",
    }
    return Table("Utility", tabulate(fit["by_wealth"], columns), "u(0) = 0 and u(1) = 1.")
