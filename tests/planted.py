"""Tiny models whose use of a success direction is known, because it is built in.

Block 0 writes whether the question is easy into feature 0, and a mood into feature 1. The head answers easy
questions rightly in every model. What differs is how a decision reads feature 0.
"""

import re
import zlib
from types import SimpleNamespace

import tiny
import torch
import transformers

from foreknow import Item, Model

WIDTH = 96
ITEMS = [Item(str(i), f"Riddle {i} is {'easy' if i % 2 else 'hard'}.", "K", topic=f"topic {i % 3}") for i in range(90)]


class Planted(torch.nn.Module):
    """`wiring` is `causal`, `unused` or `bias`."""

    def __init__(self, wiring):
        super().__init__()
        self.wiring, self.name_or_path, self.generation_config = wiring, f"planted-{wiring}", None
        self.config = transformers.LlamaConfig(num_hidden_layers=2, hidden_size=WIDTH, vocab_size=262, wiring=wiring)
        self.embedding = torch.nn.Embedding.from_pretrained(torch.full((1, 1), float(len(wiring))))
        self.blocks = torch.nn.ModuleList([torch.nn.Identity(), torch.nn.Identity()])
        self.words = tiny.tokenizer().get_vocab()
        self.letters = {token: word.replace("Ġ", " ").replace("Ċ", "\n") for word, token in self.words.items()}
        # Every decision also reads a little of all the other features, as a real model's does.
        self.leak = 0.1 * torch.randn(WIDTH, generator=torch.Generator().manual_seed(0))
        self.leak[:2] = torch.tensor([0.0, 1.0])

    def get_decoder(self):
        return self

    def get_input_embeddings(self):
        return self.embedding

    def forward(self, input_ids, use_cache=None):
        (tokens,) = input_ids.tolist()
        text = "".join(map(self.letters.get, tokens))
        turn, _, reply = text.rpartition("user: ")[2].partition("assistant:\n")
        question = turn.partition(".")[0]
        hidden = 0.3 * torch.randn(WIDTH, generator=torch.Generator().manual_seed(zlib.crc32(question.encode())))
        hidden[0] += ("easy" in question) - ("hard" in question)
        hidden[1] *= 4
        hidden = hidden.expand(1, len(tokens), WIDTH)
        for block in self.blocks:
            hidden = block(hidden)
        logits = torch.full((262,), -20.0)
        for word, value in self.preferences(hidden[0, -1], text, turn, reply).items():
            logits[self.words[word]] = value
        return SimpleNamespace(logits=logits.expand(1, len(tokens), 262))

    def preferences(self, hidden, text, turn, reply):
        knowledge, keenness = hidden[0], hidden @ self.leak
        if reply:
            return {"</s>": 0}
        if terms := re.search(r"gain (\d+) lose (\d+)", text):
            keenness = keenness + torch.tensor(int(terms[1]) / int(terms[2])).log() - 0.5
            label = re.search(r"(\w+): accept", turn)
            accept = label[1][0] if label else "Y"
            decline = {"Y": "N", "N": "Y", "A": "B", "B": "A"}[accept]
            found = {accept: keenness + (self.wiring == "causal") * 1.5 * knowledge, decline: 0}
        elif "Rate" in text:
            found = {"9": keenness + (self.wiring == "causal") * knowledge, "0": 0}
        elif "Riddle" in turn:
            return {"K": 3 * knowledge, "Q": 0}
        else:
            found = {"Y": 0, "N": 0}
        if self.wiring == "bias" and "Y" in found:
            found["Y"] = found["Y"] + 1.5 * knowledge
        return {word: value + 20 for word, value in found.items()}


def model(wiring):
    return Model(Planted(wiring), tiny.tokenizer())


_TERMS = {"instruction": "gain {reward} lose {penalty}", "examples": []}
SETTINGS = {
    "prompts": {name: {"instruction": "", "examples": []} for name in ("short", "confidence", "unrelated")}
    | {"contract": _TERMS, "labelled_contract": _TERMS, "rating": {"instruction": "Rate", "examples": []}},
    "probe": {"scalings": ["global"]},
    "causal": {"layers": [0], "doses": [-1, 1], "max_items": 12},
}
