"""Choosing the next token and knowing when a reply has ended."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int

from foreknow.activations.engines.network import Network
from foreknow.activations.requests import Decoding, Query, Reply
from foreknow.activations.stops import text_before_stop
from foreknow.errors import ForeknowError
from foreknow.records.thinking import answer_so_far, split_thinking

LogProbs = Float[torch.Tensor, "rows vocabulary"]


def require_finite(finite: bool) -> None:
    """Refuse the output of a model that has overflowed."""
    if not finite:
        raise ForeknowError("The model produced NaN or infinite values. Use --dtype float32 or bfloat16.")


def describe_first_token(replies: Sequence[Reply], logprobs: LogProbs) -> None:
    """Give each reply its likeliest first token, with the log-probability and the entropy of that choice."""
    best, top = logprobs.max(-1)
    entropy = torch.special.entr(logprobs.exp()).sum(-1)
    require_finite(bool(entropy.isfinite().all()))
    for reply, *values in zip(replies, top.tolist(), best.tolist(), entropy.tolist(), strict=True):
        reply.top_token, reply.top_logprob, reply.entropy = values


def choose(logprobs: LogProbs, temperature: float, generators: Sequence[torch.Generator]) -> Int[torch.Tensor, " rows"]:
    """Choose each row's next token: the likeliest at temperature 0, and otherwise a sample.

    Each row is sampled with Gumbel noise from its own generator, so that batching cannot change a draw.
    """
    if not temperature:
        return logprobs.argmax(-1)
    noise = torch.stack([torch.empty_like(logprobs[0]).exponential_(generator=g) for g in generators])
    return (logprobs / temperature - noise.clamp(min=1e-30).log()).argmax(-1)


def advance(network: Network, query: Query, reply: Reply, token: int, logprob: float, decoding: Decoding) -> bool:
    """Add a token to a reply, and say whether the reply goes on. One that ends gets its text and its thought."""
    require_finite(math.isfinite(logprob))
    reply.tokens.append(token)
    reply.logprobs.append(logprob)
    chat, is_conversation = network.chat, query.raw_text is None
    ended = token in network.end_tokens
    closed = is_conversation and chat.closes_reply(token)
    full = len(reply.tokens) == decoding.max_new_tokens
    if not (ended or closed or full or decoding.stop):
        return True

    written = reply.tokens[:-1] if ended or closed else reply.tokens
    starts_a_turn = is_conversation and chat.has_template and not query.start
    text = chat.decode(written) if starts_a_turn else chat.decode_inside(written)
    # A string is used as it is, and so is its reply.
    formats = chat.template.thought_formats if is_conversation else ()
    opened = is_conversation and chat.ends_in_a_thought(query)
    answer = answer_so_far(text, opened, formats)
    kept = None if answer is None else text_before_stop(answer, decoding.stop)
    ended = ended or kept is not None or (closed and answer is not None)
    if not (ended or full):
        return True

    reply.thought, answer = split_thinking(text, opened, formats) if is_conversation else ("", text)
    reply.reasoned = bool(reply.thought)
    reply.text = (answer if kept is None else kept).rstrip()
    reply.stop = "end" if ended else "length"
    return False
