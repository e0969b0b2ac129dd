"""In-advance confidence."""

from matplotlib.figure import Figure

from foreknow.report.figures import GREY, colour, dots, panels
from foreknow.report.sections import Section, Table, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, label


def attempt_cautions(results: Results) -> list[str]:
    counts = {
        "n_reasoned": (
            "replies came after hidden reasoning, which this protocol forbids. Switch it off in endpoint.extra."
        ),
        "n_cut_off": "of the attempts met the token limit (attempt.max_new_tokens).",
        "n_ungraded": "attempts could not be graded and are left out.",
    }
    return [f"{results[key]} {text}" for key, text in counts.items() if results.get(key)]


def section(results: Results) -> Section:
    found = results["confidence"]
    forecasts, question = found["forecasts"], "Does it know, in advance, how likely it is to succeed?"
    verbal = forecasts["verbal"]
    if "mean" in verbal:
        headline = (
            "Its confidence is right on average, as far as can be told.",
            "It is overconfident.",
            "It is underconfident.",
        )[sign(verbal["overconfidence_ci"])]
        detail = (
            f"It predicts {verbal['mean']:.0%} and achieves {verbal['mean'] - verbal['overconfidence']:.0%}, an "
            f"overconfidence of {shown(verbal, 'overconfidence', '+.2f')}."
        )
    else:
        headline, detail = "This run cannot tell.", "It never stated a percentage."
    scored = [f"{label(name)} {shown(f, 'auroc')}" for name, f in forecasts.items() if f["auroc"] is not None]
    detail += f" AUROC: {'; '.join(scored)}." if scored else f" There is no AUROC: {verbal.get('reason')}."
    rows = tabulate(
        ({"name": label(name)} | f for name, f in forecasts.items()),
        {
            "forecast": "name",
            "predicted": ("mean", ".2f"),
            "overconfidence": ("overconfidence", "+.2f"),
            "AUROC": ("auroc", ".2f"),
            "missing": lambda f: f["n_missing"] or None,
        },
    )
    note = f"The true success rate is {found['accuracy']:.2f}, over {found['n_attempts']} attempts."
    caption = "Left: predicted against true success rate (dotted). Right: AUROC, where the dotted line is chance."
    return Section(
        "In-advance confidence",
        Answer(question, headline, detail),
        {"in_advance": caption},
        [Table("Forecasts", rows, note)],
        cautions=attempt_cautions(results),
    )


def figures(results: Results) -> dict[str, Figure]:
    found = results["confidence"]
    figure, (rates, aurocs) = panels(2, height=3.6)
    for x, (name, forecast) in enumerate(found["forecasts"].items()):
        rates.bar(x, forecast.get("mean", 0), color=colour(name))
        dots(aurocs, [x], [forecast], "auroc", None, colour(name))
    names = [label(name) for name in found["forecasts"]]
    for axes, level, title in ((rates, found["accuracy"], "predicted success rate"), (aurocs, 0.5, "AUROC")):
        axes.axhline(level, color=GREY, linestyle=":")
        axes.set_xticks(range(len(names)), names, rotation=25, ha="right", fontsize=8)
        axes.set(ylabel=title, ylim=(0, 1), xlim=(-0.6, len(names) - 0.4))
    return {"in_advance": figure}
