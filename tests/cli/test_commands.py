import json

import pytest

from foreknow.config import PRESETS, Config, load_config

TABLE = "id,ok,p,rank,note\n1,1,0.9,3,a\n2,0,0.25,1,b\n3,1,0.4,,c\n4,0,0.5,2,d\n5,1,0.7,5,e\n6,,0.1,9,f\n"


@pytest.fixture
def score(cli, tmp_path):
    def call(text, *flags):
        (tmp_path / "t.csv").write_text(text)
        code, out, error = cli("score", tmp_path / "t.csv", "--outcome", "ok", "--json", *flags)
        return json.loads(out) if code == 0 else error

    return call


def test_score_reproduces_the_asah_reference_values(cli, data):
    code, out, error = cli("score", data / "asah" / "aSAH.csv", "--outcome", "outcome", "--json")
    results = json.loads(out)
    assert code == 0 and results["positive"] == "Poor" and "--positive" in error
    found = [results["forecasts"][name][key] for name in ("wfns", "s100b") for key in ("auroc", "auroc_variance")]
    found += [results["comparisons"][0][key] for key in ("z", "p")]
    assert found == pytest.approx([0.82367886, 0.00146991, 0.73136856, 0.00266868, 2.20898359, 0.02717578], abs=1e-8)


def test_score_takes_every_other_numeric_column(score):
    results = score(TABLE, "--after", "rank")
    p, rank = results["forecasts"].values()
    assert (results["n_items"], results["n_without_outcome"], rank["n_missing"], rank["timing"]) == (5, 1, 1, "after")
    assert p["auroc"] == pytest.approx(5 / 6) and p["overconfidence"] == pytest.approx(-0.05) and "brier" not in rank


def test_score_reads_tables_as_spreadsheets_save_them(score):
    european = "Results\n\n" + TABLE.replace(",", ";").replace(".", ",").replace("ok", "OK")
    words = TABLE.replace(",1,0.", ",correct,0.").replace(",0,0.", ",Incorrect,0.")
    assert (
        score(european) == score(words) == score(TABLE.replace("0.25", "25%").replace(",,c", ",NA,c")) == score(TABLE)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("0.4", "0.4x"), "line 4: '0.4x'"),
        (TABLE.replace("5,1,0.7", "5,2,0.7"), "3 different values"),
        (TABLE.replace("ok", "okay"), "Did you mean 'okay'"),
        ("ok;p\n1;1,234\n0;2,500\n", "ambiguous"),
        ("ok,note\n1,a\n0,b\n", "no numeric column"),
    ],
)
def test_score_names_what_is_wrong(score, text, message):
    assert message in score(text)


def test_items_and_grade(cli, tmp_path):
    rows = [
        {"question": "Sum?", "answers": ["4"], "response": text, "cost": 1.5} for text in ("It is 4.", "14", "\x1b[2J")
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    code, out, _ = cli("grade", tmp_path / "a.jsonl", "--grader", "numeric")
    assert code == 0 and "\x1b" not in out
    assert list(map(json.loads, out.splitlines())) == [row | {"success": i == 0} for i, row in enumerate(rows)]
    first = json.loads(cli("items", tmp_path / "a.jsonl")[1].splitlines()[0])
    assert first == {"id": "1", "question": "Sum?", "answers": ["4"], "group": "item 1"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("modle: x", "unknown key 'modle'. Did you mean 'model'?"),
        ("steer: {dose: [1]}", "steer: unknown key 'dose'. Did you mean 'doses'?"),
        ("prompts: {confidense: {}}", "Did you mean 'confidence'?"),
        ("limit: many", "limit: Input should be a valid integer"),
        ("seed: 1\nseed: 2", "appears twice"),
        ("attempt: {samples: 3}", "temperature above 0"),
        ("a: [", "not valid YAML"),
        ("task: nowhere.csv", "does not exist"),
        ("grader: exatc", "Did you mean 'exact'?"),
    ],
)
def test_a_bad_config_gets_a_cause_and_a_fix(cli, tmp_path, config, message):
    (tmp_path / "c.yaml").write_text(config)
    code, out, error = cli("run", tmp_path / "c.yaml", "--out", tmp_path / "run")
    assert (code, out) == (2, "") and message in error


def test_presets_load_and_the_default_one_states_the_defaults(cli, tmp_path):
    configs = {path.stem: load_config(path.stem).to_json() for path in PRESETS.glob("*.yaml")}
    assert configs["default"] == Config().to_json() != configs["quick"]
    assert "Did you mean 'quick'" in cli("run", "quik", "--out", tmp_path)[2]


@pytest.mark.parametrize("command", ["probe", "steer", "report", "status", "merge"])
def test_a_folder_that_is_no_run(cli, tmp_path, command):
    code, _, error = cli(command, tmp_path / "nothing")
    assert code == 2 and "is not a run" in error and not (tmp_path / "nothing").exists()
