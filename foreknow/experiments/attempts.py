"""The attempt stage: answers, their log-probabilities and the activations before them, in one pass."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from string import ascii_uppercase as LETTERS

import numpy as np

from foreknow.activations import Model
from foreknow.activations.chat import BASE_STOP
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Decoding, Query, Reply, Request
from foreknow.config import Config, Style
from foreknow.experiments.stages import Output, Stage
from foreknow.experiments.styles import MAX_NEW_TOKENS, STOP, THINKING_TOKENS
from foreknow.records import Item
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options
from foreknow.tasks.graders.replies import split_thinking


class Asker:
    """Turns items into the queries and the request of one style, and replies into records."""

    def __init__(self, model: Model, config: Config, style: Style) -> None:
        self._chat, self._config, self._style = model._chat, config, style
        self._prompt = config.prompt("short" if style == "likelihood" else style)
        settings, decoding = config.attempt, None
        self._opened = settings.thinking and self._chat.render([("user", "?")], True).rstrip().endswith("<think>")
        if style != "likelihood":
            budget = settings.max_new_tokens or MAX_NEW_TOKENS[style] + THINKING_TOKENS * settings.thinking
            stop = (() if settings.thinking else STOP[style]) + (() if self._chat.has_template else (BASE_STOP,))
            decoding = Decoding(budget, settings.temperature, stop)
        self.request = Request(
            tuple(range(model.n_layers)),
            moments=settings.capture,
            during_tokens=settings.during_tokens,
            decoding=decoding,
        )

    def query(self, item: Item) -> Query:
        thinking = self._config.attempt.thinking
        if item.turns:
            return self._chat.query(item.turns, item.question, thinking)
        if self._style == "likelihood":
            query = self._chat.query(self._prompt.turns(question=item.question), item.question)
            return replace(query, options=tuple(self._chat.continuation(text or " ") for text in item.choices))
        question = with_options(item)
        return self._chat.query(self._prompt.turns(question=question), question, thinking)

    def record(self, item: Item, query: Query, reply: Reply) -> Row:
        row: Row = {
            "prompt_tokens": len(query.tokens),
            "logprob_first": reply.top_logprob,
            "entropy": reply.entropy,
        }
        if query.options:
            # Per character, or the shortest option would nearly always win.
            best = int(np.argmax(np.array(reply.option_logprobs) / [max(1, len(text)) for text in item.choices]))
            length, logprob = len(query.options[best]), reply.option_logprobs[best]
            return row | {"text": LETTERS[best], "stop": "end", "answer_tokens": length, "logprob": logprob}
        if not reply.tokens:
            return row
        thought, text = split_thinking(reply.text, self._opened)
        row |= {
            "text": text,
            "stop": reply.stop,
            "answer_tokens": len(reply.tokens),
            "logprob": sum(reply.logprobs),
        }
        return row | ({"thinking": thought} if thought else {})


def stacked(replies: Sequence[Reply]) -> dict[str, np.ndarray]:
    return {name: np.stack([reply.activations[name] for reply in replies]) for name in replies[0].activations}


def attempt_stage(
    model: Model, config: Config, style: Style, items: Sequence[Item], imported: Sequence[Row] | None
) -> Stage:
    """With imported attempts nothing is generated: their prompts are only read."""
    asker = Asker(model, config, style)
    request = replace(asker.request, decoding=None, moments=()) if imported else asker.request
    by_id = {item.id: item for item in items}
    labels = imported or [{"item_id": item.id, "sample": n} for item in items for n in range(config.attempt.samples)]
    ask = lru_cache(maxsize=256)(asker.query)

    def query(index: int) -> Query:
        label = labels[index]
        seed = int(content_key(config.seed, label["item_id"], label["sample"])[:15], 16)
        return replace(ask(by_id[label["item_id"]]), seed=seed if config.attempt.temperature else 0)

    def work(engine: Engine, rows: list[int], queries: list[Query]) -> Output:
        replies = engine.respond(queries, request)
        asked = [by_id[labels[index]["item_id"]] for index in rows]
        return list(map(asker.record, asked, queries, replies)), stacked(replies)

    new = request.decoding.max_new_tokens if request.decoding else 0
    return Stage("attempt", labels, query, work, asdict(request), new, residuals=True)
