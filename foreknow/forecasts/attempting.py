"""Attempting and grading a study's items, as the main job does."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from foreknow.activations import Model
from foreknow.config import Settings, Style
from foreknow.errors import ForeknowError
from foreknow.forecasts.attempts import attempt_stage, attempts_in_words
from foreknow.forecasts.grading import check_grader, grade, note_choices, store_grades
from foreknow.forecasts.styles import choose_style
from foreknow.probes.graded import Graded
from foreknow.records import Attempt, Item
from foreknow.runner import Headline, Stored, StoredModel, Study
from foreknow.store.residuals import StoredResiduals
from foreknow.store.run import as_attempt


@dataclass(frozen=True)
class Attempted:
    """The attempts that could be graded. Each attribute has one entry for each of them."""

    graded: Graded
    stage: Stored

    @property
    def attempts(self) -> list[Attempt]:
        """With their `text` and `success`."""
        return self.graded.attempts

    @property
    def items(self) -> list[Item]:
        """The item of each attempt."""
        return self.graded.items

    @property
    def y(self) -> Bool[np.ndarray, " attempts"]:
        """Whether each succeeded."""
        return self.graded.y

    @property
    def groups(self) -> np.ndarray:
        """Attempts of one group must stay together in a split."""
        return self.graded.groups

    @property
    def residuals(self) -> StoredResiduals:
        """At the last token of the task's prompt, as (attempts, layers, width)."""
        if not self.stage.listed[0].residuals:
            raise ForeknowError("An endpoint gives no activations. Use a local model.")
        return self.stage.residuals().take(self.graded.rows)

    @property
    def n_ungraded(self) -> int:
        """How many attempts got no outcome, and are left out."""
        return len(self.stage.rows) - len(self.y)

    def headline(self, **more: int) -> Headline:
        return Headline(
            n_items=len({item.id for item in self.items}),
            n_attempts=len(self.y),
            accuracy=float(self.y.mean()),
            n_ungraded=self.n_ungraded,
            n_cut_off=sum(attempt.cut_off for attempt in self.attempts),
            **more,
        )


def check_task(study: Study[Settings]) -> Style:
    """Fail before the model is loaded. Gives the style in which the items will be put."""
    settings = study.settings
    style = choose_style(settings, study.items)
    if settings.endpoint.url and style == "likelihood":
        raise ForeknowError("An endpoint gives no likelihoods. Use --style choice.")
    if not study.job.grader:
        check_grader(settings, study.items, style)
    return style


def attempt(study: Study[Settings], model: Model | None = None) -> Attempted:
    """Have a model answer the study's items, and grade it, under the settings `attempt`, `grader` and `prompts`.

    Args:
        study: What `measure` was given.
        model: Another model. By default the study's own, whose attempts `Run.attempts()` then gives.
    """
    settings, own = study.settings, model is None
    style = check_task(study)
    model = model or study.model
    if not isinstance(model, StoredModel):
        model = study.using(model)
    local = "activations" in model.supports
    stage = study.store((attempt_stage if local else attempts_in_words)(model, settings, style, study.items), own)
    by_id = {item.id: item for item in study.items}
    pairs = [(by_id[row["item_id"]], as_attempt(row)) for row in stage.rows]
    attempts = grade(pairs, settings, style, study, model)
    note_choices(study, style)
    if own:
        store_grades(study, attempts)
        study.writer.update(moments=["before", *settings.attempt.capture] if local else [])
    return Attempted(
        Graded.among(attempts, study.items, "Put that right, or choose another grader with --grader."), stage
    )
