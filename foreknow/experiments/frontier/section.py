"""The frontier's part of the report. matplotlib is imported only when a figure is drawn."""

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.frontier.result import ESTIMATES, FrontierResult, NotRouted, Routing
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FRONTIER_CAPTION = (
    "Left: success against cost, or the estimates where there are no costs. Right: the oracle's gain in a simulation "
    "with as many models, as topics diversify."
)
_ROUTING_CAPTION = (
    "Each policy at every threshold, with its own cost counted. Cascades are dashed, and the dotted line is the budget."
)


def frontier_section(result: FrontierResult) -> Section:
    """Describe the frontier for the report and the terminal."""
    answers = [_gain(result)]
    tables = [_oracle_table(result), _cost_table(result), _models_table(result), _post_hoc_table(result)]
    plots = [Plot("frontier", _FRONTIER_CAPTION, partial(_frontier_figure, result))]
    if result.average:
        answers.append(_average(result.average, len(result.benchmarks or ())))
        tables.insert(0, _benchmarks_table(result))
    if result.routing is not None:
        answers += _routes(result.routing)
    if isinstance(result.routing, Routing):
        tables.insert(0, _routing_table(result.routing, result.cost_unit))
        plots.append(Plot("routing", _ROUTING_CAPTION, partial(_routing_figure, result.routing, result.cost_unit)))
    return Section("The capability frontier", answers, tables, plots, _cautions(result))


def _frontier_figure(result: FrontierResult) -> "Figure":
    from foreknow.experiments.frontier.figures import frontier_figure

    return frontier_figure(result)


def _routing_figure(routing: Routing, cost_unit: str) -> "Figure":
    from foreknow.experiments.frontier.figures import routing_figure

    return routing_figure(routing, cost_unit)


def _gain(result: FrontierResult) -> Answer:
    oracle, best = result.oracle, result.best_single
    estimate = "naive" if oracle["corrected"] is None else "corrected"
    headline = f"From {best['quality']:.1%} to {oracle[estimate]:.1%}{', uncorrected' if estimate == 'naive' else ''}."
    detail = f"The best of {len(result.models)} models on {result.n_items} items is {best['model']}."
    if estimate == "corrected":
        detail += (
            f" In expectation the truth lies between {oracle['cross_fit']:.1%} (cross-fitted) and "
            f"{oracle['naive']:.1%} (naive)."
        )
        if result.gain:
            detail += f" Is the gain more than luck? {result.gain.headline} {result.gain.reason}"
    if result.error_reduction_at_equal_cost and result.cost_saved_at_equal_quality:
        fewer = shown(result.error_reduction_at_equal_cost, estimate, ".0%")
        saved = shown(result.cost_saved_at_equal_quality, estimate, ".0%")
        detail += (
            f" At that model's cost the oracle makes {fewer} fewer errors, and it matches its quality for {saved} less."
        )
    return Answer("How much would the best model for each item gain over the best single model?", headline, detail)


def _average(average: Row, count: int) -> Answer:
    uncorrected = ", uncorrected" if average["estimate"] == "naive" else ""
    headline = f"From {average['best_single']:.1%} to {average['oracle']:.1%}{uncorrected}."
    detail = (
        f"Against each benchmark's own best model, the oracle makes {shown(average, 'error_reduction', '.0%')} "
        "fewer errors."
    )
    if average["cost_saved_at_equal_quality"] is not None:
        fewer = shown(average, "error_reduction_at_equal_cost", ".0%")
        saved = shown(average, "cost_saved_at_equal_quality", ".0%")
        detail += f" At equal cost it makes {fewer} fewer, and at equal quality it costs {saved} less."
    if average["error_reduction_benchmarks"] < count:
        detail += " Benchmarks on which one model makes no errors are left out of the savings in errors."
    return Answer(f"And on average over the {count} benchmarks?", headline, detail)


def _routes(routing: Routing | NotRouted) -> list[Answer]:
    question = "Can a probe route?"
    if isinstance(routing, NotRouted):
        return [Answer(question, "Not tested.", f"The cause: {routing.reason}.")]
    detail = (
        f"At a budget midway between the two models, the oracle gains {routing.oracle_gain:.1%} over chance, and the "
        f"probe's router achieves {shown(routing.policies[1], 'share', '.0%')} of that."
    )
    if routing.beats_costs is None or routing.beats_text is None:
        return [Answer(question, "Not tested.", f"{detail} `foreknow frontier` on the two runs gives a verdict.")]
    return [
        Answer(question, routing.beats_costs.headline, f"{detail} {routing.beats_costs.reason}"),
        Answer("Does it route better than the text?", routing.beats_text.headline, routing.beats_text.reason),
    ]


