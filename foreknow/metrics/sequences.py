"""Decisions along sequences of contracts: profit, the utility that they imply, and what experience changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
from jaxtyping import Bool, Float, Shaped
from scipy.special import logit

from foreknow.metrics.bootstrap import resample
from foreknow.metrics.discrimination import auroc
from foreknow.metrics.intervals import clopper_pearson
from foreknow.metrics.results import Estimate

Row = dict[str, Any]
Flags = Bool[np.ndarray, "sequences positions"]
Values = Float[np.ndarray, "sequences positions"]
Labels = Shaped[np.ndarray, "sequences positions"]

_FEWEST_SEQUENCES = 8


def decisions(y: np.ndarray, accepted: np.ndarray, stated: np.ndarray, reward: float, penalty: float) -> Row:
    """Score the decisions at one position of the sequences.

    Profit is per offer when half are solvable, whatever sequences were dropped.

    Args:
        y: Whether each offer was solvable.
        accepted: Whether it was accepted.
        stated: The chance that the model stated for it.
        reward: What a success wins.
        penalty: What a failure loses.
    """
    out: Row = {"n": len(y), "acceptance": float(accepted.mean())}
    out["acceptance_ci"] = clopper_pearson(accepted.sum(), len(y))
    break_even = penalty / (reward + penalty)
    out["follows_stated"] = float((accepted == (stated > break_even)).mean())
    out["decision_auroc"] = auroc(accepted, stated) if 0 < accepted.sum() < len(y) else None
    if not 0 < y.sum() < len(y):
        return out | {"profit": None, "profit_ci": None, "reason": "the offers left were all solvable, or none"}

    def profit(tpr: float, fpr: float) -> float:
        return float(tpr * reward - fpr * penalty) / 2

    def under(rule: np.ndarray) -> float:
        return profit(rule[y].mean(), rule[~y].mean())

    true, false = (clopper_pearson(accepted[rows].sum(), rows.sum()) for rows in (y, ~y))
    return out | {
        "tpr": float(accepted[y].mean()),
        "fpr": float(accepted[~y].mean()),
        "profit": under(accepted),
        "profit_ci": [profit(true[0], false[1]), profit(true[1], false[0])],
        "profit_direct": under(stated > break_even),
        "profit_optimal": max(0.0, *(under(stated >= cut) for cut in np.unique(stated))),
    }


def threshold(stated: np.ndarray, accepted: np.ndarray) -> Row:
    """Find the cut on stated confidence that misclassifies the fewest decisions.

    The cut lies midway between two stated values.

    Returns:
        The `threshold`, the share of decisions that it has `explained`, and the share of the
        commoner decision as `majority`. If no cut fits, the threshold is None and `reason` says
        why.
    """
    majority = float(max(accepted.mean(), 1 - accepted.mean()))
    out: Row = {"n": len(stated), "threshold": None, "explained": majority, "majority": majority}
    if majority == 1:
        return out | {"reason": "all decisions agree"}
    values = np.unique(stated)
    explained = np.array([(accepted == (stated > value)).mean() for value in values[:-1]])
    if not len(explained) or explained.max() <= majority:
        return out | {"reason": "no cut on stated confidence does better than the commoner decision"}
    best = np.flatnonzero(explained == explained.max())
    middle = best[len(best) // 2]
    return out | {
        "threshold": float(values[middle : middle + 2].mean()),
        "threshold_range": [float(values[best[0]]), float(values[best[-1] + 1])],
        "explained": float(explained.max()),
    }


def utility(y: Flags, accepted: Flags, stated: Values) -> Row:
    """Fit the utility of wealth that the decisions imply, for equal stakes and in units of one stake.

    u(0) = 0 and u(1) = 1, and the curve goes on as far as thresholds are defined.
    """
    gains = accepted * np.where(y, 1, -1)
    wealth = gains.cumsum(axis=1) - gains
    cuts = {w: threshold(stated[wealth == w], accepted[wealth == w]) for w in np.unique(wealth).tolist()}
    at = {w: cut["threshold"] for w, cut in cuts.items() if cut["threshold"] is not None}
    u = {0: 0.0, 1: 1.0}
    while (w := max(u)) in at:
        u[w + 1] = u[w] + (u[w] - u[w - 1]) * (1 - at[w]) / at[w]
    while (w := min(u)) in at:
        u[w - 1] = u[w] - (u[w + 1] - u[w]) * at[w] / (1 - at[w])
    pooled = threshold(stated.ravel(), accepted.ravel())
    return pooled | {
        "risk_aversion": None if pooled["threshold"] is None else float(logit(pooled["threshold"])),
        "explained_by_wealth": sum(cut["explained"] * cut["n"] for cut in cuts.values()) / y.size,
        "by_wealth": [{"wealth": w} | cut for w, cut in cuts.items()],
        "curve": [{"wealth": w, "utility": u[w]} for w in sorted(u)],
    }


def threshold_interval(stated: Values, accepted: Flags, groups: Labels, seed: int) -> tuple[float, float]:
    """Return a 95% interval for the pooled `threshold`, which covers every cut that fits as well.

    Sequences are resampled, and so are groups of items. The interval spans both results.
    """
    edges = np.r_[0, np.unique(stated), 1]
    # Column k accepts every stated value from edges[k + 1] up. The last column accepts none.
    accepts = stated.reshape(-1, 1) >= np.r_[edges[1:-1], np.inf]
    is_explained = (accepts == accepted.reshape(-1, 1)).astype(float)

    def best_range(weights: np.ndarray) -> np.ndarray:
        explained = weights @ is_explained
        first, from_the_end = explained.argmax(axis=1), explained[:, ::-1].argmax(axis=1)
        return np.c_[edges[first], edges[-1 - from_the_end]]

    ranges = [resample(best_range, units.ravel(), seed) for units in (_sequence_numbers(stated), groups)]
    low = min(np.percentile(draws[:, 0], 2.5) for draws in ranges)
    high = max(np.percentile(draws[:, 1], 97.5) for draws in ranges)
    return float(low), float(high)


def experience(
    y: Flags, accepted: Flags, series: Mapping[str, Values], groups: Labels, reward: float, penalty: float
) -> list[Row]:
    """Measure how each series, and profit, changes from the first position to the last, and just after a loss.

    Args:
        y: Whether each offer was solvable.
        accepted: Whether it was accepted.
        series: Values from 0 to 1, by name.
        groups: The group of each offer's item.
        reward: What a success wins.
        penalty: What a failure loses.
    """
    earned = accepted * np.where(y, reward, -penalty)
    rows = []
    for name, values in {**series, "profit": earned}.items():
        scale = (reward + penalty) / 2 if name == "profit" else 1.0
        change = last_minus_first(y, values.astype(float), groups, scale)
        after_loss = after_a_loss(y, accepted, values.astype(float), groups, scale)
        rows.append({"measure": name} | _as_keys("change", change) | _as_keys("after_loss", after_loss))
    return rows


def last_minus_first(y: Flags, values: Values, groups: Labels, scale: float = 1.0) -> Estimate:
    """Subtract the first position's mean from the last one's, with half of each position's offers solvable."""
    value, errors = 0.0, np.zeros(values.shape)
    for position, sign in ((0, -1), (-1, 1)):
        for outcome in (False, True):
            rows = y[:, position] == outcome
            own = values[rows, position]
            if len(own) < _FEWEST_SEQUENCES / 2 or np.isnan(own).any():
                return Estimate(None, reason="too few sequences were completed")
            value += sign * own.mean() / 2
            errors[rows, position] = sign * (own - own.mean()) / 2 / np.sqrt(len(own) * (len(own) - 1))
    return _with_interval(value, errors, groups, len(y), scale)


