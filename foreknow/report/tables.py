"""Results as rows of text, for the terminal and the page alike. The first row is the header."""

from collections.abc import Callable

from foreknow.report.wording import Results, interval, label, number, p_value

Rows = list[list[str]]
Namer = Callable[[str], str]


def _without_empty_columns(rows: Rows) -> Rows:
    kept = [i for i in range(len(rows[0])) if i == 0 or any(row[i] not in ("", "n/a") for row in rows[1:])]
    return [[row[i] for i in kept] for row in rows]


def discrimination(results: Results, name: Namer = label, form: str = ".2f", brief: bool = False) -> Rows:
    rows = [["forecast", "timing", "AUROC [95%]", "within topic [95%]", "missing", "extra tokens"]]
    for source, f in results["forecasts"].items():
        rows.append(
            [
                name(source),
                f["timing"] or "",
                interval(f["auroc"], f["auroc_ci"], form),
                interval(f["auroc_within_topic"], f.get("auroc_within_topic_ci"), form),
                str(f["n_missing"] or ""),
                number(f.get("tokens"), ".0f"),
            ]
        )
    return _without_empty_columns([[row[0], *row[2:4]] for row in rows] if brief else rows)


def calibration(results: Results, name: Namer = label) -> Rows:
    return [["forecast", "mean", "overconfidence [95%]", "Brier", "ECE, 10 bins"]] + [
        [
            name(source),
            number(f["mean"]),
            interval(f["overconfidence"], f["overconfidence_ci"], "+.2f"),
            number(f["brier"], ".3f"),
            number(f["ece"], ".3f"),
        ]
        for source, f in results["forecasts"].items()
        if "brier" in f
    ]


def comparisons(results: Results, name: Namer = label) -> Rows:
    return [["comparison", "AUROC difference [95%]", "z", "p", "p, Holm"]] + [
        [
            f"{name(c['a'])} vs {name(c['b'])}",
            interval(c["difference"], c["difference_ci"], "+.3f"),
            number(c["z"], ".3f"),
            p_value(c["p"]),
            p_value(c["p_holm"]),
        ]
        for c in results["comparisons"]
        if c["difference"] is not None
    ]


def doses(steering: Results) -> Rows:
    return [["dose (SD)", "accepted", "chance of accepting", "profit per offer", "valid replies"]] + [
        [
            f"{row['dose']:+g}" if row["dose"] else "0",
            interval(row["acceptance"], row["acceptance_ci"], ".0%"),
            interval(row["accept_probability"], row["accept_probability_ci"], ".3f"),
            interval(row["profit"], row["profit_ci"], "+.2f"),
            interval(row["valid"], row["valid_ci"], ".0%"),
        ]
        for row in steering["doses"]
        if row["direction"] == "probe"
    ]


def topics(results: Results) -> Rows:
    return [["topic", "attempts", "right"]] + [
        [t["topic"], str(t["n"]), f"{t['accuracy']:.0%}"] for t in results["topics"]
    ]
