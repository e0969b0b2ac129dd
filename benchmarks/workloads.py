"""Models and prompts for the benchmarks."""

import atexit
import shutil
import tempfile
from typing import Any

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from foreknow import Model, read_items
from foreknow.activations.engines.loading import choose_device, choose_dtype
from foreknow.config import Settings

DEFAULT = Settings().model
SHAPES = {
    "random-8b": {"layers": 32, "width": 4096, "mlp": 14336, "heads": 32, "kv_heads": 8, "vocabulary": 128256},
    "random-small": {"layers": 16, "width": 256, "mlp": 256, "heads": 4, "kv_heads": 2, "vocabulary": 2048},
}


def shaped(name: str) -> LlamaConfig:
    shape = SHAPES[name]
    return LlamaConfig(
        num_hidden_layers=shape["layers"],
        hidden_size=shape["width"],
        intermediate_size=shape["mlp"],
        num_attention_heads=shape["heads"],
        num_key_value_heads=shape["kv_heads"],
        vocab_size=shape["vocabulary"],
        bos_token_id=0,
        eos_token_id=0,
    )


def model_source(name: str) -> str:
    """A model's name as it is, or a temporary folder of random weights for the names in SHAPES."""
    if name not in SHAPES:
        return name
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    texts = [item.question for item in read_items("mixed")]
    for kind in ("short", "confidence", "contract"):
        texts += [text for _, text in Settings().prompt(kind).turns()] * 2
    core = ByteLevelBPETokenizer()
    core.train_from_iterator(texts, vocab_size=2048, special_tokens=["</s>"], show_progress=False)
    core.save(f"{folder}/tokenizer.json")
    special = dict.fromkeys(("bos_token", "eos_token", "pad_token"), "</s>")
    PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json", **special).save_pretrained(folder)
    torch.manual_seed(0)
    with choose_device("auto") as device:
        AutoModelForCausalLM.from_config(shaped(name), dtype=choose_dtype("auto", device)).save_pretrained(folder)
    return folder


def few_shot(model: Model, count: int, prompt: str = "short") -> list[str]:
    """The main job's own prompts."""
    turns = Settings().prompt(prompt).turns
    fields = {"reward": "1", "penalty": "1", "accept": "Yes", "decline": "No"}
    return [model.chat.render(turns(question=item.question, **fields)) for item in read_items("mixed", limit=count)]


def mixed_lengths(count: int) -> list[str]:
    """One to twelve questions each, with no start in common."""
    rng, questions = np.random.default_rng(0), [item.question for item in read_items("mixed")]
    return [f"{chr(65 + i % 26)}{i}. " + " ".join(rng.choice(questions, rng.integers(1, 13))) for i in range(count)]


def padded(model: Model, texts: list[str], side: str = "left") -> dict[str, Any]:
    tokenizer = model.tokenizer
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(texts, padding=True, padding_side=side, return_tensors="pt", return_token_type_ids=False)
    return dict(inputs.to(model.device))


def tolerance(model: Model) -> float:
    return 1e-3 if model.dtype == torch.float32 else 0.1


def relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float((np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max())
