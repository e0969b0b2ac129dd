"""Model work for the stronger baselines: P(True), and the meanings behind semantic entropy."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from foreknow.activations.engines.fingerprint import hash_model
from foreknow.errors import ForeknowError, first_line
from foreknow.files import content_key
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.progress import progress
from foreknow.records import Attempt, Item, Row
from foreknow.runner import Study
from foreknow.store.parts import Part
from foreknow.tasks.graders.text import content
from foreknow.tasks.reading.choices import with_options

_ITEMS_PER_PART = 16
Samples = tuple[Item, list[Attempt]]


def collect_baselines(study: Study[ForecastSettings]) -> None:
    """Do the model work for the baselines that the settings ask for."""
    settings, attempts = study.settings, study.run.attempts()
    items = {item.id: item for item in study.items}
    if "p_true" in settings.baselines:
        labels = [{"item_id": attempt.item_id, "sample": attempt.sample} for attempt in attempts]
        fields = [{"question": with_options(items[a.item_id]), "response": a.text.strip()} for a in attempts]
        marking = BinaryQuestion(study.model, settings.prompt("p_true"), ("True", "False"))
        study.store(marking.stage("p_true", labels, fields), own=True)
    if "semantic_entropy" in settings.baselines:
        samples = [(items[name], list(own)) for name, own in groupby(attempts, lambda attempt: attempt.item_id)]
        _collect_meanings(study, samples, Entailment(settings.entailment_model, study.model.device))


def cluster(texts: Sequence[str], equivalent: Callable[[str, str], bool]) -> list[int]:
    """Group texts by meaning: return, for each, the index of the first text that means the same."""
    meanings: list[int] = []
    for index, text in enumerate(texts):
        repeats = (meanings[i] for i in range(index) if content(texts[i]) == content(text))
        paraphrases = (i for i in sorted(set(meanings)) if equivalent(texts[i], text))
        found = next(repeats, None)
        meanings.append(next(paraphrases, index) if found is None else found)
    return meanings


class Entailment:
    """A classifier that decides whether two answers to a question mean the same.

    They do when each, read after the question, entails the other.

    Args:
        name: A sequence classifier that has the label `entailment`.
        device: Where to run it.
    """

    def __init__(self, name: str, device: torch.device) -> None:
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
        """Say whether two answers to a question entail each other."""
        first, second = f"{question} {a.strip()}", f"{question} {b.strip()}"
        for pair in ((first, second), (second, first)):
            inputs = self._tokenizer(*pair, return_tensors="pt", truncation=True).to(self._module.device)
            self.tokens += inputs["input_ids"].numel()
            if self._module(**inputs).logits.argmax() != self._label:
                return False
        return True


def _meanings(judge: Entailment, item: Item, attempts: list[Attempt]) -> list[Row]:
    judge.tokens = 0
    found = cluster([attempt.text for attempt in attempts], partial(judge.equivalent, with_options(item)))
    return [
        {"item_id": item.id, "sample": attempt.sample, "meaning": meaning, "tokens": judge.tokens}
        for attempt, meaning in zip(attempts, found, strict=True)
    ]


def _collect_meanings(study: Study[ForecastSettings], samples: Sequence[Samples], judge: Entailment) -> None:
    batches = {}
    for start in range(0, len(samples), _ITEMS_PER_PART):
        some = samples[start : start + _ITEMS_PER_PART]
        texts = [(item.id, with_options(item), [(a.sample, a.text) for a in own]) for item, own in some]
        batches[Part(content_key(judge.key, texts), sum(len(own) for _, own in some))] = some
    study.writer.list_stage("meanings", list(batches))
    with progress("meanings", len(samples)) as bar:
        for part, some in batches.items():
            if not study.run.parts.intact("meanings", part):
                rows = [row for item, own in some for row in _meanings(judge, item, own)]
                study.run.parts.write("meanings", part.key, rows)
            bar.update(len(some))
