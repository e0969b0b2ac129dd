"""Rules of the package that import-linter cannot hold."""

import ast
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import foreknow

PACKAGE = Path(foreknow.__file__).parent
NAMED_TUPLE = {"_replace", "_asdict", "_fields"}
NEW_EXPERIMENT = """
from foreknow import metrics
from foreknow.runner import Experiment


class Counting(Experiment):
    class Result(metrics.Result):
        layers: int

    def measure(self, study):
        return self.Result(layers=study.model.capture(["One"]).shape[1])
"""


def private_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names if alias.name.startswith("_"))
        is_others = isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "super()")
        if is_others and node.attr.startswith("_") and not node.attr.endswith("__") and node.attr not in NAMED_TUPLE:
            yield node.attr


def test_no_experiment_uses_a_private_name():
    assert list(private_names("from a import _b\nmodel._chat, self._own")) == ["_b", "_chat"]
    files = [*PACKAGE.glob("experiments/**/*.py"), *PACKAGE.glob("forecasts/*.py")]
    found = [(file.name, name) for file in files for name in private_names(file.read_text(encoding="utf-8"))]
    assert files and not found


@pytest.mark.parametrize("name", foreknow.__all__)
def test_a_public_name_has_a_docstring(name):
    assert vars(public)["__doc__"] if inspect.isclass(public := getattr(foreknow, name)) else public.__doc__


def test_a_new_experiment_is_one_module_and_one_preset(tmp_path, tiny_folder):
    copy = shutil.copytree(PACKAGE, tmp_path / "foreknow")
    (copy / "experiments" / "counting.py").write_text(NEW_EXPERIMENT)
    (copy / "configs" / "count.yaml").write_text("# Counts the layers.\nexperiment: counting\nlimit: 2\n")

    def printed(*arguments):
        command = [sys.executable, "-m", "foreknow", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    assert "Counts the layers." in printed("--help")
    assert "layers" in printed("run", "count", "--model", tiny_folder, "--out", "out")
    assert foreknow.Run(tmp_path / "out").results()["counting"]["layers"] == 3
