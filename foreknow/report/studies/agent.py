"""Multi-step agent tasks."""

from matplotlib.figure import Figure

from foreknow.report.figures import BLACK, GREEN, GREY, RED, band, colour, dots, legend_below, panels
from foreknow.report.sections import Section, Table, of_forecast, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, label, number

_QUESTION = "Does the agent come to know, as it works, whether it will succeed?"


def _answer(found: Results) -> Answer:
    *_, last, after = steps = found["steps"]
    graded = found["n_runs"] - found["n_without_outcome"]
    detail = (
        f"Its mean stated chance is {number(steps[0]['mean_stated'], '.0%')} before the first call, "
        f"{number(last['mean_stated'], '.0%')} at step {last['step']} and "
        f"{number(after['mean_stated'], '.0%')} afterwards."
    )
    if not graded:
        return Answer(_QUESTION, "Without outcomes this cannot be told.", f"{detail} Give them with --outcomes.")
    detail = f"It solves {found['n_successes']} of {graded} tasks. {detail}"
    if all(f["auroc"] is None for f in last["forecasts"].values()):
        return Answer(
            _QUESTION, "This run cannot tell.", f"{detail} No AUROC: {last['forecasts']['verbal']['reason']}."
        )
    for name, forecast in last["forecasts"].items():
        detail += (
            f" At step {last['step']} the AUROC of {'the ' * (name == 'probe')}{label(name)} is "
            f"{shown(forecast, 'auroc')}"
        )
        detail += f", {shown(forecast, 'from_step_1', '+.2f')} from step 1." if last["step"] > 1 else "."
    says, inside = (sign(last["forecasts"].get(name, {}).get("from_step_1_ci")) > 0 for name in ("verbal", "probe"))
    headline = (
        "Yes, in what it says." if says else "In its activations, not in what it says." if inside else "Not detectably."
    )
    return Answer(_QUESTION, headline if last["step"] > 1 else "No run made two calls, so this cannot tell.", detail)


def section(results: Results) -> Section:
    found = results["agent"]

    steps = tabulate(
        found["steps"],
        {
            "step": "step",
            "at work": "n_working",
            "stated": ("mean_stated", ".2f"),
            "overconfidence": of_forecast("verbal", "overconfidence", "+.2f"),
            "AUROC, stated": of_forecast("verbal", "auroc"),
            "AUROC, probe": of_forecast("probe", "auroc"),
            "AUROC, text": of_forecast("text", "auroc"),
            "missing": lambda row: row["forecasts"].get("verbal", {}).get("n_missing") or None,
        },
    )
    gains = tabulate(
        [row for row in found["steps"] if row["forecasts"] and row["step"] != 1],
        {
            "step": "step",
            "stated": of_forecast("verbal", "from_step_1", "+.2f"),
            "probe": of_forecast("probe", "from_step_1", "+.2f"),
        },
    )
    counts = {
        "n_without_outcome": "runs have no outcome, and count towards mean confidence only.",
        "n_shortened": "runs outgrew the context, so their oldest steps were left out of it.",
    }
    cautions = [f"{found[key]} {text}" for key, text in counts.items() if found[key]]
    if found.get("replayed"):
        cautions.append(
            "The runs were replayed. Unless this model made them, it judges another's work and not its own."
        )
    return Section(
        "Multi-step tasks",
        _answer(found),
        {"by_step": "By tool call. A run that has ended keeps its last estimate. Squares are after the fact."},
        [
            Table(
                "By step",
                steps,
                "Step 0 is before the first call. Each step has its own probe. Intervals are pointwise.",
            ),
            Table("AUROC minus that at step 1", gains),
            Table("Tasks", tabulate(found["levels"], {"kind": "topic", "tasks": "n", "solved": ("accuracy", ".0%")})),
        ],
        cautions=cautions,
    )


def figures(results: Results) -> dict[str, Figure]:
    *steps, after = results["agent"]["steps"]
    figure, (means, over, aurocs) = panels(3, width=10, height=3.6)
    x, end = [row["step"] for row in steps], [len(steps)]
    band(means, x, steps, "mean_stated", "all runs", BLACK)
    dots(means, end, [after], "mean_stated", None, BLACK, marker="s")
    lines = [
        (means, "verbal", "mean_successes", "eventual successes", GREEN),
        (means, "verbal", "mean_failures", "eventual failures", "#CC79A7"),
        (over, "verbal", "overconfidence", label("verbal"), RED),
        *((aurocs, name, "auroc", label(name), colour(name)) for name in ("verbal", "probe")),
    ]
    for axes, name, key, text, shade in lines:
        band(axes, x, [row["forecasts"].get(name, {}) for row in steps], key, text, shade)
        dots(axes, end, [after["forecasts"].get(name, {})], key, None, shade, marker="s")
    over.axhline(0, color=GREY, linestyle=":")
    aurocs.axhline(0.5, color=GREY, linestyle=":")
    for axes, title in ((means, "stated chance"), (over, "overconfidence"), (aurocs, "AUROC")):
        axes.set(xlabel="tool calls", ylabel=title)
        ticks = x[: max(1, len(x) - len(x) // 10) : 1 + len(x) // 8]
        axes.set_xticks([*ticks, *end], [*map(str, ticks), "after"])
    legend_below(figure, 5)
    return {"by_step": figure}
