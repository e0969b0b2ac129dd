"""The damage of steering: how far it changes the next token of unrelated text."""

from collections.abc import Sequence

import numpy as np

from foreknow.activations import Divergence, Model, dose_response
from foreknow.config import PRESETS
from foreknow.files import read_json
from foreknow.records import Direction
from foreknow.steering.sample import named


def neutral(kind: str) -> list[str]:
    """Return the built-in `texts` or `questions`, which are about everyday things."""
    return read_json(PRESETS / "prompts" / "neutral.json")[kind]


def divergence(model: Model, direction: Direction, positions: str, doses: Sequence[float]) -> np.ndarray:
    """Return the mean KL divergence on neutral text at each dose, in nats."""
    response = dose_response(
        named(model, "neutral"),
        neutral("texts"),
        direction,
        readout=Divergence(),
        doses=doses,
        controls=0,
        positions=positions,
    )
    return np.maximum(response.curve(), 0)
