"""Relative depth, by which the layers of models of different sizes line up."""

from collections.abc import Sequence

from foreknow.store import Run


def relative_depths(run: Run, layers: Sequence[int]) -> list[float]:
    """Give, for each of a run's layers, the share of its model's blocks that have run by then.

    A run may store only some layers, so the number of blocks comes from its manifest. A run that loaded no model
    has none there, and holds every layer.
    """
    n_blocks = (run.manifest.get("model") or {}).get("layers") or max(layers) + 1
    return [(layer + 1) / n_blocks for layer in layers]
