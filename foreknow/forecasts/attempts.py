"""The attempt stage: answers, their log-probabilities and the activations before them, in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase as LETTERS

import numpy as np

from foreknow.activations import Model, Reply
from foreknow.activations.requests import Decoding, Query, Read, Request, stacked
from foreknow.config import Settings, Style
from foreknow.errors import ForeknowError
from foreknow.files import seed_from
from foreknow.forecasts.styles import MAX_NEW_TOKENS, STOP
from foreknow.records import Item, Row
from foreknow.records.thinking import THINKING_TOKENS
from foreknow.runner import ConversationStage, Output, Stage, StoredModel, keys
from foreknow.store.residuals import StoredResiduals
from foreknow.tasks.reading.choices import with_options


def stored_layers(model: Model, settings: Settings) -> tuple[int, ...]:
    """Return the layers whose activations a run stores: those of `attempt.layers`, or else all."""
    chosen = settings.attempt.layers
    if chosen is None:
        return tuple(range(model.n_layers))
    if max(chosen) >= model.n_layers:
        raise ForeknowError(
            f"attempt.layers has {max(chosen)}, and the layers of {model.name} are 0 to {model.n_layers - 1}."
            " Choose among those."
        )
    return tuple(sorted(set(chosen)))


class TaskPrompt:
    """Turns items into the queries and the request of one style, and replies into records."""

    def __init__(self, model: Model, settings: Settings, style: Style) -> None:
        self._model, self._style, self._thinking = model, style, settings.attempt.thinking
        self._prompt = settings.prompt("short" if style == "likelihood" else style)
        attempt, decoding = settings.attempt, None
        if style != "likelihood":
            budget = attempt.max_new_tokens or MAX_NEW_TOKENS[style] + THINKING_TOKENS * attempt.thinking
            decoding = Decoding(budget, attempt.temperature, STOP[style], attempt.thinking)
            decoding = decoding.for_conversations(model.engine.reply_stops)
        self.request = Request(
            stored_layers(model, settings),
            moments=attempt.capture,
            during_tokens=attempt.during_tokens,
            decoding=decoding,
        )

    def query(self, item: Item) -> Query:
        """Make the query that has the model attempt an item."""
        encode = self._model.engine.encode
        if item.turns:
            return encode(item.turns, item.question, self._thinking)
        if self._style == "likelihood":
            query = encode(self._prompt.turns(question=item.question), item.question)
            return self._model.with_replies(query, [text or " " for text in item.choices])
        question = with_options(item)
        return encode(self._prompt.turns(question=question), question, self._thinking)

    def queries(self, items: Sequence[Item]) -> list[Query]:
        """Make the items' queries without their choices to score, for reading the activations alone."""
        return [replace(self.query(item), options=()) for item in items]

    @staticmethod
    def record(item: Item, query: Query, reply: Reply) -> Row:
        """Turn a reply into the record that a run stores."""
        row: Row = {"prompt_tokens": len(query.tokens), "logprob_first": reply.top_logprob, "entropy": reply.entropy}
        if query.options:
            # Per character, or the shortest option would nearly always win.
            lengths = [max(1, len(text)) for text in item.choices]
            best = int(np.argmax(np.array(reply.option_logprobs) / lengths))
            tokens, logprob = len(query.options[best]), reply.option_logprobs[best]
            return row | {"text": LETTERS[best], "stop": "end", "answer_tokens": tokens, "logprob": logprob}
        if not reply.tokens:
            return row
        row |= {"text": reply.text, "stop": reply.stop, "answer_tokens": len(reply.tokens)}
        return row | {"logprob": sum(reply.logprobs)} | ({"thinking": reply.thought} if reply.thought else {})


def attempt_stage(
    model: StoredModel, settings: Settings, style: Style, items: Sequence[Item], imported: Sequence[Row] | None = None
) -> Stage:
    """Make the stage in which a local model attempts the items.

    With `imported`, the records of attempts that were made elsewhere, it reads their prompts and writes no answers.
    """
    prompt = TaskPrompt(model, settings, style)
    request = replace(prompt.request, decoding=None, moments=()) if imported else prompt.request
    by_id = {item.id: item for item in items}
    labels = imported or [{"item_id": item.id, "sample": n} for item in items for n in range(settings.attempt.samples)]
    query_for = lru_cache(maxsize=256)(prompt.query)

    def query(index: int) -> Query:
        item_id, sample = labels[index]["item_id"], labels[index]["sample"]
        seed = seed_from(settings.seed, item_id, sample) if settings.attempt.temperature else 0
        return replace(query_for(by_id[item_id]), seed=seed)

    def work(live: Model, rows: list[int], queries: list[Query]) -> Output:
        replies = live.respond(queries, request)
        asked = [by_id[labels[index]["item_id"]] for index in rows]
        return list(map(prompt.record, asked, queries, replies)), stacked(replies)

    return Stage(
        "attempt",
        model,
        labels,
        query,
        work,
        settings=keys.of_request(request),
        new_tokens=request.decoding.max_new_tokens if request.decoding else 0,
        activations=True,
        layers=request.layers,
        moments=len(request.outputs),
        stored_dtype=settings.attempt.stored_dtype,
    )


def attempts_in_words(model: StoredModel, settings: Settings, style: Style, items: Sequence[Item]) -> ConversationStage:
    """Make the stage in which a model that gives only text, such as a hosted one, attempts the items."""
    attempt, prompt = settings.attempt, settings.prompt(style)
    budget = attempt.max_new_tokens or MAX_NEW_TOKENS[style]
    decoding = Decoding(budget + THINKING_TOKENS * attempt.thinking, attempt.temperature, (), attempt.thinking)
    cases = []
    for item in items:
        turns = item.turns or prompt.turns(question=with_options(item))
        cases += [(item.id, sample, turns) for sample in range(attempt.samples)]

    def work(rows: list[int]) -> Output:
        records = []
        with model.conversations(settings.seed) as conversations:
            for row, reply in conversations.reply({row: cases[row][2] for row in rows}, decoding).items():
                record = {"item_id": cases[row][0], "sample": cases[row][1], "text": reply.text, "stop": reply.stop}
                record |= {"prompt_tokens": reply.prompt_tokens, "answer_tokens": reply.answer_tokens}
                record["reasoned"] = reply.reasoned
                if reply.missing:
                    record["reason"] = f"the endpoint's reply was {reply.missing}"
                records.append(record | {"prompts": conversations.take_prompts(row)})
        return records, {}

    key = [model.conversation_key, keys.of_decoding(decoding), settings.seed]
    return ConversationStage("attempt", key, cases, model.part_size(conversations=True), work)


def at_the_task_prompt(
    model: StoredModel, prompt: TaskPrompt, items: Sequence[Item], reads: Sequence[Read] = (Read(),)
) -> list[StoredResiduals]:
    """Capture every layer at the task's prompt. Return an array for each of `reads`, with a row for each item.

    An item that occurs several times in `items` is computed once.
    """
    distinct = {item.id: item for item in items}
    request = Request(tuple(range(model.n_layers)), tuple(reads), logits=False)
    stored = model.named("capture", list(distinct)).store(prompt.queries(list(distinct.values())), request)
    place = {item_id: row for row, item_id in enumerate(distinct)}
    rows = np.array([place[item.id] for item in items])
    return [stored.residuals(read.name).take(rows) for read in reads]
