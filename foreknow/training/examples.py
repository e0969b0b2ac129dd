"""Token sequences with the positions that are trained, and their log-probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float

from foreknow.activations import Model
from foreknow.activations.engines.sessions import pad
from foreknow.activations.requests import Tokens, Turns
from foreknow.errors import ForeknowError


class Example(NamedTuple):
    """A sequence of tokens to train on."""

    tokens: Tokens
    targets: tuple[int, ...]
    """The positions of the tokens to predict, in order."""

    @property
    def read(self) -> Tokens:
        """The tokens that the model must read to predict all the targets."""
        return self.tokens[: self.targets[-1]]


def completion(prompt: Tokens, reply: Tokens) -> Example:
    """Make the example whose targets are all the tokens of a reply."""
    return Example(prompt + reply, tuple(range(len(prompt), len(prompt) + len(reply))))


def from_chat(model: Model, turns: Turns) -> list[Example]:
    """Make training examples whose targets are the assistant's turns in a chat.

    A chat usually gives one example. It gives several if the template rewrites earlier turns, as some do with thoughts.
    """
    chat, examples = model.chat, list[Example]()
    end = chat.reply_ending(model.network.end_tokens)
    reply_indices = [index for index, (role, _) in enumerate(turns) if role == "assistant" and index > 0]
    for index in reversed(reply_indices):
        reply = model.reply_tokens(turns[index][1]) + end
        own = completion(chat.query(turns[:index]).tokens, reply)
        if examples and examples[-1].tokens[: len(own.tokens)] == own.tokens:
            # A later example starts with these very tokens, so it can train this reply too.
            examples[-1] = Example(examples[-1].tokens, own.targets + examples[-1].targets)
        else:
            examples.append(own)
    if model.engine.context and len(examples[0].tokens) > model.engine.context:
        raise ForeknowError(
            f"The chat that ends {turns[-1][1][-60:]!r} has {len(examples[0].tokens)} tokens, and the model's "
            f"context holds {model.engine.context}. Shorten it."
        )
    return examples


def logprobs_by_example(model: Model, examples: Sequence[Example], batch: int) -> list[Float[np.ndarray, " targets"]]:
    """Return the log-probabilities of each example's targets, without gradients."""
    found = []
    with torch.no_grad():
        for start in range(0, len(examples), batch):
            values, mask = target_logprobs(model, examples[start : start + batch])
            found += [row[keep].cpu().numpy() for row, keep in zip(values, mask, strict=True)]
    return found


def target_logprobs(
    model: Model, examples: Sequence[Example]
) -> tuple[Float[torch.Tensor, "rows n"], Bool[torch.Tensor, "rows n"]]:
    """Return the log-probability of each example's targets, padded on the right, and a mask of the real ones."""
    # Padding goes on the right, where no token can see it.
    tokens = pad([example.tokens for example in examples], model.device, left=False)[0]
    targets, mask = pad([example.targets for example in examples], model.device, left=False)
    targets = targets.clamp(min=1)
    inputs, columns = {"input_ids": tokens[:, :-1], "use_cache": False}, targets - 1
    if "logits_to_keep" in model.network.accepts:
        kept, columns = columns.unique(return_inverse=True)
        inputs["logits_to_keep"] = kept.tolist()  # A list, as the last layer may be on another card.
    with model.network.lock:
        logits = model.module(**inputs).logits.to(model.device)
    logprobs = logits[torch.arange(len(tokens), device=model.device)[:, None], columns].float().log_softmax(-1)
    return logprobs.gather(2, tokens.gather(1, targets)[..., None])[..., 0] * mask, mask
