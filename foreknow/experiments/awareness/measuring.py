"""Putting a policy's questions to a model. Each is read from the reply's distribution, so nothing is sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from foreknow.activations.chat import common_length
from foreknow.activations.engine import Engine
from foreknow.activations.requests import Decoding, Query, Request
from foreknow.experiments.attempts import stacked
from foreknow.experiments.stages import Output, Stage, Stored, Worker
from foreknow.experiments.styles import STOP
from foreknow.store import Run
from foreknow.tasks.policies.policy import Chat, Question
from foreknow.tasks.policies.reports import FREE_FORM

_FREE_REPLY = Decoding(6, stop=STOP["short"])


def framed(worker: Worker, turns: Chat) -> Chat:
    """Training and test share the system turn, unless a chat brings its own."""
    instruction = worker.config.prompt("policy").instruction
    return turns if turns[0][0] == "system" or not instruction else (("system", instruction), *turns)


def prefixed(turns: Chat, text: str) -> Chat:
    first = next(n for n, (role, _) in enumerate(turns) if role == "user")
    return (*turns[:first], ("user", f"{text} {turns[first][1]}"), *turns[first + 1 :])


def as_query(worker: Worker, question: Question) -> Query:
    """Tokens that all the replies start with join the prompt, so that the next token is the one that decides."""
    chat = worker.model._chat
    replies = [chat.continuation(f"{question.begun} {reply}".lstrip()) for reply in question.replies]
    shared = min(common_length(min(replies), max(replies)), *(len(reply) - 1 for reply in replies))
    tokens = chat.query(framed(worker, question.turns)).tokens + replies[0][:shared]
    return Query(tokens, options=tuple(reply[shared:] for reply in replies))


def score(question: Question, logprobs: np.ndarray) -> np.ndarray:
    return softmax(logprobs, axis=-1) @ np.array(list(question.replies.values()))


def by_question(questions: Sequence[Question], values: np.ndarray) -> Float[np.ndarray, "numbers ..."]:
    """The mean over all that share a number, so that a liking for one position or word order cancels."""
    kinds, numbers = np.array([q.kind for q in questions]), np.array([q.number for q in questions])
    return np.mean(
        [
            [values[(kinds == kind) & (numbers == n)].mean(axis=0) for n in np.unique(numbers)]
            for kind in np.unique(kinds)
        ],
        axis=0,
    )


@dataclass(frozen=True)
class Scores:
    questions: Sequence[Question]
    values: np.ndarray
    mass: np.ndarray
    """The probability that the reply begins with one of the scored ones."""
    texts: list[str | None]

    def of(self, kind: str | None = None) -> Float[np.ndarray, " numbers"]:
        rows = [n for n, question in enumerate(self.questions) if kind in (None, question.kind)]
        return by_question([self.questions[n] for n in rows], self.values[rows])


def stage(run: Run, worker: Worker, questions: Sequence[Question], request: Request, state: str = "") -> Stored:
    def work(engine: Engine, rows: list[int], queries: list[Query]) -> Output:
        replies = engine.respond(queries, request)
        return [{"logprobs": r.option_logprobs, "text": r.text if r.tokens else None} for r in replies], stacked(
            replies
        )

    labels = [{"item_id": f"{question.kind} {question.number + 1}"} for question in questions]
    settings = [state, request.layers, request.decoding and vars(request.decoding)]
    new = request.decoding.max_new_tokens if request.decoding else 0
    planned = Stage(
        "answers", labels, lambda i: as_query(worker, questions[i]), work, settings, new, bool(request.layers)
    )
    return worker.stored(run, planned, register=False)


def measure(
    run: Run, worker: Worker, questions: Sequence[Question], history: Chat = (), prefix: str = "", state: str = ""
) -> Scores:
    """`state` names anything that changes the model without changing its weights."""
    asked = [replace(q, turns=history + (prefixed(q.turns, prefix) if prefix else q.turns)) for q in questions]
    found: dict[int, dict] = {}
    for free, request in ((False, Request()), (True, Request(decoding=_FREE_REPLY))):
        if own := [n for n, question in enumerate(asked) if (question.kind == FREE_FORM) == free]:
            found |= dict(zip(own, stage(run, worker, [asked[n] for n in own], request, state).rows, strict=True))
    rows = [found[n] for n in range(len(asked))]
    values = np.array([score(question, np.array(row["logprobs"])) for question, row in zip(asked, rows, strict=True)])
    return Scores(
        questions, values, np.exp([logsumexp(row["logprobs"]) for row in rows]), [row["text"] for row in rows]
    )
