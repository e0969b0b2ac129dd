"""Finds out what a local model can do on this machine, for `foreknow check`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foreknow.activations.engines.devices import slow_dtype_notice
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.shortcuts import PLAIN_PATH, SHORTCUTS, PathCheck, check_shortcut, choose_shortcut
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Query, Read, Request
from foreknow.errors import ForeknowError


class Diagnosis(NamedTuple):
    """The result of `diagnose`. Each problem is a sentence, or None if there is none."""

    paths: list[PathCheck]
    """Every fast path, the fastest first."""
    path: str
    """The name of the path that prompts of the given length take."""
    gradient_problem: str | None
    """Why `sensitivity` and training are refused."""
    site_problem: str | None
    """Why the `attention` and `mlp` sites are refused."""
    slow_dtype: str | None
    """A warning that the dtype is much slower than float32 on this CPU."""


def diagnose(network: Network, longest: int = 256) -> Diagnosis:
    """Try every fast path against the plain one, take a gradient, and read the sites inside a block.

    Args:
        network: The `network` of a local `Model`.
        longest: The tokens in the longest prompt with its reply, which can rule a path out.
    """
    with network.lock:
        paths = [check_shortcut(network, shortcut) for shortcut in SHORTCUTS]
        for shortcut, check in zip(SHORTCUTS, paths, strict=True):
            network.verified[shortcut], network.trial_problems[shortcut] = check.agrees, check.problem
        chosen = choose_shortcut(network, longest)
    return Diagnosis(
        paths,
        chosen.name if chosen else PLAIN_PATH,
        _refusal(_take_a_gradient, network),
        _refusal(_read_the_sites, network),
        slow_dtype_notice(network.dtype, network.device),
    )


def _refusal(trial: Callable[[Network], None], network: Network) -> str | None:
    try:
        trial(network)
    except ForeknowError as error:
        return str(error)
    return None


def _take_a_gradient(network: Network) -> None:
    query = Query(network.trial_tokens(4), options=((0,), (1,)))
    (reply,) = TorchEngine(network, tuned=False).respond([query], Request((0,), first_options=1))
    if not np.any(reply.activations[Read().of("gradient")]):
        raise ForeknowError("The gradient at the first layer is zero.")


def _read_the_sites(network: Network) -> None:
    request = Request((network.n_layers - 1,), (Read("attention"), Read("mlp")), logits=False)
    TorchEngine(network, tuned=False).respond([Query(network.trial_tokens(4))], request)
