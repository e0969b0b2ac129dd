"""The fast paths, called shortcuts. Each is tried against the plain path before a model first uses it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from foreknow.activations.chat import common_length
from foreknow.activations.engines import plain, steering
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.lean import LEAN, can_be_lean
from foreknow.activations.engines.memory import OutOfMemory, attempt, out_of_memory, too_large
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.positions import fixed_rope_limit
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.user_hooks import find_user_hooks
from foreknow.activations.requests import Edits, Position, Query, Site, Tokens
from foreknow.errors import first_line


@dataclass(frozen=True)
class Shortcut:
    """A way to run many prompts at once."""

    name: str
    session: type[Session]
    shares_prefix: bool

    def prefix(self, queries: Sequence[Query], positions: Sequence[Position]) -> Tokens:
        """Return the tokens that all queries start with, short of any position that is read or edited."""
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
PLAIN_PATH = "one prompt at a time"
_TOLERANCES = {"float32": 1e-3, "tf32": 1e-2, "16 bits": 0.1}
"""The relative error in the logits that rounding may explain, by the precision of matrix products."""


class PathCheck(NamedTuple):
    """How a shortcut compares with the plain path on one model."""

    name: str
    agrees: bool
    error: float | None
    """The largest relative error in the logits, or None if the shortcut did not run."""
    tolerance: float
    problem: str | None


def choose_shortcut(network: Network, longest: int) -> Shortcut | None:
    """Return the fastest shortcut that is right for sequences of this length, or None for the plain path.

    Any choice but the fastest is announced, and noted for the run's manifest.
    """
    chosen, reasons = None, []
    for shortcut in SHORTCUTS:
        reason = _ruled_out_by_length(network.config, shortcut, longest) or _failed_trial(network, shortcut)
        if reason is None:
            chosen = shortcut
            break
        reasons.append(reason)
    if reasons:
        path, why = chosen.name if chosen else PLAIN_PATH, "; ".join(dict.fromkeys(reasons))
        network.fall_back(f"{network.name} takes a slower path ({path}): {why}.")
    if chosen and chosen.session is SharedPrefixSession and LEAN not in network.verified:
        _try_lean_blocks(network, chosen)
    return chosen


def _try_lean_blocks(network: Network, shortcut: Shortcut) -> None:
    """Repeat a shortcut's trial with lean blocks, at the first call that could use them."""
    if not can_be_lean(network) or find_user_hooks(network):
        return
    network.verified[LEAN] = True
    try:
        check = check_shortcut(network, shortcut)
    finally:
        del network.verified[LEAN]
    network.verified[LEAN] = check.agrees
    if not check.agrees:
        network.fall_back(f"{network.name} runs its own, slower blocks: the lean one {check.problem}.")


def _ruled_out_by_length(config: Any, shortcut: Shortcut, longest: int) -> str | None:
    """Give the reason against a shortcut that a short trial could not show."""
    limit = fixed_rope_limit(config)
    if limit and longest > limit:
        return f"beyond {limit} tokens its rotary embedding depends on a prompt's length"
    for name in ("sliding_window", "attention_chunk_size", "window_size"):
        window = getattr(config, name, None) or 0
        if shortcut.shares_prefix and 0 < window < longest:  # Padding after a prefix would use the window up.
            return f"prompts longer than its window of {window} tokens cannot share a prefix"
    return None


def _failed_trial(network: Network, shortcut: Shortcut) -> str | None:
    if shortcut not in network.verified:
        check = check_shortcut(network, shortcut)
        network.verified[shortcut], network.trial_problems[shortcut] = check.agrees, check.problem
    if network.verified[shortcut]:
        return None
    return f"{shortcut.name} {network.trial_problems.get(shortcut) or 'is switched off'}"


def check_shortcut(network: Network, shortcut: Shortcut) -> PathCheck:
    """Try a shortcut against the plain path."""
    tolerance = rounding_tolerance(network)
    if shortcut.session is SharedPrefixSession and not network.backend.native:
        return PathCheck(shortcut.name, False, None, tolerance, f"does not run under {network.backend.name}")
    error = attempt(_trial, network, shortcut)
    if isinstance(error, OutOfMemory):
        raise too_large(network.device)
    if isinstance(error, str):
        return PathCheck(shortcut.name, False, None, tolerance, f"does not run on it ({error})")
    problem = None if error < tolerance else f"differs from the plain path by {error:.1e}"
    return PathCheck(shortcut.name, problem is None, error, tolerance, problem)


def rounding_tolerance(network: Network) -> float:
    """Return the largest `relative_error` that rounding may explain in this model."""
    return _TOLERANCES[_precision(network)]


def _precision(network: Network) -> str:
    """A float32 model rounds like a smaller dtype if the user has allowed faster matrix products."""
    if network.dtype != torch.float32:
        return "16 bits"
    kernels: Any = torch.backends.cuda if network.device.type == "cuda" else torch.backends.mkldnn
    return {"tf32": "tf32", "bf16": "16 bits"}.get(kernels.matmul.fp32_precision, "float32")


def _trial(network: Network, shortcut: Shortcut) -> float | str:
    """Prefill unequal rows, drop one, decode a step and steer. Returns the error, or why the shortcut failed."""
    words = network.trial_tokens(9)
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
            first = session.read(*pad([q.tokens[len(prefix) :] for q in queries], network.device))[kept]
            session.keep(torch.tensor(kept, device=network.device))
            second = session.extend(pad([(step,), (step,)], network.device)[0])
            session = shortcut.session(network, prefix, 1, len(words))
            grid = steering.grid(session, queries[:1], [edits], tokens, False).logprobs
    except Exception as error:  # An architecture can refuse a shortcut in any way at all.
        if out_of_memory(error):
            raise
        return first_line(error)
    finally:
        network.prefix = None
    expected = torch.stack([logprobs[-2:] for logprobs, _, _ in references])
    pairs = [(torch.cat([first, second], 1), expected), (torch.from_numpy(grid), torch.from_numpy(steered))]
    return float(np.max([relative_error(ours, theirs) for ours, theirs in pairs]))


def relative_error(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Return the largest relative distance between two sets of logits, each centred on its mean."""
    ours, theirs = ours - ours.mean(-1, keepdim=True), theirs - theirs.mean(-1, keepdim=True)
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1).clamp(min=1e-6)).max())
