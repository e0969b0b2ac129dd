"""meta-d' and meta-I for the forecasts of the main job."""

from matplotlib.figure import Figure

from foreknow.report.sections import Section, Table, shown, sign, tabulate
from foreknow.report.wording import Answer, Results, label, listing

COLUMNS: Results = {
    "meta-I2r": ("meta_i2r", ".3f"),
    "d'": ("d_prime", ".2f"),
    "meta-d'": ("meta_d_prime", ".2f"),
    "M-ratio": ("m_ratio", ".2f"),
}
NOTE = (
    "meta-I2r is the share of the uncertainty about success that a forecast removes. It ignores direction, so read it "
    "beside AUROC. An M-ratio of 1 is an ideal observer's. Forecasts are cut into at most four ratings."
)


def section(results: Results) -> Section:
    found = results["metacognition"]
    rows = [{"name": label(name), "auroc": results["forecasts"][name]["auroc"]} | own for name, own in found.items()]
    informative = [f"{row['name']} ({row['meta_i2r']:.0%})" for row in rows if sign(row["meta_i2r_ci"]) > 0]
    headline = (
        f"Some of the uncertainty is removed by {listing(informative)}." if informative else "Nothing detectable."
    )
    if ratios := [f"{row['name']} {shown(row, 'm_ratio')}" for row in rows if row["m_ratio"] is not None]:
        detail = f"M-ratios: {'; '.join(ratios)}."
    else:
        detail = (
            f"There is no M-ratio, as {found['logprob_first']['reason']}. So the forecasts can be ranked "
            "on these items, "
            "but not set against an ideal observer, or a model of other accuracy."
        )
    table = tabulate(
        rows, {"forecast": "name", "AUROC": ("auroc", ".2f"), "meta-I (bits)": ("meta_i", ".3f")} | COLUMNS
    )
    return Section(
        "Metacognition",
        Answer("How much do the forecasts know about success?", headline, detail),
        {},
        [Table("By forecast", table, NOTE)],
    )


def figures(results: Results) -> dict[str, Figure]:
    return {}
