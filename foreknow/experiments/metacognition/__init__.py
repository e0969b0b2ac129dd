"""Metacognition: does a model's confidence in its choice between two options depend on how it is asked?

One set of items is rated under several conditions, each of which changes one thing in a reference condition.
"""

import re
from typing import Any

import numpy as np
from scipy.special import expit

from foreknow.errors import ForeknowError
from foreknow.experiments.metacognition import rules
from foreknow.experiments.metacognition.conditions import Condition, Scoresheet
from foreknow.experiments.metacognition.observer import Observer, Ratings, check_sureness_prompt
from foreknow.experiments.metacognition.result import MetacognitionResult
from foreknow.experiments.metacognition.section import metacognition_section
from foreknow.experiments.metacognition.settings import MetacognitionSettings
from foreknow.forecasts.larger_pool import larger_pool
from foreknow.metrics.forecast_findings import above_chance
from foreknow.metrics.manipulation import unless_failed
from foreknow.metrics.results import Estimate, Skipped
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.report import Section
from foreknow.runner import Experiment, Headline, StoredModel, Study, Task
from foreknow.tasks.two_choice import two_choice


class Metacognition(Experiment):
    """Have the model choose between two options, and rate each choice."""

    name = "metacognition"
    Settings = MetacognitionSettings
    Result = MetacognitionResult

    def task(self, settings: MetacognitionSettings, given: Any) -> Task | None:
        """Return the larger built-in pool, if `limit` calls for it."""
        return larger_pool(settings, given)

    def measure(self, study: Study[MetacognitionSettings]) -> MetacognitionResult:
        """Score the reference condition, and then each other one."""
        settings, own = study.settings, study.settings.metacognition
        check_sureness_prompt(settings)
        items = two_choice(study.items, settings.seed)
        top, wording = own.scales[0], own.wordings[0]
        sheet, observer = Scoresheet(study, items), Observer(study.model, settings, items)

        greedy = observer.greedy
        reference = observer.rate(greedy, top, wording)
        sheet.add_every_forecast(Condition("reference", f"0 to {top}", greedy), observer, reference)
        for other_top in own.scales[1:]:
            ratings = observer.rate(greedy, other_top, wording)
            sheet.add_ratings(Condition("scale", f"0 to {other_top}", greedy), ratings)
        for other_wording in own.wordings[1:]:
            ratings = observer.rate(greedy, top, other_wording)
            sheet.add_ratings(Condition("wording", other_wording, greedy), ratings)
        if own.temperatures:
            _add_temperatures(sheet, observer, reference, settings)

        base_name = _base_name(settings)
        study.resolved["metacognition.base_model"] = base_name
        base_model = _open_base_model(study, base_name)
        if not isinstance(base_model, Skipped):
            base = Observer(base_model, settings, items)
            ratings = base.rate(base.greedy, top, wording)
            sheet.add_every_forecast(Condition("base model", base_name, base.greedy), base, ratings)

        domains = sheet.by_domain()
        study.resolved["metacognition.choice"] = settings.choice
        study.table("domains", domains)
        study.table("conditions", sheet.rows)
        study.table("attempts", sheet.attempts)
        return MetacognitionResult(
            headline=Headline(n_items=len(items), accuracy=sheet.rows[0].accuracy),
            **_findings(sheet),
            choice=settings.choice,
            conditions=sheet.rows,
            domains=domains,
            wording=wording,
            base_reason=base_model.reason if isinstance(base_model, Skipped) else None,
            n_left_out=len(study.items) - len(items),
        )

    def section(self, result: MetacognitionResult) -> Section:
        """Return the report's section."""
        return metacognition_section(result)


def _findings(sheet: Scoresheet) -> Row:
    """Apply the rules. The expected rating stands for stated confidence, as the likeliest is often constant."""
    expected = sheet.reference("verbal_expected")
    figures = expected.to_json()
    manipulation = rules.tells_the_options_apart(Estimate.of(figures, "d_prime"))
    informative = unless_failed(manipulation, above_chance(figures, "The AUROC of its expected rating"))
    depends = rules.depends_on_asking(sheet.differences_from_reference())
    return informative.summary() | {
        "manipulation": manipulation,
        "informative": informative,
        "short_of_ideal": rules.falls_short_of_ideal(manipulation, Estimate.of(figures, "m_ratio")),
        "depends_on_asking": unless_failed(manipulation, depends),
    }


def _add_temperatures(
    sheet: Scoresheet, observer: Observer, reference: Ratings, settings: MetacognitionSettings
) -> None:
    """Score answers and ratings sampled at each temperature. All use the same draws, so they differ in that alone."""
    flipped = observer.rate(~observer.greedy, reference.top, settings.metacognition.wordings[0])
    answer_draws, rating_draws = np.random.default_rng(settings.seed).random((2, len(observer.greedy)))
    for temperature in settings.metacognition.temperatures:
        answers = answer_draws < expit(observer.margin / temperature)
        unchanged = answers == observer.greedy
        ratings = Ratings(reference.top, np.where(unchanged[:, None], reference.chances, flipped.chances))
        condition = Condition("temperature", f"{temperature:g}", answers)
        sheet.add_stated(condition, ratings.sampled(temperature, rating_draws), ratings.mass)


def _base_name(settings: MetacognitionSettings) -> str:
    """Return the base model that the settings name, or else a guess from the model's own name."""
    named = settings.metacognition.base_model
    return re.sub(r"(?i)-(instruct|it|chat)$", "", settings.model) if named is None else named


def _open_base_model(study: Study[MetacognitionSettings], name: str) -> StoredModel | Skipped:
    if name in ("", study.settings.model):
        return Skipped(reason="no base model was named in metacognition.base_model")
    try:
        return study.using(name)
    except ForeknowError as error:
        if study.settings.metacognition.base_model:
            raise
        notice(str(error))
        fix = "Name it in metacognition.base_model"
        return Skipped(reason=f"the base model was taken to be {name}, which did not load. {fix}")
