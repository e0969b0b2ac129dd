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
    with monkeypatch.context() as patch:
        patch.setattr(TorchEngine, "respond", lambda *_: pytest.fail("Merged work was done again."))
        assert [cli(*command, here)[0] for command in (("collect", job_config, "--out"), ("probe",))] == [0, 0]
    assert cli("steer", here)[0] == 0
    assert Run(here).results() == finished.results()


def test_shards_merge_after_a_change_of_part_size(job_config, tmp_path, cli):
    for shard, size in (("1/2", 4), ("1/2", 8), ("2/2", 8)):
        options = ("--limit", 16, "--shard", shard, "--set", f"part_size={size}")
        assert cli("collect", job_config, "--out", tmp_path, *options)[0] == 0
    assert cli("merge", tmp_path)[0] == 0
