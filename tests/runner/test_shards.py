import pytest

from foreknow import Run
from foreknow.activations.engines.torch_engine import TorchEngine


def test_shards_merge_to_the_results_of_one_process(job_config, finished, tmp_path, cli, monkeypatch):
    here, there = tmp_path / "here", tmp_path / "there"
    for out, shard in ((here, "1/3"), (here, "3/3")):
        assert cli("collect", job_config, "--out", out, "--shard", shard)[0] == 0
    assert "4 of 12 parts are in none" in cli("merge", here)[2]
    assert cli("collect", job_config, "--out", tmp_path / "other", "--shard", "2/3", "--seed", 1, "--limit", 50)[0] == 0
    assert "different runs" in cli("merge", here, tmp_path / "other")[2]
    assert "counted from 1" in cli("collect", job_config, "--out", there, "--shard", "0/3")[2]
    assert cli("run", job_config, "--out", there, "--shard", "2/3")[0] == 0
    assert cli("merge", here, there, there)[0] == 0
    monkeypatch.setattr(TorchEngine, "respond", lambda *_: pytest.fail("Merged work was done again."))
    assert [cli(command, here)[0] for command in ("probe", "steer")] == [0, 0]
    assert Run(here).results() == finished.results()
