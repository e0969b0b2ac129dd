"""Prompts and outcomes from Inspect logs and lm-evaluation-harness samples."""

import io
import json
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, first_line, suggest
from foreknow.progress import notice
from foreknow.records import Attempt, Item
from foreknow.tasks.importers.lm_eval import is_vote, read_sample
from foreknow.tasks.reading.cells import text_of, texts_of
from foreknow.tasks.reading.files.structured import json_values
from foreknow.tasks.reading.files.text import check_size, decode, read_bytes
from foreknow.tasks.solutions import final_answer

Record = Mapping[str, Any]
_ZSTANDARD = 93
_INSPECT_VALUES = {"c": True, "i": False, "n": False, "true": True, "false": False, "yes": True, "no": False}


@dataclass
class Log:
    """The prompts and attempts that one log holds."""

    task: str
    model: str | None
    entries: list[tuple[Item, Attempt]] = field(default_factory=list)


def read_log(path: Path, score: str | None = None, filter_name: str | None = None) -> Log:
    """Read an Inspect log, or a file of lm-eval samples.

    Args:
        path: The file.
        score: The scorer or metric that is the outcome, where there are several.
        filter_name: The lm-eval filter to use, where there are several.
    """
    data = read_bytes(path)
    try:
        if data.startswith(b"PK"):
            log = _inspect(path, *unpack_eval(path, data), score)
        else:
            values = [value for _, value in json_values(str(path), decode(str(path), data, None))]
            values = values[0] if len(values) == 1 and isinstance(values[0], list) else values
            if values and "eval" in values[0]:
                log = _inspect(path, values[0], values[0].get("samples") or [], score)
            else:
                log = _lm_eval(path, values, score, filter_name)
    except ForeknowError:
        raise
    except Exception as error:  # A file of another kind can lack or misshape any field.
        raise ForeknowError(
            f"{path} is neither an Inspect log nor lm-eval samples ({type(error).__name__}: {first_line(error)}). "
            "Give a .eval or .json log, or a samples_*.jsonl that was written with --log_samples."
        ) from error
    if not log.entries:
        raise ForeknowError(f"{path} holds no samples. Run the evaluation with its samples logged.")
    return log


def unpack_eval(path: Path, data: bytes) -> tuple[Record, list[Record]]:
    """Return the header and the samples of an Inspect .eval archive."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    entries = {entry.filename: entry for entry in archive.infolist()}

    def read(name: str) -> Any:
        entry = entries[name]
        check_size(f"{path} ({name})", entry.file_size)
        if entry.compress_type != _ZSTANDARD:
            return json.loads(archive.read(entry))
        import zstandard  # zipfile reads Zstandard only from Python 3.14.

        start = entry.header_offset + 30 + sum(struct.unpack_from("<HH", data, entry.header_offset + 26))
        packed = data[start : start + entry.compress_size]
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        return json.loads(reader.read(entry.file_size))

    # An evaluation that was interrupted has only its journal.
    header = read("header.json" if "header.json" in entries else "_journal/start.json")
    names = [name for name in entries if re.fullmatch(r"samples/.+\.json", name)]
    return header, [{key: value for key, value in read(name).items() if key != "events"} for name in names]


def one_of(path: Path, kind: str, flag: str, found: list[str], chosen: str | None) -> str | None:
    """Return the scorer, metric or filter to use. Where a log has several, the user must choose.

    Args:
        path: The log, for messages.
        kind: What is being chosen, such as "scorer".
        flag: The command-line flag that chooses it.
        found: The names that the log has.
        chosen: The user's choice, if any.
    """
    if chosen is not None and chosen not in found:
        raise ForeknowError(f"{path} has no {kind} {chosen!r}. {suggest(chosen, found)}")
    if chosen is None and len(found) > 1:
        raise ForeknowError(f"{path} has several {kind}s: {', '.join(found)}. Choose one with {flag}.")
    return chosen or next(iter(found), None)


def chosen_scorer(path: Path, samples: list[Record], score: str | None) -> str | None:
    """Return the Inspect scorer whose verdict is the outcome."""
    names = list(dict.fromkeys(name for sample in samples for name, _ in inspect_scores(sample)))
    return one_of(path, "scorer", "--score", names, score)


def logged_outcome(value: Any) -> tuple[bool | None, str | None]:
    """Read a logged score as a success or a failure, or else as None with the reason."""
    if value is None:
        return None, "the log has no score for it"
    text = text_of(value).lower()
    if text in _INSPECT_VALUES or re.fullmatch(r"[01](\.0*)?(e[-+]?0+)?", text):
        return _INSPECT_VALUES.get(text, text.startswith("1")), None
    return None, "its score is neither right nor wrong, such as partial credit"


def message_text(message: Record, attachments: Record) -> str:
    """Return the text of an Inspect message, with its attachments filled in."""
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [p["text"] for p in content if p.get("type") == "text"]
    return "\n".join(attachments.get(part.removeprefix("attachment://"), part) for part in parts)


def inspect_scores(sample: Record) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each score of an Inspect sample."""
    for name, score in (sample.get("scores") or {}).items():
        if isinstance(score["value"], Mapping):
            yield from ((f"{name}.{key}", value) for key, value in score["value"].items())
        else:
            yield name, score["value"]


