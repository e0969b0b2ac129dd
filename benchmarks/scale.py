"""Memory and time at scale, each measured in a fresh process: --what startup, collect or sweep."""

import json
import statistics
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from harness import arguments, in_fresh_process
from synthetic import activations

from foreknow import Item, Run
from foreknow.store.parts import Part
from foreknow.store.writer import writing

SWEEP = """
import sys, foreknow, foreknow.probes
run = foreknow.Run(sys.argv[1])
result = foreknow.probes.sweep(run.residuals(), [attempt.success for attempt in run.attempts()])
print(f"AUROC {result.auroc:.3f} at layer {result.best_layer}", file=sys.stderr)
assert result.auroc > 0.7, "the planted signal was not found"
"""


def stored_run(folder: Path, items: int, layers: int, width: int, size: int = 1024) -> Run:
    run, y = Run(folder), np.random.default_rng(0).random(items) < 0.35
    starts = range(0, items, size)
    parts = [Part(str(start), min(size, items - start), residuals=True) for start in starts]
    manifest = {"identity": {"model": "none", "task": "synthetic"}, "n_items": items, "moments": ["before"]}
    with writing(run, create=True) as writer:
        writer.begin(manifest | {"stages": {}}, [Item(str(i), "?") for i in range(items)])
        writer.list_stage("attempt", parts)
        for start, part in zip(starts, parts, strict=True):
            own = y[start : start + size]
            rows = [{"item_id": str(i), "sample": 0, "text": "", "success": bool(v)} for i, v in enumerate(own, start)]
            run.parts.write("attempt", part.key, rows, {"before": activations(own, layers, width, start)})
    return run


def startup(folder: Path, _: Namespace) -> None:
    stored_run(folder, 400, 1, 64, size=16)
    for name, command in {"--help": ["--help"], "status": ["status", folder]}.items():
        seconds = [in_fresh_process("-m", "foreknow", *command)[0] for _ in range(10)]
        print(f"{name}: {statistics.median(seconds):.2f} s ({min(seconds):.2f}-{max(seconds):.2f})")


def collect(folder: Path, args: Namespace) -> None:
    from workloads import model_source

    source, found = model_source(args.model), []
    for count in (1, args.items or 256, 10 * (args.items or 256)):
        task = folder / f"{count}.jsonl"
        sums = np.random.default_rng(0).integers(1000, 9999, (count, 2)).tolist()
        task.write_text(
            "".join(json.dumps({"question": f"What is {a} + {b}?", "answer": a + b}) + "\n" for a, b in sums)
        )
        found.append(
            in_fresh_process(
                "-m", "foreknow", "collect", "--model", source, "--task", task, "--out", folder / str(count)
            )
        )
        print(f"{count} items: {found[-1][0]:.1f} s, peak {found[-1][1] / 1e6:.0f} MB", flush=True)
    (start, _), (small, small_peak), (large, large_peak) = found
    print(
        f"Ten times the items: {(large - start) / (small - start):.1f}x the time after start-up, "
        f"{large_peak / small_peak:.2f}x the memory"
    )


def sweep(folder: Path, args: Namespace) -> None:
    items = args.items or 50_000
    stored_run(folder, items, 32, 1024)
    seconds, peak = in_fresh_process("-c", SWEEP, folder)
    print(f"{items} x 32 x 1024, {items * 32 * 4096 / 1e9:.1f} GB on disk: {seconds:.0f} s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    options = arguments(__doc__, what="startup", model="random-small", items=0)
    with tempfile.TemporaryDirectory() as scratch:
        {"startup": startup, "collect": collect, "sweep": sweep}[options.what](Path(scratch), options)
