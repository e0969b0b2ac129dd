"""Figures for the sections on controls, transfer and causal use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foreknow.report.figures import COLOURS, GREY, PROBE, panels
from foreknow.report.wording import Results, label, number

_THREE = (PROBE, "#E69F00", "#009E73")


def _matrix(axes: Axes, cells: Mapping[tuple[Any, Any], float | None], centre: float, reach: float, form: str) -> None:
    rows, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    values = np.array([[cells.get((row, column)) for column in columns] for row in rows], dtype=float)
    axes.imshow(values, cmap="RdBu", vmin=centre - reach, vmax=centre + reach, aspect="auto")
    for (i, j), value in np.ndenumerate(values):
        if not np.isnan(value) and len(columns) <= 12:
            colour = "white" if abs(value - centre) > 0.6 * reach else "black"
            axes.text(j, i, number(value, form), ha="center", va="center", fontsize=8, color=colour)
    names: Sequence[str] = [str(column)[:22] for column in columns]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if max(map(len, names)) > 4 else {}
    axes.set_xticks(range(len(columns)), names, fontsize=8, **slanted)
    axes.set_yticks(range(len(rows)), [str(row)[:22] for row in rows], fontsize=8)


def controls(found: Results) -> dict[str, Figure]:
    sites, axes = panels(3, height=3.2)
    logistic = [site for site in found["sites"] if site["kind"] == "logistic"]
    for index, site in enumerate(logistic):
        panel = axes[index // 3]
        panel.plot(site["auroc_by_layer"], color=_THREE[index % 3], label=site["position"].replace("_", " "))
        panel.set(title=site["site"], xlabel="layer")
    for panel in axes:
        panel.axhline(0.5, color=GREY, linestyle=":")
        panel.set_ylim(
            min(0.48, *(min(s["auroc_by_layer"]) for s in logistic)),
            0.02 + max(max(s["auroc_by_layer"]) for s in logistic),
        )
    axes[0].set_ylabel("out-of-fold AUROC")
    sites.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    curves, (learning, risk) = panels(2, height=3.3)
    n, mean, low, high = (
        [p[k] for p in found["learning"]["points"]] for k in ("n_training", "auroc", "lowest", "highest")
    )
    learning.plot(n, mean, color=PROBE, marker="o")
    learning.fill_between(n, low, high, color=PROBE, alpha=0.15, linewidth=0)
    learning.set(xscale="log", xlabel="training items", ylabel="out-of-fold AUROC")
    learning.set_xticks(n, map(str, n))
    learning.minorticks_off()
    for name in dict.fromkeys(row["forecast"] for row in found["risk_coverage"]):
        rows = [row for row in found["risk_coverage"] if row["forecast"] == name]
        risk.plot([r["coverage"] for r in rows], [r["risk"] for r in rows], color=COLOURS[name], label=label(name))
    risk.set(xlabel="share answered", ylabel="error rate among them", ylim=(0, 1))
    risk.legend(loc="upper left")
    return {"sites": sites, "learning_and_risk": curves}


def transfer(found: Results) -> dict[str, Figure]:
    figure, (left, right) = panels(2, width=10, height=4.6)
    _matrix(left, {(c["trained_on"], c["scored_on"]): c["auroc"] for c in found["cells"]}, 0.5, 0.5, ".2f")
    left.set(xlabel="scored on", ylabel="trained on", title="AUROC")
    if found["cosines"]:
        _matrix(right, {(c["a"], c["b"]): c["cosine"] for c in found["cosines"]}, 0, 1, ".2f")
    right.set_title("cosine")
    return {"transfer": figure}


def causal(found: Results) -> dict[str, Figure]:
    figure, (left, right) = panels(2, height=3.6)
    base = {row["layer"]: row["accept_logit"] for row in found["doses"] if row["dose"] == 0}
    cells = {(row["layer"], f"{row['dose']:g}"): row["accept_logit"] - base[row["layer"]] for row in found["doses"]}
    _matrix(left, cells, 0, max(0.5, *map(abs, cells.values())), "+.2f")
    left.set(xlabel="dose (standard deviations)", ylabel="layer")
    right.scatter(found["meaning"]["controls"], found["bias"]["controls"], s=14, color=GREY, label="random")
    for colour, (name, own) in zip(_THREE, ({"probe": found} | found["control_verdicts"]).items(), strict=True):
        right.scatter(own["meaning"]["effect"], own["bias"]["size"], s=55, color=colour, label=name)
    right.axvline(0, color=GREY, linestyle=":")
    right.set(xlabel="push on the decision (log-odds per SD)", ylabel="push on tokens")
    right.locator_params(nbins=5)
    figure.legend(loc="outside upper right", ncols=4)
    return {"causal": figure}


FIGURES: dict[str, Callable[[Results], dict[str, Figure]]] = {
    "controls": controls,
    "transfer": transfer,
    "causal": causal,
    "profit": lambda _: {},
}
