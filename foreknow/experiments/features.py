"""Further views of a run's items, for the controls: other sites, another model, sentence embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from foreknow.activations.engine import Engine
from foreknow.activations.requests import Query, Read, Request
from foreknow.errors import ForeknowError, first_line
from foreknow.experiments.attempts import Asker, stacked
from foreknow.experiments.stages import Output, Stage, Worker
from foreknow.records import Item
from foreknow.store import Run
from foreknow.store.residuals import StoredResiduals


def captured(
    run: Run, worker: Worker, items: Sequence[Item], ask: Callable[[Item], Query], request: Request
) -> dict[Read, StoredResiduals]:
    """Activations with one row for each of `items`, which may repeat."""
    unique = list({item.id: item for item in items}.values())

    def work(engine: Engine, rows: list[int], queries: list[Query]) -> Output:
        return [{} for _ in rows], stacked(engine.respond(queries, request))

    labels = [{"item_id": item.id} for item in unique]
    stage = Stage("capture", labels, lambda i: replace(ask(unique[i]), options=()), work, asdict(request), 0, True)
    stored, place = worker.stored(run, stage, register=False), {item.id: row for row, item in enumerate(unique)}
    return {read: stored.residuals(read.name).take(np.array([place[i.id] for i in items])) for read in request.reads}


def at_the_task_prompt(
    run: Run, worker: Worker, items: Sequence[Item], reads: Sequence[Read]
) -> dict[Read, StoredResiduals]:
    request = Request(tuple(range(worker.model.n_layers)), tuple(reads), logits=False)
    return captured(run, worker, items, Asker(worker.model, worker.config, run.manifest["style"]).query, request)


@torch.no_grad()
def sentence_embeddings(name: str, texts: Sequence[str], device: torch.device) -> np.ndarray:
    """The mean of an encoder's last hidden states, as in sentence-transformers."""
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
