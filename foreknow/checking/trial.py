"""Puts a few items to a model as the main job would, and times each stage."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from foreknow.activations import LogOdds, Model, Reply
from foreknow.activations.requests import Query, Request
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.offers import offered
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.styles import choose_style
from foreknow.forecasts.wordings import PERCENT
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.tasks.reading.choices import with_options

if TYPE_CHECKING:
    from foreknow.activations.engines.diagnosis import Diagnosis

SAMPLE_SIZE = 16
MOST_NEW_TOKENS = 48
"""Longer answers are cut off here, to keep the check short."""


class Asked(NamedTuple):
    """One stage of a trial: what was asked, what came back, and how long it took."""

    queries: Sequence[Query]
    replies: list[Reply]
    seconds_per_item: float


class Trial:
    """A small sample of a planned run. Each stage is run when it is first needed.

    Args:
        model: A local model.
        settings: The settings of the planned run.
        items: All the items of that run, of which a few are tried.
    """

    def __init__(self, model: Model, settings: ForecastSettings, items: Sequence[Item]) -> None:
        self.model, self.settings, self.items = model, settings, items
        self.sample = random.Random(settings.seed).sample(list(items), min(SAMPLE_SIZE, len(items)))
        self.style = choose_style(settings, items)
        self.words = LogOdds(settings.contract.accept, settings.contract.decline)
        # Made at once, so that a wrong setting is refused and not reported as a fault of the model.
        self.task_prompt = TaskPrompt(model, settings, self.style)

    @cached_property
    def answers(self) -> Asked:
        """The attempts at the sample."""
        request = self.task_prompt.request
        if request.decoding:
            budget = min(request.decoding.max_new_tokens, MOST_NEW_TOKENS)
            request = replace(request, decoding=replace(request.decoding, max_new_tokens=budget))
        return self._stage("answers", [self.task_prompt.query(item) for item in self.sample], request)

    @cached_property
    def confidence(self) -> Asked:
        """The written confidence, with a score for each value of the scale."""
        prompt, queries = self.settings.prompt("confidence"), []
        for item in self.sample:
            query = self.model.encode(prompt.turns(question=with_options(item)))
            queries.append(self.model.with_replies(query, list(PERCENT.values)))
        return self._stage("confidence", queries, Request(decoding=PERCENT.decoding))

    @cached_property
    def contracts(self) -> Asked:
        """The offers, with a score for each token that can begin one of the two words."""
        prompt, terms = self.settings.prompt("contract"), self.settings.contract
        offers = [prompt.turns(question=offered(item), **terms.stakes, **terms.words) for item in self.sample]
        reading = self.words.reading(self.model, self.model.queries(offers))
        options = tuple((token,) for token in reading.tokens)
        return self._stage("contracts", [replace(query, options=options) for query in reading.queries], Request())

    @cached_property
    def diagnosis(self) -> "Diagnosis":
        """The engine's diagnosis of the model, at the length of the run's longest prompt with its reply."""
        from foreknow.activations.engines.diagnosis import diagnose

        longest = max(self.items, key=lambda item: len(item.question))
        decoding = self.task_prompt.request.decoding
        tokens = len(self.task_prompt.query(longest).tokens) + (decoding.max_new_tokens if decoding else 0)
        return diagnose(self.model.network, tokens)

    def _stage(self, name: str, queries: Sequence[Query], request: Request) -> Asked:
        notice(f"Trying {name} on {len(queries)} items")
        return self.ask(queries, request)

    def ask(self, queries: Sequence[Query], request: Request) -> Asked:
        """Send queries and time them. What a run does only once, such as trying the fast paths, is not timed."""
        with self.model.engine.working():
            self.model.respond([replace(query, options=()) for query in queries], Request((0,), logits=False))
            started = time.perf_counter()
            replies = self.model.respond(queries, request)
            return Asked(queries, replies, (time.perf_counter() - started) / len(queries))
