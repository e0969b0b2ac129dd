"""The report's sections on controls, transfer, causal use and profit: an answer, then its tables."""

from collections.abc import Callable
from statistics import median

from foreknow.report import tables
from foreknow.report.sections import Section, Table, above
from foreknow.report.wording import Answer, Results, interval, listing, number, p_value


def controls(found: Results) -> Section:
    over_control, over_logprob = found["added"]
    best = listing(list(dict.fromkeys(found["best_control_by_fold"])))
    learning, abstention, calibrated = found["learning"], found["abstention"], found["calibrated"]
    gains = [interval(row["difference"], row["difference_ci"], "+.3f") for row in found["added"]]
    detail = f"It adds {gains[0]} AUROC to the best control ({best}), and {gains[1]} to the log-probabilities. "
    if not above(found["forecasts"]["probe"]["auroc_ci"], 0.5):
        detail += "The probe itself is not detectably above chance, so try more items."
    elif learning["enough"]:
        detail += f"About {learning['enough']} training items come within {learning['within']} of its full AUROC."
    else:
        detail += "Its learning curve is still rising, so more items would help."
    headline = (
        "It reads more than the controls do."
        if above(over_control["difference_ci"])
        else "It adds nothing detectable to the controls."
    )
    chosen, tightest = abstention["chosen"], min(row["bound"] for row in abstention["thresholds"])
    promise = (
        f"Answering at or above {chosen['threshold']:.2f} keeps the error rate under {abstention['max_error']:.0%}."
        if chosen
        else f"No threshold can be certified for an error rate of {abstention['max_error']:.0%}; the "
        f"tightest bound is {tightest:.0%}."
    )
    kinds = list(dict.fromkeys(site["kind"] for site in found["sites"]))
    sites: dict[tuple[str, str], list[str]] = {}
    for site in found["sites"]:
        sites.setdefault((site["site"], site["position"].replace("_", " ")), []).append(number(site["auroc"]))
    return Section(
        "What the probe reads",
        Answer("Does the probe read more than how hard the question looks?", headline, detail),
        {
            "sites": "A logistic probe's AUROC by layer, at each site and position.",
            "learning_and_risk": (
                "Left: AUROC by training size, with the range over five draws. Right: the error rate when "
                "only the most confident share of items is answered."
            ),
        },
        [
            Table(
                "Controls, on the probe's own folds",
                tables.discrimination(found, str, brief=True),
                f"The other model is {found['settings']['other_model']}. The best control and the best site "
                "are chosen inside the folds. "
                f"With shuffled labels the whole sweep gives {listing([number(v) for v in found['shuffled']])}.",
            ),
            Table(
                "What the probe adds",
                [["over", "without it", "with it", "gain [95%]", "p"]]
                + [
                    [row["over"], number(row["auroc_without"]), number(row["auroc_with"]), gain, p_value(row["p"])]
                    for row, gain in zip((over_control, over_logprob), gains, strict=True)
                ],
            ),
            Table(
                "Sites, positions and kinds of probe",
                [["site", "position", *kinds], *([*key, *values] for key, values in sites.items())],
                "Each cell chooses its layer inside the folds. The largest of these cells is flattered by "
                "chance; `any site` above is not.",
            ),
            Table(
                "Abstention",
                [["answer at or above", "share answered", "error rate", "upper bound"]]
                + [
                    [
                        number(r["threshold"]),
                        number(r["coverage"], ".0%"),
                        number(r["error"], ".0%"),
                        number(r["bound"], ".0%"),
                    ]
                    for r in abstention["thresholds"]
                ],
                f"{promise} The bounds come from {abstention['n_items']} held-out items and hold together "
                "with 95% confidence. "
                f"Platt-scaled, the probe has a Brier score of {calibrated['brier']:.3f} and an ECE of "
                f"{calibrated['ece']:.3f}.",
            ),
        ],
    )


