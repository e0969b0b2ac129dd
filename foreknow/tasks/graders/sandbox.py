"""Runs model-written code under bubblewrap, with no network and none of the user's files."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from foreknow.config import SandboxConfig
from foreknow.errors import ForeknowError, Undefined

HARNESS = (Path(__file__).parent / "harness.py").read_text(encoding="utf-8")
_SYSTEM = (
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/lib",
    "/bin",
    "/lib",
    "/lib64",
)
_SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime")
_SCRATCH_BYTES = 256 * 2**20
_ENVIRONMENT = {
    "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "Agg",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
}


def check_sandbox(config: SandboxConfig) -> None:
    """Refuse before any work if code cannot be run."""
    try:
        if not config.unsafe_off and shutil.which("bwrap") is None:
            raise Undefined("bwrap is not on the PATH")
        if not passes(["x = 1"], "assert x == 1", config):
            raise Undefined("a trivial program failed within the sandbox settings")
    except Undefined as error:
        raise ForeknowError(
            f"Model-written code needs a sandbox, and there is none: {error}. On Linux, install bubblewrap "
            "(`apt install bubblewrap`, or `conda install -c conda-forge bubblewrap`) and allow user "
            "namespaces. Inside a disposable container you can opt out with --unsafe-no-sandbox, which "
            "gives that code your files and your network."
        ) from None


def _bubblewrap(as_root: bool) -> list[str]:
    # Parts of each prefix, never all of it: a virtual environment can be the user's project folder.
    prefixes = {sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])}
    python = [f"{p}/{part}" for p in sorted(prefixes) for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    command = [shutil.which("bwrap") or "bwrap", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += [f"--unshare-{name}" for name in ("net", "pid", "ipc", "uts", "cgroup-try")]
    command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"] if as_root else ["--unshare-user"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        command += ["--perms", "1777", "--size", str(_SCRATCH_BYTES), "--tmpfs", folder]
    for path in dict.fromkeys([*_SYSTEM, *_SETTINGS, *python]):
        if os.path.exists(path):
            command += ["--perms", "0755", "--dir", os.path.dirname(path), "--ro-bind", path, path]
    command += ["--perms", "0777", "--dir", "/tmp/work", "--chdir", "/tmp/work"]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/"]


def passes(sources: Sequence[str], tests: str, config: SandboxConfig) -> bool:
    """Run some Python sources and then their tests in the sandbox, and tell whether the tests pass.

    Raises Undefined when the code is not to blame, as when a library is not installed.
    """
    reports = _run({"sources": list(sources), "tests": tests}, config)
    if reports and reports[-1].startswith("missing "):
        raise Undefined(f"the library {reports[-1].split()[1]} is not installed")
    return set(reports) == {"passed"}


def shell(command: str, files: Mapping[str, str], config: SandboxConfig) -> tuple[str, dict[str, str]]:
    """Run a shell command in a fresh copy of `files`, and return its output and the text files it leaves.

    No folder of the host is mounted, so a link that the command makes can lead nowhere.
    """
    reports = _run({"command": command, "files": dict(files)}, config)
    with contextlib.suppress(ValueError, IndexError, KeyError, TypeError):
        found = json.loads(reports[-1])
        return found["output"], found["files"]
    return "The command was stopped at a limit on time, memory or output, and its changes were undone.", dict(files)


def _run(job: dict[str, Any], config: SandboxConfig) -> list[str]:
    """Run a job in the harness, and return its reports. There are none if it hit a limit."""
    if os.name != "posix":
        raise Undefined("running code needs Linux or macOS")
    sandboxed, token = not config.unsafe_off, secrets.token_hex(16)
    as_root = sandboxed and os.geteuid() == 0
    limits = {
        "RLIMIT_AS": config.memory_mb * 2**20,
        "RLIMIT_FSIZE": config.output_mb * 2**20,
        "RLIMIT_CORE": 0,
    }
    job = job | {"token": token, "sandboxed": sandboxed}
    job |= {"limits": limits | ({"RLIMIT_NPROC": config.processes} if sandboxed else {})}
    # A user of its own, so that programs that run side by side do not share a process count.
    many_users = as_root and "4294967295" in Path("/proc/self/uid_map").read_text()
    job["uid"] = 2**30 + secrets.randbelow(2**20) if many_users else 65534 * as_root
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as channel,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        given.write(json.dumps(job | {"channel": channel.fileno()}).encode())
        given.seek(0)
        try:
            process = subprocess.Popen(
                [*(_bubblewrap(as_root) if sandboxed else []), sys.executable, "-s", "-B", "-c", HARNESS],
                stdin=given,
                stdout=output,
                stderr=output,
                pass_fds=[channel.fileno()],
                cwd=folder,
                env=_ENVIRONMENT | {"HOME": "/tmp/work" if sandboxed else folder},
                start_new_session=True,
            )
        except OSError as error:
            raise Undefined(f"the sandbox did not start ({error.strerror})") from error
        stopped_by_us = _supervise(process, config)
        channel.seek(0)
        reports = re.findall(rf"{token} (.*)", channel.read().decode(errors="replace"))
        if not reports:
            output.seek(0)
            detail = output.read(4096).decode(errors="replace").strip().splitlines() or ["no output"]
            raise Undefined(f"the sandbox did not start ({detail[-1]})")
    if sandboxed and len(reports) == 1 and process.returncode < 0 and not stopped_by_us:
        raise Undefined("the sandbox was killed from outside")
    return [] if stopped_by_us else reports[1:]


def _supervise(process: subprocess.Popen[bytes], config: SandboxConfig) -> bool:
    """Wait for a process, and return whether it had to be stopped at the limit on time or memory.

    The memory of all its child processes is counted together.
    """
    deadline = time.monotonic() + config.seconds
    try:
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.1)
                return False
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(process.pid).children(recursive=True)
                if sum(member.memory_info().rss for member in family) > config.memory_mb * 2**20:
                    break
        return True
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
