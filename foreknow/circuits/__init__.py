"""Which heads and MLPs write a direction and read it, what it stands for, and at which tokens it appears.

torch is imported only when a model is run, so a stored result can be reported without it.
"""

from foreknow.circuits.decomposition import Decomposition, decompose
from foreknow.circuits.features import NearestFeatures, nearest_features
from foreknow.circuits.lens import PromotedTokens, promoted_tokens
from foreknow.circuits.result import Circuit
from foreknow.circuits.search import find_circuit
from foreknow.circuits.trace import trace_tokens
from foreknow.circuits.trace_result import TokenTrace

__all__ = [
    "Circuit",
    "Decomposition",
    "NearestFeatures",
    "PromotedTokens",
    "TokenTrace",
    "decompose",
    "find_circuit",
    "nearest_features",
    "promoted_tokens",
    "trace_tokens",
]
