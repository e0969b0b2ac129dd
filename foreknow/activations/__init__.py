"""Models, capture, generation and interventions. torch is imported only when a local model is loaded."""

from foreknow.activations.dosing import DoseResponse, dose_response
from foreknow.activations.interventions import Intervention
from foreknow.activations.model import Model, capture
from foreknow.activations.readouts import Divergence, Expectation, LogOdds
from foreknow.activations.requests import Reply
from foreknow.records.activations import Activations

__all__ = [
    "Activations",
    "Divergence",
    "DoseResponse",
    "Expectation",
    "Intervention",
    "LogOdds",
    "Model",
    "Reply",
    "capture",
    "dose_response",
]
