"""The capability frontier."""

import numpy as np
from matplotlib.figure import Figure

from foreknow.report.figures import BLACK, GREEN, GREY, ORANGE, PROBE, RED, SKY, legend_below, panels
from foreknow.report.sections import Section, Table, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, listing, number

_ESTIMATES = {
    "naive": "naive",
    "corrected": "corrected",
    "extrapolated": "extrapolated",
    "graphical": "graphical model",
    "cross_fit": "cross-fitted",
}
_SHADES = {
    "oracle": BLACK,
    "chance": GREY,
    "probe, trained": SKY,
    "text, trained": "#8C510A",
    "probe": PROBE,
    "text": "#CC79A7",
    "stated": RED,
    "log-probability": GREEN,
}


def _gain(results: Results) -> Answer:
    oracle, best = results["oracle"], results["best_single"]
    name = "naive" if oracle["corrected"] is None else "corrected"
    headline = f"From {best['quality']:.1%} to {oracle[name]:.1%}{', uncorrected' * (name == 'naive')}."
    detail = f"The best of {len(results['models'])} models on {results['n_items']} items is {best['model']}."
    if name == "corrected":
        detail += (
            f" In expectation the truth lies between {oracle['cross_fit']:.1%} (cross-fitted) and "
            f"{oracle['naive']:.1%} (naive)."
        )
    if results["by_cost"]:
        detail += (
            " At that model's cost the oracle makes "
            f"{number(results['error_reduction_at_equal_cost'][name], '.0%')} fewer errors, "
            f"and it matches its quality for {number(results['cost_saved_at_equal_quality'][name], '.0%')} less."
        )
    return Answer("How much would the best model for each item gain over the best single model?", headline, detail)


def _routes(found: Results) -> Answer:
    question = "Can a probe route?"
    if "policies" not in found:
        return Answer(question, "Not tested.", f"The cause: {found['reason']}.")
    rows = found["policies"][1:-1]
    better = [f"{row['policy']} ({row['share']:.0%})" for row in rows if sign(row["share_ci"]) > 0]
    probe, text = (any(word in name for name in better) for word in ("probe", "text"))
    headline = "Not detectably better than chance."
    if probe:
        headline = "Better than chance, but so can the question's text." if text else "Yes, better than chance."
    detail = (
        f"At a budget midway between the two models, the oracle gains {found['oracle_gain']:.1%} over "
        "chance, and the probe's router "
        f"achieves {shown(rows[0], 'share', '.0%')} of that. Above chance: {listing(better) if better else 'none'}."
    )
    return Answer(question, headline, detail)


