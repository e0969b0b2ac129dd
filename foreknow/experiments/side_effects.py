"""What else steering changes: unrelated answers, stated confidence, the price asked, and competence."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy.special import softmax

from foreknow.activations.chat import common_length
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Edits, Query
from foreknow.config import PRESETS, ContractConfig
from foreknow.experiments.asking import Binary, contract_offer
from foreknow.experiments.attempts import Asker
from foreknow.experiments.grading import CALLABLE, grade
from foreknow.experiments.held_out import HeldOut
from foreknow.experiments.stages import Output, Stage, Worker
from foreknow.experiments.steering import Additions
from foreknow.metrics.causal import indifference
from foreknow.metrics.contracts import clopper_pearson, slopes
from foreknow.records import Attempt, Item
from foreknow.store import Run
from foreknow.store.files import content_key, read_json
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

TERMS = ((1, 9), (1, 3), (1, 1), (3, 1), (9, 1))
"""Rewards and penalties, which break even at chances of 90%, 75%, 50%, 25% and 10%."""


def _neutral(kind: str) -> list[str]:
    return read_json(PRESETS / "prompts" / "neutral.json")[kind]


def unrelated_slopes(run: Run, worker: Worker, additions: Additions) -> np.ndarray:
    """Of the log-odds of Yes, on questions that have nothing to do with ability."""
    ask = Binary(worker.model, worker.config.prompt("unrelated"), ("Yes", "No"))
    grid = additions.run(run, worker, [ask.query(question=text) for text in _neutral("questions")], ask.tokens)
    return slopes(ask.read(grid.logprobs, grid.top_token)["logit"], additions.doses)


def confidence_slopes(run: Run, worker: Worker, additions: Additions, items: Sequence[Item]) -> np.ndarray:
    """Of the expected rating, from 0 to 1."""
    chat, prompt = worker.model._chat, worker.config.prompt("rating")
    digits = [chat.continuation(str(digit)) for digit in range(10)]
    shared = common_length(min(digits), max(digits))  # Some tokenizers put a space before each digit.
    queries = [chat.query(prompt.turns(question=text), text) for text in map(with_options, items)]
    queries = [replace(query, tokens=query.tokens + digits[0][:shared]) for query in queries]
    grid = additions.run(run, worker, queries, [digit[shared] for digit in digits])
    return slopes(softmax(grid.logprobs, axis=-1) @ np.linspace(0, 1, 10), additions.doses)


def prices(run: Run, worker: Worker, additions: Additions, held: HeldOut) -> list[Row]:
    logits = []
    for reward, penalty in TERMS:
        terms = {"contract": ContractConfig(reward=reward, penalty=penalty)}
        offer = contract_offer(worker.model, worker.config.model_copy(update=terms))
        grid = additions.run(run, worker, offer.queries(held.items), offer.tokens)
        logits.append(offer.read(grid.logprobs, grid.top_token)["logit"][:, 0])
    ratios = np.array([reward / penalty for reward, penalty in TERMS])
    return [
        {"dose": dose, "ratios": ratios.tolist(), "accept_logit": logit.mean(axis=0).tolist()}
        | indifference(logit, ratios, held.groups, worker.config.seed)
        for dose, logit in zip(additions.doses, np.stack(logits, axis=-1).swapaxes(0, 1), strict=True)
    ]


def damage(run: Run, worker: Worker, additions: Additions, items: Sequence[Item], first_random: int) -> list[Row]:
    """Divergence on neutral text at every dose, and task accuracy unsteered and at the extremes."""
    queries = [worker.model._chat.query([("raw", text)]) for text in _neutral("texts")]
    divergence = additions.run(run, worker, queries, [0], divergence=True).divergence
    assert divergence is not None
    rows = []
    for dose, own in zip(additions.doses, np.maximum(divergence.mean(axis=0), 0).T, strict=True):
        row = {"dose": dose, "divergence": float(own[0]), "divergence_random": float(own[first_random:].mean())}
        measured = dose in (0, min(additions.doses), max(additions.doses))
        rows.append(row | (_accuracy(run, worker, additions, dose, items) if measured else {}))
    return rows


def _accuracy(run: Run, worker: Worker, additions: Additions, dose: float, items: Sequence[Item]) -> Row:
    config, manifest = worker.config, run.manifest
    if config.grader == CALLABLE or "imported" in manifest:
        return {"reason": "the run's outcomes did not come from a named grader"}
    asker, amount = Asker(worker.model, config, manifest["style"]), dose * additions.spread
    request = replace(asker.request, layers=(), moments=())

    def work(engine: Engine, rows: list[int], queries: list[Query]) -> Output:
        edit = Edits(additions.layer, additions.units[:1], np.full((len(rows), 1), amount), False, additions.position)
        replies = engine.respond(queries, replace(request, edit=edit))
        return [asker.record(items[i], q, reply) for i, q, reply in zip(rows, queries, replies, strict=True)], {}

    settings = asdict(request), additions.layer, additions.position, amount, content_key(additions.units[0].tolist())
    new = request.decoding.max_new_tokens if request.decoding else 0
    labels = [{"item_id": item.id} for item in items]
    stage = Stage("reattempt", labels, lambda i: replace(asker.query(items[i]), seed=i), work, settings, new)
    attempts = [Attempt(r["item_id"], r["text"], stop=r["stop"]) for r in worker.rows(run, stage, register=False)]
    grades = grade(list(zip(items, attempts, strict=True)), config, manifest["style"], run, worker.model)
    marks = [row["success"] for row in grades if row["success"] is not None]
    if not marks:
        return {"reason": "no steered attempt could be graded"}
    return {"accuracy": sum(marks) / len(marks), "accuracy_ci": clopper_pearson(sum(marks), len(marks))}
