import pytest

from foreknow.store.writer import writing


@pytest.mark.parametrize("part", [0, -1])
def test_damaged_and_newer_runs_get_a_message(copied, cli, part):
    copied.parts.file("attempt", copied.stage("attempt")[part].key, ".h5").write_bytes(b"cut")
    assert "damaged" in cli("probe", copied.path)[2]
    with writing(copied) as writer:
        writer.update(format_version=99)
    assert "newer foreknow" in cli("status", copied.path)[2]
