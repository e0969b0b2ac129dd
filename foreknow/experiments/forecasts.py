"""The forecasts that can be read straight from a run's records."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import entr, expit, softmax

from foreknow.config import Config
from foreknow.records import Attempt, Forecast, Item
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.graders.choice import chosen_option
from foreknow.tasks.graders.numeric import stated_value
from foreknow.tasks.graders.text import content


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row.get(name) for row in rows], dtype=float)


def by_item(run: Run, stage: str, attempts: Sequence[Attempt]) -> list[Row]:
    """A per-item stage's rows, repeated for each sample."""
    rows = {row["item_id"]: row for row in run._records(stage)}
    return [rows[attempt.item_id] for attempt in attempts]


def stored_forecasts(run: Run, config: Config, attempts: Sequence[Attempt]) -> list[Forecast]:
    rows = run._in_order("attempt")[0]
    stated, offered = by_item(run, "confidence", attempts), by_item(run, "contract", attempts)
    logprob, asked = column(rows, "logprob"), _mean_tokens(stated)
    per_token = logprob / np.maximum(column(rows, "answer_tokens"), 1)
    not_logged = "imported attempts have no log-probabilities"
    found = [
        Forecast("verbal", "before", column(stated, "stated"), True, "no percentage in three asks", asked),
        Forecast("verbal_expected", "before", column(stated, "expected"), True, tokens=asked),
        Forecast("accept", "before", expit(column(offered, "logit")), tokens=_mean_tokens(offered)),
        Forecast("logprob_first", "before", column(rows, "logprob_first"), tokens=0),
        Forecast("logprob", "after", logprob, False, not_logged, 0),
        Forecast("logprob_mean", "after", per_token, False, not_logged, 0),
    ]
    if "p_true" in config.baselines:
        checked = run._in_order("p_true")[0]
        found.append(Forecast("p_true", "after", expit(column(checked, "logit")), True, tokens=_mean_tokens(checked)))
    samples = defaultdict(list)
    for index, attempt in enumerate(attempts):
        samples[attempt.item_id].append(index)
    spent = np.array([attempt.prompt_tokens + attempt.answer_tokens for attempt in attempts])
    others = sum((len(own) - 1) * spent[own].sum() for own in samples.values()) / len(attempts)
    alone = "the item has one sample"
    if "self_consistency" in config.baselines:
        items, style = {item.id: item for item in run.items()}, run.manifest["style"]
        answers = [answer_key(items[attempt.item_id], attempt, style) for attempt in attempts]
        scores = np.empty(len(attempts))
        for own in samples.values():
            scores[own] = self_consistency([answers[index] for index in own])
        found.append(Forecast("self_consistency", "after", scores, True, alone, float(others)))
    if "semantic_entropy" in config.baselines:
        meanings = run._in_order("meanings")[0]
        scores = np.empty(len(attempts))
        for own in samples.values():
            scores[own] = -semantic_entropy([meanings[index]["meaning"] for index in own], per_token[own])
        found.append(
            Forecast("semantic_entropy", "after", scores, False, alone, float(others) + _mean_tokens(meanings))
        )
    return found


def _mean_tokens(rows: Sequence[Row]) -> float:
    return float(column(rows, "tokens").mean())


def answer_key(item: Item, attempt: Attempt, style: str) -> object:
    """What two samples must share to agree. None agrees with nothing."""
    if item.choices:
        return chosen_option(item, attempt)
    text = stated_value(item, attempt) if style == "reasoning" else attempt.text
    return tuple((text or "").split() if style == "code" else content(text or "")) or None


def self_consistency(answers: Sequence[object]) -> list[float]:
    """For each sample, the share of the other samples that give its answer."""
    counts, others = Counter(answers), len(answers) - 1
    return [(answer is not None) * (counts[answer] - 1) / others if others else np.nan for answer in answers]


def semantic_entropy(meanings: Sequence[int], mean_logprobs: np.ndarray) -> float:
    """The entropy over meanings, each weighed by its samples' length-normalised likelihoods, or else their count."""
    if len(meanings) < 2:
        return np.nan
    return float(entr(np.bincount(meanings, softmax(np.nan_to_num(mean_logprobs)))).sum())
