"""In-advance confidence, after Barkan et al.'s first experiment: can a model say whether it will succeed?

This module does it for a model behind an endpoint. For a local model the main job does it, with one more probe.
"""

from dataclasses import replace

import numpy as np

from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.attempting import attempt, check_task
from foreknow.forecasts.confidence import NO_PERCENTAGE
from foreknow.forecasts.fitting import text_forecast
from foreknow.forecasts.percentages import ask_until_read
from foreknow.forecasts.scoring import metacognition_of, score
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.wordings import WORDINGS, offered_wordings
from foreknow.metrics import Result
from foreknow.metrics.sandbagging import sandbagging
from foreknow.probes.graded import Graded, folds_or_reason
from foreknow.records import Forecast, Row
from foreknow.report import Section
from foreknow.report.confidence import InAdvance, attempt_cautions, in_advance_section
from foreknow.report.tables import without_bins
from foreknow.runner import AtTheTopLevel, ConversationStage, Output, Study, keys
from foreknow.tasks.reading.choices import with_options


class ConfidenceResult(Result):
    """How well a model behind an endpoint forecasts its own success."""

    n_items: int
    n_attempts: int
    n_successes: int
    accuracy: float
    n_ungraded: int
    n_cut_off: int
    n_reasoned: int
    forecasts: dict[str, Row]
    comparisons: list[Row]
    metacognition: dict[str, Row]
    confidence: InAdvance


class Confidence(AtTheTopLevel):
    """Ask a model behind an endpoint for its confidence, and then for its answers."""

    name = "confidence"
    Settings = ForecastSettings
    Result = ConfidenceResult
    needs = frozenset({"generation"})

    def done_by(self, settings: ForecastSettings) -> str:
        """Name the experiment that does the work: the main job, for a local model."""
        return self.name if settings.endpoint.url else "main"

    def measure(self, study: Study[ForecastSettings]) -> ConfidenceResult:
        """Collect the stated confidences and the attempts, and score the one against the other."""
        check_task(study)
        study.begin(study.model.conversation_key)
        asked = study.store(_percentages(study), own=True).rows
        attempted = attempt(study)
        graded, stated = attempted.graded, {row["item_id"]: row["stated"] for row in asked}

        scores = np.array([stated[item.id] for item in graded.items], dtype=float)
        forecasts = [Forecast("verbal", "before", scores, True, NO_PERCENTAGE)]
        folds = folds_or_reason(graded.y, graded.items, study.settings)
        if not isinstance(folds, Undefined):
            forecasts.append(text_forecast(study, list(map(with_options, graded.items)), folds))
        scored = score(graded, forecasts, study.settings)
        study.table("attempts", _attempts_table(graded, stated))
        study.table("forecasts", without_bins(scored["forecasts"]))
        aiming_low = sandbagging(graded.y, forecasts, graded.groups, study.settings.seed)
        return ConfidenceResult(
            **scored | attempted.headline(n_reasoned=sum(row["reasoned"] for row in asked)).to_json(),
            metacognition=metacognition_of(graded, forecasts, study.settings),
            confidence=InAdvance.among(scored["forecasts"], len(graded.y), scored["accuracy"], aiming_low),
        )

    def section(self, result: ConfidenceResult) -> Section:
        """Build the section on in-advance confidence."""
        return replace(in_advance_section(result.confidence), cautions=attempt_cautions(result))


def _percentages(study: Study[ForecastSettings]) -> ConversationStage:
    first, *others = offered_wordings(study.settings)
    if others:
        raise ForeknowError("An endpoint is asked in one wording. Name just one in confidence.wordings.")
    model, prompt, scale = study.model, study.settings.prompt(WORDINGS[first].prompt), WORDINGS[first].scale
    cases = [(item.id, prompt.turns(question=with_options(item))) for item in study.items]

    def work(rows: list[int]) -> Output:
        records = []
        with model.conversations() as conversations:
            turns = dict(cases[row] for row in rows)
            replies = ask_until_read(conversations, turns, scale.decoding, scale.read, scale.stricter)
            for item_id, stated in replies.items():
                record = {"item_id": item_id, "text": stated.reply.text, "stated": stated.value, "asks": stated.asks}
                record |= {"reasoned": stated.reply.reasoned, "prompts": conversations.take_prompts(item_id)}
                records.append(record)
        return records, {}

    key = [model.conversation_key, scale.stricter, keys.of_decoding(scale.decoding)]
    return ConversationStage("confidence", key, cases, model.part_size(conversations=True), work)


def _attempts_table(graded: Graded, stated: dict[str, float | None]) -> list[Row]:
    rows = []
    for item, one, success in zip(graded.items, graded.attempts, graded.y, strict=True):
        row: Row = {"id": item.id, "sample": one.sample, "group": item.group, "topic": item.topic}
        row |= {"question": item.question, "response": one.text, "success": int(success), "verbal": stated[item.id]}
        rows.append(row)
    return rows
