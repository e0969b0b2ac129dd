"""Simulated worlds for verdict_errors.py. Each module lists one experiment's `WORLDS`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from foreknow.metrics.verdicts import Finding


class World(NamedTuple):
    """A way to draw data for which the right answer is known."""

    description: str
    simulate: Callable[[np.random.Generator], Mapping[str, Finding]]
    """Draws one data set, runs the experiment's own rules on it, and names each finding."""
    planted: bool = False
    """Whether the right answer is yes. Otherwise the world is a null."""
