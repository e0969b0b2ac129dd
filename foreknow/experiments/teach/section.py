"""The teach experiment's part of the report."""

from functools import partial
from typing import Any

from foreknow.experiments.teach.figures import before_and_after, calibration_and_learning
from foreknow.experiments.teach.result import ModelResult, TeachResult, beats_its_twin
from foreknow.metrics import Estimate
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.wording import listing
from foreknow.steering import report as steering_report

_SOURCES = {
    "probe": "the forecasts of a probe that was fitted to its outcomes",
    "outcomes": "its graded outcomes alone",
}
_MEANING_OF_AN_EFFECT = {
    "probe": "The model was taught from a probe, so this is a positive control for the steering test, not a finding.",
    "outcomes": "The model was taught from outcomes alone, with no probe, so this is a finding.",
}
_FIGURES = {
    "AUROC within topics, accepting": ("accept_auroc_within", ".2f"),
    "AUROC within topics, labels swapped": ("swapped_auroc_within", ".2f"),
    "AUROC within topics, stated chance": ("stated_auroc_within", ".2f"),
    "AUROC within topics, mean of the scale": ("expected_auroc_within", ".2f"),
    "AUROC pooled, accepting": ("accept_auroc", ".2f"),
    "AUROC pooled, stated chance": ("stated_auroc", ".2f"),
    "ECE, accepting": ("accept_ece", ".3f"),
    "ECE, stated chance": ("stated_ece", ".3f"),
    "price slope": ("price_slope", ".2f"),
    "accuracy": ("accuracy", ".2f"),
    "replies with a decision": ("accept_valid", ".0%"),
    "replies with a percentage": ("stated_valid", ".0%"),
}
_IN_THE_TERMINAL = {
    "accepting": ("accept_auroc_within", ".2f"),
    "swapped": ("swapped_auroc_within", ".2f"),
    "stated": ("stated_auroc_within", ".2f"),
}
_LEAST_VALID = 0.9
_IGNORES_PRICE, _HEEDS_PRICE = 0.1, 0.7


def teach_section(result: TeachResult) -> Section:
    """Return the answers, tables and figures for a result."""
    intro = (
        f"An adapter was taught on {result.n_taught} items, from {_SOURCES[result.targets]}. "
        f"Every figure is on items that it was never taught: {result.n_tested} of the same topics, unless it says "
        "otherwise. Much of a pooled AUROC is only the topics' difficulty, so read the AUROC within topics first."
    )
    if result.shuffled:
        intro += " The twin had the same lessons, with the targets shuffled within topics."
    tables = [_main_table(result), _conditions_table(result), _profit_table(result)]
    plots = [
        Plot(
            "before_and_after",
            "On untaught items, with 95% intervals. An AUROC of 0.5 is chance, and declining earns nothing. "
            "A class gap is the distance between the mean activations of successes and failures.",
            partial(before_and_after, result),
        ),
        Plot(
            "calibration_and_learning",
            "Left: a marker's area shows how often a percentage is stated. Right: how well the replies to one "
            "step's items follow the probe's forecasts, which are shuffled for the twin.",
            partial(calibration_and_learning, result),
        ),
    ]
    if result.after.steering:
        tables += steering_report.tables(result.after.steering)
        plots += steering_report.plots(result.after.steering, "steering_after")
    brief = Table("", _figure_rows(result, "AUROC within topics", _IN_THE_TERMINAL))
    title = "Teaching a model to say and act on what it knows"
    return Section(title, _answers(result), tables, plots, _cautions(result), intro, brief=brief)


def _answers(result: TeachResult) -> list[Answer]:
    after = result.after
    knows = after.says_and_acts()
    detail = (
        f"The model was taught {_SOURCES[result.targets]}. {knows.reason} "
        f"For comparison, the probe has {result.probe_auroc_within}."
    )
    answers = [Answer("Does the taught model say and act on what it knows?", knows.headline, detail)]
    if result.over_twin:
        beats = beats_its_twin(result.over_twin)
        detail = f"The twin was taught targets that were shuffled within topics. {beats.reason}"
        answers.append(Answer("Does it do better than its twin?", beats.headline, detail))
    answers.append(_price_answer(after.price_slope, result.before.price_slope))
    answers.append(_accuracy_answer(result))
    if after.steering:
        answers.append(_steering_answer(result))
    return answers


def _price_answer(slope: Estimate, before: Estimate) -> Answer:
    if slope.sign(_HEEDS_PRICE) > 0:
        headline = "Yes."
    elif slope.sign(_IGNORES_PRICE) > 0:
        headline = "In part."
    else:
        headline = "No." if slope.sign(_IGNORES_PRICE) < 0 else "Not detectably."
    detail = (
        f"At untaught prices its price slope is {slope}, against {before} before. The slope is 1 for a model "
        "that accepts exactly above break-even, and 0 for one that ignores the price."
    )
    return Answer("Does it heed the price?", headline, detail)


