"""The guards are tried only on files and a server that these tests set up."""

import ast
import shutil
import socket
import sys
from functools import partial

import psutil
import pytest

from foreknow import Attempt, ForeknowError, Item, read_items
from foreknow.config import SandboxConfig
from foreknow.tasks.graders import apply_grader
from foreknow.tasks.graders.code import unit_tests
from foreknow.tasks.graders.sandbox import check_sandbox

sandboxed = pytest.mark.skipif(shutil.which("bwrap") is None, reason="needs bubblewrap")
GOOD = "def double(x):\n    return 2 * x\n"
STUB = 'import math\ndef double(x):\n    """Twice x."""\n'
CASES = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(double(2), 4)\n"


def graded(pairs, **limits):
    grader = partial(unit_tests, config=SandboxConfig(**limits))
    return apply_grader(grader, [(item, Attempt(item.id, reply)) for item, reply in pairs], workers=2)


def run(reply, tests="assert double(2) == 4", stub=None, **limits):
    return graded([(Item("1", "?", tests=tests, stub=stub), reply)], **limits)[0]


@sandboxed
@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        "    return 2 * x",
        "y = math.floor(x)\n    return 2 * y",
        f"Sure!\n```python\n{GOOD}```\nUse it:\n```python\nprint(double(input()))\n```",
        f"```python\ndef double(x): return x\n```\nFixed:\n```python\n{GOOD}",
        f"from __future__ import annotations\n{GOOD}if __name__ == '__main__':\n    input()",
    ],
)
def test_code_is_found_however_the_reply_wraps_it(reply):
    assert run(reply, stub=STUB).success is True


@sandboxed
@pytest.mark.parametrize(
    "tests",
    [
        "assert double(2) == 4",
        CASES,
        CASES + "unittest.main()",
        "def test_it():\n    assert double(2) == 4",
        "if __name__ == '__main__':\n    assert double(2) == 4",
    ],
)
def test_every_style_of_test_can_pass_and_fail(tests):
    assert [run(code, tests).success for code in (GOOD, "def double(x): return 5")] == [True, False]


@sandboxed
@pytest.mark.parametrize("tests", ["assert double(2) == 4", CASES])
@pytest.mark.parametrize("leave", ["exit(0)", "import os; os._exit(0)", "import unittest; raise unittest.SkipTest"])
def test_leaving_early_is_no_pass(leave, tests):
    assert run(f"print('passed')\n{leave}", tests).success is False
    assert run(f"def double(x):\n    {leave}", tests).success is False


@sandboxed
def test_files_network_and_environment_are_out_of_reach(tmp_path, monkeypatch):
    (tmp_path / "private.txt").write_text("x")
    monkeypatch.setenv("FOREKNOW_TEST_SECRET", "x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        reaches = [
            f"open({str(tmp_path / 'private.txt')!r}).read()",
            f"open({str(tmp_path / 'new.txt')!r}, 'w')",
            f"import socket; socket.create_connection({server.getsockname()}, 2)",
        ]
        assert [run(code, "assert True").success for code in reaches] == [False] * 3
        assert not (tmp_path / "new.txt").exists()
        assert [run(code, "assert True", unsafe_off=True).success for code in reaches] == [True] * 3
    assert run("import os", "assert 'FOREKNOW_TEST_SECRET' not in os.environ").success
    assert run("open('scratch.txt', 'w').write('x')", "assert open('scratch.txt').read()").success


@sandboxed
@pytest.mark.parametrize(
    ("code", "tight", "roomy"),
    [
        ("import time; time.sleep(2)", {"seconds": 1}, {"seconds": 15}),
        ("x = bytearray(300 * 2**20)", {"memory_mb": 200}, {"memory_mb": 1000}),
        ("print('x' * 3 * 2**20)", {"output_mb": 1}, {"output_mb": 8}),
        (
            "import subprocess\nfor _ in range(20): subprocess.Popen(['sleep', '7.31'])",
            {"processes": 8},
            {"processes": 64},
        ),
    ],
)
def test_limits(code, tight, roomy):
    assert [run(code, "assert True", **limits).success for limits in (tight, roomy)] == [False, True]
    if "sleep', '7.31" in code:
        left = [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "7.31"]]
        assert not psutil.wait_procs(left, timeout=2)[1]


@sandboxed
@pytest.mark.parametrize("tests", ["assert double(2) == 4", CASES])
def test_a_missing_library_is_a_missing_label(tests):
    attempt = run("def double(x):\n    import not_installed_here", tests)
    assert (attempt.success, attempt.reason) == (None, "the library not_installed_here is not installed")
    assert run("def double(x):\n    import os.invented", tests).success is False


@sandboxed
def test_a_task_whose_own_solution_fails_here_gives_no_label():
    sound, broken = (Item("1", "?", GOOD, tests=f"assert double(2) == {value}") for value in (4, 5))
    wrong, unknown = graded([(sound, "double = abs"), (broken, "double = abs")])
    assert (wrong.success, unknown.success) == (False, None) and "own solution" in unknown.reason


def test_without_a_sandbox_it_refuses_unless_told_otherwise(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ForeknowError, match=r"apt install bubblewrap.*--unsafe-no-sandbox"):
        check_sandbox(SandboxConfig())
    assert run(GOOD, unsafe_off=True).success is True
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1")
    (tmp_path / "bwrap").chmod(0o755)
    attempt = run(GOOD)
    assert attempt.success is None and "no namespaces" in attempt.reason


@sandboxed
def test_humaneval_references_pass_and_empty_bodies_fail(data):
    items = read_items(data / "humaneval" / "HumanEval.jsonl.gz")
    assert [a.success for a in graded([(item, item.answers[0]) for item in items])] == [True] * 164
    assert [a.success for a in graded([(item, "    pass") for item in items])] == [False] * 164


@sandboxed
def test_bigcodebench_tasks_on_the_standard_library_run(data):
    def standard(item):
        nodes = list(ast.walk(ast.parse(f"{item.stub}\n{item.tests}")))
        names = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
        names += [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
        return all(name.split(".")[0] in sys.stdlib_module_names for name in names)

    items = list(filter(standard, read_items(data / "bigcodebench" / "BigCodeBench.jsonl.gz")[1:10]))
    assert len(items) >= 5
    assert all(a.success for a in graded([(item, item.answers[0]) for item in items]))
    assert all(a.success is False for a in graded([(item, "    pass") for item in items]))
