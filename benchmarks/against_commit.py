"""foreknow's own times at a commit and in the working tree, each by its own version of the speed benchmarks.

Both sides set a benchmark up, each in a process of its own, and stop where it would time foreknow. They are then
timed in turn (ABBA), so that a drift in the machine's speed falls on both. Rivals are neither loaded nor timed.
"""

import argparse
import compileall
import importlib
import math
import multiprocessing
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import Mock

TREE = Path(__file__).resolve().parents[1]
FEWEST_ROUNDS, MOST_ROUNDS = 2, 10
RIVALS = ("nnsight", "lmprobe.extraction", "transformer_lens.model_bridge", "probekit.fitters.batch.logistic")
RIVALS_SET_UP = ("peers", "with_scikit_learn")
"""Functions that a benchmark calls before its race, to load a rival or warm it up."""


class Case(NamedTuple):
    script: str
    flags: str
    command: str | None = None
    """A part of the command to time in a fresh process. Without one, the first contender of the race is timed."""


CASES = {
    "capture-few-shot": Case("capture", "--model MODEL --items 36"),
    "capture-mixed": Case("capture", "--model MODEL --items 16 --prompts mixed"),
    "answers": Case("answers", "--model MODEL --items 32"),
    "steering": Case("steering", "--model MODEL"),
    "sequences": Case("sequences", "--model MODEL --sequences 2"),
    "sweep": Case("sweep", "--layers 8"),
    "frontier": Case("frontier", "", "foreknow frontier"),
    "scale-collect": Case("scale", "--what collect --items 8", "80.jsonl"),
    "scale-sweep": Case("scale", "--what sweep --items 600", "probes.sweep"),
    "start-help": Case("scale", "--what startup", "foreknow --help"),
    "start-status": Case("scale", "--what startup", "foreknow status"),
    "start-frontier": Case("frontier", "--items 50 --models 3 --samples 1", "foreknow frontier"),
}


class Harness:
    """Stands in for a benchmark's harness, and does foreknow's work whenever the parent process asks."""

    def __init__(self, root: Path, case: Case, parent: Connection) -> None:
        self.root, self.case, self.parent = root, case, parent

    def race(self, contenders: dict[str, Callable], _repeats: int, distance: Callable, limit: float) -> None:
        self.serve(next(iter(contenders.values())), lambda ours, theirs: distance(ours, theirs) <= limit)

    def in_fresh_process(self, *command: str | Path) -> tuple[float, float]:
        words = list(map(str, command))
        if self.case.command in " ".join(words):
            self.serve(lambda: self.run_command(words), lambda *_: True)
        return math.nan, math.nan

    def run_command(self, words: list[str]) -> None:
        # With `-m` and `-c`, Python looks for foreknow in the current folder first.
        done = subprocess.run([sys.executable, *words], cwd=self.root, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        if "--out" in words:  # The next repeat would resume it.
            shutil.rmtree(words[words.index("--out") + 1])

    def serve(self, work: Callable[[], Any], agree: Callable[[Any, Any], bool]) -> None:
        """Time the work on demand, compare its output with the other side's, and end the benchmark."""
        self.parent.send("ready")
        while self.parent.recv() == "time":
            start = time.perf_counter()
            output = work()
            self.parent.send(time.perf_counter() - start)
        self.parent.send(output)
        self.parent.send(agree(output, self.parent.recv()))
        sys.exit()


def run_benchmark(root: Path, case: Case, model: str, parent: Connection) -> None:
    """In a new process, run the benchmark under `root` on the foreknow under `root`."""
    sys.path[:0] = [str(root / "benchmarks"), str(root)]
    sys.argv = [case.script, *(model if flag == "MODEL" else flag for flag in case.flags.split())]
    sys.modules.update({name: Mock() for name in RIVALS})
    harness, stand_in = importlib.import_module("harness"), Harness(root, case, parent)
    harness.race, harness.in_fresh_process = stand_in.race, stand_in.in_fresh_process
    harness.best_setting = lambda _name, _work, settings: settings[0]
    script = importlib.import_module(case.script)
    vars(script).update({name: lambda *_: {} for name in RIVALS_SET_UP})
    with redirect_stdout(None):
        if hasattr(script, "main"):
            script.main()
        else:
            runpy.run_module(case.script, run_name="__main__")


@contextmanager
def side(root: Path, case: Case, model: str) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=run_benchmark, args=(root, case, model, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    except BaseException:
        process.terminate()
        raise
    finally:
        process.join()


def ask(connection: Connection, message: Any) -> Any:
    connection.send(message)
    return connection.recv()


def alternate(old: Connection, new: Connection, budget: float) -> tuple[list[float], list[float], bool]:
    """Each side's seconds, and whether their outputs agree. Timing starts when both are set up."""
    old.recv()
    new.recv()
    before, after = [], []
    for rounds in range(1, MOST_ROUNDS + 1):
        for connection, seconds in ((old, before), (new, after), (new, after), (old, before)):
            seconds.append(ask(connection, "time"))
        if rounds >= FEWEST_ROUNDS and sum(before + after) >= budget:
            break
    old_output, new_output = ask(old, "output"), ask(new, "output")
    agreed = [ask(old, new_output), ask(new, old_output)]
    return before, after, all(agreed)


def summary(before: list[float], after: list[float]) -> str:
    """The ratio is the geometric mean over neighbouring pairs, with Student's interval."""
    from scipy.stats import t

    logs = [math.log(new / old) for old, new in zip(before, after, strict=True)]
    margin = t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    ratio, low, high = (math.exp(statistics.mean(logs) + shift) for shift in (0, -margin, margin))
    verdict = "slower" if low > 1 else "faster" if high < 1 else "within noise"
    old, new = (f"{statistics.median(own):.3f} ({min(own):.3f}-{max(own):.3f})" for own in (before, after))
    return f"{old:25}{new:25}{len(logs):<9}{f'{ratio:.2f} ({low:.2f}-{high:.2f})':22}{verdict}"


def compare(exported: Path, name: str, args: argparse.Namespace) -> bool:
    """Print one benchmark's row, and say whether it ran and gave the same output on both sides."""
    try:
        with side(exported, CASES[name], args.model) as old, side(TREE, CASES[name], args.model) as new:
            before, after, agreed = alternate(old, new, args.seconds)
    except (EOFError, ConnectionError):
        print(f"{name:18}failed", flush=True)
        return False
    print(f"{name:18}{summary(before, after)}{'' if agreed else ', but the outputs disagree'}", flush=True)
    return agreed


def export(commit: str, folder: str) -> None:
    archive = subprocess.run(["git", "archive", commit], cwd=TREE, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"Cannot export {commit}. Give a commit of this repository.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(CASES)}, or the start of some")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=25, help="to spend repeating each; default: %(default)s")
    args = parser.parse_intermixed_args()
    for start in args.names:
        if not any(name.startswith(start) for name in CASES):
            parser.error(f"no benchmark is called {start}. Choose from {', '.join(CASES)}")
    names = [name for name in CASES if name.startswith(tuple(args.names) or "")]
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        export(args.commit, folder)
        for root in (Path(folder), TREE):
            compileall.compile_dir(root / "foreknow", quiet=1)
        print(f"{os.cpu_count()} cores, {args.model}. Median seconds (range); a ratio above 1 is a slowdown.")
        print(f"{'':18}{args.commit[:24]:25}{'working tree':25}{'repeats':9}ratio (95% interval)", flush=True)
        passed = [compare(Path(folder), name, args) for name in names]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
