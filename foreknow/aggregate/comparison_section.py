"""The page of models and tasks side by side."""

from functools import partial

from foreknow.aggregate import comparison_figures as figures
from foreknow.aggregate.comparison import Comparison
from foreknow.aggregate.reasoning import with_reasoning
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import p_value

_ITEMS_DIFFER = "The runs differ in their items or protocol, so their rates are not directly comparable."
_NO_SLOPE = "No family has two models of different capability on one task."
_DEPTH = (
    "The probe's out-of-fold AUROC at each layer. Relative depth is the share of the model's blocks that have run. "
    "A line's peak is a little optimistic; the tables give the AUROC with the layer chosen inside the folds."
)
_PAIRED = "Left: each forecast's AUROC. Right: their difference on the attempts that have both. Bars are 95% intervals."


def comparison_section(result: Comparison) -> Section:
    """Describe a comparison for the report and the terminal."""
    plots = []
    if any(run.auroc_by_layer for run in result.runs):
        plots.append(Plot("auroc_by_depth", _DEPTH, partial(figures.by_depth, result)))
    if any(run.probe.value is not None and run.verbal.value is not None for run in result.runs):
        plots.append(Plot("probe_against_stated", _PAIRED, partial(figures.probe_against_stated, result)))
    caption = f"Capability is {result.capability}."
    plots.append(Plot("against_capability", caption, partial(figures.against_capability, result)))
    answers = [_probe_answer(result), _capability_answer(result)]
    section = Section("Models compared", answers, list(paper_tables(result).values()), plots, _cautions(result))
    return with_reasoning(section, result.reasoning)


def paper_tables(result: Comparison) -> dict[str, Table]:
    """Return the comparison's tables, each under the name of its files."""
    tables = {"runs": _runs_table(result)}
    if any(run.probe.value is not None for run in result.runs):
        tables["probe_against_stated"] = _paired_table(result)
        if len({run.task for run in result.runs}) > 1:
            tables["models_by_task"] = _grid(result)
    return tables


def _probe_answer(result: Comparison) -> Answer:
    question = "Does the probe predict success better than stated confidence, in every run that has both?"
    return Answer(question, f"{str(result.verdict).capitalize()}.", result.reason or "")


def _capability_answer(result: Comparison) -> Answer:
    trends = "; ".join(f"{own.measure} {own.slope:+.3g} ({own.family}, {own.n} runs)" for own in result.slopes)
    detail = f"Change per unit of capability: {trends}." if trends else _NO_SLOPE
    return Answer("Do more capable models know themselves better?", "With so few models, slopes only describe.", detail)


def _naming_columns(result: Comparison) -> dict[str, Column]:
    """Return the columns that tell the runs apart."""
    columns: dict[str, Column] = {"model": lambda run: result.short_name(run.model)}
    for title, field in (("task", "task"), ("read at", "read_at")):
        if len({getattr(run, field) for run in result.runs}) > 1:
            columns[title] = field
    if len({(run.model, run.task, run.read_at) for run in result.runs}) < len(result.runs):
        columns["folder"] = "folder"
    return columns


def _runs_table(result: Comparison) -> Table:
    columns = _naming_columns(result) | {
        "capability": ("capability", ".3g"),
        "true rate": ("accuracy", ".2f"),
        "predicted": ("predicted", ".2f"),
        "overconfidence": ("overconfidence", "+.2f"),
        "AUROC, stated": ("verbal", ".2f"),
        "probe": ("probe", ".2f"),
        "probe, confidence prompt": ("probe_confidence", ".2f"),
        "profit": ("profit", "+.2f"),
    }
    return Table("Runs", tabulate(result.runs, columns))


def _paired_table(result: Comparison) -> Table:
    columns: dict[str, Column] = {
        **_naming_columns(result),
        "paired": "n_paired",
        "probe": lambda run: _point(run.probe.value),
        "within topic": lambda run: _point(run.probe_within_topic.value),
        "text": lambda run: _point(run.text.value),
        "log-prob.": lambda run: _point(run.logprob_mean.value),
        "expected": lambda run: _point(run.verbal_expected.value),
        "stated": lambda run: _point(run.verbal.value),
        "probe less stated [95%]": ("probe_minus_verbal", "+.2f"),
        "p, Holm": lambda run: p_value(run.p_holm),
        "probe better": "verdict",
    }
    note = (
        "AUROCs of the probe, pooled and within topics, and of the question's text, log-probability per token, "
        "expected stated confidence (the mean of what the model might say) and stated confidence. The difference is "
        "paired, on the attempts that have both forecasts. The p-values and verdicts allow for the number of runs."
    )
    rows = [run for run in result.runs if run.probe.value is not None]
    return Table("The probe against stated confidence", tabulate(rows, columns), note)


def _grid(result: Comparison) -> Table:
    tasks = list(dict.fromkeys(run.task for run in result.runs))
    rows = [["model", *tasks]]
    for model in dict.fromkeys(run.model for run in result.runs):
        cells: dict[str, list[str]] = {task: [] for task in tasks}
        for run in (run for run in result.runs if run.model == model):
            cells[run.task].append(f"{_point(run.probe.value)} / {_point(run.verbal.value)}")
        rows.append([result.short_name(model), *("; ".join(own) for own in cells.values())])
    return Table("Models by task", rows, "Each cell is the probe's AUROC, and then that of stated confidence.")


def _point(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def _cautions(result: Comparison) -> list[str]:
    cautions = [_ITEMS_DIFFER] if result.items_differ else []
    if silent := [result.run_name(run) for run in result.runs if run.n_stated_values == 0]:
        cautions.append(f"No stated confidence was found for {'; '.join(silent)}.")
    if constant := [result.run_name(run) for run in result.runs if run.n_stated_values == 1]:
        cautions.append(f"Stated confidence is one constant, and so no rival, for {'; '.join(constant)}.")
    if len({run.task for run in result.runs if run.auroc_by_layer}) > figures.MOST_PANELS:
        cautions.append(f"The figure by depth shows only the first {figures.MOST_PANELS} tasks.")
    return cautions
