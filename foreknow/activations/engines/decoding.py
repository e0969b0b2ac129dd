"""Choosing the next token and knowing when a reply has ended."""

import re
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int

from foreknow.activations.engines.network import Network
from foreknow.activations.requests import Decoding, Reply
from foreknow.errors import ForeknowError

LogProbs = Float[torch.Tensor, "rows vocabulary"]


def require_finite(finite: bool) -> None:
    if not finite:
        raise ForeknowError("The model produced NaN or infinite values. Use --dtype float32 or bfloat16.")


def describe_first_token(replies: Sequence[Reply], logprobs: LogProbs) -> None:
    best, top = logprobs.max(-1)
    entropy = torch.special.entr(logprobs.exp()).sum(-1)
    require_finite(bool(entropy.isfinite().all()))
    for reply, *values in zip(replies, top.tolist(), best.tolist(), entropy.tolist(), strict=True):
        reply.top_token, reply.top_logprob, reply.entropy = values


def choose(logprobs: LogProbs, temperature: float, generators: Sequence[torch.Generator]) -> Int[torch.Tensor, " rows"]:
    """Greedy, or by Gumbel noise from each row's own generator, so that batching cannot change a draw."""
    if not temperature:
        return logprobs.argmax(-1)
    noise = torch.stack([torch.empty_like(logprobs[0]).exponential_(generator=g) for g in generators])
    return (logprobs / temperature - noise.clamp(min=1e-30).log()).argmax(-1)


def append(network: Network, reply: Reply, token: int, logprob: float, decoding: Decoding) -> bool:
    """Add a token to a reply, and say whether the reply goes on."""
    reply.tokens.append(token)
    reply.logprobs.append(logprob)
    ended = token in network.end_tokens
    full = len(reply.tokens) == decoding.max_new_tokens
    if not (ended or full or decoding.stop):
        return True
    text = network.chat.decode(reply.tokens[:-1] if ended else reply.tokens)
    match = next(filter(None, (re.match(pattern, text) for pattern in decoding.stop)), None)
    if not (ended or full or match):
        return True
    reply.text = (match[1] if match else text).rstrip()
    reply.stop = "end" if ended or match else "length"
    return False
