"""Reading a direction at every token of a question and its reply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from foreknow.activations import Model
from foreknow.activations.per_token import reads_by_length
from foreknow.activations.prompts import PromptLike
from foreknow.activations.requests import Query
from foreknow.circuits.components import binary_labels, check_direction, one_for_each
from foreknow.circuits.trace_result import AtPosition, Part, TokenTrace, Traced, TrainedAt
from foreknow.errors import ForeknowError, Undefined
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import auroc_draws, perfect_ranking_interval, weighted_auroc
from foreknow.progress import one_bar
from foreknow.records import Direction
from foreknow.records.thinking import split_thinking

_STEPS = (0.0, 0.25, 0.5, 0.75, 1.0)
_FEWEST_OF_A_LABEL = 5


def trace_tokens(
    model: Model,
    prompts: Sequence[PromptLike],
    direction: Direction,
    y: ArrayLike | None = None,
    *,
    trained_at: TrainedAt | None = "last",
    groups: ArrayLike | None = None,
    topics: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
) -> TokenTrace:
    """Score every token from the question on, and give the AUROC at each position.

    Args:
        model: A local model.
        prompts: Chats that end with the assistant's reply, or any other prompts. For an honest AUROC, use others
            than those that the direction was fitted on.
        direction: Any direction of this model, such as a probe's.
        y: One true or false for each prompt. Without it there are scores and no AUROC.
        trained_at: Where the direction was found: `last`, the last token before the reply, or `question_end`.
            None if that is not known.
        groups: Prompts that are not independent share a value here.
        topics: With these, each AUROC is also given within topics.
        names: A title for each prompt's coloured text.
        seed: Fixes the bootstrap.
    """
    if trained_at not in (*get_args(TrainedAt), None):
        raise ForeknowError(f"`trained_at` is last, question_end or None, not {trained_at!r:.40}.")
    check_direction(model, direction)
    queries = model.queries(prompts, ["from_question"], answered=True)
    count = len(queries)
    labels = None if y is None else binary_labels(y, count)
    group_of = np.arange(count) if groups is None else one_for_each("groups", groups, count)
    topic_of = None if topics is None else np.unique(one_for_each("topics", topics, count), return_inverse=True)[1]
    titles = [f"Prompt {n + 1}" for n in range(count)] if names is None else one_for_each("names", names, count)

    scores = _scores(model, queries, direction)
    trained = [_trained_token(query, trained_at or "last") for query in queries]
    level = np.mean([own[place] for own, place in zip(scores, trained, strict=True)])
    traced = []
    for row, query in enumerate(queries):
        tokens = model.token_texts(query, "from_question")
        traced.append(
            Traced(
                name=str(titles[row]),
                label=None if labels is None else labels[row],
                tokens=tokens,
                parts=_parts(model, query, tokens),
                scores=scores[row] - level,
                trained_token=trained[row] if trained_at else None,
            )
        )
    every_score = np.concatenate(scores) - level
    centre = np.median(every_score)
    return TokenTrace(
        layer=direction.layer,
        trained_at=trained_at,
        positions=[] if labels is None else by_position(traced, group_of, topic_of, seed),
        centre=centre,
        reach=np.quantile(np.abs(every_score - centre), 0.9) or 1.0,
        prompts=traced,
    )


def _scores(model: Model, queries: Sequence[Query], direction: Direction) -> list[np.ndarray]:
    """Give each query's projection at every token from its question on, in units of the direction's spread."""
    scores: dict[int, np.ndarray] = {}
    with model.engine.working(), one_bar("tokens", len(queries)) as bar:
        for rows, _ in reads_by_length(queries, direction.site, "from_question"):
            some = [queries[row] for row in rows]
            captured = model.for_some(queries, rows).capture(
                some, [direction.layer], site=direction.site, positions="from_question", per_token=True
            )
            for row, values in zip(rows, captured, strict=True):
                scores[row] = np.asarray(values)[:, 0] @ direction.vector / direction.spread
            bar.update(len(rows))
    return [scores[row] for row in range(len(queries))]


def by_position(traced: Sequence[Traced], groups: np.ndarray, topics: np.ndarray | None, seed: int) -> list[AtPosition]:
    """Give the AUROC at even steps through each part.

    A step is a share of the part's own length, so that short replies do not drop out of the later steps.
    """
    rows = []
    for part in get_args(Part):
        having = [row for row, prompt in enumerate(traced) if part in prompt.parts]
        y = np.array([traced[row].label for row in having])
        for step in _STEPS if having else ():
            tokens = [(traced[row], _token_at(traced[row], part, step)) for row in having]
            scores = np.array([prompt.scores[place] for prompt, place in tokens])
            within = None if topics is None else _auroc(y, scores, groups[having], seed, topics[having])
            rows.append(
                AtPosition(
                    part=part,
                    progress=step,
                    trained_here=step == 1 and all(place == prompt.trained_token for prompt, place in tokens),
                    n=len(having),
                    auroc=_auroc(y, scores, groups[having], seed),
                    auroc_within=within,
                )
            )
    return rows


def _token_at(prompt: Traced, part: Part, step: float) -> int:
    return prompt.parts.index(part) + round(step * (prompt.parts.count(part) - 1))


def _auroc(
    y: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int, topics: np.ndarray | None = None
) -> Estimate:
    if reason := too_few(y, groups, _FEWEST_OF_A_LABEL):
        return Estimate(None, reason=reason)
    value = weighted_auroc(np.ones((1, len(y))), y, scores, topics)[0]
    if interval := perfect_ranking_interval(value, y, groups, topics):
        return Estimate(value, interval)
    try:
        low, high = percentile_interval(auroc_draws(y, scores, groups, seed, topics))
    except Undefined as error:
        return Estimate(value, reason=str(error))
    return Estimate(value, (low, high))


def _trained_token(query: Query, trained_at: TrainedAt) -> int:
    start, _ = query.span("question")
    reply_start, _ = query.span("reply")
    end = reply_start if trained_at == "last" else min(query.span("question")[1], reply_start)
    return end - 1 - start


def _parts(model: Model, query: Query, tokens: Sequence[str]) -> list[Part]:
    """Name the part that each token belongs to, from the question's first token on."""
    (start, end), (reply_start, _) = query.span("question"), query.span("reply")
    end = min(end, reply_start)
    parts: list[Part] = ["question"] * (end - start)
    parts.extend(["template"] * (reply_start - end))
    reply = tokens[len(parts) :]
    text, chat = "".join(reply), model.chat
    thought, answer = split_thinking(text, query.thinking and chat.opens_thought, chat.template.thought_formats)
    answer_start = text.rfind(answer) if answer else len(text)
    for token_end in accumulate(map(len, reply)):
        parts.append("thought" if thought and token_end <= answer_start else "answer")
    return parts
