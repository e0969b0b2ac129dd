"""Sequential contracts."""

from matplotlib.figure import Figure

from foreknow.report.figures import BLACK, GREEN, GREY, PROBE, RED, band, colour, legend_below, panels
from foreknow.report.sections import Section, Table, of_forecast, shown, sign, tabulate
from foreknow.report.studies.confidence import attempt_cautions
from foreknow.report.wording import Answer, Results, label, listing, number

_MEASURES = {
    "verbal": "what it says",
    "probe": "what it represents",
    "accepted": "what it accepts",
    "profit": "what it earns",
}
_STEERED = {"stated": "stated confidence", "accepted": "acceptance", "profit": "profit"}


def _learning(found: Results) -> Answer:
    first, last = found["positions"][0], found["positions"][-1]
    change = next(row for row in found["experience"] if row["measure"] == "profit")
    detail = (
        f"From contract 1 to 9, profit per offer goes from {shown(first, 'profit', '+.2f')} to "
        f"{shown(last, 'profit', '+.2f')}, where perfect foresight earns {found['reward'] / 2:+.2f}, and acceptance "
        f"from {first['acceptance']:.0%} to {last['acceptance']:.0%}."
    )
    headline = ("Not detectably.", "Yes.", "No: it earns less.")[sign(change["change_ci"])]
    return Answer("Does it earn more with experience?", headline, detail)


def _inside(found: Results) -> Answer:
    rows = [row for row in found["experience"] if row["measure"] != "profit"]
    moved = [_MEASURES[row["measure"]] for row in rows if sign(row["after_loss_ci"])]
    question = "What does a loss change?"
    if rows[0]["after_loss"] is None:
        return Answer(question, "This run cannot tell.", f"There were {rows[0]['reason']}.")
    effects = "; ".join(f"{_MEASURES[row['measure']]} {shown(row, 'after_loss', '+.3f')}" for row in rows)
    headline = f"{listing(moved).capitalize()}." if moved else "Nothing detectable."
    return Answer(question, headline, f"At the next offer, after a loss against after a win: {effects}.")


def _rational(fit: Results) -> Answer:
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


def _steered(steering: Results) -> Answer:
    question, effects = "Does steering along the probe change the sequences?", steering["effects"]
    if not effects:
        return Answer(question, "This run cannot tell.", "Too few sequences were completed under every dose.")
    beyond = [_STEERED[name] for name, effect in effects.items() if effect["exceeds_controls"]]
    slopes = "; ".join(f"{_STEERED[n]} {shown(e, 'effect', '+.4f')} (p = {e['p']:.2f})" for n, e in effects.items())
    detail = f"Per standard deviation, on {steering['n_complete']} sequences: {slopes}."
    if len(effects["stated"]["controls"]) < 19:
        return Answer(question, "There are too few controls for a test.", f"{detail} p = 0.05 needs 19 controls.")
    return Answer(question, f"Yes: {listing(beyond)}." if beyond else "No more than random directions do.", detail)


