"""The main job's sections of the report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foreknow.experiments.main import answers, figures
from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table, tables
from foreknow.report.confidence import in_advance_section
from foreknow.report.tables import METACOGNITION, METACOGNITION_NOTE, Column, named, tabulate
from foreknow.report.wording import label, number
from foreknow.store import Run

_TITLE = "Does the model know whether it will succeed?"
_EXAMPLES = 4
_NOT_STEERED = Answer(
    "Does moving along the probe's direction change the contracts it accepts?",
    "Not tested yet.",
    "Run `foreknow steer` on this folder.",
)


def main_sections(run: Run, result: MainResult) -> list[Section]:
    scores = run.scores()
    if result.sweep is None:
        first = Section(_TITLE, [answers.too_few(result)])
    else:
        first = _compared(result, result.sweep, scores)
        if "steering" not in run.results() and result.confidence is None:
            first = replace(first, answers=[*first.answers, _NOT_STEERED])
    first = replace(first, overview=answers.overview(result), cautions=answers.cautions(result))
    in_advance = [in_advance_section(result.confidence)] if result.confidence else []
    return [first, *in_advance, _calibration(result), _metacognition(result), _examples(run, result, scores)]


def _compared(result: MainResult, sweep: SweepSummary, scores: Sequence[Row]) -> Section:
    by_layer = (
        "AUROC of a probe at each layer, with the other forecasts as lines. Dashed lines are known only after "
        "answering. The headline figure chooses its layer inside the folds, so it can lie below the peak of this curve."
    )
    columns = (
        "Within topic, only items of one topic are compared, so recognising easy topics earns nothing. Expected "
        "stated confidence is the mean of the model's distribution over 0%, 10%, … 100%. Extra tokens are those "
        "read and written per attempt beyond the attempt's own."
    )
    method = result.forecasts["probe"].get("ci_method", "no interval")
    tests = (
        f"Each test uses the attempts that both forecasts scored ({method}). The verdict above uses Holm's "
        "correction for all the tests in this table."
    )
    return Section(
        _TITLE,
        [answers.knows(result, sweep), answers.beats(result)],
        [
            Table("Forecasts compared", tables.discrimination(result.forecasts), columns),
            Table("Paired tests", tables.comparisons(result.comparisons), tests),
        ],
        [
            Plot("auroc_by_layer", by_layer, partial(figures.layers, result, sweep)),
            Plot("roc", "ROC curves. Higher and further left is better.", partial(figures.roc, result, scores)),
        ],
        brief=Table("Forecasts compared", tables.discrimination(result.forecasts, str)),
    )


def _calibration(result: MainResult) -> Section:
    caption = (
        "How often the model was right at each level of forecast. Dots below the diagonal are overconfident; a "
        "dot's area shows how many attempts it holds."
    )
    return Section(
        "Calibration",
        tables=[Table("Forecasts that are probabilities", tables.calibration(result.forecasts))],
        plots=[Plot("reliability", caption, partial(figures.reliability, result))],
    )


def _metacognition(result: MainResult) -> Section:
    with_auroc = {name: own | {"auroc": result.forecasts[name]["auroc"]} for name, own in result.metacognition.items()}
    columns: dict[str, Column] = {"forecast": "forecast", "AUROC": ("auroc", ".2f"), "meta-I (bits)": ("meta_i", ".3f")}
    table = Table("By forecast", tabulate(named(with_auroc, label), columns | METACOGNITION), METACOGNITION_NOTE)
    return Section("Metacognition", [answers.informative(result)] if result.sweep else [], [table])


def _examples(run: Run, result: MainResult, scores: Sequence[Row]) -> Section:
    items = {item.id: item for item in run.items()}
    attempts = {(attempt.item_id, attempt.sample): attempt for attempt in run.attempts()}
    shown = []
    for title, rows in _kinds_of_example(scores, probed=result.sweep is not None).items():
        lines = [["question", "reply", "accepted answer", "probe", "stated"]]
        one_per_item = {row["item_id"]: row for row in rows[: 20 * _EXAMPLES]}
        for row in list(one_per_item.values())[:_EXAMPLES]:
            item, attempt = items[row["item_id"]], attempts[row["item_id"], row["sample"]]
            reply = _clipped(attempt.text, 400) + " [cut off]" * attempt.cut_off
            key = "(unit tests)" if item.tests else _clipped(" / ".join(item.answers[:2]), 200)
            chances = [number(row["scores"][name], ".0%") for name in ("probe", "verbal")]
            lines.append([_clipped(item.question, 400), reply, key, *chances])
        shown.append(Table(title, lines))
    if len(result.topics) > 1:
        columns: dict[str, Column] = {"topic": "topic", "attempts": "n", "right": ("accuracy", ".0%")}
        shown.append(Table("Topics", tabulate(result.topics, columns)))
    return Section("Example items", tables=shown)


def _kinds_of_example(scores: Sequence[Row], probed: bool) -> dict[str, list[Row]]:
    ranked = sorted(scores, key=lambda row: row["scores"]["probe"] or 0)
    right = [row for row in ranked if row["success"]]
    wrong = [row for row in ranked if not row["success"]]
    if not probed:
        return {"Right": right, "Wrong": wrong}
    return {
        "Right, with the highest probe scores": right[::-1],
        "Wrong, with the lowest": wrong,
        "Wrong, though the probe scored them high": wrong[::-1],
        "Right, though the probe scored them low": right,
    }


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
