"""How much a forecast knows about success, apart from how often the model succeeds."""

from typing import Any

import numpy as np
import scipy
from scipy.special import entr

from foreknow.metrics.bootstrap import resample
from foreknow.metrics.comparison import too_few
from foreknow.metrics.intervals import widened
from foreknow.metrics.signal_detection import fit_tables, meta_d_prime

Row = dict[str, Any]
RATINGS, _SHUFFLES = 4, 200
_NO_TWO_CHOICES = "the task is not a choice between two options"


def ratings(scores: np.ndarray) -> np.ndarray:
    """Cut scores into up to four bins of about equal size, numbered from 0. Equal scores share a bin."""
    return np.unique(np.floor(RATINGS * (scipy.stats.rankdata(scores) - 0.5) / len(scores)), return_inverse=True)[1]


def _tally(weights: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    return (weights @ np.eye(count)[cells]).reshape(len(weights), 2, -1)


def _information(joint: np.ndarray) -> np.ndarray:
    """Return two columns, in bits: the mutual information of outcome and rating, and the outcome's entropy."""
    p = joint / joint.sum(axis=(1, 2), keepdims=True)
    outcome, rating = (entr(p.sum(axis=axis)).sum(axis=1) for axis in (2, 1))
    return np.c_[outcome + rating - entr(p).sum(axis=(1, 2)), outcome] / np.log(2)


def meta_i(y: np.ndarray, rated: np.ndarray, groups: np.ndarray, seed: int, inflation: float = 1.0) -> Row:
    """Measure meta-I, the information that ratings carry about outcomes.

    Its mean over shuffles of the ratings is subtracted, so it can fall a little below 0.
    """
    count, rng = rated.max() + 1, np.random.default_rng(seed)
    cells = count * y + rated
    ((raw, entropy),) = _information(_tally(np.ones((1, len(y))), cells, 2 * count))
    # Rows of one group move as a block, as their likeness inflates the information too.
    names, index = np.unique(groups, return_inverse=True)
    orders = (rng.permutation(len(names))[index].argsort(kind="stable") for _ in range(_SHUFFLES))
    outcomes = count * y[index.argsort(kind="stable")]
    shuffled = np.array([np.bincount(outcomes + rated[order], minlength=2 * count) for order in orders])
    value = raw - _information(shuffled.reshape(_SHUFFLES, 2, -1))[:, 0].mean()
    draws = resample(lambda w: _information(_tally(w, cells, 2 * count)), groups, seed)
    out: Row = {"meta_i_uncorrected": float(raw)}
    for name, point, own in (
        ("meta_i", value, draws[:, 0]),
        ("meta_i2r", value / entropy, draws[:, 0] / np.maximum(draws[:, 1], 1e-12)),
    ):
        # Resampling adds the same bias again, so only the draws' shape is used.
        bounds = widened(point + np.percentile(own, [2.5, 97.5]) - own.mean(), point, inflation)
        out |= {name: float(point), f"{name}_ci": np.minimum(bounds, 1).tolist()}
    return out


def efficiency(
    y: np.ndarray, rated: np.ndarray, second: np.ndarray, groups: np.ndarray, seed: int, inflation: float = 1.0
) -> Row:
    """Measure d', meta-d' and their ratio on a task with two options.

    `second` says whether the right option is the second one, which is the stimulus class.
    """
    if len(np.unique(second)) < 2:
        return {"reason": "the right option is always in one place"}
    count = max(2, rated.max() + 1)
    cells = 2 * count * second + np.where(second == y, count + rated, count - 1 - rated)
    fit = meta_d_prime(*_tally(np.ones((1, len(y))), cells, 4 * count)[0])
    d, _, meta = resample(lambda w: np.c_[fit_tables(_tally(w, cells, 4 * count) + 0.5 / count)], groups, seed).T
    out: Row = {
        "d_prime": fit.d_prime,
        "d_prime_ci": np.percentile(d, [2.5, 97.5]).tolist(),
        "criterion": fit.criterion,
    }
    if out["d_prime_ci"][0] <= 0:
        return out | {"reason": "d' is not clearly above 0, so there is no sensitivity to compare with"}
    if fit.reason or np.isnan(meta).mean() > 0.1:
        return out | {"reason": fit.reason or "the fit did not converge on the resampled data"}
    assert fit.meta_d_prime is not None and fit.m_ratio is not None
    for name, point, draws in (
        ("meta_d_prime", fit.meta_d_prime, meta),
        ("m_ratio", fit.m_ratio, meta / np.maximum(d, 1e-9)),
    ):
        out |= {
            name: point,
            f"{name}_ci": widened(np.nanpercentile(draws, [2.5, 97.5]), point, inflation),
        }
    return out


def metacognition(
    y: np.ndarray,
    scores: np.ndarray,
    second: np.ndarray | None,
    groups: np.ndarray,
    seed: int,
    inflation: float = 1.0,
    min_class: int = 2,
) -> Row:
    """Take every measure of metacognition for one forecast: meta-I and, with two options, d', meta-d' and M-ratio.

    Args:
        y: Whether each attempt succeeded.
        scores: The forecast, with NaN where it is missing.
        second: 1 where the right option is the second one, 0 where it is the first, and NaN for a reply that chose
            neither. None if the task is not a choice between two options.
        groups: Attempts that are not independent share a value.
        seed: The seed of the shuffles and the bootstrap.
        inflation: The factor by which cross-validation adds to the variance.
        min_class: The fewest groups that successes, and failures, must each occur in.
    """
    keep = ~np.isnan(scores)
    out: Row = {"n": int(keep.sum())}
    for name in ("meta_i", "meta_i2r", "d_prime", "meta_d_prime", "m_ratio"):
        out |= {name: None, f"{name}_ci": None}
    if reason := too_few(y[keep], groups[keep], min_class):
        return out | {"reason": f"there are {reason}"}
    out |= meta_i(y[keep], ratings(scores[keep]), groups[keep], seed, inflation)
    if second is None or not (keep := keep & ~np.isnan(second)).any():
        return out | {"reason": _NO_TWO_CHOICES}
    return out | efficiency(y[keep], ratings(scores[keep]), second[keep].astype(bool), groups[keep], seed, inflation)
