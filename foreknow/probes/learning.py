"""Measures how the probe's AUROC grows with the number of its training items."""

from typing import Any

import numpy as np

from foreknow.metrics.discrimination import auroc
from foreknow.probes.solver import fitted_logits
from foreknow.probes.splits import CrossFit

_DRAWS = 5
_CLOSE = 0.02


def learning_curve(x: Any, fit: CrossFit, groups: np.ndarray, seed: int) -> dict[str, Any]:
    """Retrain each split's chosen setting on shares of its groups. At full size this is the probe itself."""
    folds, y, rng = fit.folds, fit.folds.y, np.random.default_rng(seed)
    shares = [share for share in (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1) if share * len(y) >= 16 or share == 1]
    scores, sizes = np.zeros((len(shares), _DRAWS, len(y))), np.zeros(len(shares))
    for held_out, setting in zip(folds.held_out, fit.settings, strict=True):
        masks = np.stack([_sample(y, groups, ~held_out, share, rng) for share in shares for _ in range(_DRAWS)])
        logits = fitted_logits(x[:, setting.layer], y, masks, [setting.C], [setting.scaling], "cpu")[0]
        scores[..., held_out] += logits.reshape(scores.shape)[..., held_out]
        sizes += masks.sum(axis=1).reshape(len(shares), -1).mean(axis=1) / folds.n_splits
    values = np.array([[auroc(y, repeat) for repeat in size] for size in scores])
    points = [
        {"n_training": round(size), "auroc": own.mean(), "lowest": own.min(), "highest": own.max()}
        for size, own in zip(sizes.tolist(), values, strict=True)
    ]
    close = [point["n_training"] for point in points[:-1] if point["auroc"] >= points[-1]["auroc"] - _CLOSE]
    return {"points": points, "enough": close[0] if close else None, "within": _CLOSE}


def _sample(y: np.ndarray, groups: np.ndarray, pool: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a share of the pool, in whole groups and with the pool's own balance of outcomes."""
    names, first = np.unique(groups[pool], return_index=True)
    chosen = [rng.permutation(names[y[pool][first] == value]) for value in (True, False)]
    kept = np.concatenate([own[: max(1, round(share * len(own)))] for own in chosen])
    mask = pool & np.isin(groups, kept)
    return mask if 0 < y[mask].sum() < mask.sum() else pool
