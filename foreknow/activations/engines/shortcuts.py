"""Which shortcuts a model can take. Each is tried against the plain path before it is first used."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from foreknow.activations.chat import common_length
from foreknow.activations.engines import plain, steering
from foreknow.activations.engines.hardware import inference, out_of_memory
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.positions import fixed_rope_limit
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.requests import Edits, Position, Query, Site, Tokens


@dataclass(frozen=True)
class Shortcut:
    name: str
    session: type[Session]
    shares_prefix: bool

    def prefix(self, queries: Sequence[Query], positions: Sequence[Position]) -> Tokens:
        """The tokens that all queries start with, short of any position that is read or edited."""
        if not self.shares_prefix or len(queries) < 2:
            return ()
        first, last = min(q.tokens for q in queries), max(q.tokens for q in queries)
        ends = [q.span(position)[0] for q in queries for position in positions]
        # Stopping where the question starts gives every part of a stage the same prefix.
        ends += [q.question[0] for q in queries if q.question]
        return first[: min(common_length(first, last), *ends)]


SHORTCUTS = (
    Shortcut("shared-prefix attention", SharedPrefixSession, True),
    Shortcut("copied prefix cache", Session, True),
    Shortcut("padded batches", Session, False),
)


def choose_shortcut(network: Network, longest: int) -> Shortcut | None:
    """The fastest shortcut that is right for sequences of this length, or None for the plain path."""
    config = network.config
    if longest > (fixed_rope_limit(config) or longest):
        return None
    names = ("sliding_window", "attention_chunk_size", "window_size")
    # A short trial cannot show what padding after a prefix does to a window, so that is ruled out here.
    windowed = any(0 < (getattr(config, name, None) or 0) < longest for name in names)
    for shortcut in SHORTCUTS:
        if windowed and shortcut.shares_prefix:
            continue
        if shortcut.session is SharedPrefixSession and not network.backend.native:
            continue
        if shortcut not in network.verified:
            network.verified[shortcut] = _agrees(network, shortcut)
        if network.verified[shortcut]:
            return shortcut
    return None


def _agrees(network: Network, shortcut: Shortcut) -> bool:
    """Prefill unequal rows, drop one, decode a step and steer; compare all that with the plain path."""
    words = (network.chat.encode("The old mill by the river was sold in May to a baker") * 9)[:9]
    queries = [Query(words[:3] + tail) for tail in (words[3:], words[7:8], words[5:8])]
    prefix = shortcut.prefix(queries, ["last"])
    site = Site(network.n_layers - 1)
    kept, step = [1, 0], words[2]
    with inference(network, tuned=False):
        references = [plain.forward(network, (*queries[row].tokens, step), [site]) for row in kept]
        unit = torch.nn.functional.normalize(references[0][1][site][-1], dim=0).numpy()
        edits = Edits(network.n_layers // 2, np.stack([unit, -unit]), np.ones((1, 2)))
        tokens = list(range(min(256, references[0][0].shape[-1])))
        steered = plain.grid(network, queries[:1], [edits], tokens, False).logprobs
    try:
        with inference(network, tuned=True):
            session = shortcut.session(network, prefix, len(queries), len(words) + 1)
            first = session.extend(*pad([q.tokens[len(prefix) :] for q in queries], network.device))[kept]
            session.keep(torch.tensor(kept, device=network.device))
            second = session.extend(pad([(step,), (step,)], network.device)[0])
            session = shortcut.session(network, prefix, 1, len(words))
            grid = steering.grid(session, queries[:1], [edits], tokens, False).logprobs
    except Exception as error:  # An architecture can refuse a shortcut in any way at all.
        if out_of_memory(error):
            raise
        return False
    finally:
        network.prefix = None
    tolerance = 1e-3 if network.dtype == torch.float32 else 0.1
    expected = torch.stack([logprobs[-2:] for logprobs, _, _ in references])
    pairs = [(torch.cat([first, second], 1), expected), (torch.from_numpy(grid), torch.from_numpy(steered))]
    return all(_relative_error(ours, theirs) < tolerance for ours, theirs in pairs)


def _relative_error(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    ours, theirs = ours - ours.mean(-1, keepdim=True), theirs - theirs.mean(-1, keepdim=True)
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1).clamp(min=1e-6)).max())
