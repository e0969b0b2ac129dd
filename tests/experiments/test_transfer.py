import pytest
from by_looks import ITEMS, SMALL, looks_easy, probed

import foreknow
from foreknow import Item


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    return probed(tmp_path_factory.mktemp("run"), tiny_folder)


def test_transfer_finds_a_shared_rule_and_a_reversed_one(run, tiny_folder, tmp_path, cli):
    between_topics = foreknow.transfer(run).results()["transfer"]
    cells = between_topics["cells"]
    assert between_topics["verdict"] == "yes"
    assert len(cells) == 12 and min(cell["auroc"] for cell in cells) > 0.9
    items = [*ITEMS[:10], *(Item(f"n{item.id}", f"1{item.question}", "x") for item in ITEMS[:40])]
    other = foreknow.collect(SMALL, out=tmp_path, model=tiny_folder, task=items, grader=lambda *a: not looks_easy(*a))
    assert cli("transfer", run.path, other.path)[0] == 0
    found = run.results()["transfer"]
    assert [round(cell["auroc"]) for cell in found["cells"]] == [1, 0, 0, 1]
    assert [cell["n"] for cell in found["cells"]] == [90, 40, 80, 50]
    assert found["verdict"] == "no" and found["ruled_out"] < 0.5
    assert found["cosines"][1]["cosine"] < -0.5


def test_a_run_has_one_auroc_in_its_own_report_and_on_the_diagonal(tiny_folder, tmp_path):
    def by_chance(item, _):
        return int(item.id) * 37 % 11 < 5

    halves = [ITEMS[:45], ITEMS[45:]]
    runs = [
        foreknow.probe(
            foreknow.collect(SMALL, out=tmp_path / str(n), model=tiny_folder, task=own, grader=by_chance, seed=n)
        )
        for n, own in enumerate(halves)
    ]
    cells = foreknow.transfer(*runs).results()["transfer"]["cells"]
    diagonal = [cell["auroc"] for cell in cells if cell["trained_on"] == cell["scored_on"]]
    assert diagonal == [run.results()["forecasts"]["probe"]["auroc"] for run in runs]
