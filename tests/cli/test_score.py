import json

import pytest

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
