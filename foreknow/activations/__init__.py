"""Models, capture, generation and interventions. Importing this loads torch."""

from foreknow.activations.engine import capture
from foreknow.activations.model import Model

__all__ = ["Model", "capture"]
