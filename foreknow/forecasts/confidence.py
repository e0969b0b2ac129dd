"""Stated confidence, asked for in a context of its own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from foreknow.activations import Model, Reply
from foreknow.activations.requests import Query, Request, Tokens, stacked
from foreknow.config import Settings
from foreknow.forecasts.attempts import stored_layers
from foreknow.forecasts.percentages import ending_with
from foreknow.forecasts.wordings import DEFAULT_WORDING, WORDINGS, Scale
from foreknow.records import Item, Row
from foreknow.runner import Output, Stage, StoredModel, keys
from foreknow.tasks.reading.choices import with_options

NO_PERCENTAGE = "no readable confidence in three asks"
SAMPLE_STAGE = "wordings"


def confidence_stage(
    model: StoredModel,
    settings: Settings,
    items: Sequence[Item],
    capture: bool = False,
    wordings: Sequence[str] | None = None,
) -> Stage:
    """Make the stage that records the confidence that the model writes, and its mean over the whole scale.

    Args:
        model: The model to ask.
        settings: They give the prompts.
        items: The questions.
        capture: Whether to keep the activations at the end of the prompt.
        wordings: The name of each item's wording. By default all get the percentage with examples.
    """
    layers = stored_layers(model, settings) if capture else ()
    names = wordings or [DEFAULT_WORDING] * len(items)
    return _Asking(model, settings, items, names, layers, persist=True).stage("confidence")


def sample_stage(model: StoredModel, settings: Settings, sample: Sequence[Item], wordings: Sequence[str]) -> Stage:
    """Make the stage that asks about each item of a small sample once in each wording."""
    names = [name for name in wordings for _ in sample]
    return _Asking(model, settings, [*sample] * len(wordings), names, (), persist=False).stage(SAMPLE_STAGE)


@dataclass
class _Asking:
    """Builds a stage with a row for each item, asked in the wording at the same index of `wordings`."""

    model: StoredModel
    settings: Settings
    items: Sequence[Item]
    wordings: Sequence[str]
    layers: tuple[int, ...]
    persist: bool
    """Whether to ask again when a reply cannot be read."""

    def __post_init__(self) -> None:
        self._prompts, self._whole, self._starts = {}, {}, {}
        for name in set(self.wordings):
            prompt, scale, _ = WORDINGS[name]
            self._prompts[name] = self.settings.prompt(prompt)
            self._whole[name] = tuple(map(self.model.reply_tokens, scale.values))
            self._starts[name] = _distinct_starts(self._whole[name], scale)

    def stage(self, name: str) -> Stage:
        scales = [wording.scale for wording in WORDINGS.values()]
        described = [[keys.of_decoding(scale.decoding), scale.stricter] for scale in scales]
        labels = []
        for item, wording in zip(self.items, self.wordings, strict=True):
            labels.append({"item_id": item.id, "wording": wording})
        return Stage(
            name,
            self.model,
            labels,
            lambda row: replace(self._query(row), options=self._starts[self.wordings[row]]),
            self._work,
            settings=[described, self.persist, *self.layers],
            new_tokens=max(scale.decoding.max_new_tokens for scale in scales),
            activations=bool(self.layers),
            layers=self.layers,
            stored_dtype=self.settings.attempt.stored_dtype,
        )

    def _query(self, row: int, addition: str = "") -> Query:
        question = with_options(self.items[row])
        turns = self._prompts[self.wordings[row]].turns(question=question)
        return self.model.engine.encode(ending_with(turns, addition), question)

    def _work(self, live: Model, rows: list[int], queries: list[Query]) -> Output:
        """Ask about some rows. Each wording gets a call of its own, so that its prompts share their beginning."""
        replies: dict[int, Reply] = {}
        records: dict[int, Row] = {}
        for name in dict.fromkeys(self.wordings[row] for row in rows):
            scale = WORDINGS[name].scale
            own = {row: query for row, query in zip(rows, queries, strict=True) if self.wordings[row] == name}
            answered = live.respond(list(own.values()), Request(self.layers, decoding=scale.decoding))
            for row, reply in zip(own, answered, strict=True):
                replies[row], records[row] = reply, _first_record(reply, scale)
            self._score_in_full(live, name, own, records)
            if self.persist:
                self._ask_again(live, scale, list(own), records)
        return [records[row] for row in rows], stacked([replies[row] for row in rows])

    def _score_in_full(self, live: Model, name: str, queries: dict[int, Query], records: dict[int, Row]) -> None:
        """Score whole values where their starts mislead, as the 3 of "3%" is no start of 30."""
        scale, whole = WORDINGS[name].scale, self._whole[name]
        rows = [row for row in queries if not re.match(scale.on_scale, records[row]["text"])]
        if not rows or whole == self._starts[name]:
            return
        replies = live.respond([replace(queries[row], options=whole) for row in rows], Request())
        for row, reply in zip(rows, replies, strict=True):
            records[row] |= _distribution(reply, scale)

    def _ask_again(self, live: Model, scale: Scale, rows: list[int], records: dict[int, Row]) -> None:
        """Ask more strictly where a reply could not be read and the longer prompt fits the context."""
        longest = (live.engine.context or np.inf) - scale.decoding.max_new_tokens
        for addition in scale.stricter:
            again = {row: self._query(row, addition) for row in rows if records[row]["stated"] is None}
            again = {row: query for row, query in again.items() if len(query.tokens) <= longest}
            if not again:
                continue
            replies = live.respond(list(again.values()), Request(decoding=scale.decoding))
            for (row, query), reply in zip(again.items(), replies, strict=True):
                record = records[row]
                record |= {"text": reply.text, "stated": scale.read(reply.text), "asks": record["asks"] + 1}
                record["tokens"] += reply.prompt_tokens + reply.answer_tokens
                record["prompts"].append(live.render(query))


def _distinct_starts(options: Sequence[Tokens], scale: Scale) -> tuple[Tokens, ...]:
    """Cut each option to the fewest tokens that begin no other, since each further one costs a pass."""
    starts = []
    for place, (reply, option) in enumerate(zip(scale.values, options, strict=True)):
        others = [*options[:place], *options[place + 1 :]]
        length = len(option) if reply in scale.never_cut else 1
        while length < len(option) and any(other[:length] == option[:length] for other in others):
            length += 1
        starts.append(option[:length])
    return tuple(starts)


def _distribution(reply: Reply, scale: Scale) -> Row:
    return {
        "expected": float(softmax(reply.option_logprobs) @ list(scale.values.values())),
        "scale_mass": float(np.exp(logsumexp(reply.option_logprobs))),
    }


def _first_record(reply: Reply, scale: Scale) -> Row:
    written = {"text": reply.text, "stated": scale.read(reply.text), "asks": 1}
    cost = {"tokens": reply.prompt_tokens + reply.answer_tokens, "prompts": []}
    return written | _distribution(reply, scale) | cost
