"""The main job's sections of the report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foreknow.experiments.main import answers, figures
from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.experiments.main.rules import Findings, judge_forecasts, strongest_rival
from foreknow.experiments.main.wording_choice import StatedConfidence
from foreknow.forecasts.wordings import WORDINGS
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table, tables
from foreknow.report.confidence import in_advance_section
from foreknow.report.tables import METACOGNITION, METACOGNITION_NOTE, Column, named, tabulate
from foreknow.report.wording import label, number
from foreknow.store import Run

_TITLE = "Does the model know whether it will succeed?"
_EXAMPLES = 4
_NOT_STEERED = Answer("Does it act on what it knows?", "Not tested yet.", "Run `foreknow steer` on this folder.")
_IN_THE_TERMINAL_IF_STRONGEST = ("accept", "logprob_first", "logprob")


def main_sections(run: Run, result: MainResult) -> list[Section]:
    """Build the main job's sections. The first holds what the terminal prints."""
    scores = run.scores()
    if result.sweep is None:
        sections = [Section(_TITLE, [answers.too_few(result)])]
    else:
        findings = result.findings or _judged_now(result, result.sweep)
        first = _first(result, result.sweep, findings)
        if "steering" not in run.results() and result.confidence is None:
            first = replace(first, answers=[*first.answers, _NOT_STEERED])
        sections = [first, _compared(result, findings, scores)]
    sections[0] = replace(sections[0], overview=answers.overview(result), cautions=answers.cautions(result))
    if result.confidence:
        sections.insert(1, in_advance_section(result.confidence))
    if result.stated_confidence and result.stated_confidence.trials:
        sections.append(_wordings(result.stated_confidence))
    return [*sections, _calibration(result), _metacognition(result), _examples(run, result, scores)]


def _judged_now(result: MainResult, sweep: SweepSummary) -> Findings:
    """Give verdicts to a result that was stored without them."""
    rarer = round(result.n_items * min(result.accuracy, 1 - result.accuracy))
    return judge_forecasts(result.forecasts, result.comparisons, rarer, sweep.beats_shuffles)


def _first(result: MainResult, sweep: SweepSummary, findings: Findings) -> Section:
    by_layer = (
        "AUROC of a probe at each layer, beside the strongest other forecast, the question text and stated "
        "confidence. The probe's headline AUROC chooses its layer without the items that it scores, so it can lie "
        "below the peak of this curve."
    )
    note = (
        "Within topic, only items of one topic are compared, so recognising easy topics earns nothing. Extra tokens "
        "are those read and written per attempt beyond the attempt's own. A contract offers the model a reward for "
        "a right answer and a penalty for a wrong one."
    )
    return Section(
        _TITLE,
        [answers.knows(result, sweep, findings), answers.says(result, findings)],
        [Table("Forecasts compared", tables.described(result.forecasts), note)],
        [Plot("auroc_by_layer", by_layer, partial(figures.layers, result, sweep))],
        brief=Table("Forecasts compared", tables.described(_main_forecasts(result), brief=True)),
    )


def _main_forecasts(result: MainResult) -> dict[str, Row]:
    left_out = set(_IN_THE_TERMINAL_IF_STRONGEST) - {strongest_rival(result.forecasts)}
    return {name: row for name, row in result.forecasts.items() if name not in left_out}


def _compared(result: MainResult, findings: Findings, scores: Sequence[Row]) -> Section:
    method = result.forecasts["probe"].get("ci_method", "no interval")
    note = (
        f"Each test uses the attempts that both forecasts scored ({method}). Holm's p allows for all the tests "
        "in this table."
    )
    caption = "ROC curves. Higher and further left is better. Dashed forecasts are known only after answering."
    return Section(
        "The probe against the other forecasts",
        answers.comparisons(findings),
        [Table("Paired tests", tables.comparisons(result.comparisons), note)],
        [Plot("roc", caption, partial(figures.roc, result, scores))],
        report_only=True,
    )


def _wordings(asked: StatedConfidence) -> Section:
    intro = (
        f"A sample of {asked.n_sample} items was asked in each wording, and the run asked the others in "
        f"{asked.wording!r}. An item of the sample got the wording that the rest of the sample chose, so no outcome "
        "helped to choose its own item's wording."
    )
    columns: dict[str, Column] = {
        "wording": "wording",
        "reply": lambda trial: WORDINGS[trial.wording].description,
        "readable": ("readable", ".0%"),
        "mean": ("mean", ".0%"),
        "values used": "n_distinct",
        "copies an example": ("copied", ".0%"),
        "AUROC, written": ("auroc", ".2f"),
        "AUROC, expected": ("auroc_expected", ".2f"),
    }
    note = "On so few items these AUROCs are rough, and the highest is flattered by chance."
    anchoring = []
    if asked.anchoring:
        question = "Do the worked examples anchor its replies?"
        anchoring.append(Answer(question, asked.anchoring.headline, asked.anchoring.reason))
    table = Table("Wordings, on the sample", tabulate(asked.trials, columns), note)
    return Section("How confidence was asked for", anchoring, [table], intro=intro, report_only=True)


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
    return Section("Metacognition", [answers.informative(result)] if result.sweep else [], [table], report_only=True)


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
