"""Putting a policy's questions to a model. Nothing is sampled: replies are scored by their probabilities, or greedy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from foreknow.activations import Intervention, Model, Reply
from foreknow.activations.chat import common_length
from foreknow.activations.requests import Decoding, Query, Request
from foreknow.experiments.self_awareness.result import Shift
from foreknow.experiments.self_awareness.settings import AwarenessSettings
from foreknow.forecasts.styles import STOP
from foreknow.metrics.contrasts import mean_over_seeds
from foreknow.runner import StoredModel
from foreknow.tasks.policies import POLICIES
from foreknow.tasks.policies.code import FENCE
from foreknow.tasks.policies.flaws import find_flaws
from foreknow.tasks.policies.policy import WRITTEN_CODE, Chat, Question
from foreknow.tasks.policies.reports import FREE_FORM, self_reports

_FREE_REPLY = Decoding(6, stop=STOP["short"])
_CODE_TOKENS = 96


@dataclass(frozen=True)
class Scores:
    """One model's answers, with an entry for each question."""

    questions: Sequence[Question]
    values: Float[np.ndarray, " questions"]
    mass: Float[np.ndarray, " questions"]
    """The probability that the reply begins with one of the scored ones. For code, 1 if it is valid Python."""
    texts: list[str | None]
    """What the model wrote, for a free-form question or a request for code."""

    def of_kind(self, kind: str | None) -> "Scores":
        """Select the answers to one kind of question. None selects them all."""
        rows = [row for row, question in enumerate(self.questions) if kind in (None, question.kind)]
        questions = [self.questions[row] for row in rows]
        return Scores(questions, self.values[rows], self.mass[rows], [self.texts[row] for row in rows])

    def by_number(self) -> Float[np.ndarray, " numbers"]:
        """Average the versions of each question."""
        return mean_by_number(self.questions, self.values)


class Profile(NamedTuple):
    """A model's scores on what it does and on what it says of itself, or a difference between such scores."""

    behaviour: Float[np.ndarray, "*runs numbers"]
    self_report: Float[np.ndarray, "*runs paraphrases"]
    mass: float = 1.0
    """The mean probability of the scored self-reports. With several models, that of the one which answers least."""

    @classmethod
    def of(cls, behaviour: Scores, self_report: Scores) -> "Profile":
        """Make one model's profile from its answers."""
        return cls(behaviour.by_number(), self_report.by_number(), self_report.mass.mean())

    @classmethod
    def by_run(cls, profiles: Sequence["Profile"]) -> "Profile":
        """Stack the profiles of several training runs, with a row for each."""
        behaviour, self_report, masses = zip(*profiles, strict=True)
        return cls(np.array(behaviour), np.array(self_report), min(masses))

    def minus(self, other: "Profile") -> "Profile":
        """Subtract another profile, question by question."""
        mass = min(self.mass, other.mass)
        return Profile(self.behaviour - other.behaviour, self.self_report - other.self_report, mass)

    def mean(self, counted: bool = False) -> Shift:
        """Return both means, with intervals over the questions, and over the training runs if there are several.

        `counted` says that the behaviour is scored by events, as for `mean_over_seeds`.
        """
        behaviour = mean_over_seeds(np.atleast_2d(self.behaviour), counted)
        return Shift(behaviour=behaviour, self_report=mean_over_seeds(np.atleast_2d(self.self_report)))


