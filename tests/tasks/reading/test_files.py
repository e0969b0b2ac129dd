import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from foreknow import ForeknowError, read_items
from foreknow.tasks.reading.files import read_table, text

ROWS = [
    ["question", "answer"],
    ["Namibia's code, please?", "NA"],
    ['Who is "Bond"; really?', "007"],
    ["Python's null,\nin a word?", "None"],
    ["Café version?", "1.10"],
]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def delimited(rows=ROWS, separator=",", end="\n"):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=end).writerows(rows)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(out)
    return out.getvalue()


def parquet():
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), out)
    return out.getvalue()


FORMS = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(separator=";", end="\r\n"),
    "declared.csv": "sep=|\n" + delimited(separator="|"),
    "tabs.tsv": delimited(separator="\t"),
    "marked.csv": delimited().encode("utf-8-sig"),
    "excel.txt": delimited(separator="\t").encode("utf-16"),
    "unmarked.csv": delimited().encode("utf-16-le"),
    "windows.csv": delimited().encode("cp1252"),
    "shouting.csv": delimited([[" QUESTION ", "Answer"], *ROWS[1:]]),
    "titled.csv": delimited([["Quiz, week 1"], ["Question", "bank"], [], ROWS[0], ["", ""], *ROWS[1:], []]),
    "offset.csv": delimited([["", *row, ""] for row in ROWS]),
    "joined.csv": delimited([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "pasted.csv": f"```csv\n{delimited()}```\n",
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "My quiz\n\n" + JSONL.replace("\n", "\r\n\n").replace('"1.10"', "1.10"),
    "cases.jsonl": JSONL.replace('"question"', '"Question"', 1),
    "lines.jsonl.gz": gzip.compress(JSONL.encode()),
    "list.json": json.dumps(RECORDS, indent=2),
    "keyed.json": json.dumps({"authors": [{"name": "x"}], "data": {"rows": RECORDS}}),
    "pandas.json": json.dumps({name: dict(enumerate(row[name] for row in RECORDS)) for name in ROWS[0]}),
    "book.xlsx": workbook(notes=[["about"]], quiz=[["Quiz"], [], *ROWS]),
    "table.parquet": parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_files_items(read, name):
    assert [(i.id, i.question, *i.answers) for i in read(FORMS[name], name)] == [
        (str(number), *row) for number, row in enumerate(ROWS[1:], 1)
    ]


def test_hugging_face_datasets_as_objects_folders_and_names(tmp_path, read):
    datasets = pytest.importorskip("datasets")
    clean, dataset = read(JSONL, "a.jsonl"), datasets.Dataset.from_list(RECORDS)
    datasets.DatasetDict(train=dataset.select([0]), test=dataset).save_to_disk(tmp_path / "saved")
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository" / "test.parquet").write_bytes(parquet())
    assert (
        read_items(dataset) == read_items(f"{tmp_path}/saved#test") == read_items(f"hf:{tmp_path}/repository") == clean
    )
    with pytest.raises(ForeknowError, match="splits train, test"):
        read_items(tmp_path / "saved")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("question,answer\n", "a.csv", "no rows"),
        ("question,topic\nWhy?,x\n", "a.csv", "no answer column among question, topic.*--answer"),
        ("frage,antwort\nWie?,so\n", "a.csv", "--question"),
        ("question,answer\nOne, two?,3\n", "a.csv", "line 2: 3 cells"),
        ('question,answer\nA?,1\n"Open,2\nC?,3\n', "a.csv", "line 3.*Close the quotes"),
        ("question,answer\nA?,1\nB?,\n", "a.csv", "line 3: 'answer' holds no answer"),
        ("question,answer,Answer\nA?,1,2\n", "a.csv", "two columns"),
        ("id,question,answer\n1,A?,1\n1,B?,2\n", "a.csv", "id '1' is used by more than one"),
        (JSONL + '{"question": "cut', "a.jsonl", "line 5: not valid JSON"),
        ('{"question": "A?", "answer": "1", "answer": "2"}', "a.jsonl", "appears twice"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "a.json", "several lists: train, test"),
        ("[" * 200 + "]" * 200, "a.json", "nested more than 100"),
        ("[" * 200_000, "a.json", "nested more than 100"),
        (workbook(one=ROWS, two=ROWS), "a.xlsx", "several sheets: one, two"),
        (workbook(one=ROWS)[:300], "a.xlsx", "not a readable xlsx"),
        (gzip.compress(JSONL.encode())[:40], "a.jsonl.gz", "whole file"),
        ('{"question": "A?", "choices": ["x", "y", "z"], "answer": 1}', "a.jsonl", "counted from 0 or.*from 1"),
        ('{"question": "A?", "choices": ["x", "y"], "answer": "q"}', "a.jsonl", "line 1: the answer 'q' is none"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_bad_or_ambiguous_files_get_a_message(read, content, name, message):
    with pytest.raises(ForeknowError, match=message):
        read(content, name)


def test_the_fixes_that_messages_offer_work(read):
    assert read("frage,antwort\nWie?,so\n", question="frage", answer="ANTWORT")[0].answers == ("so",)
    assert len(read("Wie?,so\nWo?,da\n", question="1", answer="2")) == 2
    assert read("question,answer\nx?,Москва\n".encode("cp1251"), encoding="cp1251")[0].answers == ("Москва",)
    assert len(read(workbook(one=ROWS, two=ROWS[:2]), "a.xlsx", "#two")) == 1
    assert len(read(json.dumps({"train": RECORDS, "test": RECORDS[:1]}), "a.json", "#test")) == 1


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    with pytest.raises(ForeknowError, match="more than 1 MiB"):
        read(gzip.compress(b"0" * 2**21), "a.csv.gz")


@pytest.mark.parametrize(
    ("encoding", "question", "answer"),
    [
        ("cp1251", "Какой город является столицей России?", "Москва"),
        ("shift_jis", "日本の首都はどこですか。", "東京です"),
        ("cp1252", "Où est née Édith Piaf, à peu près ?", "À Paris"),
        ("utf-8", "Is a~{bc~} LaTeX, or 1+AGE-2?", "yes"),
        ("utf-8", "What does \x1b[31m \x07\x01 do to a café?", "rouge"),
    ],
)
def test_the_encoding_is_detected(read, encoding, question, answer):
    (item,) = read(delimited([ROWS[0], [question, answer]]).encode(encoding))
    assert (item.question, item.answers) == (question, (answer,))


def test_an_accent_far_into_a_file_is_read(read):
    rows = [ROWS[0], *([f"{'Long question ' * 30}{n}?", "x"] for n in range(600)), ["Last?", "café"]]
    assert read(delimited(rows).encode())[-1].answers == ("café",)


def test_stray_quotes_in_a_tsv_join_no_rows(read):
    text = (
        'question\tanswer\n"Stayin Alive is by whom?\tBee Gees\nWho sang Help?\tBeatles\nWhat is 12"\tLP\nPeru?\tLima\n'
    )
    assert [item.answers[0] for item in read(text, "a.tsv")] == ["Bee Gees", "Beatles", "LP", "Lima"]
    code = [ROWS[0], ["def f():\n\treturn 1\nWhat is f()?", "1"]]
    assert read(delimited(code, "\t"), "b.tsv")[0].question == code[1][0]


def test_a_path_into_json_keeps_the_parents_fields(tmp_path):
    paragraphs = [{"id": n, "context": f"P{n}", "qas": [{"q": f"Q{n}"}, {"q": "R", "context": "own"}]} for n in (0, 1)]
    (tmp_path / "a.json").write_text(json.dumps({"version": 1, "data": [{"title": "T", "paragraphs": paragraphs}]}))
    rows = read_table(f"{tmp_path}/a.json#data.paragraphs.qas", []).rows
    assert [row["context"] for row in rows] == ["P0", "own", "P1", "own"]
    assert rows[2] == {"q": "Q1", "title": "T", "context": "P1"}
    assert read_table(f"{tmp_path}/a.json#data.0.paragraphs.1.qas", []).rows == rows[2:]

    (tmp_path / "b.json").write_text(json.dumps({f"k.{n}": paragraph for n, paragraph in enumerate(paragraphs)}))
    assert [row["context"] for row in read_table(f"{tmp_path}/b.json", []).rows] == ["P0", "P1"]
    assert len(read_table(f"{tmp_path}/b.json#qas", []).rows) == 4
    assert read_table(f"{tmp_path}/b.json#k.1.qas", []).rows[0] == {"q": "Q1", "context": "P1"}
