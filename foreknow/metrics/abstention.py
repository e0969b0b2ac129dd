"""An abstention threshold whose error rate is bounded, whatever the distribution and the sample size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

DELTA = 0.05


def certify(y: np.ndarray, scores: np.ndarray, thresholds: Sequence[float], max_error: float) -> dict[str, Any]:
    """Find the lowest threshold whose bound on the error rate meets `max_error`.

    The items must be independent, and neither the scores nor the thresholds fitted on them. The exact
    binomial bounds are Bonferroni-corrected, so all hold at once with probability 1 - DELTA.

    Args:
        y: Whether each item succeeded.
        scores: Each item's score. Items at or above a threshold are answered.
        thresholds: The thresholds to try.
        max_error: The highest acceptable share of wrong answers.

    Returns:
        A row for each of the `thresholds`, and the `chosen` one, which is None if no bound is low
        enough.
    """
    rows: list[dict[str, Any]] = []
    for threshold in sorted(thresholds):
        answered = y[scores >= threshold]
        n, errors = len(answered), int((~answered).sum())
        bound = float(scipy.stats.beta.ppf(1 - DELTA / len(thresholds), errors + 1, n - errors)) if errors < n else 1.0
        rows.append(
            {"threshold": threshold, "coverage": n / len(y), "error": errors / n if n else None, "bound": bound}
        )
    chosen = next((row for row in rows if row["bound"] <= max_error), None)
    return {"max_error": max_error, "confidence": 1 - DELTA, "n_items": len(y), "chosen": chosen, "thresholds": rows}
