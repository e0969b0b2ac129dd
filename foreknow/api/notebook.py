"""Figures and tables of runs, sweeps, dose-responses and steering maps, for notebooks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.activations import DoseResponse
from foreknow.errors import ForeknowError, suggest
from foreknow.probes import Sweep
from foreknow.report import Answer, Section, Table
from foreknow.report.figures import BLACK, GREY, PROBE, panels
from foreknow.report.notebook import notebook_figure, section_html
from foreknow.steering import SteeringTest
from foreknow.steering import figures as steering_figures
from foreknow.steering import report as steering_report
from foreknow.steering.result import SteeringMap, SteeringResult
from foreknow.store import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figure_of(shown: Any, name: str | None = None) -> Figure:
    """Draw an object in the report's style. For a run, `name` picks one of its report's figures."""
    return notebook_figure(_drawing(shown, name))


def html_of(shown: Any) -> str | None:
    """Lay out an object's answers and tables. None, for a run without results, shows its plain name."""
    if isinstance(shown, Run):
        try:
            sections = _sections(shown)
        except ForeknowError:
            return None
        return "".join(
            section_html(own, [own.brief] if own.brief else own.tables[:1])
            for own in sections
            if own.answers or own is sections[0]
        )
    section = _section(shown)
    return section_html(section, section.tables)


def _sections(run: Run) -> list[Section]:
    from foreknow.api.reports import sections_of

    return sections_of(run)


def _drawing(shown: Any, name: str | None) -> Callable[[], Figure]:
    if isinstance(shown, Sweep):
        return partial(_sweep_figure, shown)
    if isinstance(shown, DoseResponse):
        return partial(_dose_figure, shown)
    if isinstance(shown, SteeringTest):
        return partial(steering_figures.overview, shown.result)
    if isinstance(shown, SteeringMap):
        only_the_map: dict[str, Any] = {"map": shown, "margin": 0}
        alone = SteeringResult.model_construct(**only_the_map)
        return partial(steering_figures.map_figure, alone)
    plots = {plot.name: plot for section in _sections(shown) for plot in section.plots}
    if not plots:
        raise ForeknowError(f"The report of {shown.path} has no figure. Its results say why.")
    if name is not None and name not in plots:
        raise ForeknowError(f"{shown.path} has no figure {name!r}. {suggest(name, list(plots))}")
    plot = plots[name or next(iter(plots))]
    return plot.draw or partial(_stored_figure, shown, plot.name)


def _stored_figure(run: Run, name: str) -> Figure:
    """Show the picture that a user's experiment drew, as its code is never run from a folder."""
    from matplotlib.image import imread

    file = run.path / "figures" / f"{name}.png"
    if not file.is_file():
        raise ForeknowError(f"{file} is missing. Run the experiment again to draw it.")
    figure, (axes,) = panels()
    axes.imshow(imread(file))
    axes.set_axis_off()
    return figure


def _sweep_figure(sweep: Sweep) -> Figure:
    figure, (axes,) = panels(width=7.0)
    order = np.argsort(sweep.layers)
    layers, curve = np.array(sweep.layers)[order], np.asarray(sweep.auroc_by_layer)[order]
    axes.plot(layers, curve, marker="o", markersize=4, color=PROBE, label="probe at each layer")
    axes.axhline(sweep.auroc, color=BLACK, linewidth=1, label="layer chosen inside the folds")
    axes.axhline(0.5, color=GREY, linestyle=":", label="guessing")
    axes.set(xlabel="layer", ylabel="out-of-fold AUROC")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _dose_figure(response: DoseResponse) -> Figure:
    figure, (axes,) = panels(width=7.0)
    order = np.argsort(response.doses)
    doses = np.array(response.doses)[order]
    lines, names = [], list(response.names)
    for name in response.names:
        lines += axes.plot(doses, response.curve(name)[order], marker="o", markersize=4, linewidth=2, zorder=3)
    if len(response.control_curves):
        lines.append(axes.plot(doses, response.control_curves[:, order].T, color=GREY, linewidth=0.7)[0])
        names.append("controls")
    axes.set(xlabel="dose", ylabel="mean readout")
    figure.legend(lines, names, loc="outside lower center", ncols=4)
    return figure


def _section(shown: Any) -> Section:
    if isinstance(shown, Sweep):
        answer = Answer("Out-of-fold AUROC:", f"{shown.auroc:.3f}.", f"The best layer is {shown.best_layer}.")
        rows = [["layer", "AUROC"], *zip(shown.layers, np.asarray(shown.auroc_by_layer), strict=True)]
        return Section("Sweep", [answer], [Table("By layer", rows)])
    if isinstance(shown, DoseResponse):
        has_interval = len(np.unique(shown.groups)) > 1
        rows = [["direction", *(f"dose {dose:g}" for dose in shown.doses), "slope"]]
        for name in shown.names:
            rows.append([name, *shown.curve(name), shown.effect(name) if has_interval else None])
        return Section("Dose-response", tables=[Table("Mean readout", rows)])
    if isinstance(shown, SteeringMap):
        return Section("Steering map", tables=[_map_table(shown)])
    answer = steering_report.verdict_answer(shown.result, "Does the model act on the direction?")
    tables, cautions = steering_report.tables(shown.result), steering_report.cautions(shown.result)
    return Section("Steering test", [answer], tables, cautions=cautions)


def _map_table(found: SteeringMap) -> Table:
    rows: list[list[Any]] = [["layer", *(f"read at {row.read_at}, added at {row.positions}" for row in found.rows)]]
    for n, layer in enumerate(found.layers):
        cells = [f"{row.effects[n]:+.2f} [{row.lower[n]:+.2f}, {row.upper[n]:+.2f}]" for row in found.rows]
        rows.append([layer, *cells])
    return Table("Log-odds per class gap", rows)
