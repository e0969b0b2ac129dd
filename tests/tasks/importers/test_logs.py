import json
import zipfile

import pytest

from foreknow import ForeknowError
from foreknow.tasks.importers.logs import read_log


def sample(number, value, epoch=1, **more):
    messages = [
        {"role": "system", "content": "attachment://abc"},
        {"role": "user", "content": "Example?"},
        {"role": "assistant", "content": "Worked."},
        {"role": "user", "content": [{"type": "text", "text": f"Question {number}?"}]},
        {"role": "assistant", "content": "First try", "source": "generate"},
        {"role": "user", "content": "Wrong, try again."},
        {"role": "assistant", "content": "Reply", "source": "generate"},
    ]
    output = {"choices": [{"message": messages[-1], "stop_reason": "max_tokens"}]}
    return {"id": number, "epoch": epoch, "input": f"Question {number}?", "target": "x", "messages": messages} | {
        "output": output,
        "attachments": {"abc": "Be brief."},
        "scores": {"match": {"value": value}, **more},
    }


HEADER = {"eval": {"task": "quiz", "model": "hf/tiny"}}


def test_inspect_logs_in_both_formats(tmp_path):
    samples = [sample(i, value) for i, value in enumerate(["C", "I", "P", "N", 1.0, 0, 0.5, True])]
    (tmp_path / "a.json").write_text(json.dumps(HEADER | {"samples": samples}))
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(HEADER))
        for entry in samples:
            archive.writestr(f"samples/{entry['id']}_epoch_1.json", json.dumps(entry))
    log = read_log(tmp_path / "a.eval")
    assert log == read_log(tmp_path / "a.json")
    assert [attempt.success for _, attempt in log.entries] == [True, False, None, False, True, False, None, True]
    item, attempt = log.entries[0]
    assert item.turns == (
        ("system", "Be brief."),
        ("user", "Example?"),
        ("assistant", "Worked."),
        ("user", "Question 0?"),
    )
    assert (item.question, attempt.text, attempt.cut_off) == ("Question 0?", "Reply", True)


def test_several_scorers_must_be_chosen_between(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(HEADER | {"samples": [sample(1, "C", judge={"value": {"safe": "I"}})]}))
    with pytest.raises(ForeknowError, match=r"match, judge\.safe.*--score"):
        read_log(tmp_path / "a.json")
    assert read_log(tmp_path / "a.json", "judge.safe").entries[0][1].success is False


def test_lm_eval_filters_and_likelihood_tasks(tmp_path):
    file = tmp_path / "samples_sums_2026-01-01T00-00-00.0.jsonl"
    row = {"doc_id": 0, "doc": {"question": "1+1?"}, "target": "2", "metrics": ["exact_match"], "resps": [["So 2"]]}
    row["arguments"] = {"gen_args_0": {"arg_0": "Q: 1+1?\nA:", "arg_1": {"until": ["\n"]}}}
    file.write_text(
        "\n".join(json.dumps(row | {"filter": f, "exact_match": v}) for f, v in (("strict", 0), ("loose", 1)))
    )
    with pytest.raises(ForeknowError, match=r"strict, loose.*--filter"):
        read_log(file)
    ((item, attempt),) = read_log(file, filter_name="loose").entries
    assert (item.id, item.turns, attempt.text, attempt.success) == ("sums/0", (("raw", "Q: 1+1?\nA:"),), "So 2", True)
    row |= {"arguments": [["Q:", " one"], ["Q:", " two"]], "filtered_resps": [["-3.0", "False"], ["-1.5", "False"]]}
    file.write_text(json.dumps(row | {"metrics": ["acc"], "acc": 1.0, "target": "1"}))
    ((item, attempt),) = read_log(file).entries
    assert (item.answers, attempt.text, attempt.success) == (("two",), "two", True)


@pytest.mark.parametrize("content", ['{"question": "A?"}', "PK\x03\x04 broken", "[1, 2]", "", json.dumps(HEADER)])
def test_other_files_get_a_message(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(ForeknowError, match=r"neither an Inspect log|no samples"):
        read_log(tmp_path / "a.json")


def test_published_logs(data):
    files = [*sorted((data / "inspect_logs").iterdir()), *(data / "lm_eval_samples").iterdir()]
    logs = [read_log(file) for file in files]
    assert [len(log.entries) for log in logs] == [10, 3, 1, 10]
    for item, attempt in (entry for log in logs for entry in log.entries):
        assert attempt.success is not None and attempt.text and item.turns[-1][0] in ("user", "raw")
