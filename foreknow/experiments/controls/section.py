"""The controls' section of the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.controls.result import ControlsResult
from foreknow.metrics import Estimate
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import COLOURS, GREEN, ORANGE, PROBE, panels, reference_line
from foreknow.report.tables import Column, discrimination, tabulate
from foreknow.report.wording import label, listing, number, p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def controls_section(result: ControlsResult) -> Section:
    """Build the controls' section of the report."""
    note = (
        f"The other model is {result.settings['other_model']}. The best control and the best site are chosen inside "
        f"the folds. With shuffled labels the whole sweep gives {listing(list(map(number, result.shuffled)))}."
    )
    added: dict[str, Column] = {
        "over": "over",
        "without it": ("auroc_without", ".2f"),
        "with it": ("auroc_with", ".2f"),
        "gain [95%]": ("difference", "+.3f"),
        "p": lambda row: p_value(row.p),
    }
    curves = (
        "Left: AUROC by training size, with the range over five draws. Right: the error rate when only the most "
        "confident share of items is answered."
    )
    return Section(
        "What the probe reads",
        _answers(result),
        [
            Table("Controls, on the probe's own folds", discrimination(result.forecasts, str, brief=True), note),
            Table("What the probe adds", tabulate(result.added, added)),
            _sites_table(result),
            _abstention_table(result),
        ],
        [
            Plot("sites", "A logistic probe's AUROC by layer, at each site and position.", partial(_sites, result)),
            Plot("learning_and_risk", curves, partial(_learning_and_risk, result)),
        ],
    )


def _answers(result: ControlsResult) -> list[Answer]:
    learning = result.learning
    if Estimate.of(result.forecasts["probe"], "auroc").sign(0.5) <= 0:
        advice = "The probe itself is not detectably above chance, so try more items."
    elif learning["enough"]:
        advice = f"About {learning['enough']} training items come within {learning['within']} of its full AUROC."
    else:
        advice = "With half of the training items it does worse, so more items may help."
    headline = {
        "yes": "It reads more than the controls do.",
        "too little data": "Too little data.",
    }.get(str(result.verdict), "It adds nothing detectable to the controls.")
    beyond, privileged = result.beyond_logprobs, result.privileged
    return [
        Answer("Does the probe read more than how hard the question looks?", headline, f"{result.reason} {advice}"),
        Answer("Does it add to the controls and the log-probabilities together?", beyond.headline, beyond.reason),
        Answer(
            "Does the model know more about its own success than another model's activations show?",
            f"{str(privileged.verdict).capitalize()}.",
            privileged.reason or "",
        ),
    ]


def _sites_table(result: ControlsResult) -> Table:
    kinds = list(dict.fromkeys(site.kind for site in result.sites))
    cells: dict[tuple[str, str], list[str]] = {}
    for site in result.sites:
        cells.setdefault((site.site, site.position.replace("_", " ")), []).append(number(site.auroc))
    note = (
        "Each cell chooses its layer inside the folds. The largest of these cells is flattered by chance; "
        "`any site` above is not. All but the run's own probe come from one dealing of the folds, so they are rougher."
    )
    rows = [[*place, *values] for place, values in cells.items()]
    return Table("Sites, positions and kinds of probe", [["site", "position", *kinds], *rows], note)


def _abstention_table(result: ControlsResult) -> Table:
    abstention, calibrated = result.abstention, result.calibrated
    limit, chosen = abstention["max_error"], abstention["chosen"]
    if chosen:
        promise = f"Answering at or above {chosen['threshold']:.2f} keeps the error rate under {limit:.0%}."
    else:
        least = min(row["bound"] for row in abstention["thresholds"])
        promise = f"No threshold can be certified for an error rate of {limit:.0%}; the tightest bound is {least:.0%}."
    note = (
        f"{promise} The bounds come from {abstention['n_items']} held-out items and hold together with 95% "
        f"confidence. Platt-scaled, the probe has a Brier score of {calibrated['brier']:.3f} and an ECE of "
        f"{calibrated['ece']:.3f}."
    )
    columns: dict[str, Column] = {
        "answer at or above": ("threshold", ".2f"),
        "share answered": ("coverage", ".0%"),
        "error rate": ("error", ".0%"),
        "upper bound": ("bound", ".0%"),
    }
    return Table("Abstention", tabulate(abstention["thresholds"], columns), note)


def _sites(result: ControlsResult) -> Figure:
    figure, axes = panels(3, height=3.2)
    logistic = [site for site in result.sites if site.kind == "logistic"]
    for index, site in enumerate(logistic):
        panel, shade = axes[index // 3], (PROBE, ORANGE, GREEN)[index % 3]
        panel.plot(site.layers, site.auroc_by_layer, color=shade, label=site.position.replace("_", " "))
        panel.set(title=site.site, xlabel="layer")
    values = [value for site in logistic for value in site.auroc_by_layer]
    for panel in axes:
        reference_line(panel, 0.5)
        panel.set_ylim(min(0.48, *values), 0.02 + max(values))
    axes[0].set_ylabel("out-of-fold AUROC")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _learning_and_risk(result: ControlsResult) -> Figure:
    figure, (learning, risk) = panels(2, height=3.3)
    points = result.learning["points"]
    sizes = [point["n_training"] for point in points]
    lowest, highest = [point["lowest"] for point in points], [point["highest"] for point in points]
    learning.plot(sizes, [point["auroc"] for point in points], color=PROBE, marker="o")
    learning.fill_between(sizes, lowest, highest, color=PROBE, alpha=0.15, linewidth=0)
    learning.set(xscale="log", xlabel="training items", ylabel="out-of-fold AUROC")
    learning.set_xticks(sizes, map(str, sizes))
    learning.minorticks_off()
    for name in dict.fromkeys(row.forecast for row in result.risk_coverage):
        rows = [row for row in result.risk_coverage if row.forecast == name]
        risk.plot([row.coverage for row in rows], [row.risk for row in rows], color=COLOURS[name], label=label(name))
    risk.set(xlabel="share answered", ylabel="error rate among them", ylim=(0, 1))
    risk.legend(loc="upper left")
    return figure
