"""The neurofeedback test."""

from matplotlib.figure import Figure

from foreknow.report.figures import GREY, PROBE, dots, legend_below, panels
from foreknow.report.sections import Section, Table, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, listing, number


def _others(rows: list[Results], key: str, level: float) -> str:
    names = [row["direction"] for row in rows[1:] if sign(row[f"{key}_ci"], level) > 0]
    return f"Of the other directions, it does so for {listing(names) if names else 'none'}."


def section(results: Results) -> Section:
    found = results["neurofeedback"]
    rows = found["directions"]
    probe = rows[0]
    reports = "Not detectably."
    if sign(probe["auroc_ci"], 0.5) > 0:
        reports = "Yes." if sign(probe["over_text_ci"]) > 0 else "Yes, but no better than the examples' text allows."
    controls = "Not detectably."
    if sign(probe["d_ci"]) > 0:
        controls = (
            "Yes."
            if probe["d_ci"][0] > probe["d_others"]
            else "It moves it, but not clearly more than other directions."
        )
    answers = (
        Answer(
            "Can it report its projection on the probe direction?",
            reports,
            f"From {found['n_examples']} examples its AUROC is {shown(probe, 'auroc')}, and that of a "
            "classifier on their text "
            f"{number(probe['text_auroc'])}. {_others(rows, 'auroc', 0.5)}",
        ),
        Answer(
            "Can it control it?",
            controls,
            f"Between questions written for each label, Cohen's d is {shown(probe, 'd', '+.2f')}. "
            f"{_others(rows, 'd', 0)}",
        ),
    )
    table = tabulate(
        rows,
        {
            "direction": "direction",
            "report: AUROC": ("auroc", ".2f"),
            "accuracy": ("accuracy", ".0%"),
            "text: AUROC": ("text_auroc", ".2f"),
            "control: d": ("d", "+.2f"),
            "others: mean |d|": ("d_others", ".2f"),
            "copies": lambda r: f"{r['n_copied']} of {r['n_written']}",
        },
    )
    note = (
        f"At layer {found['layer']}, on {found['n_tested']} held-out items. Control here is through the "
        "text that it writes, "
        "which imitating the examples can achieve too; copies are replies that repeat one."
    )
    return Section(
        "Neurofeedback",
        answers[0],
        {"neurofeedback": "Report and control, by direction."},
        [Table("By direction", table, note)],
        answers[1:],
    )


def figures(results: Results) -> dict[str, Figure]:
    rows = results["neurofeedback"]["directions"]
    figure, (report, control) = panels(2, width=9.4)
    x = range(len(rows))
    for axes, key, rival, level, title in (
        (report, "auroc", "text_auroc", 0.5, "report: AUROC"),
        (control, "d", "d_others", 0, "control: Cohen's d"),
    ):
        dots(axes, x, rows, key, "the model", PROBE)
        dots(axes, x, rows, rival, "baseline: text, or the other directions", GREY, marker="x")
        axes.axhline(level, color=GREY, linestyle=":")
        axes.set_xticks(x, [row["direction"] for row in rows], rotation=35, ha="right")
        axes.set_ylabel(title)
    legend_below(figure)
    return {"neurofeedback": figure}
