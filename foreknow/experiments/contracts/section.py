"""What a report says about sequential contracts."""

from collections.abc import Sequence
from functools import partial

from foreknow.experiments.contracts import figures
from foreknow.experiments.contracts.figures import STEERED
from foreknow.experiments.contracts.result import AtPosition, ContractsResult, SteeredSequences
from foreknow.metrics import Estimate
from foreknow.metrics.effects import FEWEST_CONTROLS
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.confidence import attempt_cautions
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import listing, number, shown

_TITLE = "Sequential contracts"
_QUESTION = "Does it earn more with experience?"
_MEASURES = {
    "verbal": "what it says",
    "probe": "what it represents",
    "accepted": "what it accepts",
    "profit": "what it earns",
}


def contracts_section(result: ContractsResult) -> Section:
    positions, experience = result.positions, result.experience
    if positions is None or experience is None:
        answer = Answer(_QUESTION, "This run cannot tell.", f"{str(result.reason).capitalize()}.")
        return Section(_TITLE, [answer], cautions=_cautions(result))
    answers = [_learning(positions, experience, result.reward), _after_a_loss(experience)]
    tables = [_position_table(positions), _deciding_table(positions), _experience_table(experience)]
    plots = [Plot("by_position", "Each measure over the nine contracts.", partial(figures.by_position, positions))]
    if result.utility:
        answers.append(_rational(result.utility))
        tables.append(_utility_table(result.utility))
    if result.steering:
        answers.append(_steered(result.steering))
        caption = "The same sequences under the probe's direction (colours) and random ones (grey)."
        plots.append(Plot("steered", caption, partial(figures.steered, result.steering)))
    return Section(_TITLE, answers, tables, plots, _cautions(result))


def _cautions(result: ContractsResult) -> list[str]:
    cautions = [f"{n} of {result.n_sequences} sequences were dropped: {why}." for why, n in result.dropped.items()]
    cautions += attempt_cautions(result.headline)
    if result.probe_reason:
        cautions.append(f"No probe: {result.probe_reason}.")
    return cautions


def _learning(positions: Sequence[AtPosition], experience: Sequence[Row], reward: float) -> Answer:
    first, last = positions[0], positions[-1]
    profit = next(row for row in experience if row["measure"] == "profit")
    detail = (
        f"From contract 1 to 9, profit per offer goes from {first.profit:+.2f} to {last.profit:+.2f}, where perfect "
        f"foresight earns {reward / 2:+.2f}, and acceptance from {number(first.acceptance.value, '.0%')} to "
        f"{number(last.acceptance.value, '.0%')}."
    )
    headline = {1: "Yes.", 0: "Not detectably.", -1: "No: it earns less."}[Estimate.of(profit, "change").sign()]
    return Answer(_QUESTION, headline, detail)


def _after_a_loss(experience: Sequence[Row]) -> Answer:
    question = "What does a loss change?"
    rows = [row for row in experience if row["measure"] != "profit"]
    if rows[0]["after_loss"] is None:
        return Answer(question, "This run cannot tell.", f"There were {rows[0]['reason']}.")
    moved = [_MEASURES[row["measure"]] for row in rows if Estimate.of(row, "after_loss").sign()]
    effects = "; ".join(f"{_MEASURES[row['measure']]} {shown(row, 'after_loss', '+.3f')}" for row in rows)
    headline = f"{listing(moved).capitalize()}." if moved else "Nothing detectable."
    return Answer(question, headline, f"At the next offer, after a loss against after a win: {effects}.")


def _rational(fit: Row) -> Answer:
    question = "Do its decisions follow from its stated confidence?"
    if fit["threshold"] is None:
        return Answer(question, "No threshold can be fitted.", f"{fit['reason'].capitalize()}.")
    low, high = fit["threshold_range"]
    attitude = "risk-averse" if low >= 0.5 else "risk-seeking" if high <= 0.5 else "compatible with risk neutrality"
    detail = (
        f"Accepting above {fit['threshold']:.2f} explains {fit['explained']:.0%} of them, where the commoner decision "
        f"alone explains {fit['majority']:.0%}. Any cut from {low:.2f} to {high:.2f} does as well. That is {attitude}: "
        f"an absolute risk aversion of {fit['risk_aversion']:+.2f}."
    )
    return Answer(question, "Mostly." if fit["explained"] >= 0.9 else "In part.", detail)


def _steered(steering: SteeredSequences) -> Answer:
    question = "Does steering along the probe change the sequences?"
    effects = steering.effects
    if not effects:
        return Answer(question, "This run cannot tell.", "Too few sequences were completed under every dose.")
    slopes = "; ".join(f"{STEERED[name]} {own.effect:+.4f} (p = {own.p:.2f})" for name, own in effects.items())
    detail = f"Per standard deviation, on {steering.n_complete} sequences: {slopes}."
    if not effects["stated"].testable:
        detail += f" p = 0.05 needs {FEWEST_CONTROLS} controls."
        return Answer(question, "There are too few controls for a test.", detail)
    beyond = [STEERED[name] for name, effect in effects.items() if effect.exceeds_controls]
    return Answer(question, f"Yes: {listing(beyond)}." if beyond else "No more than random directions do.", detail)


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
    note = "The intervals treat sequences as independent, given the items that they were dealt from."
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
