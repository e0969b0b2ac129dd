"""Scoring each forecast under each way of asking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from foreknow.config import Settings
from foreknow.errors import Undefined
from foreknow.experiments.metacognition.observer import Answers, Observer, Ratings, offered
from foreknow.experiments.metacognition.result import ScoredForecast
from foreknow.forecasts.fitting import probe_forecast, text_forecast
from foreknow.metrics import score_forecasts
from foreknow.metrics.metacognition import metacognition
from foreknow.probes.graded import folds_or_reason, groups_of
from foreknow.records import Forecast, Item, Row
from foreknow.runner import Study


class Condition(NamedTuple):
    """What is changed from the reference, to what, and the answers that are given then."""

    factor: str
    level: str
    answers: Answers


class Scoresheet:
    """Gathers a row for each forecast under each condition, and one for each of their attempts."""

    def __init__(self, study: Study[Settings], items: Sequence[Item]) -> None:
        self._study, self._items = study, items
        self._second_is_right = np.array([item.answers[0] == "B" for item in items])
        self.rows: list[ScoredForecast] = []
        self.attempts: list[Row] = []

    def add_every_forecast(self, condition: Condition, observer: Observer, ratings: Ratings) -> None:
        """The ratings, beside the choice's own probability, a probe and the text."""
        study = self._study
        self.add_ratings(condition, ratings)
        self._add(condition, Forecast("logprob", "after", expit(np.abs(observer.margin)), True))
        folds = folds_or_reason(condition.answers == self._second_is_right, self._items, study.settings)
        self._add(condition, probe_forecast(study, "probe", observer.residuals, folds))
        if not isinstance(folds, Undefined):
            self._add(condition, text_forecast(study, list(map(offered, self._items)), folds))

    def add_ratings(self, condition: Condition, ratings: Ratings) -> None:
        """The likeliest rating and the expected one."""
        self.add_stated(condition, ratings.likeliest(), ratings.mass)
        self._add(condition, Forecast("verbal_expected", "after", ratings.expected(), True), mass=ratings.mass)

    def add_stated(self, condition: Condition, stated: np.ndarray, mass: float) -> None:
        self._add(condition, Forecast("verbal", "after", stated, True), mass=mass)

    def _add(self, condition: Condition, forecast: Forecast, **more: float) -> None:
        seed, min_class = self._study.settings.seed, self._study.settings.probe.min_class
        y, groups = condition.answers == self._second_is_right, groups_of(self._items)
        topics = [item.topic or "" for item in self._items]
        scored = score_forecasts(y, [forecast], groups=groups, topics=topics, min_class=min_class, seed=seed)
        second = self._second_is_right.astype(float)
        measures = metacognition(y, forecast.scores, second, groups, seed, forecast.variance_inflation, min_class)

        names = {"factor": condition.factor, "level": condition.level, "forecast": forecast.source}
        figures = {"accuracy": scored["accuracy"]} | scored["forecasts"][forecast.source] | measures | more
        self.rows.append(ScoredForecast.from_json(names | figures))
        for item, success, score in zip(self._items, y, forecast.scores, strict=True):
            known = None if np.isnan(score) else float(score)
            self.attempts.append(names | {"id": item.id, "success": int(success), "score": known})