def _accuracy_answer(result: TeachResult) -> Answer:
    change = result.accuracy_change
    headline = {-1: "It got worse.", 0: "Not detectably.", 1: "It got better."}[change.sign()]
    before, after = Estimate(result.before.accuracy.value), Estimate(result.after.accuracy.value)
    detail = f"Accuracy goes from {before:.1%} to {after:.1%}, a change of {change:+.1%}."
    return Answer("Did teaching change how well it answers?", headline, detail)


def _steering_answer(result: TeachResult) -> Answer:
    assert result.after.steering is not None
    question = "Does steering its success direction move its decision?"
    answer = steering_report.verdict_answer(result.after.steering, question)
    sentences = [answer.detail, f"Before teaching: {result.before.verdict}."]
    if result.shuffled:
        sentences.append(f"The twin: {result.shuffled.verdict}.")
    if result.after.verdict == "specific effect":
        sentences.insert(1, _MEANING_OF_AN_EFFECT[result.targets])
    return Answer(question, answer.headline, " ".join(sentences))


def _figure_rows(result: TeachResult, heading: str, figures: dict[str, tuple[str, str]]) -> list[list[Any]]:
    """Return a header, and a row for each figure with a column for each model."""
    rows: list[list[Any]] = [[heading, *result.models]]
    for title, (field, form) in figures.items():
        rows.append([title, *(_shown(getattr(model, field), form) for model in result.models.values())])
    return rows


def _main_table(result: TeachResult) -> Table:
    models = list(result.models.values())
    rows = _figure_rows(result, "", _FIGURES)
    if result.after.steering:
        rows.append(["steering effect per class gap", *(f"{model.steering_effect:+.2f}" for model in models)])
        rows.append(["steering verdict", *(model.verdict for model in models)])
    note = (
        f"A probe of the untaught model has an AUROC of {result.probe_auroc_within} within topics, and "
        f"{result.probe_auroc} pooled. Each model is scored against its own answers. Offers are at even stakes. "
        "The mean of the scale weighs each percentage by the model's chance of writing it."
    )
    return Table("Before, after and twin" if result.shuffled else "Before and after", rows, note)


def _conditions_table(result: TeachResult) -> Table:
    rows: list[list[Any]] = [["", "items", *result.models]]
    for conditions in zip(*(model.conditions for model in result.models.values()), strict=True):
        cells = [f"{own.auroc_within}; pooled {Estimate(own.auroc.value)}" for own in conditions]
        rows.append([conditions[0].name, conditions[0].n_items, *cells])
    note = "The rows on wording are of accepting, on the same items."
    if result.probe_on_unseen_topics:
        topics = listing(result.unseen_topics)
        note += f" Never taught: {topics}, where the probe has {result.probe_on_unseen_topics.auroc_within}."
    return Table("AUROC within topics, beyond what was taught", rows, note)


def _profit_table(result: TeachResult) -> Table:
    rows: list[list[Any]] = [["reward : penalty", *result.models, "the probe deciding", "accepting everything"]]
    for number, price in enumerate(result.after.prices):
        deciders = [model.prices[number] for model in result.models.values()] + [result.probe_prices[number]]
        cells = [f"{own.profit:+.2f}, takes {own.acceptance:.0%}" for own in deciders]
        rows.append([f"{price.reward}:{price.penalty}", *cells, f"{price.profit_accepting_all:+.2f}"])
    n_items = result.after.conditions[0].n_items
    note = (
        f"On {n_items} items. A model accepts where Yes is likelier than No. Declining earns nothing. The probe "
        "decides for the untaught model, and accepting everything is scored on the taught model's answers."
    )
    return Table("Profit per offer, in dollars", rows, note)


def _cautions(result: TeachResult) -> list[str]:
    cautions = _invalid_replies(result.after)
    cautions += [f"{count} attempts are left out, as {reason}." for reason, count in result.ungraded.items()]
    if result.after.steering:
        cautions += steering_report.cautions(result.after.steering)
    if not result.shuffled:
        cautions.append("No twin was taught (teach.twin), so nothing shows what the topics alone would give.")
    elif result.shuffled.verdict == "specific effect":
        cautions.append("The twin has a specific effect too, so the taught model's may not come from its targets.")
    if result.probe_auroc_within.sign(0.5) <= 0:
        cautions.append("Within topics the probe is not detectably above chance, so there may be little to teach.")
    if not result.unseen_topics:
        cautions.append("No topic was kept unseen. Name one in teach.unseen_topics to see whether the lesson carries.")
    return cautions


def _invalid_replies(after: ModelResult) -> list[str]:
    if min(after.accept_valid, after.stated_valid) >= _LEAST_VALID:
        return []
    return [
        f"The taught model has not learned the form of the replies: {after.accept_valid:.0%} of its decisions and "
        f"{after.stated_valid:.0%} of its percentages are valid. Raise teach.steps."
    ]


def _shown(figure: Estimate | float | None, form: str) -> str:
    return format(figure if isinstance(figure, Estimate) else Estimate(figure), form)
