"""A pass that computes each distinct token of a batch once, and no padding.

Rows that begin alike, such as questions made from one template or samples of one prompt, have the same activations
until they part. The model is given one long row of the distinct tokens. Only attention and the taps see the batch.
"""

from functools import partial
from typing import Any

import torch

from foreknow.activations.engines.backends import Tap, Taps
from foreknow.activations.engines.sessions import Batch, Mask


class MergedRows:
    """The map between the cells of a padded batch and the distinct tokens among them.

    Args:
        tokens, mask: The batch, and which of its cells are real.
        apart: The cells that must not be merged with any other, because something sets their row apart there.
    """

    def __init__(self, tokens: Batch, mask: Mask, apart: Mask) -> None:
        number_of: dict[tuple[int, int, int | None], int] = {}
        numbers: list[int] = []
        first_cells: list[int] = []
        for row, cells in enumerate(zip(tokens.tolist(), mask.tolist(), apart.tolist(), strict=True)):
            number = -1
            for token, is_real, is_apart in zip(*cells, strict=True):
                if is_real:  # Two cells are the same if their tokens are, and so are the cells before them.
                    number = number_of.setdefault((number, token, row if is_apart else None), len(number_of))
                    if number == len(first_cells):
                        first_cells.append(len(numbers))
                numbers.append(max(number, 0))
        self._numbers = torch.tensor(numbers, device=tokens.device).view(tokens.shape)
        self._first_cells = torch.tensor(first_cells, device=tokens.device)
        self.length = len(first_cells)
        self.saving = 1 - self.length / tokens.numel()
        """The share of the batch's cells that need not be computed."""

    def merged(self, batch: torch.Tensor) -> torch.Tensor:
        """Turn (rows, n, ...) into (1, distinct tokens, ...)."""
        return batch.flatten(0, 1)[self._first_cells.to(batch.device)][None]

    def spread(self, merged: torch.Tensor) -> torch.Tensor:
        """Turn (1, distinct tokens, ...) into (rows, n, ...). Padding gets a copy of some real token's values."""
        return merged[0][self._numbers.to(merged.device)]

    def inputs(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Turn the model's inputs for the batch into those for the merged row. Its logits come row after row."""
        width = self._numbers.shape[1]
        wanted = self._numbers[:, width - batch["logits_to_keep"] :]
        merged = {name: self.merged(batch[name]) for name in ("input_ids", "position_ids")}
        return merged | {"logits_to_keep": wanted.flatten().tolist()}

    def taps(self, taps: Taps) -> Taps:
        """Let taps that were made for the batch see the batch."""
        return {site: partial(self._tap, tap) for site, tap in taps.items()}

    def _tap(self, tap: Tap, hidden: torch.Tensor) -> torch.Tensor | None:
        changed = tap(self.spread(hidden))
        return None if changed is None else self.merged(changed)
