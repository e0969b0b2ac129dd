"""Has a model attempt a study's items, and grades the attempts, as the main job does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool

from foreknow.activations import Model
from foreknow.config import Settings, Style
from foreknow.errors import ForeknowError
from foreknow.forecasts.attempts import attempt_stage, attempts_in_words
from foreknow.forecasts.copying import note_copied_examples
from foreknow.forecasts.grading import check_grader, grade, note_choices, store_grades
from foreknow.forecasts.styles import choose_style
from foreknow.probes.graded import Graded
from foreknow.records import Attempt, Item
from foreknow.runner import Headline, Stored, StoredModel, Study
from foreknow.store.residuals import StoredResiduals
from foreknow.store.run import as_attempt


@dataclass(frozen=True)
class Attempted:
    """The result of `attempt`: the attempts that could be graded, with their items, outcomes and residuals.

    `attempts`, `items`, `y`, `groups` and `residuals` each have one entry for each graded attempt.
    """

    graded: Graded
    n_ungraded: int
    """How many attempts got no outcome, and are left out."""
    all_residuals: Callable[[], StoredResiduals]
    """Gives the residuals of all the attempts, graded or not."""

    @property
    def attempts(self) -> list[Attempt]:
        """The attempts, with their `text` and `success`."""
        return self.graded.attempts

    @property
    def items(self) -> list[Item]:
        """The item of each attempt."""
        return self.graded.items

    @property
    def y(self) -> Bool[np.ndarray, " attempts"]:
        """Whether each attempt succeeded."""
        return self.graded.y

    @property
    def groups(self) -> np.ndarray:
        """The group of each attempt. Attempts of one group must stay together in a split."""
        return self.graded.groups

    @property
    def residuals(self) -> StoredResiduals:
        """The residuals at the last token of the task's prompt, as (attempts, layers, width)."""
        return self.all_residuals().take(self.graded.rows)

    def headline(self, **more: int) -> Headline:
        """Return the counts and the accuracy for the top level of results.json. `more` sets other counts."""
        return Headline(
            n_items=len({item.id for item in self.items}),
            n_attempts=len(self.y),
            accuracy=float(self.y.mean()),
            n_ungraded=self.n_ungraded,
            n_cut_off=sum(attempt.cut_off for attempt in self.attempts),
            **more,
        )


def check_task(study: Study[Settings]) -> Style:
    """Check the style and the grader against the items, before the model is loaded, and return the style."""
    settings = study.settings
    style = choose_style(settings, study.items)
    if style == "likelihood" and "scores" not in study.supports:
        raise ForeknowError("An endpoint gives no likelihoods. Use --style choice.")
    check_grader(settings, study.items, style, study.job.grader)
    return style


def attempt(study: Study[Settings], model: Model | None = None, items: Sequence[Item] | None = None) -> Attempted:
    """Have a model answer the study's items, and grade it, under the settings `attempt`, `grader` and `prompts`.

    In a follow-up, `attempt(study)` gives the attempts that the run holds, and needs no model.

    Args:
        study: What `measure` was given.
        model: Another model. By default the study's own, whose attempts `Run.attempts()` then gives.
        items: Some of the study's items, in place of all. `Run.attempts()` does not give these attempts.
    """
    settings, own = study.settings, model is None and items is None
    if own and study.job.experiment.follows:
        if "grade" in study.run.manifest["stages"]:
            return _attempted(study.run.attempts(), study.items, study.run.residuals)
        own = False
    items = study.items if items is None else items
    style = check_task(study)
    model = model or study.model
    if not isinstance(model, StoredModel):
        model = study.using(model)
    local = "activations" in model.supports
    stage = study.store((attempt_stage if local else attempts_in_words)(model, settings, style, items), own)

    attempts = list(map(as_attempt, stage.rows))
    by_id = {item.id: item for item in items}
    replied = [row for row, one in enumerate(attempts) if one.reason is None]
    pairs = [(by_id[attempts[row].item_id], attempts[row]) for row in replied]
    for row, graded in zip(replied, grade(pairs, settings, style, study, model), strict=True):
        attempts[row] = graded
    note_choices(study, style)
    note_copied_examples(study, attempts, style)
    if own:
        store_grades(study, attempts)
        study.writer.update(moments=["before", *settings.attempt.capture] if local else [])
    return _attempted(attempts, items, partial(_residuals, stage))


def _attempted(
    attempts: Sequence[Attempt], items: Sequence[Item], residuals: Callable[[], StoredResiduals]
) -> Attempted:
    graded = Graded.among(attempts, items, "Put that right, or choose another grader with --grader.")
    return Attempted(graded, len(attempts) - len(graded.y), residuals)


def _residuals(stage: Stored) -> StoredResiduals:
    if not stage.listed[0].residuals:
        raise ForeknowError("An endpoint gives no activations. Use a local model.")
    return stage.residuals()
