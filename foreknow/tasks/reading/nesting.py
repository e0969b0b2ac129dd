"""Files that keep several questions under one passage, unfolded to a row for each question."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from foreknow.tasks.reading.cells import text_of
from foreknow.tasks.reading.files.table import FileTable, from_records, plain_name

_ASKING = {"question", "query", "questiontext", "q"}
_IDS = ("id", "qid", "queryid", "questionid", "idx", "exampleid")
_SHARED = {"context", "passage", "story", "article", "paragraph", "taskprefix"}
_MAX_LEVELS = 4
Record = Mapping[str, Any]


def unfold(table: FileTable) -> FileTable:
    """Give each nested question a row, which inherits the fields of the records above it.

    The questions of one record become one group. A table that nests nothing keeps its rows.
    """
    table = _with_shared_fields(table)
    if not table.find("question") and table.find("story", "passage"):
        table = replace(table, rows=[_as_conversation(_out_of_its_passage(row)) for row in table.rows])
    if table.find("question", "query") and _nests_questions(table.context):  # They were chosen with FILE#PATH.
        return _with_unique_ids(_grouped_by_passage(table))
    if table.find("question", "q") or not any(_has_questions(row) for row in table.rows[:20]):
        return table
    records: list[tuple[str, Record]] = []
    for place, row in zip(table.places, table.rows, strict=True):
        if list(row) == ["header"]:  # MRQA's first line names the data set.
            continue
        families = list(_families(row)) if _has_questions(row) else [[dict(row)]]
        for number, family in enumerate(families, 1):
            group = f"passage {len(records) + 1}"
            for position, question in enumerate(family, 1):
                records.append((f"{place}, question {number}.{position}", {"group": group} | question))
    return _with_unique_ids(from_records(table.source, records))


def _out_of_its_passage(row: dict[str, Any]) -> dict[str, Any]:
    """Move questions that are kept inside their passage, as in MultiRC, to stand beside it."""
    passage = row.get("passage")
    if isinstance(passage, Mapping) and (nested := _list_of_questions(passage)):
        return row | {"passage": passage.get("text"), nested: passage[nested]}
    return row


def _as_conversation(row: dict[str, Any]) -> dict[str, Any]:
    """Pair CoQA's questions and answers. Each question follows the earlier turns, to which it may refer."""

    def texts(turns: Any) -> list[str]:
        if isinstance(turns, Mapping):
            turns = turns.get("input_text")
        if not isinstance(turns, list):
            return []
        return [text_of(turn.get("input_text") if isinstance(turn, Mapping) else turn) for turn in turns]

    questions, answers = texts(row.get("questions")), texts(row.get("answers"))
    if "input_text" not in str(row.get("answers")) or len(questions) != len(answers):
        return row
    further = [texts(turns) for turns in (row.get("additional_answers") or {}).values()]
    paired, history = [], ""
    for turn, (question, answer) in enumerate(zip(questions, answers, strict=True)):
        accepted = [answer, *(other[turn] for other in further if turn < len(other))]
        paired.append({"question": f"{history}Q: {question}", "answers": accepted})
        history += f"Q: {question}\nA: {answer}\n"
    kept = {name: value for name, value in row.items() if name not in ("answers", "additional_answers")}
    return kept | {"questions": paired}


def _with_unique_ids(table: FileTable) -> FileTable:
    """Give each row an `id`: its own if it has one, with a number after it where it repeats."""
    column = table.find(*_IDS)
    if column is None:
        return table
    seen: Counter[str] = Counter()
    rows = []
    for number, row in enumerate(table.rows, 1):
        name = text_of(row.get(column)).strip() or str(number)
        seen[name] += 1
        others = {key: value for key, value in row.items() if key != column}
        rows.append({"id": name if seen[name] == 1 else f"{name}-{seen[name]}"} | others)
    return replace(table, rows=rows, columns=["id", *(name for name in table.columns if name != column)])


def _with_shared_fields(table: FileTable) -> FileTable:
    """Copy into each row the passage or instruction that stood beside the list in a JSON object."""
    shared = {
        name: value
        for name, value in table.context.items()
        if plain_name(name) in _SHARED and isinstance(value, str) and value.strip() and not table.find(name)
    }
    if not shared:
        return table
    return replace(table, rows=[shared | row for row in table.rows], columns=[*shared, *table.columns])


def _nests_questions(node: Any, level: int = 0) -> bool:
    """Tell whether a document keeps, somewhere below its top, a list of questions beside their passage."""
    if not isinstance(node, list | dict) or level > 2 * _MAX_LEVELS:
        return False
    if level and isinstance(node, dict) and _SHARED & set(map(plain_name, node)) and _list_of_questions(node):
        return True
    children = islice(node.values(), 10) if isinstance(node, dict) else node[:2]
    return any(_nests_questions(child, level + 1) for child in children)


def _grouped_by_passage(table: FileTable) -> FileTable:
    column = table.find(*sorted(_SHARED))
    if column is None or table.find("group"):
        return table
    firsts: dict[str, int] = {}
    rows = []
    for number, row in enumerate(table.rows, 1):
        first = firsts.setdefault(text_of(row.get(column)), number)
        rows.append(row | {"group": f"passage {first}"})
    return replace(table, rows=rows, columns=[*table.columns, "group"])


def _has_questions(record: Record) -> bool:
    return _list_of_questions(record) is not None or bool(_side_by_side(record))


def _list_of_questions(record: Record, level: int = 0) -> str | None:
    """Return the field whose records are questions, or hold questions further down."""
    for name, value in record.items():
        if not (isinstance(value, list) and value and all(isinstance(child, Mapping) for child in value)):
            continue
        for child in value[:5]:
            if _ASKING & set(map(plain_name, child)):
                return name
            if level < _MAX_LEVELS and _list_of_questions(child, level + 1):
                return name
    return None


def _side_by_side(record: Record) -> list[str]:
    """Return the lists that have an entry for each of `questions`, as RACE's `options` and `answers` do."""
    questions = record.get("questions")
    if not (isinstance(questions, list) and questions and all(isinstance(text, str) for text in questions)):
        return []
    names = [name for name in ("options", "choices", "answers") if isinstance(record.get(name), list)]
    return ["questions", *(name for name in names if len(record[name]) == len(questions))]


def _families(record: Record) -> Iterator[list[dict[str, Any]]]:
    """Yield the questions of each innermost record, each with the fields that it inherits."""
    nested, lists = _list_of_questions(record), _side_by_side(record)
    inherited = {
        name: value
        for name, value in record.items()
        if name not in (nested, *lists) and plain_name(name) not in _IDS and value != []
    }
    if "text" in inherited and not _SHARED & set(map(plain_name, inherited)):
        inherited["passage"] = inherited.pop("text")
    if nested is None:
        names = [{"questions": "question", "answers": "answer"}.get(name, name) for name in lists]
        entries = zip(*(record[name] for name in lists), strict=True)
        yield [inherited | dict(zip(names, entry, strict=True)) for entry in entries]
        return
    children = [inherited | dict(child) for child in record[nested]]
    if any(_ASKING & set(map(plain_name, child)) for child in record[nested]):
        yield children
        return
    for child in children:
        yield from _families(child)
