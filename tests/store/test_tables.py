"""A table has a place for every value, and no cell or heading is a formula."""

import csv
import json

import numpy as np
import pytest

import foreknow
from foreknow import Estimate
from foreknow.store.tables import as_csv


@pytest.fixture
def written(tmp_path):
    def write(rows):
        class Tabling(foreknow.Experiment):
            Result = foreknow.Result

            def measure(self, study):
                study.table("t", rows)
                return self.Result()

            def items(self, settings):
                return [{"question": "?"}]

        foreknow.run(Tabling, out=tmp_path)
        with (tmp_path / "tables" / "t.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return write


def test_estimates_lists_and_mappings_keep_their_columns(written):
    first, second = written(
        [
            {"x": Estimate(0.5, (0.25, 1)), "doses": np.array([-1, 2]), "about": {"a": 1, "b": {"c": "é"}}, "none": []},
            {"x": Estimate(None, reason="too few"), "doses": ("a",)},
        ]
    )
    assert (first["x"], first["x_low"], first["x_high"], second["x_reason"]) == ("0.5", "0.25", "1.0", "too few")
    assert json.loads(first["doses"]) == [-1, 2] and json.loads(second["doses"]) == ["a"]
    assert (first["about.a"], first["about.b.c"], first["none"]) == ("1", "é", "[]")


def test_no_column_takes_the_place_of_another(written):
    (row,) = written([{"x_ci": [1, 2], "x_low": 3, "y_ci": "wide", "z_ci": [1, 2, 3], 1: "a", "1": "b"}])
    assert sorted(row.values()) == sorted(["1", "2", "3", "wide", "[1, 2, 3]", "a", "b"]) and row["x_low"] == "3"


def test_every_cell_and_heading_is_escaped(written, tmp_path):
    rows = written(
        [{"=a_ci": ["=1", "@b"], "b_ci": "=2", "+c": {"d": "-x"}, "path": tmp_path.__class__("=p"), "n": -1.5}]
    )
    assert rows == [{"'=a_low": "'=1", "'=a_high": "'@b", "b_ci": "'=2", "'+c.d": "'-x", "path": "'=p", "n": "-1.5"}]


def test_a_frame_keeps_repeated_columns_and_its_row_labels(written):
    frame = pytest.importorskip("pandas").DataFrame([[1, 2]], columns=["a", "a"], index=["mean"])
    assert written(frame) == [{"index": "mean", "a": "1", "a_": "2"}]


def test_a_tensor_in_a_row_keeps_all_its_numbers():
    import torch

    row = {"one": torch.tensor(1 / 1024), "many": [torch.arange(2000)]}
    one, many = as_csv([row]).decode().splitlines()[1].split(",", 1)
    assert float(one) == 1 / 1024 and many == f'"{[list(range(2000))]}"'