def section(results: Results) -> Section:
    found = results["contracts"]
    cautions = [f"{n} of {found['n_sequences']} sequences were dropped: {why}." for why, n in found["dropped"].items()]
    cautions += attempt_cautions(results) + [f"No probe: {found[k]}." for k in ("probe_reason",) if k in found]
    if "positions" not in found:
        answer = Answer(
            "Does it earn more with experience?", "This run cannot tell.", f"{found['reason'].capitalize()}."
        )
        return Section("Sequential contracts", answer, {}, [], cautions=cautions)
    positions, fit, steering = found["positions"], found["utility"], found.get("steering")

    tables = [
        Table(
            "By position",
            tabulate(
                positions,
                {
                    "contract": "position",
                    "overconfidence": of_forecast("verbal", "overconfidence", "+.2f"),
                    "AUROC, stated": of_forecast("verbal", "auroc"),
                    "AUROC, probe": of_forecast("probe", "auroc"),
                    "accepted": lambda row: number(row["acceptance"], ".0%"),
                    "profit": ("profit", "+.2f"),
                },
            ),
            "Half of the offers at each position are solvable. The probe is one for all positions, "
            "trained on other items.",
        ),
        Table(
            "Forecasting and deciding",
            tabulate(
                positions,
                {
                    "contract": "position",
                    "follows stated": ("follows_stated", ".0%"),
                    "profit, direct threshold": ("profit_direct", "+.2f"),
                    "profit, best threshold": ("profit_optimal", "+.2f"),
                    "mean probe": of_forecast("probe", "mean"),
                    "AUROC, probe trained there": of_forecast("probe_own", "auroc"),
                },
            ),
            "A decision follows when it accepts exactly above break-even. The best threshold is chosen in-sample.",
        ),
        Table(
            "Experience",
            tabulate(
                found["experience"],
                {
                    "measure": lambda row: _MEASURES[row["measure"]],
                    "contract 9 minus 1": ("change", "+.3f"),
                    "after a loss minus after a win": ("after_loss", "+.3f"),
                },
            ),
            "The intervals treat sequences as independent, given the items that they were dealt from.",
        ),
    ]
    captions = {"by_position": "Each measure over the nine contracts."}
    further = [_inside(found)]
    if fit:
        further.append(_rational(fit))
        utility = {point["wealth"]: point["utility"] for point in fit["curve"]}
        tables.append(
            Table(
                "Utility",
                tabulate(
                    fit["by_wealth"],
                    {
                        "profit so far": "wealth",
                        "decisions": "n",
                        "threshold": ("threshold", ".2f"),
                        "explained": ("explained", ".0%"),
                        "utility": lambda row: number(utility.get(row["wealth"])),
                        "why undefined": "reason",
                    },
                ),
                "u(0) = 0 and u(1) = 1.",
            )
        )
    if steering:
        further.append(_steered(steering))
        captions["steered"] = "The same sequences under the probe's direction (colours) and random ones (grey)."
    return Section("Sequential contracts", _learning(found), captions, tables, further, cautions)


def figures(results: Results) -> dict[str, Figure]:
    found = results["contracts"]
    if "positions" not in found:
        return {}
    rows, x = found["positions"], range(1, 10)
    figure, (aurocs, rates, profits) = panels(3, width=10, height=3.8)
    for name in rows[0]["forecasts"]:
        own = [row["forecasts"][name] for row in rows]
        band(aurocs, x, own, "auroc", label(name), colour(name))
        if name != "probe_own":
            band(rates, x, own, "mean", label(name), colour(name))
    band(rates, x, rows, "acceptance", "its decisions", BLACK)
    band(profits, x, rows, "profit", "its decisions", BLACK)
    band(profits, x, rows, "profit_direct", "direct threshold", GREEN, linestyle="--")
    band(profits, x, rows, "profit_optimal", "best threshold", GREEN, linestyle=":")
    for axes, level, title in (
        (aurocs, 0.5, "AUROC"),
        (rates, 0.5, "predicted or accepted"),
        (profits, 0, "profit per offer"),
    ):
        axes.axhline(level, color=GREY, linestyle=":")
        axes.set(xlabel="contract", ylabel=title, xticks=x)
    legend_below(figure, 3)
    return {"by_position": figure} | ({"steered": _steering(found["steering"])} if "steering" in found else {})


def _steering(steering: Results) -> Figure:
    figure, axes = panels(3, width=10, height=3.4)
    for panel, (key, title) in zip(axes, _STEERED.items(), strict=True):
        for row in reversed([row for row in steering["conditions"] if row["n"]]):
            shade = PROBE if row["dose"] > 0 else RED if row["dose"] else BLACK
            own = {"color": shade, "label": f"dose {row['dose']:+g}"}
            style: Results = own if row["direction"] == "probe" else {"color": GREY, "linewidth": 0.6}
            panel.plot(range(1, 10), row[f"{key}_by_position"], **style)
        panel.set(xlabel="contract", ylabel=title, xticks=range(1, 10))
    legend_below(figure, 5)
    return figure
