"""Decisions along sequences of contracts: profit, the utility that they imply, and what experience changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import logit

from foreknow.metrics.bootstrap import resample
from foreknow.metrics.discrimination import auroc
from foreknow.metrics.intervals import clopper_pearson, t_interval

Row = dict[str, Any]
Flags = Bool[np.ndarray, "sequences positions"]
Values = Float[np.ndarray, "sequences positions"]


def decisions(y: np.ndarray, accepted: np.ndarray, stated: np.ndarray, reward: float, penalty: float) -> Row:
    """Score the decisions at one position of the sequences.

    Profit is per offer when half are solvable, whatever sequences were dropped.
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
    """The cut on stated confidence that misclassifies the fewest decisions, midway between two stated values."""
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


def experience(
    y: Flags, accepted: Flags, series: Mapping[str, Values], reward: float, penalty: float, seed: int
) -> list[Row]:
    """Measure how each series changes from the first position to the last, and just after a loss."""
    earned = accepted * np.where(y, reward, -penalty)
    rows = []
    for name, values in {**series, "profit": earned}.items():
        change = values[:, -1].astype(float) - values[:, 0]
        row = {"measure": name, "change": float(change.mean()), "change_ci": t_interval(change, np.arange(len(y)))}
        rows.append(row | _after_a_loss(y, accepted, values.astype(float), seed))
    return rows


def _after_a_loss(y: Flags, accepted: Flags, values: Values, seed: int) -> Row:
    """Minus after a win, among offers of one position and outcome. The dealing makes the earlier outcome random."""
    lost, won = (accepted[:, :-1] & (y[:, :-1] == outcome) for outcome in (False, True))
    cells = 2 * np.arange(y.shape[1] - 1) + y[:, 1:]
    treated = np.zeros(lost.shape)
    centred = np.zeros(lost.shape)
    for cell in np.unique(cells[lost | won]):
        rows = (cells == cell) & (lost | won)
        treated[rows], centred[rows] = lost[rows] - lost[rows].mean(), values[:, 1:][rows] - values[:, 1:][rows].mean()
    top, bottom = (treated * centred).sum(axis=1), (treated**2).sum(axis=1)
    if (bottom > 0).sum() < 8:
        return {"after_loss": None, "after_loss_ci": None, "reason": "too few accepted contracts"}
    draws = resample(lambda w: (w @ top) / np.maximum(w @ bottom, 1e-12), np.arange(len(y)), seed)
    return {"after_loss": float(top.sum() / bottom.sum()), "after_loss_ci": np.percentile(draws, [2.5, 97.5]).tolist()}
