"""Where each head's and each MLP's output can be read and replaced."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float

from foreknow.activations.engines.network import Network
from foreknow.activations.engines.site_check import require_sublayer_sites
from foreknow.activations.engines.sites import find_contribution, find_sublayer
from foreknow.activations.requests import Site
from foreknow.circuits.components import Component
from foreknow.errors import ForeknowError
from foreknow.records.direction import SITES

_OUTPUT_PROJECTIONS = ("o_proj", "c_proj", "out_proj", "dense")
_LARGE = 100.0
"""An input so large that a norm's epsilon does not matter."""


@dataclass(frozen=True, eq=False)
class Sublayer:
    """A block's attention or MLP, with the components that it consists of."""

    site: Site
    components: tuple[Component, ...]
    projection: Any = None
    """The attention's output projection, whose input holds the heads side by side. None if there are no heads."""
    norm: Any = None
    """The RMS norm that some families apply to the attention's output before adding it."""

    def projections(
        self,
        heads: Float[torch.Tensor, "n heads size"],
        added: Float[torch.Tensor, "n width"],
        vector: Float[torch.Tensor, " width"],
    ) -> tuple[Float[torch.Tensor, "n heads"], Float[torch.Tensor, " n"]]:
        """Split the projection of what the attention added on a vector into each head's part and the bias's.

        The output projection is called, not read, so that adapters and quantised weights count. A norm or a scale
        after it multiplies all the heads by one number at each token, which is held at its real value.
        """
        bias = self.projection(torch.zeros_like(heads[:1].flatten(1))).float()
        gain = torch.ones_like(bias)
        if self.norm is not None:
            gain = self.norm(torch.full_like(bias, _LARGE, dtype=heads.dtype)).float()
        whole = gain * self.projection(heads.flatten(1)).float()
        scale = (whole * added.to(whole)).sum(-1) / whole.square().sum(-1).clamp(min=1e-30)
        reader = gain[0] * vector.to(gain)
        by_head = []
        for head in range(heads.shape[1]):
            alone = torch.zeros_like(heads)
            alone[:, head] = heads[:, head]
            by_head.append((self.projection(alone.flatten(1)).float() - bias) @ reader)
        return torch.stack(by_head, 1) * scale[:, None], (bias @ reader) * scale


def comes_after(site: Site, other: Site) -> bool:
    """Tell whether a forward pass reaches `site` later than `other`."""
    return (site.layer, SITES.index(site.kind)) > (other.layer, SITES.index(other.kind))


def find_sublayers(network: Network) -> list[Sublayer]:
    """List the model's attentions and MLPs, in the order in which they run."""
    if network.backend.name != "hooks":
        raise ForeknowError(
            f"Heads cannot be read under {network.backend.name}. Load the model by its name, with the back end hooks."
        )
    found = []
    try:
        require_sublayer_sites(network)
        for layer, block in enumerate(network.blocks):
            found.append(_attention(network, block, layer))
            find_contribution(block, "mlp")  # This refuses a block that has none.
            found.append(Sublayer(Site(layer, "mlp"), (Component("mlp", layer),)))
    except ForeknowError as error:
        raise ForeknowError(
            f"The blocks of {network.name} are not the sum of an attention and an MLP, so they cannot be split into "
            "heads and MLPs. Use a model of another family."
        ) from error
    return found


def _attention(network: Network, block: Any, layer: int) -> Sublayer:
    site, output = Site(layer, "attention"), find_contribution(block, "attention").child
    child = find_sublayer(block, "attention") or ""
    attention = getattr(block, child, None)
    names = [name for name in _OUTPUT_PROJECTIONS if hasattr(attention, name)]
    count = getattr(network.config, "num_attention_heads", None)
    if child == "linear_attn" or not names or not isinstance(count, int):
        return Sublayer(site, (Component("attention", layer),))
    heads = tuple(Component("head", layer, head) for head in range(count))
    norm = getattr(block, output) if output.endswith("layernorm") else None
    return Sublayer(site, heads, getattr(attention, names[0]), norm)
