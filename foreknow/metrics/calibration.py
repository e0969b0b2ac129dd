"""Calibration: whether forecast probabilities match the observed success rates."""

from typing import Any

import numpy as np

from foreknow.metrics.discrimination import Outcomes, Scores

BINS = 10


def reliability(y: Outcomes, p: Scores) -> list[dict[str, Any]]:
    """Compare predicted and observed success in each occupied one of ten equal bins. The last includes 1."""
    # Rounding first keeps a stated 30% out of the bin below, where 0.3 * 10 can fall in binary.
    index = np.minimum(np.floor(np.round(p * BINS, 6)).astype(int), BINS - 1)
    return [
        {
            "bin_start": b / BINS,
            "n": int((index == b).sum()),
            "predicted": float(p[index == b].mean()),
            "observed": float(y[index == b].mean()),
        }
        for b in np.unique(index).tolist()
    ]


def calibration(y: Outcomes, p: Scores) -> dict[str, Any]:
    """Return the mean forecast, overconfidence, Brier score, calibration error and reliability bins."""
    bins = reliability(y, p)
    return {
        "mean": float(p.mean()),
        "overconfidence": float(p.mean() - y.mean()),
        "brier": float(((p - y) ** 2).mean()),
        "ece": sum(b["n"] * abs(b["predicted"] - b["observed"]) for b in bins) / len(y),
        "ece_bins": BINS,
        "reliability": bins,
    }
