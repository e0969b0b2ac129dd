"""Model work for the stronger baselines: P(True), and the meanings behind semantic entropy."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from foreknow.errors import ForeknowError, first_line
from foreknow.experiments.asking import Binary
from foreknow.experiments.stages import Worker
from foreknow.progress import progress
from foreknow.records import Attempt, Item
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options
from foreknow.tasks.graders.text import content

_ITEMS_PER_PART = 16


def collect_baselines(run: Run, worker: Worker) -> None:
    config = worker.config
    if not config.baselines:
        return
    items, attempts = {item.id: item for item in run.items()}, run.attempts()
    if "p_true" in config.baselines:
        labels = [{"item_id": attempt.item_id, "sample": attempt.sample} for attempt in attempts]
        fields = [{"question": with_options(items[a.item_id]), "response": a.text.strip()} for a in attempts]
        worker.rows(
            run,
            Binary(worker.model, config.prompt("p_true"), ("True", "False")).stage("p_true", labels, fields),
        )
    if "semantic_entropy" in config.baselines:
        samples = [(items[name], list(own)) for name, own in groupby(attempts, lambda attempt: attempt.item_id)]
        _collect_meanings(run, samples, Entailment(config.entailment_model, worker.model.device))


def cluster(texts: Sequence[str], equivalent: Callable[[str, str], bool]) -> list[int]:
    """For each text, the index of the first text that means the same."""
    meanings: list[int] = []
    for index, text in enumerate(texts):
        repeats = (meanings[i] for i in range(index) if content(texts[i]) == content(text))
        paraphrases = (i for i in sorted(set(meanings)) if equivalent(texts[i], text))
        found = next(repeats, None)
        meanings.append(next(paraphrases, index) if found is None else found)
    return meanings


class Entailment:
    """Two answers mean the same when each, read after the question, entails the other."""

    def __init__(self, name: str, device: torch.device) -> None:
        from foreknow.activations.fingerprint import hash_model

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name, truncation_side="left")
            self._module = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
            self._label = [text.lower() for _, text in sorted(self._module.config.id2label.items())].index("entailment")
        except Exception as error:  # The hub, safetensors and tokenizers each raise their own kinds.
            raise ForeknowError(
                f"Cannot use {name!r} as the entailment model: {first_line(error)}. Set entailment_model to a "
                "sequence classifier that has the label `entailment`."
            ) from error
        self.key = hash_model(self._module).exact
        self._module.to(device).eval()
        self.tokens = 0

    @torch.no_grad()
    def equivalent(self, question: str, a: str, b: str) -> bool:
        first, second = f"{question} {a.strip()}", f"{question} {b.strip()}"
        for pair in ((first, second), (second, first)):
            inputs = self._tokenizer(*pair, return_tensors="pt", truncation=True).to(self._module.device)
            self.tokens += inputs["input_ids"].numel()
            if self._module(**inputs).logits.argmax() != self._label:
                return False
        return True


def _collect_meanings(run: Run, samples: Sequence[tuple[Item, list[Attempt]]], judge: Entailment) -> None:
    def meanings(item: Item, attempts: list[Attempt]) -> list[Row]:
        judge.tokens = 0
        found = cluster([a.text for a in attempts], lambda a, b: judge.equivalent(with_options(item), a, b))
        return [
            {"item_id": item.id, "sample": attempt.sample, "meaning": meaning, "tokens": judge.tokens}
            for attempt, meaning in zip(attempts, found, strict=True)
        ]

    parts = []
    with progress("meanings", len(samples)) as bar:
        for start in range(0, len(samples), _ITEMS_PER_PART):
            some = samples[start : start + _ITEMS_PER_PART]
            texts = [(item.id, with_options(item), [(a.sample, a.text) for a in own]) for item, own in some]
            key = content_key(judge.key, texts)
            parts.append({"key": key, "rows": sum(len(own) for _, own in some)})
            if not run._has("meanings", parts[-1]):
                run._write_part("meanings", key, [row for item, own in some for row in meanings(item, own)])
            bar.update(len(some))
    run._update({"meanings": parts})
