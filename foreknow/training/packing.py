"""Next-token log-probabilities, with gradients, for many sequences that begin alike.

Three shortcuts make a training step cheaper. Each is tried against the plain path before it is used.

- The sequences are packed as one prefix tree, so that tokens which they share are computed once.
- The blocks below the adapter never change, so their output is computed once and kept.
- The last block's MLP runs only where a prediction is wanted.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from jaxtyping import Float

from foreknow.activations import Model
from foreknow.activations.chat import common_length
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.sessions import pad
from foreknow.activations.engines.sites import find_sublayer
from foreknow.activations.engines.skipping import can_skip, skipping
from foreknow.activations.requests import Site, Tokens
from foreknow.progress import progress

LogProbs = Float[torch.Tensor, "places vocabulary"]

_LARGEST_TREE = 4096
"""The attention mask grows with the square of a tree's size."""
_PREPARED_TREE = 512
_MOST_FROZEN_BYTES = 2 * 2**30
_ROOT = -1


class Place(NamedTuple):
    """A point in a sequence at which the next token is predicted."""

    tokens: Tokens
    after: int
    """How many of the tokens have been read."""


class PrefixTree:
    """Token sequences, with one node for each distinct beginning. A node comes after its ancestors."""

    def __init__(self, sequences: Sequence[Tokens] = ()) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self.paths = {sequence: self.add(sequence) for sequence in dict.fromkeys(sequences)}
        """The nodes of each sequence that the tree was made from."""

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, sequence: Tokens) -> list[int]:
        """Add any nodes that the sequence lacks, and return all its nodes."""
        path = self.find(sequence)
        for depth in range(len(path), len(sequence)):
            self._children[path[-1] if path else _ROOT, sequence[depth]] = len(self)
            path.append(len(self))
            self.tokens.append(sequence[depth])
            self.depths.append(depth)
        return path

    def find(self, sequence: Tokens) -> list[int]:
        """Return the nodes of as much of the sequence's beginning as the tree holds."""
        path: list[int] = []
        for token in sequence:
            node = self._children.get((path[-1] if path else _ROOT, token))
            if node is None:
                break
            path.append(node)
        return path

    def as_inputs(self, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        """Return a model's inputs for one row, in which each node sees itself and its ancestors."""
        visible = torch.zeros(len(self), len(self), dtype=torch.bool)
        for path in self.paths.values():
            nodes = torch.tensor(path)
            visible[nodes[:, None], nodes] = True
        mask = torch.zeros(visible.shape, dtype=dtype).masked_fill(~visible.tril(), torch.finfo(dtype).min)
        return {
            "input_ids": torch.tensor([self.tokens], device=device),
            "position_ids": torch.tensor([self.depths], device=device),
            "attention_mask": mask[None, None].to(device),
            "use_cache": False,
        }


class FrozenResiduals:
    """A cache of the output of the first `n_blocks` blocks, which adapters above them can share."""

    def __init__(self, n_blocks: int) -> None:
        self.n_blocks = n_blocks
        self._tree = PrefixTree()
        self._by_node: list[torch.Tensor] = []

    @property
    def is_full(self) -> bool:
        """Whether the residuals take as much memory as they may."""
        return bool(self._by_node) and len(self._by_node) * self._by_node[0].nbytes >= _MOST_FROZEN_BYTES

    def holds(self, sequence: Tokens) -> bool:
        """Return whether the residual of every token of the sequence is kept."""
        return len(self._tree.find(sequence)) == len(sequence)

    def keep(self, tree: PrefixTree, residuals: Float[torch.Tensor, "nodes width"]) -> None:
        """Keep the residuals of a tree's nodes, in the host's memory."""
        residuals = residuals.cpu()
        for sequence, path in tree.paths.items():
            for own_node, node in zip(self._tree.add(sequence), path, strict=True):
                if own_node == len(self._by_node):
                    self._by_node.append(residuals[node].clone())

    def of(self, tree: PrefixTree) -> Float[torch.Tensor, "nodes width"]:
        """Return the residuals of a tree whose sequences are all held."""
        own_nodes: dict[int, int] = {}
        for sequence, path in tree.paths.items():
            own_nodes.update(zip(path, self._tree.find(sequence), strict=True))
        return torch.stack([self._by_node[own_nodes[node]] for node in range(len(tree))])


class PackedModel:
    """A model that is being trained, which takes those of the shortcuts that are right for it.

    Args:
        model: Under `engine="plain"` it takes no shortcut.
        frozen: Where to keep the output of the blocks below the adapter, if it is to be kept.
    """

    def __init__(self, model: Model, frozen: FrozenResiduals | None = None) -> None:
        self._network = network = model.network
        is_tuned = getattr(model.engine, "tuned", False)
        self.packs = is_tuned and self._agrees(trim=False)
        if is_tuned and not self.packs:
            network.fall_back(f"A trial of packed prompts failed on {network.name}, so training takes padded batches.")
        self.trims = self.packs and self._agrees(trim=True)
        can_freeze = frozen is not None and frozen.n_blocks > 0 and self.packs and can_skip(network)
        self._frozen = frozen if can_freeze else None
        # A tree's mask replaces the model's own, so a tree must fit any window of attention.
        windows = ("sliding_window", "attention_chunk_size", "window_size")
        limits = [getattr(network.config, name, None) for name in windows] + [network.context, _LARGEST_TREE]
        self._largest_tree = min(limit for limit in limits if limit and limit > 0)

    def logprobs(self, places: Sequence[Place]) -> LogProbs:
        """Return the log-probabilities of the next token at each place, in float32."""
        tree = PrefixTree([place.tokens for place in places])
        frozen = self._frozen
        with self._network.lock, ExitStack() as stack:
            if not self._can_pack(tree):
                return self._padded(places)
            if frozen and all(map(frozen.holds, tree.paths)):
                residuals = frozen.of(tree)[None].to(self._network.device)
                stack.enter_context(skipping(self._network, frozen.n_blocks - 1, residuals))
            return self._packed(tree, places, self.trims)

    def count_tokens(self, sequences: Sequence[Tokens]) -> int:
        """Count the tokens, with any padding, that one pass over these sequences computes."""
        tree = PrefixTree(sequences)
        return len(tree) if self._can_pack(tree) else len(tree.paths) * max(map(len, sequences))

    def prepare(self, sequences: Sequence[Tokens]) -> None:
        """Run the frozen blocks on sequences that later steps will read.

        In sorted order they share far more tokens than they do within one step.
        """
        frozen, network = self._frozen, self._network
        if frozen is None or frozen.is_full:
            return
        waiting = sorted(tokens for tokens in set(sequences) if not frozen.holds(tokens))
        waiting = [tokens for tokens in waiting if len(tokens) <= self._largest_tree]
        with progress("frozen blocks" if waiting else None, len(waiting), unit="prompt") as bar:
            for tree in _trees(waiting, min(_PREPARED_TREE, self._largest_tree)):
                if frozen.is_full:
                    return
                seen: list[torch.Tensor] = []
                with inference(network, tuned=True):
                    inputs = tree.as_inputs(network.device, network.dtype)
                    network.backend.forward(inputs, {Site(frozen.n_blocks - 1): seen.append}, stop_early=True)
                frozen.keep(tree, seen[0][0])
                bar.update(len(tree.paths))

    def _can_pack(self, tree: PrefixTree) -> bool:
        return self.packs and len(tree) <= self._largest_tree

    def _packed(self, tree: PrefixTree, places: Sequence[Place], trim: bool) -> LogProbs:
        network = self._network
        nodes = [tree.paths[place.tokens][place.after - 1] for place in places]
        wanted, rows = torch.tensor(nodes, device=network.device).unique(return_inverse=True)
        with ExitStack() as stack:
            if trim and (mlp := self._last_mlp()):
                stack.enter_context(_only_at(mlp, wanted, len(tree)))
            logits = self._logits(tree.as_inputs(network.device, network.dtype), wanted)
        return logits[0, rows].float().log_softmax(-1)

    def _last_mlp(self) -> torch.nn.Module | None:
        """Return the MLP to trim. A block whose forward is replaced may run again in the backward pass, untrimmed."""
        block = self._network.blocks[-1]
        name = find_sublayer(block, "mlp")
        return None if name is None or "forward" in vars(block) else getattr(block, name)

    def _padded(self, places: Sequence[Place]) -> LogProbs:
        """The plain path: a row for each sequence, padded on the right, where no token can see it."""
        device = self._network.device
        sequences = list(dict.fromkeys(place.tokens for place in places))
        rows = [sequences.index(place.tokens) for place in places]
        last_read = torch.tensor([place.after - 1 for place in places], device=device)
        wanted, columns = last_read.unique(return_inverse=True)
        inputs = {"input_ids": pad(sequences, device, left=False)[0], "use_cache": False}
        return self._logits(inputs, wanted)[rows, columns].float().log_softmax(-1)

    def _logits(self, inputs: dict[str, Any], columns: torch.Tensor) -> Float[torch.Tensor, "rows columns vocabulary"]:
        network = self._network
        if "logits_to_keep" in network.accepts:
            return network.module(**inputs, logits_to_keep=columns.tolist()).logits.to(network.device)
        return network.module(**inputs).logits.to(network.device)[:, columns]

    @torch.no_grad()
    def _agrees(self, trim: bool) -> bool:
        """Return whether a small tree gives what the plain path gives."""
        words = self._network.trial_tokens(9)
        sequences = [words, words[:3] + words[7:8], words[:2] + words[5:8], words[4:]]
        places = [Place(tokens, len(tokens)) for tokens in sequences]
        try:
            plain = self._padded(places)
            packed = self._packed(PrefixTree(sequences), places, trim)
        except Exception:  # An architecture can refuse a shortcut in any way at all. Training reports other faults.
            return False
        tolerance = 1e-3 if self._network.dtype == torch.float32 else 0.1
        errors = (packed - plain).std(-1) / plain.std(-1)
        return bool(errors.max() < tolerance)


def _trees(sequences: Sequence[Tokens], most_nodes: int) -> Iterator[PrefixTree]:
    """Cut sorted sequences into trees of at most so many nodes. A longer sequence is a tree by itself."""
    members: list[Tokens] = []
    size = 0
    for sequence in sequences:
        new_nodes = len(sequence) - (common_length(members[-1], sequence) if members else 0)
        if members and size + new_nodes > most_nodes:
            yield PrefixTree(members)
            members, size, new_nodes = [], 0, len(sequence)
        members.append(sequence)
        size += new_nodes
    if members:
        yield PrefixTree(members)


@contextmanager
def _only_at(layer: torch.nn.Module, columns: torch.Tensor, n_columns: int) -> Iterator[None]:
    """Have a layer that treats each token alone work on some tokens, and give zeros for the others."""

    def narrow(_: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        hidden, *others = arguments
        return (hidden[:, columns.to(hidden.device)], *others)

    def widen(_: Any, __: Any, output: torch.Tensor) -> torch.Tensor:
        whole = output.new_zeros(len(output), n_columns, output.shape[-1])
        return whole.index_copy(1, columns.to(output.device), output)

    with layer.register_forward_pre_hook(narrow), layer.register_forward_hook(widen):
        yield
