"""Knowing what it knows, beside the success direction."""

from matplotlib.figure import Figure

from foreknow.report.figures import GREEN, GREY, PROBE, legend_below, panels
from foreknow.report.sections import Section, Table, of_forecast, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, p_value

_SAME, _OTHER = 0.8, 0.5


def _same(found: Results) -> Answer:
    forecasts, cosine = found["forecasts"], found["corrected_cosine"]
    if sign(forecasts["probe"]["auroc_ci"], 0.5) <= 0:
        headline = "No such direction was found."
    elif cosine is None:
        headline = f"This run cannot tell: {found['reason']}."
    else:
        headline = "The same one." if cosine >= _SAME else "Another one." if cosine <= _OTHER else "They overlap."
    detail = (
        f"Its own probe has an AUROC of {shown(forecasts['probe'], 'auroc')}, the success direction "
        f"{shown(forecasts['success direction'], 'auroc')} and the text {shown(forecasts['text'], 'auroc')}. Corrected "
        f"for noise, the directions' cosine is {shown(found, 'corrected_cosine', '+.2f')}."
    )
    return Answer(f"Is '{found['contrast']}' the success direction, or another one?", headline, detail)


def _steers(found: Results) -> Answer:
    own = found["steering"][0]
    detail = (
        f"Unsteered, it passes on {found['abstains_on_known']:.0%} of the questions with an answer and "
        f"{found['abstains_on_unknown']:.0%} of the others. The log-odds of passing change by "
        f"{shown(own, 'effect', '+.3f')} per "
        f"standard deviation (p = {own['p']:.3f}), and the share from {own['abstention'][0]:.0%} to "
        f"{own['abstention'][-1]:.0%}."
    )
    headline = "No more than random directions do."
    if own["exceeds_controls"]:
        headline = "Yes." if own["effect"] < 0 else "Yes, but the wrong way round."
    elif len(own["controls"]) < 19:
        headline = "There are too few controls for a test."
    return Answer(f"Does steering '{found['contrast']}' change abstention?", headline, detail)


def section(results: Results) -> Section:
    found = results["familiarity"]
    rows = found["contrasts"]
    first, *further = (answer(row) for row in rows for answer in (_same, _steers))
    steering = [{"contrast": row["contrast"]} | own for row in rows for own in row["steering"]]
    tables = [
        Table(
            "AUROC for having an answer",
            tabulate(
                rows, {"contrast": "contrast"} | {name: of_forecast(name, "auroc") for name in rows[0]["forecasts"]}
            ),
        ),
        Table(
            f"The directions at layer {found['layer']}",
            tabulate(
                rows,
                {
                    "contrast": "contrast",
                    "cosine of the probes": ("cosine", "+.2f"),
                    "cosine of the means": ("cosine_of_halves", "+.2f"),
                    "its reliability": ("reliability", ".2f"),
                    "that of success": ("reliability_success", ".2f"),
                    "corrected": ("corrected_cosine", "+.2f"),
                    "AUROC for success": lambda row: shown(row["predicts_success"], "auroc"),
                },
            ),
            f"The success probe's own AUROC is {found['success_auroc']:.2f}. A reliability is the cosine "
            "between halves of the items.",
        ),
        Table(
            "Steering",
            tabulate(
                steering,
                {
                    "contrast": "contrast",
                    "direction": "direction",
                    "log-odds of passing per SD": ("effect", "+.3f"),
                    "p": lambda row: p_value(row["p"]),
                },
            ),
            "On held-out questions, with every direction at the same norm.",
        ),
    ]
    cautions = ["Answerable against unanswerable questions needs --selfaware."] * (len(rows) == 1)
    caption = "The log-odds of replying Pass. A positive dose points towards knowing; grey lines are random directions."
    return Section("I know, or I do not", first, {"abstention": caption}, tables, further, cautions)


def figures(results: Results) -> dict[str, Figure]:
    found = results["familiarity"]
    figure, axes = panels(len(found["contrasts"]), height=3.8)
    for panel, row in zip(axes, found["contrasts"], strict=True):
        for values in row["random_log_odds"]:
            panel.plot(found["doses"], values, color=GREY, linewidth=0.6)
        for own, shade in zip(row["steering"], (GREEN, PROBE), strict=True):
            panel.plot(found["doses"], own["log_odds"], color=shade, marker="o", label=f"{own['direction']} direction")
        panel.set(title=row["contrast"], xlabel="dose (standard deviations)", ylabel="log-odds of passing")
    legend_below(figure)
    return {"abstention": figure}
