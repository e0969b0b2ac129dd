"""Activations in 16 bits or for some layers only, and runs that would not fit the disk."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from spies import prompts_sent

import foreknow
from foreknow import Direction, ForeknowError
from foreknow.store.residuals import Storage, read_residuals, write_residuals


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bits_round_as_torch_does_in_half_the_space(tmp_path, dtype):
    values = np.random.default_rng(0).normal(size=(50, 4, 256)).astype(np.float32) * 100
    values[0, 0, :3] = 1 + 2**-8, 1 + 3 * 2**-8, -0.0
    for name, storage in (("small", Storage(dtype=dtype)), ("whole", None)):
        write_residuals(tmp_path / name, {"before": values}, storage)
    expected = torch.tensor(values).to(getattr(torch, dtype)).float().numpy()
    np.testing.assert_array_equal(read_residuals(tmp_path / "small")["before"], expected, strict=True)
    assert (tmp_path / "small").stat().st_size < 0.52 * (tmp_path / "whole").stat().st_size


def test_an_overflow_is_refused_and_nothing_is_written(tmp_path):
    values = {"before": np.full((1, 1, 2), -7e4, np.float32)}
    with pytest.raises(ForeknowError, match=r"7e\+04 is too large .* bfloat16"):
        write_residuals(tmp_path / "part", values, Storage(dtype="float16"))
    assert not list(tmp_path.iterdir())


def test_chosen_layers_keep_their_numbers_in_the_results_the_probe_and_the_direction(job_config, finished, tmp_path):
    run = foreknow.run(job_config, out=tmp_path, attempt={"layers": [2], "stored_dtype": "bfloat16"})
    x = run.residuals()
    assert x.layers == (2,) and x[:, x.layers[0]].layers == (2,)
    np.testing.assert_allclose(x[:, 0], finished.residuals()[:, 2], rtol=2**-7, atol=1e-4)
    probe = json.loads((tmp_path / "probe.json").read_text())
    assert run.results()["sweep"]["best_layer"] == probe["layer"] == Direction.load(tmp_path).layer == 2
    assert {line.split(",")[1] for line in (tmp_path / "tables" / "layers.csv").read_text().split()[1:]} == {"2"}
    expected = 1 / (1 + np.exp(-(np.asarray(x[:4, 0]) @ probe["weights"] + probe["intercept"])))
    np.testing.assert_allclose(foreknow.predict(run, run.items()[:4]), expected, atol=0.01)


def test_a_layer_that_the_model_lacks_is_refused(job_config, tmp_path):
    with pytest.raises(ForeknowError, match="are 0 to 2"):
        foreknow.collect(job_config, out=tmp_path, attempt={"layers": [3]})


def test_a_run_that_would_not_fit_says_so_before_it_starts(job_config, copied, monkeypatch):
    sent, before = prompts_sent(monkeypatch), copied.results()
    needed = 60 * 3 * 32 * 4
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=needed - 1))
    with pytest.raises(ForeknowError, match=r"The activations need .*attempt\.layers"):
        foreknow.collect(job_config, out=copied.path, attempt={"max_new_tokens": 1})
    assert not sent and copied.results() == before
    assert foreknow.collect(job_config, out=copied.path).results() == before, "Finished work needs no space."
