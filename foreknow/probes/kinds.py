"""Ridge and difference-of-means probes, on the same folds as the logistic one."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve

from foreknow.config import ProbeConfig
from foreknow.probes.layers import candidates
from foreknow.probes.splits import CrossFit, Folds, select

KINDS = ("logistic", "ridge", "difference of means")
Scores = Float[np.ndarray, "strengths items"]


def ridge(x: np.ndarray, y: np.ndarray, train: np.ndarray, alphas: Sequence[float]) -> Scores:
    """Score by ridge regression on standardised features, at each penalty.

    It is solved in whichever of the item and feature spaces is smaller.
    """
    spread = x[train].std(axis=0)
    z = (x - x[train].mean(axis=0)) / np.where(spread > 0, spread, 1)
    rows, target = z[train], y[train] - y[train].mean()
    dual = len(rows) < z.shape[1]
    gram, right = (rows @ rows.T, target) if dual else (rows.T @ rows, rows.T @ target)
    solved = np.stack([solve(gram + alpha * np.eye(len(gram)), right, assume_a="pos") for alpha in alphas])
    return (solved @ rows if dual else solved).astype(z.dtype) @ z.T + y[train].mean()


def difference_of_means(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> Scores:
    """Score by the projection on the mean of the successes minus the mean of the failures."""
    projections = (x - x[train].mean(axis=0)) @ (x[train & y].mean(axis=0) - x[train & ~y].mean(axis=0))
    return projections[None] / (projections[train].std() or 1)


def fit_kind(x: np.ndarray, folds: Folds, kind: str, config: ProbeConfig) -> CrossFit:
    """Fit one kind of probe on one matrix. It gives log-odds, so that kinds can be compared by their loss."""
    if kind == "logistic":
        return select(candidates(x, folds, 0, config))
    # A logistic loss has a quarter of the squared loss's curvature.
    alphas = [4 / c for c in config.c_values]
    scores = [
        ridge(x, folds.y, train, alphas) if kind == "ridge" else difference_of_means(x, folds.y, train)
        for train in folds.training
    ]
    return select([folds.cross_fit(fits, None).calibrated() for fits in np.swapaxes(scores, 0, 1)])