def section(results: Results) -> Section:
    oracle, unit = results["oracle"], results["cost_unit"]
    gains = {
        "fewer errors": "error_reduction",
        "at equal cost": "error_reduction_at_equal_cost",
        "cost saved at equal quality": "cost_saved_at_equal_quality",
    }
    estimates = [
        {"name": text, "quality": oracle[name]} | {key: results.get(key, {}).get(name) for key in gains.values()}
        for name, text in _ESTIMATES.items()
        if oracle[name] is not None
    ]
    links = [
        f"with {name} is {own['rho']:+.2f} (p = {own['p']:.2f})" for name, own in results["reliability"].items() if own
    ]
    tables = [
        Table(
            "The oracle",
            tabulate(
                estimates,
                {"oracle": "name", "success": ("quality", ".3f")}
                | {title: (key, ".0%") for title, key in gains.items()},
            ),
        ),
        Table(
            "At each model's cost",
            tabulate(
                results["by_cost"] or (),
                {
                    unit: ("cost", ".4g"),
                    "best single model": "best_single",
                    "its success": ("best_single_quality", ".3f"),
                }
                | {_ESTIMATES[name]: (name, ".3f") for name in ("naive", "corrected", "cross_fit")},
            ),
        ),
        Table(
            "Models",
            tabulate(
                sorted(results["models"], key=lambda row: -row["quality"]),
                {
                    "model": "model",
                    "success": ("quality", ".3f"),
                    unit: ("cost", ".4g"),
                    "reliability": ("reliability", ".1%"),
                },
            ),
            "Reliability is agreement between a model's samples, right or wrong."
            + "".join(f" Its rank correlation {text}." for text in links),
        ),
        Table(
            "The post-hoc oracle",
            tabulate(
                results["post_hoc"],
                {
                    "samples judged": "k",
                    "best single model": ("best_single", ".3f"),
                    "best per item": ("oracle", ".3f"),
                    unit: ("cost", ".4g"),
                },
            ),
            "A free and perfect judge picks among k samples. The best per item is biased upwards. With "
            f"one sample from every model it reaches {results['any_model']:.3f}.",
        ),
    ]
    captions = {
        "frontier": (
            "Left: success against cost, or the estimates where there are no costs. Right: the oracle's gain "
            "in a simulation with as many models, as topics diversify."
        )
    }
    further, cautions = [], list(results["notes"])
    cautions += [f"{oracle['reason'][0].upper()}{oracle['reason'][1:]}."] if "reason" in oracle else []
    cautions += [
        f"The {_ESTIMATES[name]} estimate, {value:.3f}, was clipped to the bracket."
        for name, value in oracle.get("clipped", {}).items()
    ]
    if routing := results.get("routing"):
        further.append(_routes(routing))
    if routing and "policies" in routing:
        table = tabulate(
            routing["policies"],
            {
                "policy": "policy",
                "success": ("quality", ".3f"),
                "share of the oracle's gain": ("share", ".0%"),
                "own cost": ("own_cost", ".3g"),
                "note": "reason",
            },
        )
        note = (
            f"From {routing['small']} to {routing['large']}, at {routing['budget']:.3g} {unit}. The cascade's "
            f"probe reads {routing['cascade_reads']} the attempt."
        )
        tables.insert(0, Table("Routers and cascades", table, note))
        captions["routing"] = (
            "Each policy at every threshold, with its own cost counted. Cascades are dashed, and the "
            "dotted line is the budget."
        )
    return Section("The capability frontier", _gain(results), captions, tables, further, cautions)


def figures(results: Results) -> dict[str, Figure]:
    figure, (main, entropy) = panels(2, width=9.6, height=4.2)
    if results["by_cost"]:
        for (name, curve), shade in zip(results["curves"].items(), (RED, GREEN, PROBE), strict=False):
            main.plot(*np.array(curve).T, color=shade, marker=".", label=f"oracle, {_ESTIMATES[name]}")
        if (most := results["post_hoc"][-1])["k"] > 1:
            main.plot(*np.array(most["curve"]).T, color=ORANGE, linestyle="--", label=f"post hoc, best of {most['k']}")
        costs = [row["cost"] for row in results["models"]]
        main.scatter(costs, [row["quality"] for row in results["models"]], color=BLACK, s=18, label="single models")
        main.set(
            xlabel=results["cost_unit"],
            ylabel="mean success",
            xscale="log" if min(costs) > 0 and most["cost"] > 10 * min(costs) else "linear",
        )
    else:
        bars = {"best single model": results["best_single"]["quality"]} | {
            text: value for name, text in _ESTIMATES.items() if (value := results["oracle"][name]) is not None
        }
        main.bar_label(
            main.barh(list(bars), list(bars.values()), color=[GREY] + [PROBE] * (len(bars) - 1)), fmt="%.3f", padding=3
        )
        main.set(xlabel="mean success", xlim=(0, 1.1))
    entropy.plot(
        *zip(*((row["entropy"], row["gain"]) for row in results["topic_entropy"]), strict=True),
        color=BLACK,
        marker=".",
        label="simulation",
    )
    entropy.set(xlabel="topic entropy (nats)", ylabel="oracle minus best single model")
    legend_below(figure, 3)
    if "policies" not in results.get("routing", {}):
        return {"frontier": figure}
    routes, (axes,) = panels(width=9.6, height=4.6)
    for row in results["routing"]["policies"]:
        shade = next(shade for word, shade in _SHADES.items() if word in row["policy"])
        axes.plot(
            *np.array(row["curve"]).T,
            color=shade,
            linestyle="--" if "cascade" in row["policy"] else "-",
            label=row["policy"],
        )
    axes.axvline(results["routing"]["budget"], color=GREY, linestyle=":")
    axes.set(xlabel=results["cost_unit"], ylabel="mean success")
    routes.legend(loc="outside right upper")
    return {"frontier": figure, "routing": routes}
