import os
import shutil
from pathlib import Path

import pytest
from sparing_figures import real_figures, sparing_figures  # noqa: F401

# The models here are tiny, and test processes run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """`fsync` guards against a power cut, which no test makes, and a run calls it for every file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session")
def data():
    """Public data sets, which are not part of the repository."""
    folder = Path(os.environ.get("FOREKNOW_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set FOREKNOW_TEST_DATA to the folder of public data sets")
    return folder


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    import tiny

    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def job_config(tmp_path_factory, tiny_folder):
    import main_job

    return main_job.write_config(tmp_path_factory.mktemp("task"), tiny_folder)


@pytest.fixture(scope="session")
def finished(job_config, tmp_path_factory):
    """A whole run of `job_config`, which tests share and must not change."""
    import foreknow

    return foreknow.run(job_config, out=tmp_path_factory.mktemp("finished"))


@pytest.fixture
def copied(finished, tmp_path):
    """A copy of `finished`, to change."""
    from foreknow import Run

    return Run(shutil.copytree(finished.path, tmp_path / "copy"))


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit code, stdout and stderr."""
    from foreknow.cli import main

    def call(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return call
