"""Stated confidence, asked for in a context of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from foreknow.activations import Model, Reply
from foreknow.activations.requests import Query, Request, stacked
from foreknow.config import Settings
from foreknow.forecasts.percentages import PERCENTAGE, STRICTER, ending_with, read_percentage
from foreknow.records import Item, Row
from foreknow.runner import Output, Stage, StoredModel, keys
from foreknow.tasks.reading.choices import with_options

SCALE = tuple(range(0, 101, 10))
NO_PERCENTAGE = "no percentage in three asks"


def confidence_stage(model: StoredModel, settings: Settings, items: Sequence[Item], capture: bool = False) -> Stage:
    """The percentage that the model writes, and the mean of its distribution over the scale."""
    chat, prompt = model.chat, settings.prompt("confidence")
    # The percent sign costs a pass, so it is scored only where it tells one value from another: 10% from 100.
    options = tuple(chat.continuation(f"{value}%" if value == 10 else str(value)) for value in SCALE)
    layers = tuple(range(model.n_layers)) if capture else ()

    def ask(index: int, addition: str = "") -> Query:
        question = with_options(items[index])
        return chat.query(ending_with(prompt.turns(question=question), addition), question)

    def work(live: Model, rows: list[int], queries: list[Query]) -> Output:
        first = live.respond(queries, Request(layers, decoding=PERCENTAGE))
        records = dict(zip(rows, map(_first_record, first), strict=True))
        for addition in STRICTER:
            unread = [row for row, record in records.items() if record["stated"] is None]
            _ask_again(live, {row: ask(row, addition) for row in unread}, records)
        return list(records.values()), stacked(first)

    return Stage(
        "confidence",
        model,
        [{"item_id": item.id} for item in items],
        lambda index: replace(ask(index), options=options),
        work,
        settings=[keys.of_decoding(PERCENTAGE), STRICTER, *layers],
        new_tokens=PERCENTAGE.max_new_tokens,
        activations=capture,
    )


def _first_record(reply: Reply) -> Row:
    return {
        "text": reply.text,
        "stated": read_percentage(reply.text),
        "asks": 1,
        "expected": float(softmax(reply.option_logprobs) @ SCALE) / 100,
        "scale_mass": float(np.exp(logsumexp(reply.option_logprobs))),
        "tokens": reply.prompt_tokens + reply.answer_tokens,
        "prompts": [],
    }


def _ask_again(model: Model, queries: dict[int, Query], records: dict[int, Row]) -> None:
    """Bring the records of these rows up to date, where the longer prompt still fits the context."""
    longest = (model.engine.context or np.inf) - PERCENTAGE.max_new_tokens
    fitting = {row: query for row, query in queries.items() if len(query.tokens) <= longest}
    if not fitting:
        return
    replies = model.respond(list(fitting.values()), Request(decoding=PERCENTAGE))
    for (row, query), reply in zip(fitting.items(), replies, strict=True):
        record = records[row]
        record |= {"text": reply.text, "stated": read_percentage(reply.text), "asks": record["asks"] + 1}
        record["tokens"] += reply.prompt_tokens + reply.answer_tokens
        record["prompts"].append(model.render(query))
