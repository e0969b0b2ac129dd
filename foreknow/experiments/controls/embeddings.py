"""Sentence embeddings of the questions, as a control that never sees the model."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from foreknow.errors import ForeknowError, first_line


@torch.no_grad()
def sentence_embeddings(name: str, texts: Sequence[str], device: torch.device) -> np.ndarray:
    """Embed each text as the normalised mean of an encoder's last hidden states, as sentence-transformers does."""
    try:
        tokenizer, module = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.float32)
    except Exception as error:  # The hub, safetensors and tokenizers each raise their own kinds.
        raise ForeknowError(f"Cannot load the embedder {name!r}: {first_line(error)}. Check --embedder.") from error
    module.to(device).eval()
    found = []
    for start in range(0, len(texts), 32):
        batch = list(texts[start : start + 32])
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=512, return_tensors="pt").to(device)
        mask = inputs["attention_mask"][..., None]
        found.append(((module(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)).cpu())
    return torch.nn.functional.normalize(torch.cat(found)).numpy()