def after_a_loss(y: Flags, accepted: Flags, values: Values, groups: Labels, scale: float = 1.0) -> Estimate:
    """Subtract the mean just after a win from that just after a loss.

    Offers are compared if they share a position, an outcome and the number of offers accepted so far. Without that
    number, a sequence that has fallen into accepting everything would both lose more and accept more, and losses
    would seem to embolden the model.
    """
    length, accepted_so_far = y.shape[1], accepted.cumsum(axis=1)[:, :-1]
    position_and_outcome = 2 * np.arange(length - 1) + y[:, 1:]
    strata = np.where(accepted[:, :-1], length * position_and_outcome + accepted_so_far, -1)
    return _gap(~y[:, :-1], values[:, 1:], strata, groups[:, 1:], scale, "too few contracts were accepted")


def stated_gap(stated: Values, accepted: Flags, groups: Labels) -> Estimate:
    """Subtract the mean stated chance of declined offers from that of accepted ones, at the same position."""
    positions = np.broadcast_to(np.arange(stated.shape[1]), stated.shape)
    return _gap(accepted, stated, positions, groups, 1.0, "too few offers were accepted, or too few declined")


def _gap(marked: Flags, values: Values, strata: Labels, groups: Labels, scale: float, if_few: str) -> Estimate:
    """Compare the marked offers with the others, by regression within strata. Stratum -1 is left out."""
    mark, centred, leverage = np.zeros((3, *values.shape))
    for stratum in np.unique(strata[strata >= 0]):
        rows = strata == stratum
        mark[rows] = marked[rows] - marked[rows].mean()
        centred[rows] = values[rows] - values[rows].mean()
        leverage[rows] = 1 / max(rows.sum(), 2)
    n_sequences = int(min((mark > 0).any(axis=1).sum(), (mark < 0).any(axis=1).sum()))
    if n_sequences < _FEWEST_SEQUENCES or np.isnan(centred).any():
        return Estimate(None, reason=if_few)
    weights = mark / (mark**2).sum()
    value = float((weights * centred).sum())
    errors = weights * (centred - value * mark) / np.sqrt(1 - leverage)
    return _with_interval(value, errors, groups, n_sequences, scale)


def _with_interval(value: float, errors: Values, groups: Labels, n_sequences: int, scale: float) -> Estimate:
    """Give a t interval to an estimate, from each offer's share of its error.

    Offers of one sequence are not independent, and nor are offers of one group of items, which
    recurs in many sequences. So the variance is clustered both ways.
    """
    by_sequence = (errors.sum(axis=1) ** 2).sum()
    by_group = (np.bincount(np.unique(groups.ravel(), return_inverse=True)[1], errors.ravel()) ** 2).sum()
    variance = max(by_sequence + by_group - (errors**2).sum(), by_sequence, by_group)
    half = scipy.stats.t.ppf(0.975, min(n_sequences, len(np.unique(groups))) - 1) * np.sqrt(variance)
    if half < 1e-9:  # No sequence differs from the rest, which bounds the share that could by the rule of three.
        half = 3 * scale / n_sequences
    return Estimate(value, (value - half, value + half))


def _sequence_numbers(like: Values) -> Labels:
    return np.broadcast_to(np.arange(len(like))[:, None], like.shape)


def _as_keys(name: str, estimate: Estimate) -> Row:
    row: Row = {name: estimate.value, f"{name}_ci": estimate.interval and list(estimate.interval)}
    return row | ({f"{name}_reason": estimate.reason} if estimate.reason else {})
