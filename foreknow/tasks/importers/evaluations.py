"""Several models' evaluation logs, as outcomes and stated confidence, for `compare` and `frontier`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreknow.errors import ForeknowError, first_line
from foreknow.progress import notice
from foreknow.tasks.importers.logs import inspect_scores, message_text, one_of, read_log, unpack_eval
from foreknow.tasks.reading.columns import numbers_and_words
from foreknow.tasks.reading.files.structured import json_values
from foreknow.tasks.reading.files.table import FileTable
from foreknow.tasks.reading.files.text import decode, read_bytes
from foreknow.tasks.reading.roles import is_confidence
from foreknow.tasks.reading.scales import evident_scale, mixes_scales

_IN_A_REPLY = re.compile(r"(?im)^\W*confidence[\s*]*[:=][\s*]*(\d+(?:\.\d+)?\s*(?:%|/\s*100?)?)[\s*.]*$")


class Sample(NamedTuple):
    """One logged attempt. `stated` is its confidence as the log has it, if at all."""

    item_id: str
    question: str
    success: bool | None
    stated: Any = None


@dataclass
class Evaluation:
    """One model on one task, from one log or several."""

    model: str
    task: str
    files: list[Path] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    captures: str | None = None
    """The folder that foreknow's provider was told to write to, if it served these logs."""

    def confidence(self) -> tuple[np.ndarray, bool]:
        """Return each sample's stated confidence, with NaN for none, and whether it is a probability."""
        places = [f"sample {sample.item_id}" for sample in self.samples]
        rows = [{"confidence": sample.stated} for sample in self.samples]
        numbers = numbers_and_words(FileTable(str(self.files[0]), rows, places, ["confidence"]), "confidence")
        if numbers is None:
            return np.full(len(rows), np.nan), False
        if mixes_scales("confidence", numbers.values):
            raise ForeknowError(f"{self.files[0]} holds confidence on two scales, such as 0.85 and 85. Log it on one.")
        scale = evident_scale("confidence", numbers.values)
        if scale != 1:
            said = f"is read on a scale of 0 to {scale:g}" if scale else "has no evident scale, and is not calibrated"
            notice(f"The confidence of {self.model} on {self.task} {said}.")
        return numbers.values / (scale or 1), scale is not None


def logs_in(path: Path) -> list[Path]:
    """List the Inspect logs and lm-eval samples that a file is or a folder holds. A run's folder holds none."""
    if not path.is_dir():
        return [path] if _is_log(path) else []
    if any((path / name).exists() for name in ("manifest.json", "results.json")):
        return []
    return sorted(file for pattern in ("*", "*/*") for file in path.glob(pattern) if _is_log(file))


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix not in (".json", ".jsonl"):
        return path.suffix == ".eval"
    with path.open("rb") as file:
        head = file.read(4096)
    is_inspect = re.search(rb'"eval"\s*:\s*\{', head) and re.search(rb'"version"\s*:', head)
    return bool(is_inspect or re.match(rb'\s*\{\s*"doc_id"\s*:\s*\d+\s*,\s*"doc"\s*:', head))


def read_evaluations(paths: Sequence[Path], score: str | None = None) -> list[Evaluation]:
    """Sort logs by model and task. Logs that repeat an item give it more samples.

    Args:
        paths: Inspect logs or lm-eval samples.
        score: The scorer or metric that is the outcome, where there are several.
    """
    found: dict[tuple[str, str], Evaluation] = {}
    for path in {path.resolve(): path for path in paths}.values():
        header, records = _inspect_log(path)
        scorers = dict.fromkeys(name for record in records for name, _ in inspect_scores(record))
        outcomes = [name for name in scorers if not is_confidence(name)]
        log = read_log(path, score or one_of(path, "scorer", "--score", outcomes, None))
        model = log.model or path.stem
        stated = {(f"{log.task}/{record['id']}", record.get("epoch", 1) - 1): _stated(record) for record in records}
        evaluation = found.setdefault((model, log.task), Evaluation(model, log.task))
        evaluation.files.append(path)
        evaluation.captures = (header.get("eval", {}).get("model_args") or {}).get("out")
        for item, attempt in log.entries:
            confidence = stated.get((item.id, attempt.sample))
            evaluation.samples.append(Sample(item.id, item.question, attempt.success, confidence))
    for evaluation in found.values():
        if len(evaluation.files) > 1:
            notice(f"{len(evaluation.files)} logs of {evaluation.model} on {evaluation.task} are taken together.")
    return list(found.values())


def _inspect_log(path: Path) -> tuple[Mapping[str, Any], list[Mapping[str, Any]]]:
    """Return an Inspect log's header and samples, or nothing for another kind of log."""
    if path.suffix == ".jsonl":
        return {}, []
    data = read_bytes(path)
    try:
        if data.startswith(b"PK"):
            return unpack_eval(path, data)
        _, document = next(json_values(str(path), decode(str(path), data, None)))
        return document, document.get("samples") or []
    except ForeknowError:
        raise
    except Exception as error:  # ZIP, Zstandard and JSON each raise their own kinds.
        raise ForeknowError(
            f"{path} is no readable Inspect log ({first_line(error)}). Check that it is whole."
        ) from error


def _stated(sample: Mapping[str, Any]) -> Any:
    """Find a sample's confidence: a score or a field named for it, or else a line of the reply."""
    for name, value in _named_values(sample):
        if is_confidence(name.rpartition(".")[2]) and isinstance(value, str | int | float):
            return value
    last = ((sample.get("output") or {}).get("choices") or [{}])[0]
    lines = _IN_A_REPLY.findall(message_text(last.get("message") or {}, sample.get("attachments") or {}))
    return lines[-1] if lines else None


def _named_values(sample: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from inspect_scores(sample)
    holders = [score.get("metadata") for score in (sample.get("scores") or {}).values()]
    for holder in filter(None, [*holders, sample.get("store"), sample.get("metadata")]):
        # A data set's own fields may be called p or probability, so only the word itself counts here.
        yield from ((name, value) for name, value in holder.items() if "confidence" in name.casefold())
