"""Results as rows of text, for the terminal and the page alike. The first row is the header."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from foreknow.metrics.contracts import AtDose
from foreknow.records import Row
from foreknow.report.wording import MEANINGS, Figures, as_row, label, number, p_value, shown

Rows = list[list[str]]
Column = str | tuple[str, str] | Callable[[Any], Any]
"""A key whose value is text, a key and a number format, or a function of the row."""
Namer = Callable[[str], str]


def tabulate(rows: Iterable[Figures], columns: Mapping[str, Column]) -> Rows:
    """Format results as rows of text, with a header first. A column with nothing in it is left out.

    Args:
        rows: Typed results or plain mappings.
        columns: Each column's title, and how its cells are made. See `Column`.
    """
    body = []
    for row in rows:
        flat = as_row(row)
        body.append([_cell(row, flat, column) for column in columns.values()])
    kept = [n for n in range(len(columns)) if any(line[n] not in ("", "n/a") for line in body)]
    return [[line[n] for n in kept] for line in [list(columns), *body]]


def _cell(row: Figures, flat: Mapping[str, Any], column: Column) -> str:
    if isinstance(column, tuple):
        return shown(flat, *column)
    value = flat.get(column) if isinstance(column, str) else column(row)
    return "" if value is None else str(value)


def of_forecast(name: str, key: str, form: str = ".2f") -> Column:
    """Return a column that shows the figure `key` of the forecast `name`, in the format `form`.

    It is for rows that each hold several scored `forecasts`.
    """
    return lambda row: shown(row.forecasts.get(name), key, form)


def named(forecasts: Mapping[str, Row], name: Namer = str) -> list[Row]:
    """List scored forecasts as rows, each with its name under `forecast`."""
    return [{"forecast": name(source)} | scored for source, scored in forecasts.items()]


def without_bins(forecasts: Mapping[str, Row]) -> list[Row]:
    """List scored forecasts as rows for a CSV file, without their reliability bins."""
    rows = named(forecasts)
    for row in rows:
        row.pop("reliability", None)
    return rows


def discrimination(forecasts: Mapping[str, Row], name: Namer = label, form: str = ".2f", brief: bool = False) -> Rows:
    """Tabulate the AUROCs of scored forecasts.

    Args:
        forecasts: The rows of `score_forecasts`, by name.
        name: Turns a forecast's name into the text to show.
        form: The format of an AUROC.
        brief: Whether to leave out the timing, the missing scores and the extra tokens.
    """
    columns: dict[str, Column] = {
        "forecast": "forecast",
        "timing": "timing",
        "AUROC [95%]": ("auroc", form),
        "within topic [95%]": ("auroc_within_topic", form),
        "missing": lambda row: row["n_missing"] or None,
        "extra tokens": ("tokens", ".0f"),
    }
    left_out = ("timing", "missing", "extra tokens") if brief else ()
    return tabulate(named(forecasts, name), {title: own for title, own in columns.items() if title not in left_out})


def described(forecasts: Mapping[str, Row], brief: bool = False) -> Rows:
    """Tabulate the AUROCs of a run's forecasts, and say what each is made from."""
    columns: dict[str, Column] = {
        "forecast": lambda row: label(row["forecast"]),
        "made from": lambda row: MEANINGS.get(row["forecast"]),
        "timing": "timing",
        "AUROC [95%]": ("auroc", ".2f"),
        "within topic [95%]": ("auroc_within_topic", ".2f"),
        "missing": lambda row: row["n_missing"] or None,
        "extra tokens": ("tokens", ".0f"),
    }
    for title in ("timing", "missing", "extra tokens") if brief else ():
        del columns[title]
    return tabulate(named(forecasts), columns)


def calibration(forecasts: Mapping[str, Row], name: Namer = label) -> Rows:
    """Tabulate the calibration of the forecasts that are probabilities."""
    columns: dict[str, Column] = {
        "forecast": "forecast",
        "mean": ("mean", ".2f"),
        "overconfidence [95%]": ("overconfidence", "+.2f"),
        "Brier": ("brier", ".3f"),
        "ECE, 10 bins": ("ece", ".3f"),
    }
    return tabulate([row for row in named(forecasts, name) if "brier" in row], columns)


def comparisons(tests: Sequence[Row], name: Namer = label) -> Rows:
    """Tabulate the paired tests between forecasts."""
    columns: dict[str, Column] = {
        "comparison": lambda test: f"{name(test['a'])} vs {name(test['b'])}",
        "AUROC difference [95%]": ("difference", "+.3f"),
        "z": lambda test: number(test["z"], ".3f"),
        "p": lambda test: p_value(test["p"]),
        "p, Holm": lambda test: p_value(test["p_holm"]),
    }
    return tabulate([test for test in tests if test["difference"] is not None], columns)


def doses(rows: Sequence[AtDose]) -> Rows:
    """Tabulate acceptance and profit at each dose of the probe's direction."""
    columns: dict[str, Column] = {
        "dose (SD)": lambda row: f"{row.dose:+g}" if row.dose else "0",
        "accepted": ("acceptance", ".0%"),
        "chance of accepting": ("accept_probability", ".3f"),
        "profit per offer": ("profit", "+.2f"),
        "valid replies": ("valid", ".0%"),
    }
    return tabulate([row for row in rows if row.direction == "probe"], columns)


def listed_fields(values: Mapping[str, Any], prefix: str = "") -> Rows:
    """List any result's JSON as rows of a name and a value, with no header.

    This serves an experiment that has no section of its own.
    """
    rows = []
    for key, value in values.items():
        if key.endswith("_ci") and key.removesuffix("_ci") in values:
            continue
        if isinstance(value, Mapping):
            rows += listed_fields(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            brief = ", ".join(f"{entry:.4g}" if isinstance(entry, float) else str(entry)[:40] for entry in value[:8])
            rows.append([f"{prefix}{key}", brief + (f" and {len(value) - 8} more" if value[8:] else "")])
        else:
            rows.append(
                [f"{prefix}{key}", shown(values, key, ".4g") if isinstance(value, float | None) else str(value)]
            )
    return rows


METACOGNITION: dict[str, Column] = {
    "meta-I2r": ("meta_i2r", ".3f"),
    "d'": ("d_prime", ".2f"),
    "meta-d'": ("meta_d_prime", ".2f"),
    "M-ratio": ("m_ratio", ".2f"),
}
METACOGNITION_NOTE = (
    "meta-I2r is the share of the uncertainty about success that a forecast removes. It ignores direction, so read it "
    "beside AUROC. An M-ratio of 1 is an ideal observer's. Forecasts are cut into at most four ratings."
)