_SAVINGS = {
    "fewer errors": "error_reduction",
    "at equal cost": "error_reduction_at_equal_cost",
    "cost saved at equal quality": "cost_saved_at_equal_quality",
}


def _oracle_table(result: FrontierResult) -> Table:
    rows = []
    for estimate, name in ESTIMATES.items():
        if result.oracle[estimate] is not None:
            row: Row = {"name": name}
            for figure in ("oracle", *_SAVINGS.values()):
                values = getattr(result, figure) or {}
                row |= {figure: values.get(estimate), f"{figure}_ci": values.get(f"{estimate}_ci")}
            rows.append(row)
    columns: dict[str, Column] = {"oracle": "name", "success [95%]": ("oracle", ".3f")}
    columns |= {title: (figure, ".0%") for title, figure in _SAVINGS.items()}
    return Table("The oracle", tabulate(rows, columns))


def _benchmarks_table(result: FrontierResult) -> Table:
    columns: dict[str, Column] = {
        "benchmark": "benchmark",
        "items": "n_items",
        "best model": "best_model",
        "its success": lambda row: f"{row['best_single']:.3f}",
        "oracle [95%]": ("oracle", ".3f"),
    }
    columns |= {title: (figure, ".0%") for title, figure in _SAVINGS.items()}
    note = "Each benchmark counts once in the average, whose interval is for other items of these same benchmarks."
    return Table("By benchmark", tabulate([*(result.benchmarks or ()), result.average or {}], columns), note)


def _cost_table(result: FrontierResult) -> Table:
    columns: dict[str, Column] = {
        result.cost_unit: ("cost", ".4g"),
        "best single model": "best_single",
        "its success": ("best_single_quality", ".3f"),
    }
    columns |= {ESTIMATES[estimate]: (estimate, ".3f") for estimate in ("naive", "corrected", "cross_fit")}
    return Table("At each model's cost", tabulate(result.by_cost or (), columns))


def _models_table(result: FrontierResult) -> Table:
    columns: dict[str, Column] = {
        "model": "model",
        "success": ("quality", ".3f"),
        result.cost_unit: ("cost", ".4g"),
        "reliability": ("reliability", ".1%"),
    }
    note = "Reliability is agreement between a model's samples, right or wrong."
    for name, correlation in result.reliability.items():
        if correlation:
            note += f" Its rank correlation with {name} is {correlation['rho']:+.2f} (p = {correlation['p']:.2f})."
    return Table("Models", tabulate(sorted(result.models, key=lambda row: -row["quality"]), columns), note)


def _post_hoc_table(result: FrontierResult) -> Table:
    columns: dict[str, Column] = {
        "samples judged": "k",
        "best single model": ("best_single", ".3f"),
        "best per item": ("oracle", ".3f"),
        result.cost_unit: ("cost", ".4g"),
    }
    note = (
        "A free and perfect judge picks among k samples. The best per item is biased upwards. With one sample from "
        f"every model it reaches {result.any_model:.3f}."
    )
    return Table("The post-hoc oracle", tabulate(result.post_hoc, columns), note)


def _routing_table(routing: Routing, cost_unit: str) -> Table:
    columns: dict[str, Column] = {
        "policy": "policy",
        "success": ("quality", ".3f"),
        "share of the oracle's gain": ("share", ".0%"),
        "own cost": ("own_cost", ".3g"),
        "note": "reason",
    }
    note = (
        f"From {routing.small} to {routing.large}, at {routing.budget:.3g} {cost_unit}. The cascade's probe reads "
        f"{routing.cascade_reads} the attempt."
    )
    return Table("Routers and cascades", tabulate(routing.policies, columns), note)


def _cautions(result: FrontierResult) -> list[str]:
    cautions = list(result.notes)
    if reason := result.oracle.get("reason"):
        cautions.append(f"{reason[0].upper()}{reason[1:]}.")
    for estimate, value in result.oracle.get("clipped", {}).items():
        cautions.append(f"The {ESTIMATES[estimate]} estimate, {value:.3f}, was clipped to the bracket.")
    return cautions