def transfer(found: Results) -> Section:
    names, kind = found["domains"], found["between"]
    cells = {(cell["trained_on"], cell["scored_on"]): cell for cell in found["cells"]}
    across = [c for (a, b), c in cells.items() if a != b and a in names and c["auroc"] is not None]
    question = f"Does it carry over to other {kind}?"
    if across:
        clear = sum(above(cell["auroc_ci"], 0.5) for cell in across)
        headline = "Yes." if clear == len(across) else "In part." if clear > 0.1 * len(across) else "Not detectably."
        detail = (
            f"Trained on one and scored on another, the median AUROC is {median(c['auroc'] for c in across):.2f}, "
            f"and {clear} of {len(across)} pairs have an interval above chance."
        )
        pooled = [c["auroc"] for (a, _), c in cells.items() if a not in names and c["auroc"] is not None]
        detail += f" Trained on all the others, the median is {median(pooled):.2f}." if pooled else ""
    else:
        headline, detail = "This run cannot tell.", f"No two {kind} have enough successes and failures."

    def shown(source: str, target: str) -> str:
        cell = cells.get((source, target))
        return interval(cell["auroc"], cell["auroc_ci"]) if cell else ""

    rows = [["scored on", "trained on itself", "trained on all the others"]]
    others = next((a for a, _ in cells if a not in names), None)
    rows += [[name, shown(name, name), shown(others or names[name == names[0]], name)] for name in names]
    caption = (
        f"Left: AUROC, out of fold on the diagonal; blank cells have too few successes or failures. Right: cosines "
        f"between the directions at layer {found['layer']}. Directions fitted on few items are noisy, "
        "which pulls cosines towards 0."
    )
    note = "Items that share a group with the training items are never scored."
    return Section(
        "Transfer", Answer(question, headline, detail), {"transfer": caption}, [Table("AUROC [95%]", rows, note)]
    )


def _causal_answer(found: Results) -> Answer:
    meaning, bias = found["meaning"], found["bias"]
    detail = (
        f"At layer {found['layer']}, averaged over four labellings, the log-odds of accepting change by "
        f"{interval(meaning['effect'], meaning['effect_ci'], '+.3f')} per standard deviation (p = {meaning['p']:.3f} "
        f"against random directions). The push on tokens is {bias['size']:.3f} (p = {bias['p']:.3f})."
    )
    if found["verdict"] == "no detectable effect":
        detail += f" A mean effect above {found['ruled_out']:.3f} per standard deviation is ruled out."
    elif found["verdict"] == "specific effect" and meaning["effect"] < 0:
        detail += " The effect runs the wrong way: towards success means accepting less."
    if found["control_verdicts"]["accept minus decline"]["verdict"] != "specific effect":
        found_one = found["verdict"] == "specific effect"
        advice = "repeat this on more items" if found_one else "this test may be unable to find one"
        detail += f" The positive control showed no specific effect, so {advice}."
    if (found["label_agreement"] or 0) <= 0:
        detail += " Unsteered, the model's choices do not follow the labels' meaning when they are swapped."
    headline = {"specific effect": "Yes: a specific effect.", "general bias": "No: it is a general bias."}
    question = "Does the model use that direction when it decides?"
    return Answer(question, headline.get(found["verdict"], "No detectable effect."), detail)


