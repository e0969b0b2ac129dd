"""Real chat templates on tiny tokenizers, and tiny models that recite what a test tells them to."""

import re
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf

_CONTROL_TOKEN = r"<[|\uff5c][^<>\s'\"]+>|<[^<>\s'\"]+\|>|<(?:start|end)_of_turn>|\[/?(?:INST|THINK)\]"


def package_folder(name):
    """Found without importing the package, which takes seconds."""
    spec = find_spec(name)
    if spec is None:
        pytest.skip(f"{name} is not installed")
    return Path(spec.origin).parent


@cache
def template(name):
    return (package_folder("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def tokenizer(name):
    """A byte-level tokenizer with a real template, and with that template's control tokens."""
    made = tiny.tokenizer()
    made.chat_template = template(name)
    made.add_tokens(sorted(set(re.findall(_CONTROL_TOKEN, made.chat_template))), special_tokens=True)
    made.add_tokens(["<think>", "</think>"])
    return made


def sentencepiece(words, chat_template=None):
    """transformers' Llama tokenizer, with single characters and these words."""
    pieces, merges = ["<s>", "</s>", "<unk>", "▁", "\n", *map(chr, range(33, 127))], []
    for word in words.split():
        for end in range(len(word)):
            if (piece := "▁" + word[: end + 1]) not in pieces:
                pieces.append(piece)
                merges.append((piece[:-1], piece[-1]))
    made = hf.LlamaTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, merges=merges, add_bos_token=True)
    made.chat_template = chat_template
    return made


@torch.no_grad()
def reciting(tokenizer, *chains):
    """A Llama that follows each token of a chain with the next, and any other token with "~"."""
    module = tiny.module(vocab_size=len(tokenizer), num_hidden_layers=2, tie_word_embeddings=False)
    for block in module.model.layers:
        block.self_attn.o_proj.weight *= 1e-3
        block.mlp.down_proj.weight *= 1e-3
    embeddings, head = module.model.embed_tokens.weight, module.lm_head.weight
    embeddings.zero_()[:, 0] = 1
    head.zero_()[tokenizer.convert_tokens_to_ids("~"), 0] = 5
    following = {token: after for chain in chains for token, after in pairwise(chain)}
    for column, (token, after) in enumerate(following.items(), start=1):
        embeddings[token] = torch.eye(embeddings.shape[1])[column]
        head[after, column] = 5
    return module
