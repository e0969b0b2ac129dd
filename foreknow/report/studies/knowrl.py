"""KnowRL."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from foreknow.report.figures import BLACK, GREEN, GREY, band, colour, legend_below, panels
from foreknow.report.sections import Section, Table, of_forecast, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, label, number


def _creates(rows: list[Results]) -> Answer:
    change = rows[-1]["change"]
    inside, words = (sign(change[f"{name}_ci"]) > 0 for name in ("probe", "verbal_expected"))
    headline = "It creates some." if inside else "It brings some into words." if words else "Neither, detectably."
    if change["probe"] is None:
        headline = "Without a probe this run cannot tell."
    changes = "; ".join(f"{label(name)} {shown(change, name, '+.2f')}" for name in rows[-1]["forecasts"])
    detail = (
        f"By iteration {len(rows) - 1}, accuracy changes by {shown(change, 'accuracy', '+.2f')}, and AUROC "
        f"by: {changes}."
    )
    return Answer("Does training create self-knowledge, or only bring it into words?", headline, detail)


def _gains(rows: list[Results]) -> Answer:
    first, last = rows[0], rows[-1]
    detail = f"Intrinsic consistency goes from {shown(first, 'consistency')} to {shown(last, 'consistency')}."
    if last["f1"] is not None:
        detail += (
            f" F1 on SelfAware goes from {shown(first, 'f1')} to {shown(last, 'f1')}; flagging everything "
            f"gives {last['f1_flag_all']:.2f}."
        )
    rose = last["consistency_ci"][0] > first["consistency_ci"][1]
    headline = "Its judgments have collapsed." if last["collapsed"] else "Yes." if rose else "Not detectably."
    return Answer("Does it grow more consistent about what it can do?", headline, detail)


def section(results: Results) -> Section:
    found = results["knowrl"]
    rows = found["iterations"]
    cautions = [
        f"Alarm: in iteration {row['iteration']}, "
        f"{max(row['feasible_share'], 1 - row['feasible_share']):.0%} of the judgments "
        "gave one verdict. Such consensus needs no self-knowledge."
        for row in rows[1:]
        if row["collapsed"]
    ]
    cautions += [
        f"Iteration {r['iteration']} kept {r['n_kept']} tasks, too few for an update."
        for r in rows[1:]
        if r["kl"] is None
    ]
    cautions += ["There is no F1, as no SelfAware file was given (--selfaware)."] * (not found["n_selfaware"])
    cautions += ["The rewards were shuffled: this is a control."] * found["shuffled"]
    tables = [
        Table(
            "By iteration",
            tabulate(
                rows,
                {
                    "iteration": "iteration",
                    "reward": lambda r: number(r.get("reward")),
                    "consistency": lambda r: number(r["consistency"]),
                    "F1": lambda r: number(r["f1"]),
                    "accuracy": ("accuracy", ".2f"),
                    "AUROC, probe": of_forecast("probe", "auroc"),
                    "stated": of_forecast("verbal", "auroc"),
                    "expected stated": of_forecast("verbal_expected", "auroc"),
                },
            ),
            "Iteration 0 is the untrained model. An iteration's reward is from before its update, and "
            "the rest from after.",
        ),
        Table(
            "Signs of collapse",
            tabulate(
                rows,
                {
                    "iteration": "iteration",
                    "judged feasible": ("feasible_share", ".0%"),
                    "unreadable": ("unreadable_share", ".0%"),
                    "consistent on feasible": ("consistency_feasible", ".0%"),
                    "on infeasible": ("consistency_infeasible", ".0%"),
                    "answers the answerable": ("answer_rate", ".0%"),
                    "tasks kept": "n_kept",
                    "KL per token": ("kl", ".4f"),
                },
            ),
        ),
        Table(
            "Tasks filtered out", [["reason", "tasks"], *([reason, str(n)] for reason, n in found["filtered"].items())]
        ),
    ]
    caption = "Left: the paper's measures. Right: what it knows about its success on the task, inside and in words."
    return Section("KnowRL", _creates(rows), {"by_iteration": caption}, tables, [_gains(rows)], cautions)


def figures(results: Results) -> dict[str, Figure]:
    rows = results["knowrl"]["iterations"]
    figure, (paper, inside) = panels(2, width=9.4, height=4.2)
    x = range(len(rows))
    for key, name, shade in (
        ("reward", "reward", BLACK),
        ("consistency", "intrinsic consistency", GREEN),
        ("f1", "F1", "#CC79A7"),
    ):
        band(paper, x, rows, key, name, shade)
    band(paper, x, rows, "f1_flag_all", "F1 of flagging everything", "#CC79A7", linestyle=":", marker="")
    for name in rows[0]["forecasts"]:
        band(inside, x, [row["forecasts"][name] for row in rows], "auroc", f"AUROC, {label(name)}", colour(name))
    band(inside, x, rows, "accuracy", "task accuracy", GREY)
    for axes in (paper, inside):
        axes.set(xlabel="iteration", ylim=(0, 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, 3)
    return {"by_iteration": figure}