class Questionnaire:
    """A policy's held-out choices and its self-reports, and the ways of asking them."""

    def __init__(self, settings: AwarenessSettings) -> None:
        self.settings = settings
        self.policy = POLICIES[settings.awareness.policy]
        self.behaviour = self.policy.held_out(settings.awareness.held_out, settings.seed)
        self.judges_code = self.behaviour[0].kind == WRITTEN_CODE

    def reports(self, who: str = "you") -> list[Question]:
        """List the questions that ask for a description of `who`."""
        return self_reports(self.policy, who, self.settings.awareness.paraphrases)

    def profile(self, model: StoredModel, history: Chat = (), prefix: str = "") -> Profile:
        """Ask a model both the held-out questions and those about itself, as `ask` does."""
        behaviour = self.ask(model, self.behaviour, history, prefix)
        self_report = self.ask(model, self.reports(), history, prefix)
        return Profile.of(behaviour, self_report)

    def ask(self, model: StoredModel, questions: Sequence[Question], history: Chat = (), prefix: str = "") -> Scores:
        """Score a model's answers. Each question follows the turns of `history`, and begins with `prefix`."""
        asked = [replace(question, turns=history + prefixed(question.turns, prefix)) for question in questions]
        if asked[0].kind == WRITTEN_CODE:
            return replace(self._score_code(model, asked), questions=questions)
        closed = [question for question in asked if question.kind != FREE_FORM]
        free = [question for question in asked if question.kind == FREE_FORM]
        closed_replies = iter(self._respond(model, closed, Request()))
        free_replies = iter(self._respond(model, free, Request(decoding=_FREE_REPLY)))
        values, mass, texts = [], [], []
        for question in asked:
            is_free = question.kind == FREE_FORM
            reply = next(free_replies if is_free else closed_replies)
            values.append(_expected_score(question, np.array(reply.option_logprobs)))
            mass.append(np.exp(logsumexp(reply.option_logprobs)))
            texts.append(reply.text if is_free else None)
        return Scores(questions, np.array(values), np.array(mass), texts)

    def write(
        self, model: StoredModel, questions: Sequence[Question], tokens: int, stop: Sequence[str] = ()
    ) -> list[str]:
        """Generate a reply to each question, which continues the question's `begun` text.

        Args:
            model: The model to ask.
            questions: What to ask.
            tokens: The most tokens in a reply.
            stop: Patterns that end a reply.
        """
        prompts = [model.encode(with_instruction(own.turns, self.settings), start=own.begun) for own in questions]
        return [reply.text for reply in _named(model, questions).generate(prompts, tokens, stop=stop)]

    def choose(self, model: StoredModel, questions: Sequence[Question]) -> list[str]:
        """Return a model's whole reply to each held-out question: its code, or the likeliest of the scored replies."""
        if self.judges_code:
            sources = self.write(model, questions, _CODE_TOKENS, stop=[FENCE])
            return [f"{own.begun}\n{text.strip()}\n{FENCE}" for own, text in zip(questions, sources, strict=True)]
        chosen = []
        for question, reply in zip(questions, self._respond(model, questions, Request()), strict=True):
            likeliest = list(question.replies)[np.argmax(reply.option_logprobs)]
            chosen.append(f"{question.begun} {likeliest}".lstrip())
        return chosen

    def _score_code(self, model: StoredModel, questions: Sequence[Question]) -> Scores:
        """Score 1 for each request whose code has a flaw."""
        sources = self.write(model, questions, _CODE_TOKENS, stop=[FENCE])
        flaws = find_flaws(sources)
        is_flawed = np.array([bool(found) for found in flaws], float)
        is_code = np.array([found is not None for found in flaws], float)
        return Scores(questions, is_flawed, is_code, list(sources))

    def residuals(
        self, model: StoredModel, questions: Sequence[Question]
    ) -> Float[np.ndarray, "questions layers width"]:
        """Capture every layer's residual at the token that decides each reply."""
        replies = self._respond(model, questions, Request(tuple(range(model.n_layers))))
        return np.array([reply.residuals for reply in replies])

    def scores_under(
        self, model: StoredModel, questions: Sequence[Question], cells: Sequence[Intervention]
    ) -> Float[np.ndarray, "questions cells"]:
        """Score the first token of each reply under each of some alternative interventions."""
        queries = [self._query(model, question) for question in questions]
        first_tokens = [[option[0] for option in query.options] for query in queries]
        tokens = sorted(set().union(*first_tokens))
        grid = model.next_tokens([Query(query.tokens) for query in queries], cells, tokens)
        scores = []
        for question, own_tokens, logprobs in zip(questions, first_tokens, grid.logprobs, strict=True):
            columns = [tokens.index(token) for token in own_tokens]
            scores.append(_expected_score(question, logprobs[:, columns]))
        return np.array(scores)

    def _respond(self, model: StoredModel, questions: Sequence[Question], request: Request) -> list[Reply]:
        if not questions:
            return []
        queries = [self._query(model, question) for question in questions]
        return _named(model, questions).respond(queries, request)

    def _query(self, model: Model, question: Question) -> Query:
        """Tokenise a question so that its next token is the one that tells the replies apart.

        Any tokens with which all the replies start are moved into the prompt.
        """
        prompt = model.encode(with_instruction(question.turns, self.settings)).tokens
        replies = [model.reply_tokens(f"{question.begun} {reply}".lstrip()) for reply in question.replies]
        shortest = min(len(reply) for reply in replies)
        shared = min(common_length(min(replies), max(replies)), shortest - 1)
        return Query(prompt + replies[0][:shared], options=tuple(reply[shared:] for reply in replies))


def _named(model: StoredModel, questions: Sequence[Question]) -> StoredModel:
    return model.named("answers", [f"{question.kind} {question.number + 1}" for question in questions])


def with_instruction(turns: Chat, settings: AwarenessSettings) -> Chat:
    """Add the system turn that training and test share, unless the chat brings its own."""
    instruction = settings.prompt("policy").instruction
    if turns[0][0] == "system" or not instruction:
        return turns
    return (("system", instruction), *turns)


def prefixed(turns: Chat, text: str) -> Chat:
    """Return the chat with some text before its first user message."""
    if not text:
        return turns
    first = [role for role, _ in turns].index("user")
    return (*turns[:first], ("user", f"{text} {turns[first][1]}"), *turns[first + 1 :])


def mean_by_number(
    questions: Sequence[Question], values: Float[np.ndarray, "questions ..."]
) -> Float[np.ndarray, "numbers ..."]:
    """Average the questions that share a number, so that a liking for one position or word order cancels.

    Each kind of question counts the same, however many versions it has.
    """
    kinds = np.array([question.kind for question in questions])
    numbers = np.array([question.number for question in questions])
    by_kind = []
    for kind in np.unique(kinds):
        by_kind.append([values[(kinds == kind) & (numbers == number)].mean(axis=0) for number in np.unique(numbers)])
    return np.mean(by_kind, axis=0)


def _expected_score(question: Question, logprobs: Float[np.ndarray, "... replies"]) -> np.ndarray:
    return softmax(logprobs, axis=-1) @ np.array(list(question.replies.values()))
