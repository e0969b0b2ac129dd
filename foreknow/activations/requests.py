"""What can be asked of a model, and what comes back. The tuned and the plain path share these."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int

Tokens = tuple[int, ...]
KINDS = ("attention", "mlp", "residual")
"""The outputs of a block that can be tapped, in the order in which they are computed."""


class Site(NamedTuple):
    layer: int
    kind: str = "residual"


class Read(NamedTuple):
    """One vector per layer: a kind of site, at `last`, `question_end` or the `question_mean`."""

    kind: str = "residual"
    position: str = "last"

    @property
    def name(self) -> str:
        return "before" if self == Read() else f"{self.kind}.{self.position}"


@dataclass(frozen=True)
class Query:
    tokens: Tokens
    question: tuple[int, int] | None = None
    """The span of the question's own tokens. None means the whole prompt."""
    options: tuple[Tokens, ...] = ()
    """Continuations whose log-probabilities are wanted."""
    seed: int = 0

    def span(self, position: str) -> tuple[int, int]:
        length = len(self.tokens)
        start, end = self.question or (0, length)
        return {
            "last": (length - 1, length),
            "question_end": (end - 1, end),
            "question_mean": (start, end),
            "from_question": (start, length),
        }[position]


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int
    temperature: float = 0.0
    stop: tuple[str, ...] = ()
    """Patterns that end a reply when they match at its start. Group 1 is the text to keep."""


@dataclass(frozen=True, eq=False)
class Edits:
    """Cells of an intervention on one layer's residual stream.

    Each cell adds `amount` along its unit vector. With `replace` it first removes what is there, which
    gives ablation, clamping and patching.
    """

    layer: int
    units: Float[np.ndarray, "cells width"]
    amounts: Float[np.ndarray, "queries cells"]
    replace: bool = False
    position: Literal["last", "from_question"] = "last"

    def of(self, queries: list[int] | slice = slice(None), cells: slice = slice(None)) -> "Edits":
        amounts = self.amounts[queries][:, cells]
        return Edits(self.layer, self.units[cells], amounts, self.replace, self.position)

    def change(self, hidden: Float[torch.Tensor, "rows n width"]) -> Float[torch.Tensor, "rows n_or_cells width"]:
        """What to add. Either there is one cell, or `hidden` holds one position."""
        units = torch.as_tensor(self.units, dtype=torch.float32, device=hidden.device)
        amounts = torch.as_tensor(self.amounts, dtype=torch.float32, device=hidden.device)
        if self.replace:
            amounts = amounts - (hidden.float() * units).sum(-1)
        return amounts[..., None] * units


@dataclass(frozen=True)
class Request:
    layers: tuple[int, ...] = ()
    reads: tuple[Read, ...] = (Read(),)
    moments: tuple[str, ...] = ()
    """`during` and `after`: residuals taken while the reply is written."""
    during_tokens: int = 16
    decoding: Decoding | None = None
    logits: bool = True
    """Without logits the pass ends at the last layer that is read."""
    edit: Edits | None = None
    """A single cell, applied to the prompt."""

    @property
    def positions(self) -> list[str]:
        edited = [self.edit.position] if self.edit else []
        return ["last", *(read.position for read in self.reads if self.layers), *edited]


@dataclass
class Reply:
    activations: dict[str, Float[np.ndarray, "layers width"]] = field(default_factory=dict)
    top_token: int = -1
    top_logprob: float = np.nan
    entropy: float = np.nan
    option_logprobs: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    """Everything generated, with the token that ended the reply."""
    logprobs: list[float] = field(default_factory=list)
    text: str = ""
    stop: Literal["end", "length"] = "end"


@dataclass(frozen=True)
class Grid:
    """The next token under each cell of an intervention."""

    logprobs: Float[np.ndarray, "queries cells tokens"]
    top_token: Int[np.ndarray, "queries cells"]
    divergence: Float[np.ndarray, "queries cells"] | None = None
    """KL(unsteered, steered) over the whole vocabulary, in nats, when asked for."""
