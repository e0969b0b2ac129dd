"""A task's items, whatever their source."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.files import SUFFIXES, read_table, split_part
from foreknow.tasks.reading.files.binary import is_saved_dataset
from foreknow.tasks.reading.files.table import from_records
from foreknow.tasks.reading.layouts import HINTS, to_items

BUILT_IN = "mixed"
Task = str | Path | Iterable[Item] | Iterable[Mapping[str, Any]]


def read_items(
    task: Task,
    *,
    question: str | None = None,
    answer: str | None = None,
    encoding: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    need_answers: bool = True,
) -> list[Item]:
    """Items from `mixed`, a file, a folder of files, a dataset, or a list of items or mappings.

    `limit` keeps a seeded random sample, in the task's order. Without `need_answers`, questions alone will do.
    """
    optional = "" if need_answers else "answer"
    if isinstance(task, str) and task == BUILT_IN:
        from foreknow.tasks.builtin import mixed

        items = mixed(seed)
    elif isinstance(task, str | Path):
        items = _from_path(str(task), question, answer, encoding, optional)
    else:
        entries: list[Any] = task.to_dict("records") if hasattr(task, "iloc") else list(task)  # type: ignore[union-attr]
        if not entries:
            raise ForeknowError("The task has no items. Give at least one.")
        if not all(isinstance(entry, Item) for entry in entries):
            table = from_records("the task", ((f"row {n}", entry) for n, entry in enumerate(entries, 1)))
            entries = to_items(table, question, answer, optional)
        items = entries
    repeated = [name for name, count in Counter(item.id for item in items).items() if count > 1]
    if repeated:
        raise ForeknowError(
            f"The id {repeated[0]!r} is used by more than one item. Make the ids unique, or rename that "
            "column to `group` if it marks rows that belong together."
        )
    spellings = {item.topic.casefold(): item.topic for item in reversed(items) if item.topic}
    items = link_duplicates([replace(item, topic=item.topic and spellings[item.topic.casefold()]) for item in items])
    if limit is not None and limit < len(items):
        items = [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), limit))]
    return items


def _from_path(
    source: str, question: str | None, answer: str | None, encoding: str | None, optional: str
) -> list[Item]:
    hints = [*HINTS, *(name for name in (question, answer) if name and not name.isdigit())]
    path = Path(split_part(source)[0]).expanduser()
    if not source.startswith("hf:") and not path.exists():
        raise ForeknowError(f"The task {source} does not exist. Give a file, a folder, hf:NAME or {BUILT_IN!r}.")
    if source.startswith("hf:") or not path.is_dir() or is_saved_dataset(path):
        return to_items(read_table(source, hints, encoding), question, answer, optional)
    files = [
        file
        for file in sorted(path.iterdir())
        if file.name.lower().removesuffix(".gz").endswith(SUFFIXES) and not file.name.startswith((".", "~$"))
    ]
    if not files:
        raise ForeknowError(f"{path} holds no task files. Their names end in {', '.join(SUFFIXES)}.")
    return [
        replace(item, id=f"{name}/{item.id}", topic=item.topic or name)
        for file in files
        for name in [Path(file.name.removesuffix(".gz")).stem]
        for item in to_items(read_table(str(file), hints, encoding), question, answer, optional)
    ]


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
        for key in [
            ("question", wording, *sorted(item.choices)),
            *([("group", item.group)] if item.group else []),
        ]:
            low, high = sorted((find(first.setdefault(key, index)), find(index)))
            leader[high] = low
    heads = [items[find(index)] for index in range(len(items))]
    return [replace(item, group=head.group or f"item {head.id}") for item, head in zip(items, heads, strict=True)]
