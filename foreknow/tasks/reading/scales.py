"""The scale that a column of confidence is on: 0 to 1, 0 to 10 or 0 to 100."""

import numpy as np

from foreknow.tasks.reading.roles import is_confidence, is_quantity


def evident_scale(column: str, values: np.ndarray) -> float | None:
    """Return the top of a column's scale, or None if its values leave doubt.

    Values up to 7 may be ratings out of 5 or 7, and values up to 20 may be out of 20. Numbers above 1
    may also be counts, so they need a name such as `confidence`, or to be round percentages, or to
    end at exactly 10 or 100.
    """
    known = np.unique(values[~np.isnan(values)])
    if not len(known) or known[0] < 0 or known[-1] > 100:
        return None
    highest = known[-1]
    if highest <= 1:
        return 1
    round_percentages = highest > 50 and len(known) > 2 and not (known % 5).any()
    looks_like_a_scale = (round_percentages or highest in (10, 100)) and not is_quantity(column)
    if not is_confidence(column) and not looks_like_a_scale:
        return None
    if 7 < highest <= 10:
        return 10
    return 100 if highest > 20 else None


def mixes_scales(column: str, values: np.ndarray) -> bool:
    """Tell whether a column of confidence holds both fractions, such as 0.85, and whole numbers, such as 85."""
    large = values[values > 1]
    fractions = values[(values > 0) & (values < 1)]
    if not is_confidence(column) or not len(large) or not len(fractions):
        return False
    return not (large % 1).any() and 5 < large.max() <= 100
