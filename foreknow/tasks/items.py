"""A task's items, whatever their source."""

import json
import random
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.tasks.reading.files import SUFFIXES, read_table, split_part
from foreknow.tasks.reading.files.binary import is_saved_dataset
from foreknow.tasks.reading.files.table import from_records
from foreknow.tasks.reading.layouts import HINTS, Reading, read_layout

BUILT_IN = "mixed"
Task = str | Path | Iterable[Item] | Iterable[Mapping[str, Any]]


def read_items(
    task: Task,
    *,
    question: str | None = None,
    answer: str | None = None,
    passage: str | None = None,
    ignore: Collection[str] = (),
    encoding: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    need_answers: bool = True,
) -> list[Item]:
    """Read a task's items. For a file, say on stderr which columns were used and which were left out.

    Args:
        task: `mixed`, a file, a folder of files, a dataset, or a list of items or mappings.
        question: The question's column, where its name is not a usual one.
        answer: The same for the answer.
        passage: The column to show before the question, where its name is not a usual one.
        ignore: Columns to leave out. Without this, one that looks like a passage, options or
            further answers stops the reading.
        encoding: The file's text encoding.
        limit: Keep a random sample of this many items, in the task's order.
        seed: Seeds that sample, and the built-in task.
        need_answers: If False, questions alone will do.
    """
    ignore = [ignore] if isinstance(ignore, str) else ignore
    optional = "" if need_answers else "answer"
    read = partial(read_layout, question=question, answer=answer, optional=optional, passage=passage, ignore=ignore)
    if isinstance(task, str) and task == BUILT_IN:
        from foreknow.tasks.builtin import mixed

        items = mixed(seed)
    elif isinstance(task, str | Path):
        hints = [*HINTS, *(name for name in (question, answer, passage) if name and not name.isdigit())]
        items = _from_path(str(task), lambda file: read(read_table(file, hints, encoding)))
    else:
        items = _from_objects(task, read)
    _check_unique_ids(items)
    items = link_duplicates(_with_topics_spelled_alike(items))
    if limit is not None and limit < len(items):
        items = [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), limit))]
    return items


def _from_objects(task: Any, read: Callable[..., Reading]) -> list[Item]:
    """Read a DataFrame, or any iterable of items or of mappings."""
    entries = task.to_dict("records") if hasattr(task, "iloc") else list(task)
    if not entries:
        raise ForeknowError("The task has no items. Give at least one.")
    if all(isinstance(entry, Item) for entry in entries):
        return entries
    records = [(f"row {number}", entry) for number, entry in enumerate(entries, 1)]
    return _announced("The task", read(from_records("the task", records)))


def _check_unique_ids(items: Sequence[Item]) -> None:
    for name, count in Counter(item.id for item in items).items():
        if count > 1:
            raise ForeknowError(
                f"The id {name!r} is used by more than one item. Make the ids unique, or rename that "
                "column to `group` if it marks rows that belong together."
            )


def _with_topics_spelled_alike(items: Sequence[Item]) -> list[Item]:
    """Give topics that differ only in case the spelling that comes first."""
    spellings: dict[str, str] = {}
    respelled = []
    for item in items:
        topic = item.topic and spellings.setdefault(item.topic.casefold(), item.topic)
        respelled.append(replace(item, topic=topic))
    return respelled


def _from_path(source: str, read: Callable[[str], Reading]) -> list[Item]:
    path = Path(split_part(source)[0]).expanduser()
    if not source.startswith("hf:") and not path.exists():
        raise ForeknowError(f"The task {source} does not exist. Give a file, a folder, hf:NAME or {BUILT_IN!r}.")
    if source.startswith("hf:") or not path.is_dir() or is_saved_dataset(path):
        return _announced(path.name, read(source))
    if (path / "manifest.json").is_file() and (path / "items.jsonl").is_file():
        return _of_a_run(path / "items.jsonl")
    files = [
        file
        for file in sorted(path.iterdir())
        if file.name.lower().removesuffix(".gz").endswith(SUFFIXES) and not file.name.startswith((".", "~$"))
    ]
    if not files:
        raise ForeknowError(f"{path} holds no task files. Their names end in {', '.join(SUFFIXES)}.")
    items, last_notes = [], None
    for file in files:
        name = Path(file.name.removesuffix(".gz")).stem
        reading = read(str(file))
        if reading.notes != last_notes:
            _announced(file.name, reading)
        last_notes = reading.notes
        items += [replace(item, id=f"{name}/{item.id}", topic=item.topic or name) for item in reading.items]
    return items


def _announced(source: str, reading: Reading) -> list[Item]:
    for note in reading.notes:
        notice(f"{source}: {note}")
    return reading.items


def _of_a_run(file: Path) -> list[Item]:
    try:
        return [Item(**json.loads(line)) for line in file.read_bytes().splitlines()]
    except (TypeError, ValueError):
        raise ForeknowError(f"{file} is not a run's list of items. Give the task's own file.") from None


def link_duplicates(items: Sequence[Item]) -> list[Item]:
    """Give one group to items that share a group or a question, so that no split parts them."""
    leader = list(range(len(items)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first: dict[tuple[Any, ...], int] = {}
    for index, item in enumerate(items):
        wording = re.sub(r"\s+", " ", item.question).casefold().strip(" ?.!")
        keys = [("question", wording, *sorted(item.choices))]
        if item.group:
            keys.append(("group", item.group))
        for key in keys:
            low, high = sorted((find(first.setdefault(key, index)), find(index)))
            leader[high] = low
    heads = [items[find(index)] for index in range(len(items))]
    return [replace(item, group=head.group or f"item {head.id}") for item, head in zip(items, heads, strict=True)]