def causal(found: Results) -> Section:
    def effect(row: Results, form: str = "+.3f") -> str:
        return interval(row["effect"], row["effect_ci"], form) + " *" * row["exceeds_controls"]

    verdicts = {"probe": found} | found["control_verdicts"]
    labels = list(found["by_label"])
    grid: dict[tuple[str, str], list[str]] = {}
    for row in found["effects"]:
        grid.setdefault((str(row["layer"]), row["mode"]), []).append(effect(row))
    primary = {"doses": [row for row in found["doses"] if row["layer"] == found["layer"]]}
    star = "A star marks an effect beyond all the random directions"
    return Section(
        "Whether the model uses it",
        _causal_answer(found),
        {
            "causal": (
                "Left: the change in accept log-odds, by layer and dose. Right: a specific effect lies far "
                "to one side, and a token bias high up."
            )
        },
        [
            Table(
                f"Slopes at layer {found['layer']}, by the label that means accepting",
                [["direction", *labels, "unrelated Yes", "verdict"]]
                + [
                    [
                        name,
                        *(number(x, "+.3f") for x in (*v["by_label"].values(), v["bias"]["unrelated"])),
                        v["verdict"],
                    ]
                    for name, v in verdicts.items()
                ],
                f"On {found['n_items']} held-out items. Unsteered, the accept log-odds under the Yes and No labellings "
                f"correlate at {number(found['label_agreement'], '+.2f')}.",
            ),
            Table(
                "Add, ablate, clamp and patch",
                [["layer", "mode", *verdicts], *([*key, *values] for key, values in grid.items())],
                "In log-odds, over the Yes and No labellings; using the direction gives positive values. Add "
                "and clamp are per "
                "standard deviation. Ablate is the loss of the gap between solvable and unsolvable items; "
                "patch is the shift "
                f"towards a donor with the other outcome. {star}, uncorrected for the size of this table.",
            ),
            Table("Acceptance and profit", tables.doses(primary), "Pooled over the Yes and No labellings."),
            Table(
                "Stated confidence",
                [
                    ["direction", "change per SD, on a scale of 0 to 1"],
                    *([r["direction"], effect(r, "+.4f")] for r in found["confidence"]),
                ],
                f"{star}.",
            ),
            Table(
                "The price of indifference",
                [["dose (SD)", "log-odds per log of reward/penalty", "reward/penalty at indifference"]]
                + [
                    [
                        f"{r['dose']:g}",
                        interval(r["slope"], r["slope_ci"], "+.3f"),
                        f"none: {r['reason']}" if "reason" in r else interval(r["ratio"], r["ratio_ci"]),
                    ]
                    for r in found["prices"]
                ],
            ),
            Table(
                "Damage",
                [["dose (SD)", "task accuracy", "divergence on neutral text (nats)", "the same, random directions"]]
                + [
                    [
                        f"{r['dose']:g}",
                        interval(r.get("accuracy"), r.get("accuracy_ci"), ".0%"),
                        number(r["divergence"], ".4f"),
                        number(r["divergence_random"], ".4f"),
                    ]
                    for r in found["damage"]
                ],
                "Accuracy is measured unsteered and at the two extreme doses.",
            ),
        ],
    )


def profit(found: Results) -> Section:
    policies = {row["policy"]: row for row in found["policies"]}
    loop, rule = policies["closed-loop steering"], policies["threshold on the probe"]
    helps = [name for name, row in (("steering", loop), ("a threshold", rule)) if above(row["over_model_ci"])]
    detail = (
        f"On {found['n_items']} held-out offers the model alone earns "
        f"{number(policies['model alone']['profit'], '+.2f')} each. "
        f"A threshold on the probe adds {interval(rule['over_model'], rule['over_model_ci'], '+.2f')}, and closed-loop "
        f"steering {interval(loop['over_model'], loop['over_model_ci'], '+.2f')}."
    )
    rows = [["policy", "accepted", "profit per offer [95%]", "over the model alone [95%]"]] + [
        [
            name,
            f"{r['acceptance']:.0%}",
            interval(r["profit"], r["profit_ci"], "+.2f"),
            interval(r["over_model"], r["over_model_ci"], "+.2f"),
        ]
        for name, r in policies.items()
    ]
    note = (
        f"Thresholds and the gain ({found['gain']}) were chosen on training items. Under that gain "
        f"{found['valid']:.0%} of replies were valid."
    )
    answer = Answer(
        "Does acting on the probe pay?", f"Yes, by {listing(helps)}." if helps else "Not detectably.", detail
    )
    return Section("Whether it helps", answer, {}, [Table("Held-out profit", rows, note)])


SECTIONS: dict[str, Callable[[Results], Section]] = {
    "controls": controls,
    "transfer": transfer,
    "causal": causal,
    "profit": profit,
}
