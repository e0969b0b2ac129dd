import pytest

from foreknow import read_items


@pytest.fixture
def read(tmp_path):
    def call(content, name="task.csv", part="", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_items(f"{tmp_path / name}{part}", **options)

    return call
