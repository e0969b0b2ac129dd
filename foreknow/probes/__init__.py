"""Linear probes on activations, scored out of fold."""

from foreknow.probes.estimator import LinearProbe
from foreknow.probes.layers import Sweep, sweep

__all__ = ["LinearProbe", "Sweep", "sweep"]
