import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from by_looks import SMALL, looks_easy
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

import foreknow
from foreknow import ForeknowError
from foreknow.experiments.labels.values import one_column, read_label
from foreknow.probes.array_files import read_activations

QUICK = {"probe": {"folds": 3, "repeats": 1, "c_values": [0.01, 1], "scalings": ["standard"]}}
HOSTILE = "<script>$x$/.."
ROWS = [
    {"question": f"{n * 7919 % 1000:03} {'amz'[n % 3] * 6}", "answer": "x", "letter": "amz"[n % 3], HOSTILE: n % 3 == 2}
    for n in range(60)
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def probed(tmp_path_factory, tiny_folder):
    folder = tmp_path_factory.mktemp("labels")
    task = write(folder / "task.jsonl", ROWS)
    run = foreknow.collect(SMALL | QUICK, out=folder / "run", model=tiny_folder, task=task, grader=looks_easy)
    return foreknow.probe(run)


@pytest.fixture
def run(probed, tmp_path):
    return foreknow.Run(shutil.copytree(probed.path, tmp_path / "run"))


def test_labels_add_up_and_leave_the_main_result_alone(run, cli):
    before, probe = run.results(), (run.path / "probe.json").read_bytes()
    for name in (HOSTILE, "letter", "logprob_first", "success"):
        code, out, err = cli("probe", run.path, "--label", name)
        assert code == 0 and repr(name) in out, err
    after = run.results()
    labels = after.pop("labels")
    assert after == before and (run.path / "probe.json").read_bytes() == probe
    assert [own["kind"] for own in labels.values()] == ["binary", "classes", "numeric", "binary"]
    assert labels[HOSTILE]["auroc"] > 0.9 and labels[HOSTILE]["verdict"] == labels["letter"]["verdict"] == "yes"
    assert labels["success"]["auroc"] == pytest.approx(before["forecasts"]["probe"]["auroc"])
    lines = [json.loads(line) for line in (run.path / "label-letter.jsonl").read_text().splitlines()]
    truth, chances = [line["label"] for line in lines], [list(line["predicted"].values()) for line in lines]
    assert truth == [row["letter"] for row in ROWS]
    assert labels["letter"]["macro_auroc"] == pytest.approx(roc_auc_score(truth, chances, multi_class="ovr"))
    assert "<script>" not in (run.path / "report.html").read_text() + run._repr_html_()
    assert not (run.path / "earlier").exists()
    assert foreknow.probe(run).results()["labels"] == labels


def test_a_table_is_matched_by_question_or_id_and_never_by_order(run):
    by_id = [{"id": n + 1, "letter": row["letter"]} for n, row in enumerate(ROWS)]
    for rows in (ROWS[1:] + ROWS[:1], by_id[1:] + by_id[:1]):
        foreknow.probe(run, label="letter", table=rows, estimator="RidgeClassifier")
        lines = (run.path / "label-letter.jsonl").read_text().splitlines()
        assert [json.loads(line)["label"] for line in lines] == [row["letter"] for row in ROWS]
    with pytest.raises(ForeknowError, match="no row for the run's item 1 "):
        foreknow.probe(run, label="letter", table=ROWS[1:])
    with pytest.raises(ForeknowError, match=r"no column or forecast 'leter'.*letter"):
        foreknow.probe(run, label="leter")
    with pytest.raises(ForeknowError, match="needs a classifier"):
        foreknow.probe(run, label="letter", estimator="Ridge")
    assert foreknow.probe(run, label="answer").results()["labels"]["answer"]["verdict"] == "too little data"


@pytest.mark.parametrize(
    ("cells", "kind", "classes", "left_out"),
    [
        (["yes", "No", "YES", "N/A", ""], "binary", ["False", "True"], 6),
        ([True, False, None], "binary", ["False", "True"], 3),
        (["1", "0.0", "1.0"], "binary", ["0", "1"], 0),
        (["EU", "NA", "eu", "AS"], "classes", ["AS", "EU", "NA"], 0),
        (["1", "2", "3.5", ""], "numeric", [], 3),
    ],
)
def test_a_columns_kind_is_inferred(cells, kind, classes, left_out):
    count = 3 * len(cells)
    label = read_label(one_column("file", "x", cells * 3, ["a row"] * count), np.arange(count), None, 3)
    assert (label.kind, list(label.classes), label.n_missing) == (kind, classes, left_out)


def labels_from(number, kind):
    values = {
        "numeric": number,
        "binary": number > 0,
        "classes": np.array(list("abc"))[np.digitize(number, [-0.5, 0.5])],
    }
    return [{"y": value} for value in values[kind].tolist()]


@pytest.mark.parametrize("kind", ["binary", "classes", "numeric"])
def test_a_planted_label_is_found_at_its_layer_and_noise_is_not(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 3, 8))
    found = foreknow.probe_activations(x, labels_from(x[:, 1, 0], kind), "y", **QUICK)["labels"]["y"]
    assert (found["verdict"], found["best_layer"], found["kind"]) == ("yes", 1, kind)
    assert found["shuffled"] < (0.3 if kind == "numeric" else 0.65)
    # Each item comes four times, which a probe that split them would memorise.
    copies, noise = np.repeat(rng.normal(size=(60, 80)), 4, axis=0), np.repeat(rng.normal(size=60), 4)
    assert foreknow.probe_activations(copies, labels_from(noise, kind), "y", **QUICK)["labels"]["y"]["verdict"] != "yes"


def test_every_format_gives_the_same_activations_and_pickles_are_refused(tmp_path):
    x = np.random.default_rng(0).integers(100, size=(5, 2, 3)).astype(np.float32)
    np.save(tmp_path / "a.npy", x)
    np.savez(tmp_path / "a.npz", layer_10=x[:, 1], layer_2=x[:, 0], y=np.ones(5))
    save_file({"x": torch.tensor(x).bfloat16()}, tmp_path / "a.safetensors")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/x"] = x
    for file in tmp_path.iterdir():
        np.testing.assert_array_equal(read_activations(file), x)
    assert read_activations(tmp_path / "a.npz").layers == (2, 10)
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]))
    np.savez(tmp_path / "two.npz", a=x, b=x)
    for name, message in (("pickled.npy", "pickles"), ("pickled.npz", "pickles"), ("two.npz", "#NAME")):
        with pytest.raises(ForeknowError, match=message):
            read_activations(tmp_path / name)


def test_a_file_of_activations_gets_a_report(tmp_path, cli):
    x = np.random.default_rng(0).normal(size=(60, 2, 4))
    np.savez(tmp_path / "x.npz", h4=x[:, 0], h8=x[:, 1])
    table = write(tmp_path / "y.jsonl", [{"a": row[1, 0], "b": row[0, 0] if n else None} for n, row in enumerate(x)])
    flags = ["--table", table, "--out", tmp_path / "out", "--set", "probe.repeats=1", "--label"]
    for name in "ab":
        code, _, err = cli("probe", tmp_path / "x.npz", *flags, name)
        assert code == 0, err
    labels = json.loads((tmp_path / "out" / "results.json").read_text())["labels"]
    assert [own["best_layer"] for own in labels.values()] == [8, 4] and (tmp_path / "out" / "report.html").is_file()
    assert "Choose a new folder" in cli("probe", f"{tmp_path}/x.npz#h4", *flags, "a")[2]
