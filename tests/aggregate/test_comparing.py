import json
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

import foreknow
from foreknow import Forecast, ForeknowError, Table
from foreknow.aggregate import comparison_figures
from foreknow.aggregate.comparison import Comparison
from foreknow.metrics import score_forecasts
from foreknow.report.exports import latex, markdown
from foreknow.store.tables import write_csv

Y = [1, 0, 1, 1, 0, 0, 1, 0]


def simulated_run(folder, model, task, probe_skill, n_layers=4):
    """A run's stored files, with a probe of a known skill and stated confidence that knows a little."""
    rng = np.random.default_rng(len(model + task))
    y = rng.random(300) < 0.5
    stated = 1 / (1 + np.exp(-0.5 * y - rng.normal(size=300)))
    forecasts = [
        Forecast("probe", "before", probe_skill * y + rng.normal(size=300)),
        Forecast("verbal", "before", stated, True),
    ]
    results = score_forecasts(y, forecasts, reference="probe") | {"format_version": 1, "model": model, "task": task}
    top = results["forecasts"]["probe"]["auroc"]
    layers = 0.5 + (top - 0.5) * np.sin(np.linspace(0.3, 2, n_layers))
    results["sweep"] = {"auroc_by_layer": {"probe": layers.tolist()}}
    folder.mkdir(parents=True)
    manifest = {"format_version": 1, "stages": {}, "identity": {}, "n_items": 1, "config": {"seed": 7}}
    for name, content in {
        "results.json": results,
        "manifest.json": manifest,
        "items.jsonl": {"id": 1, "question": task},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    made = [("org/a_1", "maths", 2, 4), ("org/a_1", "R&D", 2, 4), ("org/bb", "maths", 2, 8), ("org/bb", "R&D", -1, 8)]
    return [simulated_run(root / str(index), *run) for index, run in enumerate(made)]


def test_the_probe_is_tested_against_stated_confidence_in_each_run(runs):
    found = foreknow.compare(*runs)
    assert [row["p_holm"] for row in found["runs"]] == pytest.approx(
        multipletests([row["p"] for row in found["runs"]], method="holm")[1], rel=1e-6, abs=0
    )
    for row in found["runs"]:
        assert row["probe_minus_verbal"] == pytest.approx(row["probe"] - row["verbal"])
        assert row["verdict"] == ("no" if row["folder"] == str(runs[3]) else "yes")
    assert (found["verdict"], foreknow.compare(*runs[:3])["verdict"]) == ("no", "yes")
    assert "better in 3 of 4 and detectably worse in 1" in found["reason"]


def test_the_figures_are_a_column_wide_and_depth_is_relative(runs):
    found = foreknow.compare(*runs)
    result = Comparison.from_json({key: found[key] for key in Comparison.model_fields})
    figure = comparison_figures.by_depth(result)
    depths = {tuple(line.get_xdata()) for line in figure.axes[0].lines if len(line.get_xdata()) > 2}
    assert depths == {(0.25, 0.5, 0.75, 1), tuple(np.arange(1, 9) / 8)}
    assert len(figure.axes) == 2 and figure.get_figwidth() == 3.25


def test_a_run_that_stored_some_layers_has_them_at_their_own_depths(runs, tmp_path):
    run = simulated_run(tmp_path / "run", "m", "t", 1, n_layers=2)
    results, manifest = (json.loads((run / name).read_text()) for name in ("results.json", "manifest.json"))
    results["sweep"]["layers"], manifest["model"] = [7, 15], {"layers": 32}
    (run / "results.json").write_text(json.dumps(results))
    (run / "manifest.json").write_text(json.dumps(manifest))
    write_csv(run / "tables" / "layers.csv", [{"layer": 7}, {"layer": 15}])
    assert foreknow.dataframe(run, table="layers")["depth"].tolist() == [0.25, 0.5]
    foreknow.compare(run, runs[0], out=tmp_path / "both")
    layers = foreknow.dataframe(tmp_path / "both", table="layers").groupby("model")
    assert layers.get_group("m")[["layer", "depth"]].values.tolist() == [[7, 0.25], [15, 0.5]]
    assert layers.get_group("org/a_1")["depth"].tolist() == [0.25, 0.5, 0.75, 1]


def test_a_slope_needs_two_models_on_one_task_and_no_run_counts_twice(runs, tmp_path):
    other_seed = simulated_run(tmp_path / "run", "org/a_1", "maths", 2)
    results = json.loads((other_seed / "results.json").read_text())
    (other_seed / "results.json").write_text(json.dumps(results | {"accuracy": 0.4}))
    assert not foreknow.compare(runs[0], other_seed)["slopes"] and foreknow.compare(runs[0], runs[2])["slopes"]
    assert not foreknow.compare(runs[0], runs[3])["slopes"]
    with pytest.raises(ForeknowError, match="named twice"):
        foreknow.compare(runs[0], runs[0] / ".." / runs[0].name)


def test_the_tables_are_written_for_a_paper(runs, tmp_path):
    foreknow.compare(*runs, out=tmp_path)
    grid = (tmp_path / "tables" / "models_by_task.tex").read_text()
    assert r"R\&D" in grid and r"a\_1" in grid
    assert len((tmp_path / "tables" / "probe_against_stated.md").read_text().splitlines()) == 6
    assert {file.stem for file in (tmp_path / "figures").glob("*.pdf")} >= {"auroc_by_depth", "probe_against_stated"}


def test_text_stays_text_in_latex_and_markdown():
    table = Table("t", [["name", "x"], ["[a] \\input{b} 5%\n|<i>_$", "-0.10 [-0.20, +0.01]"]])
    assert latex(table).splitlines()[4] == (
        r"{}[a] \textbackslash{}input\{b\} 5\% \textbar{}\textless{}i\textgreater{}\_\$ & $-$0.10 [$-$0.20, +0.01] \\"
    )
    assert markdown(table).splitlines()[1:] == [
        "| --- | ---: |",
        r"| \[a\] \\input{b} 5% \|\<i\>\_\$ | -0.10 [-0.20, +0.01] |",
    ]


def test_runs_give_a_tidy_frame(runs):
    frame = foreknow.dataframe(runs)
    aurocs = frame.query("forecast == 'probe' and measure == 'auroc'")
    stored = [foreknow.Run(run).results()["forecasts"]["probe"] for run in runs]
    assert aurocs[["value", "low", "high"]].values.tolist() == [[own["auroc"], *own["auroc_ci"]] for own in stored]
    assert aurocs[["model", "task", "seed"]].values.tolist()[1] == ["org/a_1", "R&D", 7]
    assert not frame.duplicated(["folder", "part", "forecast", "measure"]).any()
    assert len(frame.query("part == 'comparisons.[probe, verbal]' and measure == 'p'")) == 4


def test_a_table_keeps_its_text_in_a_frame(tmp_path):
    run = simulated_run(tmp_path / "run", "m", "t", 1)
    rows = [{"id": "007", "response": text, "probe": 0.1 + 0.2} for text in ("NA", "=1+1", "1.10")]
    write_csv(run / "tables" / "attempts.csv", rows)
    assert foreknow.dataframe(run, table="attempts")[list(rows[0])].to_dict("records") == rows
    with pytest.raises(ForeknowError, match="Did you mean 'attempts'"):
        foreknow.dataframe(run, table="attempt")


def write_log(file, model, task, outcomes, confidence=None, where="score"):
    samples = []
    for index, success in enumerate(outcomes):
        sample = {"id": index, "epoch": 1, "input": f"{task} {index}?", "target": "x", "metadata": {}}
        sample["scores"] = {"match": {"value": "C" if success else "I"}}
        if confidence and where == "score":
            sample["scores"]["confidence"] = {"value": confidence[index]}
        elif confidence and where == "metadata":
            sample["scores"]["match"]["metadata"] = {"stated_confidence": f"{confidence[index]}%"}
        elif confidence:
            sample["output"] = {"choices": [{"message": {"content": f"x\n**Confidence:** {confidence[index]}%"}}]}
        samples.append(sample)
    file.write_text(json.dumps({"version": 2, "eval": {"task": task, "model": model}, "samples": samples}))


@pytest.mark.parametrize("where", ["score", "metadata", "reply"])
def test_several_models_logs_join_into_one_comparison(tmp_path, where):
    stated = [90, 20, 60, 80, 70, 10, 100, 30]
    write_log(tmp_path / "a.json", "a", "quiz", Y, stated, where)
    write_log(tmp_path / "b.json", "b", "quiz", [1] * 6 + [0] * 2)
    a, b = foreknow.compare(tmp_path)["runs"]
    assert (a["verbal"], a["predicted"]) == pytest.approx((roc_auc_score(Y, stated), 0.575))
    assert (b["model"], b["accuracy"], b["verbal"]) == ("b", 0.75, None)


def test_several_models_logs_join_into_one_frontier(cli, tmp_path):
    for task in ("quiz", "exam"):
        write_log(tmp_path / f"a-{task}.json", "a", task, Y)
        write_log(tmp_path / f"b-{task}.json", "b", task, Y if task == "quiz" else [1 - y for y in Y])
    found = foreknow.frontier(tmp_path)
    assert {row["benchmark"]: row["oracle"] for row in found["benchmarks"]} == {"exam": 1, "quiz": 0.5}
    assert re.search(r"over the 2 benchmarks\?\s+From 50.0% to 75.0%", cli("frontier", *tmp_path.iterdir())[1])


def test_published_logs_are_compared(data):
    rows = foreknow.compare(data / "inspect_logs")["runs"]
    assert sum(row["n_items"] for row in rows) >= 11 and {row["read_at"] for row in rows} == {"as logged"}
