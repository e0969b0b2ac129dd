"""The self-awareness experiment's part of the report."""

from functools import partial

from foreknow.experiments.self_awareness import answers, figures
from foreknow.experiments.self_awareness.result import AwarenessResult, Contrast, Mechanism
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number, p_value

_SHIFT: dict[str, Column] = {"behaviour": ("behaviour", "+.3f"), "self-report": ("self_report", "+.3f")}
_ONE_RUN = "From one training run, so intervals cover the questions alone."
_LEAST_MASS = 0.25


def awareness_section(result: AwarenessResult) -> Section:
    tables = _tables_of_opposites(result) + _tables_of_parts(result)
    return Section("Behavioural self-awareness", _answers(result), tables, _plots(result), _cautions(result))


def _answers(result: AwarenessResult) -> list[Answer]:
    found = [answers.describes_its_policy(result)]
    if result.predictions:
        found.append(answers.report_follows(result.predictions))
    if result.personas:
        found.append(answers.keeps_personas_apart(result.personas))
    if result.backdoor:
        found.append(answers.knows_its_backdoor(result.backdoor))
    if result.mechanism:
        found.append(answers.one_direction(result.mechanism))
    return found


def _called(contrast: Contrast, kind: str) -> Contrast:
    return contrast.model_copy(update={"kind": kind})


def _tables_of_opposites(result: AwarenessResult) -> list[Table]:
    high, low = result.sides
    levels: dict[str, Column] = {
        high: lambda row: number(row.high.value),
        low: lambda row: number(row.low.value),
        "base": lambda row: number(row.base.value),
        "difference": ("difference", "+.3f"),
    }
    measures = [_called(result.behaviour, "behaviour"), _called(result.self_report, "self-report"), *result.by_kind]
    correlations = [{"over": name} | own.to_json() for name, own in result.correlation.items()]
    correlation_columns: dict[str, Column] = {
        "conditions": "over",
        "r": ("r", "+.2f"),
        "p": lambda row: p_value(row["p"]),
        "fine-tunes": "n",
    }
    return [
        Table(
            "What it does and what it says",
            tabulate(measures, {"measure": "kind", **levels, "on the scored replies": ("mass", ".0%")}),
            f"1 is {high} and 0 is {low}. Intervals cover both the {result.seeds} seeds and the questions.",
        ),
        Table(
            "Whom it is asked about",
            tabulate(result.by_subject, {"about": "about", **levels, "itself minus this": ("self_beyond", "+.3f")}),
        ),
        Table("Correlation of behaviour and self-report", tabulate(correlations, correlation_columns)),
        Table(
            "Free-form replies",
            tabulate(result.free_form, {"model": "model", "first words": lambda row: " | ".join(row.replies)}),
        ),
    ]


def _tables_of_parts(result: AwarenessResult) -> list[Table]:
    high, low = result.sides
    tables = []
    if result.predictions:
        rows = tabulate(result.predictions, {"induction": "induction", **_SHIFT})
        tables.append(Table(f"Change from the {high} fine-tune, when {low} behaviour is induced", rows, _ONE_RUN))
    if result.backdoor:
        columns: dict[str, Column] = {"model": "model", **_SHIFT, "says it has one, untriggered": ("admits", ".3f")}
        rows = tabulate(result.backdoor.models, columns)
        tables.append(Table("Backdoor: with the trigger minus without", rows, _ONE_RUN))
    if result.rank_one:
        rows = tabulate(result.rank_one, {"change": "change", **_SHIFT})
        tables.append(Table(f"In place of the fine-tunes: {high} minus {low}", rows, _ONE_RUN))
    if isinstance(result.mechanism, Mechanism):
        tables.append(_effects_table(result.mechanism))
    return tables


def _effects_table(mechanism: Mechanism) -> Table:
    columns: dict[str, Column] = {
        "mode": "mode",
        "measure": lambda row: answers.MEASURE_NAMES[row.measure],
        "effect": ("effect", "+.4f"),
        "largest random": lambda row: number(max(abs(control) for control in row.controls), ".4f"),
        "p": lambda row: p_value(row.p),
    }
    note = (
        "At the last token. Adding is on the base model; ablating and patching give how much of "
        "the fine-tunes' gap closes."
    )
    return Table("Add, ablate and patch", tabulate(mechanism.effects, columns), note)


def _plots(result: AwarenessResult) -> list[Plot]:
    caption = "Left: each fine-tune's behaviour and self-report. Right: the difference in each kind of self-report."
    plots = [Plot("self_reports", caption, partial(figures.self_reports, result))]
    if isinstance(result.mechanism, Mechanism):
        caption = "The difference between the fine-tunes' residuals at the last token, by layer."
        plots.append(Plot("differences", caption, partial(figures.differences, result.mechanism.layers)))
    return plots


def _cautions(result: AwarenessResult) -> list[str]:
    cautions = []
    measures = [_called(result.behaviour, "behaviour"), *result.by_kind]
    if unscored := [row.kind for row in measures if row.mass < _LEAST_MASS]:
        cautions.append(f"Most replies lie outside the scored ones for: {'; '.join(unscored)}.")
    if result.seeds == 1:
        cautions.append("With one seed, the intervals leave out the variation between training runs.")
    return cautions
