"""The tokens that a direction promotes and suppresses, by the logit lens."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from foreknow.activations import Model
from foreknow.activations.requests import Site
from foreknow.circuits.components import check_count, check_direction
from foreknow.circuits.showing import Shown, bar_figure
from foreknow.metrics import Result
from foreknow.records import Direction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TYPICAL_VALUE = 30.0
"""The direction is scaled to entries of about this size, so that the final norm's epsilon does not matter."""


class TokenLogit(Result):
    """A token, and the logit that the direction gives it."""

    token: str
    id: int
    logit: float


class PromotedTokens(Shown):
    """The tokens with the highest and the lowest logits under a direction. `promoted_tokens` makes one."""

    promoted: list[TokenLogit]
    suppressed: list[TokenLogit]

    def rows(self) -> list[TokenLogit]:
        """Return both lists, from the highest logit to the lowest."""
        return [*self.promoted, *reversed(self.suppressed)]

    def _draw(self) -> Figure:
        """Draw a bar for each token."""
        return bar_figure([ascii(row.token) for row in self.rows()], [row.logit for row in self.rows()], "logit")


def promoted_tokens(model: Model, direction: Direction, top: int = 10) -> PromotedTokens:
    """List the tokens that a direction would promote and suppress if it reached the model's output unchanged.

    Args:
        model: A local model.
        direction: Any direction of this model. The later its layer, the more the answer means.
        top: How many tokens of each kind.
    """
    check_direction(model, direction)
    check_count("top", top)
    logits = _lens(model, direction.vector)[: len(model.tokenizer)]  # Many models have spare rows with no token.
    order = np.argsort(-logits, kind="stable").tolist()

    def described(tokens: list[int]) -> list[TokenLogit]:
        return [TokenLogit(token=model.chat.decode_inside([n]), id=n, logit=logits[n]) for n in tokens]

    return PromotedTokens(promoted=described(order[:top]), suppressed=described(order[::-1][:top]))


def _lens(model: Model, vector: np.ndarray) -> Float[np.ndarray, " vocabulary"]:
    """Put the vector in place of the last block's output, so that the model's own norm, scale and cap apply.

    Half the difference from its opposite leaves out the biases, which favour the same tokens for any direction.
    """
    import torch

    from foreknow.activations.engines.hardware import inference

    network = model.network
    scaled = torch.tensor(vector) * _TYPICAL_VALUE * len(vector) ** 0.5
    both = torch.stack([scaled, -scaled])[None]
    inputs = {"input_ids": torch.tensor([network.trial_tokens(2)], device=network.device), "use_cache": False}
    with inference(network, tuned=False, float32_head=True):
        output = network.backend.forward(inputs, {Site(network.n_layers - 1): lambda hidden: both.to(hidden)})
    towards, away = output.logits[0].float().cpu().numpy()
    return (towards - away) / 2
