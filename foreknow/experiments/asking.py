"""Stages that ask the model about a question in a separate context: confidence, contracts and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy.special import logsumexp, softmax

from foreknow.activations import Model
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Decoding, Query, Request
from foreknow.config import Config, Prompt
from foreknow.experiments.attempts import stacked
from foreknow.experiments.percentages import PERCENTAGE, STRICTER, read_percentage
from foreknow.experiments.stages import Output, Stage
from foreknow.records import Item
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

SCALE = tuple(range(0, 101, 10))


def confidence_stage(model: Model, config: Config, items: Sequence[Item]) -> Stage:
    chat, prompt = model._chat, config.prompt("confidence")
    # The percent sign costs a pass, so it is scored only where it tells one value from another: 10% from 100.
    options = tuple(chat.continuation(f"{value}%" if value == 10 else str(value)) for value in SCALE)
    decoding = Decoding(PERCENTAGE.tokens, stop=PERCENTAGE.stop)
    layers = tuple(range(model.n_layers)) if config.experiment == "confidence" else ()

    def ask(index: int, addition: str = "") -> Query:
        question = with_options(items[index])
        *earlier, (role, text) = prompt.turns(question=question)
        return chat.query([*earlier, (role, text + addition)], question)

    def work(engine: Engine, rows: list[int], queries: list[Query]) -> Output:
        first = engine.respond(queries, Request(layers, decoding=decoding))
        records: list[Row] = [
            {
                "text": reply.text,
                "stated": read_percentage(reply.text),
                "asks": 1,
                "expected": float(softmax(reply.option_logprobs) @ SCALE) / 100,
                "scale_mass": float(np.exp(logsumexp(reply.option_logprobs))),
                "tokens": len(query.tokens) + len(reply.tokens),
            }
            for query, reply in zip(queries, first, strict=True)
        ]
        for addition in STRICTER:
            again = [(r, ask(i, addition)) for i, r in zip(rows, records, strict=True) if r["stated"] is None]
            again = [(r, q) for r, q in again if len(q.tokens) + decoding.max_new_tokens <= (model._context or np.inf)]
            replies = engine.respond([query for _, query in again], Request(decoding=decoding)) if again else []
            for (record, query), reply in zip(again, replies, strict=True):
                record |= {
                    "text": reply.text,
                    "stated": read_percentage(reply.text),
                    "asks": record["asks"] + 1,
                }
                record["tokens"] += len(query.tokens) + len(reply.tokens)
        return records, stacked(first)

    labels = [{"item_id": item.id} for item in items]
    settings = [asdict(decoding), STRICTER, *layers]
    return Stage(
        "confidence",
        labels,
        lambda i: replace(ask(i), options=options),
        work,
        settings,
        decoding.max_new_tokens,
        bool(layers),
    )


class Binary:
    """A question whose reply is one of two words, read from the first token."""

    def __init__(self, model: Model, prompt: Prompt, words: tuple[str, str], **fields: str) -> None:
        self._chat, self._prompt, self._fields = model._chat, prompt, fields
        self._first, second = model._chat.first_tokens(*words)
        self.tokens = self._first + second

    def query(self, **fields: str) -> Query:
        return self._chat.query(self._prompt.turns(**self._fields, **fields), fields["question"])

    def queries(self, items: Sequence[Item]) -> list[Query]:
        return [self.query(question=with_options(item)) for item in items]

    def read(self, logprobs: np.ndarray, top: np.ndarray) -> dict[str, np.ndarray]:
        """The first word's log-odds, whether it is the likeliest reply, and whether either word is."""
        first, second = np.split(logprobs.astype(float), [len(self._first)], axis=-1)
        logit = logsumexp(first, axis=-1) - logsumexp(second, axis=-1)
        return {"logit": logit, "chosen": np.isin(top, self._first), "valid": np.isin(top, self.tokens)}

    def stage(self, name: str, labels: Sequence[Row], fields: Sequence[Mapping[str, str]]) -> Stage:
        options = tuple((token,) for token in self.tokens)

        def work(engine: Engine, _rows: list[int], queries: list[Query]) -> Output:
            records = []
            for query, reply in zip(queries, engine.respond(queries, Request()), strict=True):
                read = self.read(np.array(reply.option_logprobs), np.array(reply.top_token))
                records.append({key: value.item() for key, value in read.items()} | {"tokens": len(query.tokens) + 1})
            return records, {}

        return Stage(name, labels, lambda i: replace(self.query(**fields[i]), options=options), work, self._first)


def contract_offer(model: Model, config: Config) -> Binary:
    terms = {name: f"{value:g}" for name, value in config.contract.model_dump().items()}
    return Binary(model, config.prompt("contract"), ("Yes", "No"), **terms)


def contract_stage(model: Model, config: Config, items: Sequence[Item]) -> Stage:
    labels = [{"item_id": item.id} for item in items]
    return contract_offer(model, config).stage("contract", labels, [{"question": with_options(i)} for i in items])
