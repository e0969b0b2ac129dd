"""Prompts and outcomes from Inspect logs and lm-evaluation-harness samples."""

import io
import json
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, first_line, suggest
from foreknow.records import Attempt, Item
from foreknow.tasks.reading.cells import text_of, texts_of
from foreknow.tasks.reading.files.structured import json_values
from foreknow.tasks.reading.files.text import check_size, decode, read_bytes
from foreknow.tasks.reading.layouts import QUESTION

Record = Mapping[str, Any]
_ZSTANDARD = 93
_INSPECT_VALUES = {"c": True, "i": False, "n": False, "true": True, "false": False, "yes": True, "no": False}


@dataclass
class Log:
    task: str
    model: str | None
    entries: list[tuple[Item, Attempt]] = field(default_factory=list)


def read_log(path: Path, score: str | None = None, filter_name: str | None = None) -> Log:
    """`score` names the scorer or metric that is the outcome, and `filter_name` an lm-eval filter."""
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
    if chosen is not None and chosen not in found:
        raise ForeknowError(f"{path} has no {kind} {chosen!r}. {suggest(chosen, found)}")
    if chosen is None and len(found) > 1:
        raise ForeknowError(f"{path} has several {kind}s: {', '.join(found)}. Choose one with {flag}.")
    return chosen or next(iter(found), None)


def chosen_scorer(path: Path, samples: list[Record], score: str | None) -> str | None:
    """The Inspect scorer whose verdict is the outcome."""
    names = list(dict.fromkeys(name for sample in samples for name, _ in inspect_scores(sample)))
    return one_of(path, "scorer", "--score", names, score)


def logged_outcome(value: Any) -> tuple[bool | None, str | None]:
    if value is None:
        return None, "the log has no score for it"
    text = text_of(value).lower()
    if text in _INSPECT_VALUES or re.fullmatch(r"[01](\.0*)?", text):
        return _INSPECT_VALUES.get(text, text.startswith("1")), None
    return None, "its score is neither right nor wrong, such as partial credit"


def message_text(message: Record, attachments: Record) -> str:
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [p["text"] for p in content if p.get("type") == "text"]
    return "\n".join(attachments.get(part.removeprefix("attachment://"), part) for part in parts)


def inspect_scores(sample: Record) -> Iterator[tuple[str, Any]]:
    for name, score in (sample.get("scores") or {}).items():
        if isinstance(score["value"], Mapping):
            yield from ((f"{name}.{key}", value) for key, value in score["value"].items())
        else:
            yield name, score["value"]


def _prompt(messages: list[Record], given: list[Record]) -> list[Record]:
    """The messages before the model's first own turn. Anything later would show the probe the attempt."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    generated = [index for index in replies if messages[index].get("source") == "generate"]
    worked_examples = sum(message["role"] == "assistant" for message in given)
    return messages[: next(iter(generated or replies[worked_examples:]), len(messages))]


def _inspect(path: Path, header: Record, samples: list[Record], score: str | None) -> Log:
    log = Log(header["eval"]["task"], header["eval"].get("model"))
    score = chosen_scorer(path, samples, score)
    for sample in samples:
        attachments = sample.get("attachments") or {}
        given = [{"role": "user", "content": sample["input"]}] if isinstance(sample["input"], str) else sample["input"]
        messages = sample.get("messages") or given
        turns = tuple((m["role"], message_text(m, attachments)) for m in _prompt(messages, given))
        asked = [message_text(m, attachments) for m in given if m["role"] == "user"]
        metadata = sample.get("metadata") or {}
        topic = next((text_of(metadata[k]) for k in ("topic", "subject", "category") if metadata.get(k)), log.task)
        item = Item(
            f"{log.task}/{sample['id']}",
            (asked or [turns[-1][1]])[-1],
            tuple(texts_of(sample.get("target"))),
            tuple(map(text_of, sample.get("choices") or ())),
            topic=topic,
            turns=turns,
        )
        last = ((sample.get("output") or {}).get("choices") or [{}])[0]
        success, reason = logged_outcome(dict(inspect_scores(sample)).get(score or ""))
        if sample.get("error") and success is None:
            reason = "the sample ended in an error"
        cut_off = last.get("stop_reason") in ("max_tokens", "model_length")
        text = message_text(last.get("message") or {}, attachments)
        number = sample.get("epoch", 1) - 1
        attempt = Attempt(item.id, text, number, "length" if cut_off else "end", success=success, reason=reason)
        log.entries.append((item, attempt))
    return log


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
        requests = [_in_order(request) for request in _in_order(row["arguments"])]
        prompt, doc = requests[0][0], row["doc"]
        asked = next((doc[name] for name in QUESTION if isinstance(doc.get(name), str) and doc[name]), None)
        topic = next((text_of(doc[k]) for k in ("topic", "subject", "category", "type") if doc.get(k)), log.task)
        item = Item(
            f"{log.task}/{row['doc_id']}",
            asked or text_of(prompt),
            tuple(texts_of(row.get("target"))),
            topic=topic,
        )
        item = replace(item, turns=_lm_eval_turns([request[0] for request in requests]))
        if isinstance(requests[0][1], str):
            item, text = _by_likelihood(item, row, [request[1] for request in requests], score)
        else:
            text = row["resps"][0]
            while isinstance(text, list):
                text = text[0]
        success, reason = logged_outcome(row.get(score or ""))
        log.entries.append((item, Attempt(item.id, text_of(text), seen[item.id], success=success, reason=reason)))
        seen[item.id] += 1
    return log


def _in_order(arguments: Any) -> list[Any]:
    """Newer versions write a list as arg_0, arg_1 and so on."""
    if isinstance(arguments, Mapping):
        return [arguments[key] for key in sorted(arguments, key=lambda key: (len(key), key))]
    return arguments


def _lm_eval_turns(prompts: list[Any]) -> tuple[tuple[str, str], ...]:
    """The harness has already applied any chat template, except for API models, whose turns are JSON."""
    prompt = prompts[0][0] if isinstance(prompts[0], list) else prompts[0]
    if re.match(r'\[\s*\{\s*"role"', prompt):
        return tuple((message["role"], message_text(message, {})) for message in json.loads(prompt))
    return (("raw", prompt),)


def _by_likelihood(item: Item, row: Record, options: list[str], score: str | None) -> tuple[Item, str]:
    """A log-likelihood task has no reply; its answer is the likeliest option."""
    options = [option.strip() for option in options]
    values = [float(response[0]) for response in row["filtered_resps"]]
    if score == "acc_norm":
        values = [value / max(1, len(option)) for value, option in zip(values, options, strict=True)]
    target = item.answers[0] if item.answers else ""
    if len(options) > 1 and target.isdigit() and int(target) < len(options):
        item = replace(item, answers=(options[int(target)],))
    listed = row["doc"].get("choices")
    listed = listed.get("text") if isinstance(listed, Mapping) else listed
    shown = tuple(map(text_of, listed if isinstance(listed, list) else options if len(options) > 1 else ()))
    return replace(item, choices=shown), options[values.index(max(values))]
