"""Linear probes on activations, scored out of fold."""

from typing import TYPE_CHECKING, Any

from foreknow.probes.layers import Sweep, sweep

if TYPE_CHECKING:
    from foreknow.probes.estimator import LinearProbe

__all__ = ["LinearProbe", "Sweep", "sweep"]


def __getattr__(name: str) -> Any:
    """Import `LinearProbe` on first use, as scikit-learn takes a second to load."""
    if name != "LinearProbe":
        raise AttributeError(f"module 'foreknow.probes' has no attribute {name!r}")
    from foreknow.probes.estimator import LinearProbe

    return LinearProbe


def __dir__() -> list[str]:
    return __all__
