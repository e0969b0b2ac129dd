"""Token sequences with the positions that are trained, and their log-probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from foreknow.activations import Model
from foreknow.activations.requests import Tokens, Turns
from foreknow.errors import ForeknowError
from foreknow.training.packing import PackedModel, Place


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


def logprobs_by_example(
    model: PackedModel, examples: Sequence[Example], batch: int
) -> list[Float[np.ndarray, " targets"]]:
    """Return the log-probabilities of each example's targets, without gradients."""
    found = []
    with torch.no_grad():
        for start in range(0, len(examples), batch):
            some = examples[start : start + batch]
            by_example = target_logprobs(model, some).split([len(example.targets) for example in some])
            found += [own.cpu().numpy() for own in by_example]
    return found


def target_logprobs(model: PackedModel, examples: Sequence[Example]) -> Float[torch.Tensor, " targets"]:
    """Return the log-probabilities of all the examples' targets, one example after another."""
    places, wanted = [], []
    for example in examples:
        read = example.read
        places += [Place(read, position) for position in example.targets]
        wanted += [example.tokens[position] for position in example.targets]
    logprobs = model.logprobs(places)
    return logprobs[range(len(wanted)), wanted]
