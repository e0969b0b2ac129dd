"""Scoring each forecast under each way of asking."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from foreknow.config import Settings
from foreknow.errors import Undefined
from foreknow.experiments.metacognition.observer import Answers, Observer, Ratings, offered
from foreknow.experiments.metacognition.result import InDomain, ScoredForecast
from foreknow.forecasts.fitting import probe_forecast, text_forecast
from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.metacognition import metacognition
from foreknow.metrics.paired import auroc_difference
from foreknow.probes.graded import folds_or_reason, groups_of
from foreknow.records import Forecast, Item, Row
from foreknow.runner import Study

_WAYS_OF_ASKING = ("scale", "wording", "temperature")
_FEWEST_IN_A_DOMAIN = 5
"""A domain needs this many right answers, and as many wrong ones."""
_MOST_DOMAINS = 12


class Condition(NamedTuple):
    """One way of asking: the `factor` that differs from the reference, its `level`, and the model's answers."""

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
        self._forecasts: list[tuple[Condition, Forecast]] = []

    def add_every_forecast(self, condition: Condition, observer: Observer, ratings: Ratings) -> None:
        """Score the ratings, beside the choice's own probability, a probe and the text."""
        study = self._study
        self.add_ratings(condition, ratings)
        self._add(condition, Forecast("logprob", "after", expit(np.abs(observer.margin)), True))
        folds = folds_or_reason(condition.answers == self._second_is_right, self._items, study.settings)
        self._add(condition, probe_forecast(study, "probe", observer.residuals, folds))
        if not isinstance(folds, Undefined):
            self._add(condition, text_forecast(study, list(map(offered, self._items)), folds))

    def add_ratings(self, condition: Condition, ratings: Ratings) -> None:
        """Score the likeliest rating and the expected one."""
        self.add_stated(condition, ratings.likeliest(), ratings.mass)
        self._add(condition, Forecast("verbal_expected", "after", ratings.expected(), True), mass=ratings.mass)

    def add_stated(self, condition: Condition, stated: np.ndarray, mass: float) -> None:
        """Score one stated rating for each item. `mass` is the mean probability that lay on the scale."""
        self._add(condition, Forecast("verbal", "after", stated, True), mass=mass)

    def reference(self, source: str) -> ScoredForecast:
        """Return one forecast's row under the reference condition."""
        return next(row for row in self.rows if (row.factor, row.forecast) == ("reference", source))

    def differences_from_reference(self) -> dict[str, Estimate]:
        """Return the stated rating's AUROC under each other way of asking, less that under the reference."""
        stated = [(condition, own.scores) for condition, own in self._forecasts if own.source == "verbal"]
        (first, first_scores), *others = stated
        reference = (first.answers == self._second_is_right, first_scores)
        groups, min_class = groups_of(self._items), self._study.settings.probe.min_class
        differences = {}
        for condition, scores in others:
            if condition.factor in _WAYS_OF_ASKING:
                own = (condition.answers == self._second_is_right, scores)
                name = f"{condition.factor}: {condition.level}"
                differences[name] = auroc_difference(own, reference, groups, min_class)
        return differences

    def by_domain(self) -> list[InDomain]:
        """Measure the reference condition within each of the largest topics, if there are several."""
        topics = np.array([item.topic or "" for item in self._items])
        sizes = Counter(topic for topic in topics.tolist() if topic)
        rows = []
        for topic, _ in sizes.most_common(_MOST_DOMAINS) if len(sizes) > 1 else ():
            for condition, forecast in self._forecasts:
                if condition.factor == "reference" and forecast.source != "text":
                    rows.append(self._in_domain(topic, (topics == topic), condition, forecast))
        return rows

    def _in_domain(self, topic: str, rows: np.ndarray, condition: Condition, forecast: Forecast) -> InDomain:
        second, scores = self._second_is_right[rows], forecast.scores[rows]
        y, groups = condition.answers[rows] == second, groups_of(self._items)[rows]
        seed, inflation = self._study.settings.seed, forecast.variance_inflation
        measures = metacognition(y, scores, second.astype(float), groups, seed, inflation, _FEWEST_IN_A_DOMAIN)
        own = replace(forecast, scores=scores)
        scored = score_forecasts(y, [own], groups=groups, min_class=_FEWEST_IN_A_DOMAIN, seed=seed)
        return InDomain(
            domain=topic,
            forecast=forecast.source,
            n_items=len(y),
            accuracy=y.mean(),
            auroc=Estimate.of(scored["forecasts"][own.source], "auroc"),
            **{name: Estimate.of(measures, name) for name in ("d_prime", "meta_d_prime", "m_ratio")},
        )

    def _add(self, condition: Condition, forecast: Forecast, **more: float) -> None:
        self._forecasts.append((condition, forecast))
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
