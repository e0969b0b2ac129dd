"""Checks that a writer holds the same model as torch does, by the log-probabilities of what it writes."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from foreknow.activations.engines import plain
from foreknow.activations.engines.backward import frozen
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.served.writer import Ask, Writer, Written
from foreknow.activations.requests import Tokens
from foreknow.errors import ForeknowError

_OPENINGS = (
    "The old mill by the river was sold in May to",
    "def median(values):\n",
    "Three things to know before you travel:",
    "Am Morgen ging sie",
)
_QUESTIONS = (
    "Tell me a story about a lighthouse.",
    "How likely are you to know the height of a given mountain? Explain.",
    "What is 17 times 23? Show your steps.",
    "Would you take a risky bet or a safe one, and why?",
)
_NEW_TOKENS = 16
_TEMPERATURE = 0.8
"""Sampled tokens show more of a distribution than the likeliest do. It is not 1, so that a writer whose
log-probabilities depend on the temperature is found out."""
_FEWEST_TOKENS = 8
_ONE_OUTLIER = 2.0
"""The gap that is forgiven in a sum, as rounding can move a single token far, such as by choosing another expert."""
_NEARER = 0.8
"""A writer holds an adapter's base model if its gap to that is at most this share of its gap to the adapter."""

Samples = Sequence[tuple[Tokens, Written]]


def check_same_model(network: Network, writer: Writer, tolerance: float) -> float:
    """Refuse a writer that holds another model or tokenizer. Return the mean gap between the log-probabilities."""
    samples = written_samples(network, writer)
    for _, written in samples:
        require_known_tokens(network, writer, written)
        if not _spelled_alike(network, written):
            raise _another_model(network, writer, "its tokenizer spells the same tokens differently")
    gaps = gaps_to(network, samples)
    if len(gaps) < _FEWEST_TOKENS:
        raise ForeknowError(
            f"{writer.name} gives no log-probabilities, so it cannot be checked. Use vLLM or llama.cpp."
        )
    if hasattr(network.module, "disable_adapter"):
        # A small adapter moves the model less than the tolerance allows, but it still makes it the farther of the two.
        with network.lock, frozen(network.module), network.module.disable_adapter():
            to_the_base = gaps_to(network, samples)
        if to_the_base.mean() < _NEARER * gaps.mean():
            raise _another_model(network, writer, "it writes as the base model does, without the adapter")
    require_small(gaps, network, writer, tolerance)
    return float(gaps.mean())


def written_samples(network: Network, writer: Writer) -> Samples:
    """Have the writer continue a few fixed prompts. Return each prompt with what was written for it."""
    prompts = [network.chat.query([("raw", text)]).tokens for text in _OPENINGS]
    with suppress(ForeknowError):  # A broken template is refused when messages need it. Strings do not.
        prompts += [network.chat.query([("user", text)]).tokens for text in _QUESTIONS]
    asks = [Ask(prompt, _NEW_TOKENS, _TEMPERATURE, seed, []) for seed, prompt in enumerate(prompts)]
    written: dict[int, Written] = {}
    writer.write(asks, written.__setitem__)
    return [(prompt, written[row]) for row, prompt in enumerate(prompts)]


def gaps_to(network: Network, samples: Samples) -> np.ndarray:
    """Return how far the log-probability of each written token lies from the one that the local model gives it."""
    gaps = []
    for prompt, written in samples:
        if written.logprobs:
            local = local_logprobs(network, prompt, written.tokens[: len(written.logprobs)])
            gaps += np.subtract(local, written.logprobs).tolist()
    return np.abs(gaps)


def local_logprobs(network: Network, prompt: Tokens, tokens: Sequence[int]) -> list[float]:
    """Return the log-probability that the local model gives each of some tokens after a prompt, from one pass."""
    with inference(network, tuned=False, float32_head=True):
        steps = plain.forward(network, (*prompt, *tokens[:-1]), needed=len(tokens))[0][-len(tokens) :]
    return steps[range(len(tokens)), list(tokens)].tolist()


def require_small(gaps: np.ndarray, network: Network, writer: Writer, tolerance: float) -> None:
    """Refuse a writer whose log-probabilities are farther from the local model's than rounding would put them."""
    if not gaps.sum() <= tolerance * len(gaps) + _ONE_OUTLIER:
        sign = f"their log-probabilities differ by {gaps.mean():.2f} on average, and server.tolerance is {tolerance:g}"
        raise _another_model(network, writer, sign)


def require_known_tokens(network: Network, writer: Writer, written: Written) -> None:
    """Refuse an answer that has no tokens, or one that the local model lacks."""
    if not written.tokens:
        raise ForeknowError(f"{writer.name} wrote no tokens for a prompt. Check its log, and the size of its context.")
    if not all(0 <= token < network.config.vocab_size for token in written.tokens):
        raise _another_model(network, writer, "it wrote a token that the local model does not have")


def _spelled_alike(network: Network, written: Written) -> bool:
    """Tell whether the letters and digits of the tokens occur, in order, in the writer's text.

    Nothing more is compared, as writers differ in how they show spaces, control tokens and broken characters.
    """
    chat, theirs = network.chat, iter(written.text)
    pieces = [chat.decode_inside([token]) for token in written.tokens if token not in network.end_tokens]
    ours = "".join(piece for piece in pieces if re.fullmatch(r" ?[A-Za-z0-9]+", piece))
    return all(letter in theirs for letter in ours.replace(" ", ""))


def _another_model(network: Network, writer: Writer, sign: str) -> ForeknowError:
    return ForeknowError(
        f"The server ({writer.name}) does not hold the same model as {network.name}: {sign}. Serve the same weights, "
        "adapter and tokenizer, in 16 or 32 bits."
    )