def _prompt(messages: list[Record], given: list[Record]) -> list[Record]:
    """Return the messages before the model's first own turn. Later ones would show the probe the attempt."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    generated = [index for index in replies if messages[index].get("source") == "generate"]
    worked_examples = sum(message["role"] == "assistant" for message in given)
    return messages[: next(iter(generated or replies[worked_examples:]), len(messages))]


def _inspect(path: Path, header: Record, samples: list[Record], score: str | None) -> Log:
    log = Log(header["eval"]["task"], header["eval"].get("model"))
    scorer = chosen_scorer(path, samples, score)
    for sample in samples:
        item = _inspect_item(sample, log.task)
        log.entries.append((item, _inspect_attempt(sample, item.id, scorer)))
    return log


def _inspect_item(sample: Record, task: str) -> Item:
    """Make an item of an Inspect sample, with the prompt that the model was really given."""
    attachments = sample.get("attachments") or {}
    given = sample["input"]
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    prompt = _prompt(sample.get("messages") or given, given)
    turns = tuple((message["role"], message_text(message, attachments)) for message in prompt)
    asked = [message_text(message, attachments) for message in given if message["role"] == "user"]

    metadata = sample.get("metadata") or {}
    topic = metadata.get("topic") or metadata.get("subject") or metadata.get("category")
    choices = tuple(map(text_of, sample.get("choices") or ()))
    targets = tuple(map(final_answer, texts_of(sample.get("target"))))
    has_several_letters = len(targets) > 1 and all(len(target) == 1 for target in targets)
    return Item(
        id=f"{task}/{sample['id']}",
        question=asked[-1] if asked else turns[-1][1],
        answers=targets,
        choices=choices,
        topic=text_of(topic) if topic else task,
        turns=turns,
        select_all=bool(choices) and has_several_letters,
    )


def _inspect_attempt(sample: Record, item_id: str, scorer: str | None) -> Attempt:
    """Make an attempt of an Inspect sample's last reply, with its logged outcome."""
    reply = ((sample.get("output") or {}).get("choices") or [{}])[0]
    success, reason = logged_outcome(dict(inspect_scores(sample)).get(scorer or ""))
    if sample.get("error") and success is None:
        reason = "the sample ended in an error"
    is_cut_off = reply.get("stop_reason") in ("max_tokens", "model_length")
    return Attempt(
        item_id=item_id,
        text=message_text(reply.get("message") or {}, sample.get("attachments") or {}),
        sample=sample.get("epoch", 1) - 1,
        stop="length" if is_cut_off else "end",
        success=success,
        reason=reason,
    )


def _lm_eval(path: Path, rows: list[Record], score: str | None, filter_name: str | None) -> Log:
    named = re.fullmatch(r"samples_(.+?)(_\d{4}-\d\d-\d\dT.*)?", path.name.removesuffix(".gz").rpartition(".")[0])
    log = Log(
        named[1] if named else path.stem,
        path.parent.name.replace("__", "/") if "__" in path.parent.name else None,
    )
    # There is one row per document and filter; taking them all would count each attempt twice.
    filters = list(dict.fromkeys(row.get("filter", "none") for row in rows))
    filter_name = one_of(path, "filter", "--filter", filters, filter_name)
    rows = [row for row in rows if row.get("filter", "none") == filter_name]
    known = ("exact_match", "acc", "acc_norm", "pass@1", "em")
    metrics = list(dict.fromkeys(m for row in rows for m in row.get("metrics") or known if m in row))
    score = one_of(path, "metric", "--score", metrics, score)
    seen: Counter[Any] = Counter()
    for row in rows:
        success, reason = logged_outcome(row.get(score or ""))
        item, text = read_sample(row, log.task, score, success)
        log.entries.append((item, Attempt(item.id, text, seen[item.id], success=success, reason=reason)))
        seen[item.id] += 1
    if any(is_vote(row) for row in rows):
        notice(f"{path.name}: the filter {filter_name} combines several replies, so each attempt is its result.")
    return log
