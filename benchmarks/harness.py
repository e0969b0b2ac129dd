"""Times contenders in turn within one run, and prints ratios, spread and peak memory."""

import argparse
import contextlib
import ctypes
import gc
import platform
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil


@dataclass
class Record:
    seconds: list[float] = field(default_factory=list)
    peak: float = 0
    output: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def arguments(description: str | None, **defaults: Any) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    for name, value in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(value), default=value, help=f"default: {value}")
    args = parser.parse_args()
    info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    cpu = next((line.partition(":")[2].strip() for line in info if "model name" in line), platform.processor())
    print(f"{cpu}, {psutil.cpu_count()} cores; {vars(args)}", flush=True)
    return args


def _cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _resident(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def measure(work: Callable[[], Any], record: Record) -> Record:
    """Peak memory is what the work adds to the process and its children, or to the card if one is in use."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    family, done = [psutil.Process(), *psutil.Process().children(recursive=True)], threading.Event()
    levels = [_resident(family)]

    def watch() -> None:
        while not done.wait(0.1):
            levels.append(_resident(family))

    if cuda := _cuda():
        cuda.synchronize()
        cuda.reset_peak_memory_stats()
        held = cuda.memory_allocated()
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    record.output = work()
    if cuda:
        cuda.synchronize()
    record.seconds.append(time.perf_counter() - start)
    done.set()
    record.peak = max(record.peak, cuda.max_memory_allocated() - held if cuda else max(levels) - levels[0])
    return record


def best_setting(name: str, work: Callable[[Any], Any], settings: Sequence[Any]) -> Any:
    """A pilot on part of the work, so that a peer runs at its best."""
    seconds = {setting: measure(lambda setting=setting: work(setting), Record()).median for setting in settings}
    print(f"pilot for {name}: " + ", ".join(f"{setting}: {s:.1f} s" for setting, s in seconds.items()), flush=True)
    return min(settings, key=seconds.__getitem__)


def race(
    contenders: Mapping[str, Callable[[], Any]], repeats: int, distance: Callable[[Any, Any], float], limit: float
) -> dict[str, Record]:
    """The first contender is foreknow. Exits with an error if another's output is beyond `limit` from it."""
    records = {name: Record() for name in contenders}
    for _ in range(repeats):
        for name, work in contenders.items():
            measure(work, records[name])
    ours = next(iter(records.values()))
    print(f"{'':34}{'seconds (range)':26}{'ratio (range)':24}{'peak MB':10}disagreement")
    distances = [distance(ours.output, record.output) for record in records.values()]
    for (name, record), apart in zip(records.items(), distances, strict=True):
        ratios = [theirs / mine for theirs, mine in zip(record.seconds, ours.seconds, strict=True)]
        seconds = f"{record.median:.2f} ({min(record.seconds):.2f}-{max(record.seconds):.2f})"
        ratio = f"{record.median / ours.median:.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"{name:34}{seconds:26}{ratio:24}{record.peak / 1e6:<10.0f}{apart:.1e}", flush=True)
    if not all(apart <= limit for apart in distances):
        sys.exit(f"The outputs disagree by more than {limit}.")
    return records


def in_fresh_process(*command: str | Path) -> tuple[float, float]:
    """The seconds and the peak resident bytes of a Python command."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        watched = [psutil.Process(process.pid)]
        while process.poll() is None:
            peak = max(peak, _resident(watched) if time.perf_counter() - start > 1 else 0)
            time.sleep(0.005 if peak == 0 else 0.1)
    if process.returncode:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - start, peak
