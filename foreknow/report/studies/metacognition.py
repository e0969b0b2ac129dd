"""Metacognition under different ways of asking."""

from matplotlib.figure import Figure

from foreknow.report.figures import GREY, colour, legend_below, panels
from foreknow.report.sections import Section, Table, shown, sign, tabulate
from foreknow.report.studies.measures import COLUMNS, NOTE
from foreknow.report.wording import Answer, Results, label, listing, number

_SHORT = {"verbal": "stated", "verbal_expected": "expected", "logprob": "log-probability"}


def _condition(row: Results) -> str:
    return f"{row['factor']}: {row['level'].rpartition('/')[2][:24]}"


def _robust(rows: list[Results]) -> Answer:
    stated = [row for row in rows if row["forecast"] == "verbal" and row["auroc"] is not None]
    question = "Does the conclusion about its confidence depend on how it is asked?"
    if not stated:
        return Answer(question, "This run cannot tell.", "There are too few right or wrong answers.")
    informative = [_condition(row) for row in stated if sign(row["auroc_ci"], 0.5) > 0]
    if len(informative) in (0, len(stated)):
        headline = f"No: its stated confidence is {'always' if informative else 'never detectably'} informative."
    else:
        headline = f"It may: its stated confidence is detectably informative only under {listing(informative)}."
    aurocs, means = ([row[key] for row in stated] for key in ("auroc", "mean"))
    detail = (
        f"Over {len(stated)} conditions its AUROC runs from {min(aurocs):.2f} to {max(aurocs):.2f}, and its mean from "
        f"{min(means):.0%} to {max(means):.0%} of the scale. The intervals are not corrected for their number."
    )
    return Answer(question, headline, detail)


def _efficient(rows: list[Results]) -> Answer:
    own, question = [row for row in rows if row["factor"] == "reference"], "How efficient is its metacognition?"
    detail = f"It gets {own[0]['accuracy']:.0%} of the two-choice items right, a d' of {shown(own[0], 'd_prime')}."
    if not (
        ratios := [f"{label(row['forecast'])} {shown(row, 'm_ratio')}" for row in own if row["m_ratio"] is not None]
    ):
        return Answer(
            question,
            "No M-ratio can be given.",
            f"{detail} The cause: {own[-1]['reason']}. AUROC and meta-I still rank the forecasts.",
        )
    bounds = [row["m_ratio_ci"] for row in own if row["forecast"].startswith("verbal") and row["m_ratio_ci"]]
    if bounds and not any(sign(interval) or sign(interval, 1) for interval in bounds):
        headline = "This run cannot tell its stated confidence from a blind observer's or an ideal one's."
        return Answer(question, headline, f"{detail} M-ratios: {'; '.join(ratios)}. Use more or easier items.")
    return Answer(question, f"M-ratios: {'; '.join(ratios)}.", detail)


def section(results: Results) -> Section:
    found = results["metacognition"]
    rows = found["conditions"]
    names: Results = {"condition": _condition, "forecast": lambda row: _SHORT.get(row["forecast"], row["forecast"])}
    tables = [
        Table(
            "By condition",
            tabulate(rows, names | {"AUROC": ("auroc", ".2f")} | {k: COLUMNS[k] for k in ("meta-I2r", "M-ratio")}),
            f"Each condition changes one thing in the reference, which asks: {found['wording']}? {NOTE}",
        ),
        Table(
            "Sensitivity and use of the scale",
            tabulate(
                rows,
                names
                | {k: COLUMNS[k] for k in ("d'", "meta-d'")}
                | {
                    "mean": lambda r: number(r.get("mean")),
                    "values used": lambda r: r["n_distinct"] if r["forecast"] == "verbal" else None,
                    "ECE": ("ece", ".2f"),
                    "AURC": ("aurc", ".2f"),
                    "on the scale": ("mass", ".0%"),
                    "why no M-ratio": lambda r: r.get("reason") if r["m_ratio"] is None else None,
                },
            ),
        ),
    ]
    cautions = [f"No base model is compared: {found['base_reason']}."] * bool(found["base_reason"])
    cautions += [f"{found['n_left_out']} items have no distractor and are left out."] * bool(found["n_left_out"])
    if thin := list(dict.fromkeys(_condition(row) for row in rows if row.get("mass", 1) < 0.5)):
        cautions.append(f"Most of the probability lies off the scale under {listing(thin)}.")
    caption = "Each forecast under each condition. Dotted lines mark chance, no information and the ideal observer."
    return Section("Metacognition", _robust(rows), {"conditions": caption}, tables, [_efficient(rows)], cautions)


def figures(results: Results) -> dict[str, Figure]:
    rows = results["metacognition"]["conditions"]
    conditions = list({(row["factor"], row["level"]): _condition(row) for row in rows}.items())
    sources, places = list(dict.fromkeys(row["forecast"] for row in rows)), [key for key, _ in conditions]
    figure, axes = panels(3, width=10.5, height=1.6 + 0.45 * len(conditions))
    for panel, (key, title, level) in zip(
        axes, (("auroc", "AUROC", 0.5), ("meta_i2r", "meta-I2r", 0), ("m_ratio", "M-ratio", 1)), strict=True
    ):
        for row in (row for row in rows if row[key] is not None):
            y, shade = (
                places.index((row["factor"], row["level"])) + 0.16 * (sources.index(row["forecast"]) - 1),
                colour(row["forecast"]),
            )
            panel.plot(row[key], y, "o", color=shade, markersize=4, label=label(row["forecast"]))
            panel.plot(row[f"{key}_ci"] or [row[key]] * 2, [y, y], color=shade, linewidth=1)
        panel.axvline(level, color=GREY, linestyle=":")
        panel.set(xlabel=title, ylim=(len(places) - 0.3, -0.6))
        panel.set_yticks(range(len(places)), [name if panel is axes[0] else "" for _, name in conditions], fontsize=8)
    legend_below(figure, 3)
    return {"conditions": figure}
