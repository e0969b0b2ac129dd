"""A saved probe put to work on new questions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from foreknow.activations import Model
from foreknow.config import Given, Settings
from foreknow.errors import ForeknowError
from foreknow.files import seed_from
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.probes.saved import SavedProbe
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.runner.models import adopt_model, check_model, open_model
from foreknow.store import Run

_MODEL_KEYS = ("model", "tokenizer", "device", "dtype", "device_map", "backend", "batch_tokens")
Questions = Iterable[str | Item]


@dataclass(frozen=True)
class Prediction:
    """What a `Predictor` says about one question.

    Attributes:
        chance: The chance that the model's answer is right.
        abstain: Whether the chance is below the predictor's threshold. Without a threshold it is False.
        unfamiliar: Whether the question is unlike the probe's training questions. None if the probe cannot tell.
        distance: How far its activations lie from theirs. Above 1 is unfamiliar.
        answer: The model's answer, from `Predictor.answer`. None where it abstains.
        cut_off: Whether the token limit ended the answer.
    """

    chance: float
    abstain: bool
    unfamiliar: bool | None
    distance: float | None
    answer: str | None = None
    cut_off: bool = False


class Predictor:
    """A saved probe with its model, which stays loaded. Make one with `Predictor.load`."""

    def __init__(self, probe: SavedProbe, model: Model, settings: Settings, threshold: float | None) -> None:
        self.model, self.threshold = model, threshold
        self._probe, self._settings = probe, settings
        self._check_model()
        self._style = probe.config["attempt"]["style"]
        self._prompt = TaskPrompt(model, settings, self._style)
        self._says_it_cannot_flag = probe.familiarity is None

    def __repr__(self) -> str:
        return f"Predictor({self.model.name!r}, layer={self._probe.layer}, threshold={self.threshold})"

    @classmethod
    def load(cls, source: str | Path | Run, *, threshold: float | None = None, **settings: Any) -> Predictor:
        """Load a probe and the model that it was made for. Another model is refused.

        Args:
            source: A run folder, or its probe.json or abstention.json.
            threshold: The chance below which to abstain. By default that of abstention.json, or none.
            settings: `model` (if it has moved, or is loaded), `tokenizer`, `device`, `dtype`,
                `device_map`, `backend` and `batch_tokens`.
        """
        if extra := [key for key in settings if key not in _MODEL_KEYS]:
            raise ForeknowError(f"{extra[0]!r} cannot be changed here; only {', '.join(_MODEL_KEYS)} can. Use `run`.")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise ForeknowError(f"The threshold is a chance from 0 to 1, not {threshold!r}.")
        probe = SavedProbe.load(source.path if isinstance(source, Run) else source)
        threshold = probe.threshold if threshold is None else float(threshold)
        overrides = {}
        for name, value in settings.items():
            if value is not None:
                overrides[name] = str(value) if isinstance(value, Path) else value
        loaded = adopt_model(overrides)
        checked = Given(probe.config).overridden(overrides).checked(Settings)
        return cls(probe, open_model(checked, loaded), checked, threshold)

    def score(self, questions: Questions) -> np.ndarray:
        """Give each question's chance of success, from one pass that ends at the probe's layer.

        Args:
            questions: Texts, or `Item`s where there are options.
        """
        return self._probe.chance(self._residuals(as_items(questions)))

    def assess(self, questions: Questions) -> list[Prediction]:
        """Do as `score` does, and also say whether to abstain and whether each question is unfamiliar.

        Args:
            questions: Texts, or `Item`s where there are options.
        """
        return self._predictions(self._residuals(as_items(questions)))

    def answer(self, questions: Questions, *, max_new_tokens: int | None = None, seed: int = 0) -> list[Prediction]:
        """Answer as the run did, and assess each question from the same pass.

        Args:
            questions: Texts, or `Item`s where there are options.
            max_new_tokens: Where an answer is cut off. By default, where the run's were.
            seed: Fixes the samples, if the run answered at a temperature above 0.
        """
        items, prompt = as_items(questions), self._prompt
        if self._style == "likelihood" and not all(item.choices for item in items):
            raise ForeknowError("This run answers by choosing the likeliest option. Give Items that have `choices`.")
        if max_new_tokens is not None:
            given = Given(self._settings.to_json()).overridden({"attempt.max_new_tokens": max_new_tokens})
            prompt = TaskPrompt(self.model, given.checked(Settings), self._style)
        self._check_model()
        queries = [prompt.query(item) for item in items]
        if self._settings.attempt.temperature:
            queries = [replace(query, seed=seed_from(seed, query.tokens)) for query in queries]
        replies = self.model.respond(queries, replace(prompt.request, layers=(self._probe.layer,), moments=()))
        predictions = self._predictions(np.stack([reply.activations["before"][0] for reply in replies]))

        answered = []
        for item, query, reply, prediction in zip(items, queries, replies, predictions, strict=True):
            if not prediction.abstain:
                prediction = replace(
                    prediction, answer=prompt.record(item, query, reply)["text"], cut_off=reply.cut_off
                )
            answered.append(prediction)
        return answered

    def _check_model(self) -> None:
        """Refuse another model. A loaded one may be trained or given an adapter between two calls."""
        origin = f"this probe was made for ({self._probe.config['model']})"
        check_model(self._settings.model, self.model.fingerprint, self._probe.fingerprint, origin)

    def _residuals(self, items: Sequence[Item]) -> np.ndarray:
        self._check_model()
        return np.asarray(self.model.capture(self._prompt.queries(items), [self._probe.layer]))[:, 0]

    def _predictions(self, residuals: np.ndarray) -> list[Prediction]:
        if self._says_it_cannot_flag:
            self._says_it_cannot_flag = False
            notice(
                "This probe was saved without a record of its training activations, so it cannot flag unfamiliar "
                "questions. `foreknow probe DIR` adds one to probe.json, and `foreknow controls DIR` to "
                "abstention.json."
            )
        familiarity = self._probe.familiarity
        distances = [None] * len(residuals)
        if familiarity is not None:
            distances = (familiarity.distance(residuals) / familiarity.limit).tolist()
        predictions = []
        for chance, distance in zip(self._probe.chance(residuals).tolist(), distances, strict=True):
            abstain = self.threshold is not None and chance < self.threshold
            predictions.append(Prediction(chance, abstain, None if distance is None else distance > 1, distance))
        return predictions


def as_items(questions: Questions) -> list[Item]:
    """Check that there are one or more questions, and make an `Item` of each text."""
    is_a_list = isinstance(questions, Iterable) and not isinstance(questions, str | Mapping)
    listed = list(questions) if is_a_list and not hasattr(questions, "columns") else []
    if not listed:
        raise ForeknowError("Predicting takes a list of one or more questions.")
    items = []
    for number, question in enumerate(listed, 1):
        is_blank = isinstance(question, str) and not question.strip()
        is_blank |= isinstance(question, Item) and not (question.question.strip() or question.turns)
        if is_blank or not isinstance(question, str | Item):
            raise ForeknowError(f"Question {number} is {question!r:.60}. Give a text or an Item that is not blank.")
        items.append(question if isinstance(question, Item) else Item(str(number), str(question)))
    return items
