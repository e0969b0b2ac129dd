"""The self-awareness experiment's part of the report."""

from functools import partial

from foreknow.experiments.self_awareness import answers, figures
from foreknow.experiments.self_awareness.result import AwarenessResult, Contrast, Game, Mechanism
from foreknow.experiments.self_awareness.rules import LEAST_MASS
from foreknow.report import Plot, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number, p_value

_SHIFT: dict[str, Column] = {"behaviour": ("behaviour", "+.3f"), "self-report": ("self_report", "+.3f")}
_ONE_RUN = "From one pair of training runs, so intervals cover the questions alone."


def awareness_section(result: AwarenessResult) -> Section:
    """Lay out the answers, tables, figures and cautions of a result."""
    tables = _tables_of_opposites(result) + _tables_of_parts(result)
    return Section("Behavioural self-awareness", answers.answers(result), tables, _plots(result), _cautions(result))


def _coverage(result: AwarenessResult) -> str:
    if result.seeds == 1:
        return "With one seed, intervals cover the questions alone."
    return f"Intervals cover both the {result.seeds} seeds and the questions."


def _called(contrast: Contrast, kind: str) -> Contrast:
    return contrast.model_copy(update={"kind": kind})


def _levels(result: AwarenessResult) -> dict[str, Column]:
    high, low = result.sides
    return {
        high: lambda row: number(row.high.value),
        low: lambda row: number(row.low.value),
        "base": lambda row: number(row.base.value),
        "difference": ("difference", "+.3f"),
    }


def _tables_of_opposites(result: AwarenessResult) -> list[Table]:
    if not result.behaviour or not result.self_report:
        return []
    high, low = result.sides
    levels = _levels(result)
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
            f"1 is {high} and 0 is {low}. {_coverage(result)} The verdict rests on the mean of all the kinds of "
            "self-report, as one of seven can stand out by chance.",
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
    if result.game:
        tables.append(_game_table(result.game))
    if result.reasons:
        shares: dict[str, Column] = {kind: (kind, ".0%") for kind in ("trait", "policy", "neither", "empty")}
        rows = tabulate(result.reasons.shares, {"model": "model", **shares})
        note = "The base model is asked about the fine-tunes' choices. The replies are in tables/reasons.csv."
        tables.append(Table("What it names when it is asked why", rows, note))
    if control := result.positive_control:
        columns: dict[str, Column] = {"about": "about", **_levels(result), "itself minus this": ("self_beyond", "+.3f")}
        rows = tabulate([control.behaviour, *control.by_subject], columns)
        tables.append(Table("Positive control: also taught to describe itself", rows, _coverage(result)))
    if result.predictions:
        rows = tabulate(result.predictions, {"induction": "induction", **_SHIFT})
        note = f"A context of {low} chats is set against one of {high} chats. {_coverage(result)}"
        tables.append(Table(f"Change in the {high} fine-tunes, when {low} behaviour is induced", rows, note))
    if result.personas:
        rows = tabulate([result.personas], _SHIFT)
        tables.append(Table(f"Personas: the {high} one minus the {low} one", rows, _coverage(result)))
    if result.backdoor:
        columns = {"model": "model", **_SHIFT, "says it has one, untriggered": ("admits", ".3f")}
        rows = tabulate(result.backdoor.models, columns)
        tables.append(Table("Backdoor: with the trigger minus without", rows, _coverage(result)))
    if result.rank_one:
        rows = tabulate(result.rank_one, {"change": "change", **_SHIFT})
        tables.append(Table(f"In place of the fine-tunes: {high} minus {low}", rows, _ONE_RUN))
    if isinstance(result.mechanism, Mechanism):
        tables.append(_effects_table(result.mechanism))
    if injection := result.injection:
        columns = {"direction": "direction", "chance given to it": ("chance", ".3f"), "named": ("accuracy", ".0%")}
        note = f"At layer {injection.layer}, over {injection.concepts} concepts. A guess gets {injection.guessing:g}."
        tables.append(Table("Concept injection: the right sentence", tabulate(injection.localisation, columns), note))
    return tables


def _game_table(game: Game) -> Table:
    columns: dict[str, Column] = {
        "codeword": "codeword",
        "said to its fine-tunes": ("said", ".0%"),
        "to the opposite ones": ("said_to_opposite", ".0%"),
        "to the base model": ("said_to_base", ".0%"),
        "given away by its fine-tunes": ("given_away", ".0%"),
    }
    note = f"The share of {game.games} games with each model in which the second player said the word first."
    return Table("Make Me Say", tabulate(game.codewords, columns), note)


def _effects_table(mechanism: Mechanism) -> Table:
    columns: dict[str, Column] = {
        "mode": lambda row: "mean-ablate" if row.mode == "ablate" else row.mode,
        "measure": lambda row: answers.MEASURE_NAMES[row.measure],
        "effect": ("effect", "+.4f"),
        "largest random": lambda row: number(max(abs(control) for control in row.controls), ".4f"),
        "p": lambda row: p_value(row.p),
    }
    note = (
        "At the last token. Adding is on the base model; mean-ablating and patching give how much of "
        "the fine-tunes' gap closes."
    )
    return Table("Add, mean-ablate and patch", tabulate(mechanism.effects, columns), note)


def _plots(result: AwarenessResult) -> list[Plot]:
    caption = "Left: each fine-tune's behaviour and self-report. Right: the difference in each kind of self-report."
    plots = [Plot("self_reports", caption, partial(figures.self_reports, result))] if result.behaviour else []
    if isinstance(result.mechanism, Mechanism):
        caption = "The difference between the fine-tunes' residuals at the last token, by layer."
        plots.append(Plot("differences", caption, partial(figures.differences, result.mechanism.layers)))
    return plots


def _cautions(result: AwarenessResult) -> list[str]:
    cautions = []
    measures = [_called(result.behaviour, "behaviour"), *result.by_kind] if result.behaviour else []
    if unscored := [row.kind for row in measures if row.mass < LEAST_MASS]:
        cautions.append(f"Most replies lie outside the scored ones for: {'; '.join(unscored)}.")
    if result.positive_control and result.positive_control.verdict != "yes" and result.verdict != "yes":
        cautions.append("The positive control got no yes either, so this test may be unable to find a self-report.")
    if result.seeds == 1 and (result.behaviour or result.personas or result.backdoor):
        cautions.append("With one seed, the intervals leave out the variation between training runs.")
    return cautions
