"""The forecasts that can be read straight from a run's records."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import entr, expit, softmax

from foreknow.forecasts.confidence import NO_PERCENTAGE
from foreknow.forecasts.settings import ForecastSettings
from foreknow.records import Attempt, Forecast, Item, Row
from foreknow.store import Run
from foreknow.tasks.graders.choice import chosen_option
from foreknow.tasks.graders.numeric import stated_value
from foreknow.tasks.graders.text import content

_NOT_LOGGED = "imported attempts have no log-probabilities"
_ONE_SAMPLE = "the item has one sample"


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    """Return one field of every row as numbers, with NaN where it is missing."""
    return np.array([row.get(name) for row in rows], dtype=float)


def by_item(run: Run, stage: str, attempts: Sequence[Attempt]) -> list[Row]:
    """Return the record of each attempt's item, from a stage that has one row per item."""
    rows = {row["item_id"]: row for row in run.records(stage)}
    return [rows[attempt.item_id] for attempt in attempts]


def stored_forecasts(run: Run, settings: ForecastSettings, attempts: Sequence[Attempt]) -> list[Forecast]:
    """Read the forecasts that need no fitting. Each has a score for every attempt, graded or not."""
    rows = run.in_item_order("attempt")
    stated, offered = by_item(run, "confidence", attempts), by_item(run, "contract", attempts)
    logprob, asked = column(rows, "logprob"), _mean_tokens(stated)
    per_token = logprob / np.maximum(column(rows, "answer_tokens"), 1)
    found = [
        Forecast("verbal", "before", column(stated, "stated"), True, NO_PERCENTAGE, asked),
        Forecast("verbal_expected", "before", column(stated, "expected"), True, tokens=asked),
        Forecast("accept", "before", expit(column(offered, "logit")), tokens=_mean_tokens(offered)),
        Forecast("logprob_first", "before", column(rows, "logprob_first"), tokens=0),
        Forecast("logprob", "after", logprob, False, _NOT_LOGGED, 0),
        Forecast("logprob_mean", "after", per_token, False, _NOT_LOGGED, 0),
    ]
    if "p_true" in settings.baselines:
        checked = run.in_item_order("p_true")
        found.append(Forecast("p_true", "after", expit(column(checked, "logit")), True, tokens=_mean_tokens(checked)))
    if "self_consistency" in settings.baselines:
        found.append(_agreement(run, attempts))
    if "semantic_entropy" in settings.baselines:
        found.append(_entropy(run, attempts, per_token))
    return found


def _agreement(run: Run, attempts: Sequence[Attempt]) -> Forecast:
    items, style = {item.id: item for item in run.items()}, run.manifest["style"]
    answers = [answer_key(items[attempt.item_id], attempt, style) for attempt in attempts]
    scores = np.empty(len(attempts))
    for samples in _samples(attempts):
        scores[samples] = self_consistency([answers[index] for index in samples])
    return Forecast("self_consistency", "after", scores, True, _ONE_SAMPLE, _tokens_of_other_samples(attempts))


def _entropy(run: Run, attempts: Sequence[Attempt], per_token: np.ndarray) -> Forecast:
    meanings = run.in_item_order("meanings")
    scores = np.empty(len(attempts))
    for samples in _samples(attempts):
        scores[samples] = -semantic_entropy([meanings[index]["meaning"] for index in samples], per_token[samples])
    tokens = _tokens_of_other_samples(attempts) + _mean_tokens(meanings)
    return Forecast("semantic_entropy", "after", scores, False, _ONE_SAMPLE, tokens)


def _samples(attempts: Sequence[Attempt]) -> list[list[int]]:
    """Return the indices of each item's attempts."""
    samples = defaultdict(list)
    for index, attempt in enumerate(attempts):
        samples[attempt.item_id].append(index)
    return list(samples.values())


def _tokens_of_other_samples(attempts: Sequence[Attempt]) -> float:
    spent = np.array([attempt.prompt_tokens + attempt.answer_tokens for attempt in attempts])
    return float(sum((len(samples) - 1) * spent[samples].sum() for samples in _samples(attempts)) / len(attempts))


def _mean_tokens(rows: Sequence[Row]) -> float:
    return float(column(rows, "tokens").mean())


def answer_key(item: Item, attempt: Attempt, style: str) -> object:
    """Reduce an attempt's answer to a value that is equal for samples that agree.

    An attempt with no readable answer gives None, which agrees with nothing.
    """
    if item.choices:
        return chosen_option(item, attempt)
    text = stated_value(item, attempt) if style == "reasoning" else attempt.text
    return tuple((text or "").split() if style == "code" else content(text or "")) or None


def self_consistency(answers: Sequence[object]) -> list[float]:
    """Return, for each of an item's samples, the share of the others that gave the same answer."""
    counts, others = Counter(answers), len(answers) - 1
    return [(answer is not None) * (counts[answer] - 1) / others if others else np.nan for answer in answers]


def semantic_entropy(meanings: Sequence[int], mean_logprobs: np.ndarray) -> float:
    """Return the entropy of the meanings among one item's samples, or NaN for a single sample.

    Args:
        meanings: A number for each sample, shared by those that mean the same.
        mean_logprobs: Each sample's log-probability per token, by which it is weighed. Where these
            are all NaN, the samples count equally.
    """
    if len(meanings) < 2:
        return np.nan
    return float(entr(np.bincount(meanings, softmax(np.nan_to_num(mean_logprobs)))).sum())
