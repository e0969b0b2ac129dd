"""The run folder: `Run` reads it, and `writer.RunWriter` writes it."""

from foreknow.store.run import Run

__all__ = ["Run"]
