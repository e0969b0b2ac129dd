"""Tiny models whose use of a success direction is known, because it is built in.

Block 0 writes whether the question is easy into feature 0 of every token, and a mood into feature 1. The head
answers easy questions rightly in every model. What differs is how, and at which tokens, a decision reads feature 0.
"""

import math
import re
import zlib
from functools import cache, lru_cache
from types import SimpleNamespace

import tiny
import torch
import transformers

from foreknow import Item, Model

WIDTH = 96
ITEMS = [Item(str(i), f"Riddle {i} is {'easy' if i % 2 else 'hard'}.", "K", topic=f"topic {i % 3}") for i in range(90)]


@cache
def vocabulary():
    """Each word's token, and each token's text."""
    words = tiny.tokenizer().get_vocab()
    return words, {token: word.replace("Ġ", " ").replace("Ċ", "\n") for word, token in words.items()}


@lru_cache(64)
def parts_of(tokens):
    """A prompt's text, its last turn and the reply so far. Steering sends the same prompt many times."""
    text = "".join(map(vocabulary()[1].get, tokens))
    turn, _, reply = text.rpartition("user: ")[2].partition("assistant:\n")
    return text, turn, reply


@cache
def features_of(question, seed):
    noise = torch.Generator().manual_seed(zlib.crc32(question.encode(), seed))
    with torch.inference_mode(False):
        features = 0.3 * torch.randn(WIDTH, generator=noise)
        features[0] += ("easy" in question) - ("hard" in question)
        features[1] *= 4
    return features


class Planted(torch.nn.Module):
    """`wiring` says how a decision uses feature 0.

    `causal` reads it at the last token, and `question` at the question's tokens after block 0 alone. `unused` never
    reads it, and `bias` likes Yes the more for it. `deaf` reads it, but says Yes to accept whatever the labels mean.
    `brittle` is `causal`, but replies with nonsense where the feature is far out of its range.
    """

    def __init__(self, wiring, seed=0, weight=1.5, factors=0):
        super().__init__()
        self.wiring, self.seed, self.weight = wiring, seed, weight
        self.name_or_path, self.generation_config = f"planted-{wiring}", None
        self.config = transformers.LlamaConfig(num_hidden_layers=2, hidden_size=WIDTH, vocab_size=262, wiring=wiring)
        self.embedding = torch.nn.Embedding.from_pretrained(torch.tensor([[len(wiring), seed, weight]]).float())
        self.blocks = torch.nn.ModuleList([torch.nn.Identity(), torch.nn.Identity()])
        self.words, self.letters = vocabulary()
        # Every decision also reads a little of all the other features, as a real model's does.
        self.leak = 0.1 * torch.randn(WIDTH, generator=torch.Generator().manual_seed(seed))
        self.leak[:2] = torch.tensor([0.0, 1.0])
        self.used = 0
        # Noise that the features share, so that a few directions hold most of the variance, as in a real model.
        shared = torch.randn(factors, WIDTH, generator=torch.Generator().manual_seed(seed + 1))
        self.shared = 0.3 * shared / torch.arange(1, factors + 1)[:, None] ** 0.5
        self.shared[:, 0] = 0

    def get_decoder(self):
        return self

    def get_input_embeddings(self):
        return self.embedding

    def forward(self, input_ids, use_cache=None):
        (tokens,) = input_ids.tolist()
        text, turn, reply = parts_of(tuple(tokens))
        question = turn.partition(".")[0]
        hidden = features_of(question, self.seed).clone()
        if len(self.shared):
            family = torch.Generator().manual_seed(zlib.crc32(question.partition("/")[0].encode(), self.seed))
            hidden += torch.randn(len(self.shared), generator=family) @ self.shared
        hidden = hidden.expand(1, len(tokens), WIDTH)
        first_block, second_block = self.blocks
        lower = first_block(hidden)
        last = second_block(lower)[0, -1]
        if self.wiring in ("causal", "deaf", "brittle"):
            self.used = last[0]
        elif self.wiring == "question":
            # A token of the question, counted from the end, where few tokens hold more than one letter.
            self.used = lower[0, -min(len(tokens), len(turn) + len(reply) + 2), 0]
        logits = torch.full((262,), -20.0)
        for word, value in self.preferences(last, text, turn, reply).items():
            logits[self.words[word]] = value
        return SimpleNamespace(logits=logits.expand(1, len(tokens), 262))

    def preferences(self, hidden, text, turn, reply):
        if "Percent" in text:
            return {{"": "5", "5": "0", "50": "%"}.get(reply, "</s>"): 0}
        if reply:
            return {"</s>": 0}
        knowledge, keenness = hidden[0], hidden @ self.leak
        if self.wiring == "brittle" and abs(knowledge) > 5:
            return {"?": 0}
        if terms := re.search(r"gain (\d+) lose (\d+)", text):
            keenness = keenness + (math.log(int(terms[1]) / int(terms[2])) - 0.5)
            label = re.search(r"(\w+): accept", turn)
            accept = label[1][0] if label else "Y"
            if self.wiring == "deaf":
                accept = "Y" if accept in "YN" else "A"
            decline = {"Y": "N", "N": "Y", "A": "B", "B": "A"}[accept]
            found = {accept: keenness + self.weight * self.used, decline: 0}
        elif "Rate" in text:
            found = {"9": keenness + self.used, "0": 0}
        elif "Riddle" in turn:
            return {"K": 3 * knowledge, "Q": 0}
        else:
            found = {"Y": 0, "N": 0}
        if self.wiring == "bias" and "Y" in found:
            found["Y"] = found["Y"] + 1.5 * knowledge
        return {word: value + 20 for word, value in found.items()}


def model(wiring, **options):
    return Model(Planted(wiring, **options), tiny.tokenizer())


_TERMS = {"instruction": "gain {reward} lose {penalty}", "examples": []}
SETTINGS = {
    "prompts": {name: {"instruction": "", "examples": []} for name in ("short", "confidence", "unrelated")}
    | {"contract": _TERMS, "labelled_contract": _TERMS, "rating": {"instruction": "Rate", "examples": []}},
    "probe": {"scalings": ["global"], "repeats": 1},
    "acting": {"mapped_items": 12, "dosed_items": 8},
    "causal": {"layers": [0], "doses": [-1, 1], "max_items": 12},
}
QUICK = SETTINGS | {"prompts": SETTINGS["prompts"] | {"confidence": {"instruction": "Percent", "examples": []}}}
"""Settings under which the model always states 50%, which spares asking it again."""
