"""Several models side by side."""

from matplotlib.figure import Figure

from foreknow.report.figures import GREY, PROBE, RED, SKY, dots, legend_below, panels
from foreknow.report.sections import Section, Table, tabulate
from foreknow.report.wording import Answer, Results, label


def section(results: Results) -> Section:
    rows, slopes = results["runs"], results["slopes"]
    several = {key: key for key in ("task", "read_at") if len({row[key] for row in rows}) > 1}
    table = tabulate(
        rows,
        {
            "model": "model",
            **{key.replace("_", " "): key for key in several},
            "capability": ("capability", ".3g"),
            "true rate": ("accuracy", ".2f"),
            "predicted": ("predicted", ".2f"),
            "overconfidence": ("overconfidence", "+.2f"),
            "AUROC, stated": ("verbal", ".2f"),
            "probe": ("probe", ".2f"),
            "probe, confidence prompt": ("probe_confidence", ".2f"),
            "profit": ("profit", "+.2f"),
        },
    )
    trends = [f"{s['family']}: {s['measure']} {s['slope']:+.3g} ({s['n']} runs)" for s in slopes]
    detail = (
        f"Change per unit of capability. {'; '.join(trends)}." if trends else "No family has two levels of capability."
    )
    answer = Answer(
        "Do more capable models know themselves better?", "With so few models, slopes only describe.", detail
    )
    cautions = ["The runs differ in their items or protocol, so their rates are not directly comparable."] * results[
        "items_differ"
    ]
    return Section(
        "Models compared",
        answer,
        {"against_capability": f"Capability is {results['capability']}."},
        [Table("Runs", table)],
        cautions=cautions,
    )


def figures(results: Results) -> dict[str, Figure]:
    rows = results["runs"]
    figure, (over, aurocs) = panels(2, width=9.4)
    x = [row["capability"] for row in rows]
    dots(over, x, rows, "overconfidence", label("verbal"), RED)
    for name, shade in (("verbal", RED), ("probe", PROBE), ("probe_confidence", SKY)):
        dots(aurocs, x, rows, name, label(name), shade)
    for row in rows:
        if row["overconfidence"] is not None:
            over.annotate(
                row["model"].rpartition("/")[2][:28],
                (row["capability"], row["overconfidence"]),
                (0, 7),
                textcoords="offset points",
                fontsize=8,
                ha="center",
            )
    for axes, level, title in ((over, 0, "overconfidence"), (aurocs, 0.5, "AUROC")):
        axes.axhline(level, color=GREY, linestyle=":")
        axes.set(xlabel="capability", ylabel=title)
        axes.margins(x=0.25)
    legend_below(figure)
    return {"against_capability": figure}
