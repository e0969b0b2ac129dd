"""Runs inside the sandbox: sets the limits, runs an answer and its tests or a shell command, and reports once.

It is passed to the interpreter as text, so it imports nothing from foreknow.
"""

import contextlib
import importlib.util
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import traceback
import types
import unittest
from pathlib import Path
from typing import Any

MAX_FILES_BYTES = 2**20


def confine(job: dict[str, Any]) -> None:
    """Switch to the job's user, if it names one, and set its limits on resources."""
    if job["uid"]:
        # The kernel does not count root's processes.
        os.setgroups([])
        os.setgid(job["uid"])
        os.setuid(job["uid"])
    for name, limit in job["limits"].items():
        with contextlib.nullcontext() if job["sandboxed"] else contextlib.suppress(ValueError, OSError):
            hard = resource.getrlimit(getattr(resource, name))[1]
            limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
            resource.setrlimit(getattr(resource, name), (limit, limit))


def run_tests(job: dict[str, Any]) -> str:
    """Run an answer and its tests. Return what went wrong, or an empty string."""
    module = sys.modules["__test__"] = types.ModuleType("__test__")
    names = vars(module)
    for source in job["sources"]:
        exec(compile(source, "answer.py", "exec"), names)
    before = dict(names)
    unittest.main = lambda *_args, **_options: None  # type: ignore[assignment, misc]
    if "TestCase" not in job["tests"]:
        names["__name__"] = "__main__"  # Asserts under a main guard must run too.
    exec(compile(job["tests"], "tests.py", "exec"), names)
    suite = unittest.TestSuite()
    for name, value in list(names.items()):
        if before.get(name) is value:
            continue
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            suite.addTests(unittest.defaultTestLoader.loadTestsFromTestCase(value))
        elif name.startswith("test") and isinstance(value, types.FunctionType) and not value.__code__.co_argcount:
            suite.addTest(unittest.FunctionTestCase(value))
    result = unittest.TestResult()
    suite.run(result)
    # Only the tests may skip a test; an answer that raises SkipTest has not passed.
    skipped = [reason or "skipped" for _, reason in result.skipped if "skip" not in job["tests"]]
    return "\n".join([text for _, text in result.errors + result.failures] + skipped)


def verdict(problem: str) -> str:
    """Return `passed`, `failed`, or `missing NAME` if the tests failed for want of a module that is not installed."""
    for name in re.findall(r"ModuleNotFoundError: No module named '(\w+)'", problem):
        if importlib.util.find_spec(name) is None:
            return f"missing {name}"
    return "failed" if problem else "passed"


def run_command(job: dict[str, Any]) -> str:
    """Write the job's files, run its shell command, and return the output and the files afterwards as JSON."""
    for name, text in job["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode(errors="replace"))
    with tempfile.TemporaryFile() as output:
        script = job["command"].replace("\0", "").encode(errors="replace")
        code = subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode
        output.seek(0)
        text = output.read(2**16).decode(errors="replace").rstrip() + f"\n[exit code {code}]" * bool(code)
    files, room = {}, MAX_FILES_BYTES
    # The files that were there come first, so that a large new one cannot crowd them out.
    for path in sorted(Path().rglob("*"), key=lambda path: (str(path) not in job["files"], path)):
        with contextlib.suppress(OSError, UnicodeError):
            if path.is_file() and not path.is_symlink() and (size := path.stat().st_size + 256) <= room:
                files[str(path).encode().decode()] = path.read_bytes().decode()
                room -= size
    return json.dumps({"output": text.strip(), "files": files})


def main() -> None:
    """Read a job from standard input, confine this process, do the job and write one report to its channel."""
    job = json.load(sys.stdin)
    channel, token, write, leave = job["channel"], job.pop("token"), os.write, os._exit
    confine(job)
    write(channel, f"{token} started\n".encode())
    if "command" in job:
        report = run_command(job)
    else:
        try:
            report = verdict(run_tests(job))
        except BaseException:  # SystemExit too: leaving early is not passing.
            report = verdict(traceback.format_exc())
    write(channel, f"\n{token} {report}\n".encode())
    leave(0)


if __name__ == "__main__":
    main()
