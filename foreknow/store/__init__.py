"""The run folder."""

from foreknow.store.run import Run

__all__ = ["Run"]
