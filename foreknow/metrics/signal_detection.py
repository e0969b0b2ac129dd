"""meta-d' of Maniscalco and Lau, by maximum likelihood. Many tables of counts are fitted at once, for the bootstrap."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri

from foreknow.errors import Undefined

Counts = Float[np.ndarray, "tables 2 cells"]
_STEPS, _NUDGE, _TOLERANCE = 200, 1e-5, 1e-9


@dataclass(frozen=True)
class MetaD:
    """A fit of meta-d'. Where `meta_d_prime` and `m_ratio` are undefined they are None, with a `reason`."""

    d_prime: float
    criterion: float
    meta_d_prime: float | None
    m_ratio: float | None
    reason: str | None = None


def meta_d_prime(counts_s1: ArrayLike, counts_s2: ArrayLike, pad: bool = True) -> MetaD:
    """Fit meta-d' to the counts of answers and ratings on a task with two classes, S1 and S2.

    Args:
        counts_s1, counts_s2: The trials whose true class is S1, and S2. With K ratings each has 2K counts, from
            "answered S1, most sure" to "answered S2, most sure".
        pad: Whether to add 1/(2K) to every count, so that none is 0.
    """
    first, second = np.asarray(counts_s1, dtype=float), np.asarray(counts_s2, dtype=float)
    if first.ndim != 1 or first.shape != second.shape or len(first) < 4 or len(first) % 2:
        raise Undefined("meta-d' needs two lists of 2K counts, for K of 2 or more ratings.")
    counts = np.stack([first, second])[None]
    if not (np.isfinite(counts).all() and counts.min() >= 0 and counts.sum(axis=2).all()):
        raise Undefined("meta-d' needs counts of 0 or more, and at least one trial of each class.")
    if not pad and not _by_rating(counts).sum(axis=-1).all():
        raise Undefined("Without padding, d' is infinite unless each class gets both answers. Use pad=True.")
    (d,), (c,), (meta,) = fit_tables(counts + pad / len(first))
    reason = None
    if np.count_nonzero(_by_rating(counts).sum(axis=(0, 1, 2))) < 2:
        reason = "the ratings are constant"
    elif d <= 1e-9:
        reason = "d' is not above 0"
    elif np.isnan(meta):
        reason = "the fit did not converge"
    if reason:
        return MetaD(float(d), float(c), None, None, reason)
    return MetaD(float(d), float(c), float(meta), float(meta / d))


def _by_rating(counts: Counts) -> Float[np.ndarray, "tables classes answers ratings"]:
    low, high = np.split(counts, 2, axis=-1)
    return np.stack([low[..., ::-1], high], axis=2)


def _log_chances(theta: np.ndarray, relative: np.ndarray) -> Float[np.ndarray, "tables classes answers ratings"]:
    """Return the log-probability of each rating, given the class and the answer.

    `theta` holds meta-d', and then the logarithms of the gaps between the ratings' bounds.
    """
    meta, gaps = theta[:, 0], np.exp(theta[:, 1:].clip(-30, 5)).reshape(len(theta), 2, -1)
    inside = (meta[:, None] * (relative[:, None] + [0.5, -0.5]))[..., None] * [1, -1]
    outward = np.concatenate([np.zeros((len(theta), 2, 1)), gaps.cumsum(axis=2)], axis=2)
    beyond = log_ndtr(inside[..., None] - outward[:, None])
    beyond = beyond - beyond[..., :1]
    between = beyond[..., :-1] + np.log(-np.expm1(np.minimum(np.diff(beyond), -1e-300)))
    return np.concatenate([between, beyond[..., -1:]], axis=-1)


def fit_tables(counts: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit d', the criterion and meta-d' to each table of counts, by damped Fisher scoring.

    meta-d' is NaN where the fit does not converge or d' is not above 0.
    """
    n = _by_rating(counts)
    false, hit = ndtri(n[:, :, 1].sum(axis=-1) / counts.sum(axis=-1)).T
    d, c = hit - false, -(hit + false) / 2
    size = 2 * n.shape[-1] - 1
    theta = np.c_[d, np.full((len(d), size - 1), np.log(1.5 / n.shape[-1]))]
    meta, damping, live = np.full(len(d), np.nan), np.full(len(d), 1e-3), np.flatnonzero(d > 1e-9)
    for _ in range(_STEPS):
        if not len(live):
            break
        own, relative, seen = theta[live], c[live] / d[live], n[live]
        logp = _log_chances(own, relative)
        slopes = np.stack(
            [_log_chances(own + e, relative) - _log_chances(own - e, relative) for e in _NUDGE * np.eye(size)], axis=-1
        ) / (2 * _NUDGE)
        gradient = np.einsum("tcar,tcarp->tp", seen, slopes)
        information = np.einsum(
            "tcar,tcarp,tcarq->tpq", np.exp(logp) * seen.sum(axis=-1, keepdims=True), slopes, slopes
        )
        ridge = (damping[live, None] * np.einsum("tpp->tp", information) + 1e-10)[..., None] * np.eye(size)
        step = np.linalg.solve(information + ridge, gradient[..., None])[..., 0]
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        better = (seen * (_log_chances(own + step, relative) - logp)).sum(axis=(1, 2, 3)) >= 0
        theta[live[better]] += step[better]
        done = np.abs((gradient * step).sum(axis=1)) * (1 + damping[live]) < _TOLERANCE * seen.sum(axis=(1, 2, 3)) / 100
        damping[live] = (damping[live] * np.where(better, 0.3, 10)).clip(1e-9, 1e9)
        meta[live[done]], live = theta[live[done], 0], live[~done]
    return d, c, meta
