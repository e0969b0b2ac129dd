"""Models, capture, generation and interventions. torch is imported only when a local model is loaded."""

from foreknow.activations.conversations import Conversations
from foreknow.activations.dosing import DoseResponse, dose_response
from foreknow.activations.interventions import Intervention
from foreknow.activations.model import Model, capture
from foreknow.activations.readouts import Divergence, Expectation, LogOdds
from foreknow.activations.requests import Decoding, Query, Read, Reply, Request, Turns

__all__ = [
    "Conversations",
    "Decoding",
    "Divergence",
    "DoseResponse",
    "Expectation",
    "Intervention",
    "LogOdds",
    "Model",
    "Query",
    "Read",
    "Reply",
    "Request",
    "Turns",
    "capture",
    "dose_response",
]
