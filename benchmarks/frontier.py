"""`foreknow frontier` on a large table, and each estimate's error on simulated models with a known oracle."""

import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
from pyarrow import csv

from foreknow.metrics.frontier.summary import frontier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import worlds


def scale(args):
    rng, shape = np.random.default_rng(0), (args.items, args.models, args.samples)
    success = rng.random(shape) < worlds.rates("graphical", *shape[:2], rng)[..., None]
    item, model, sample = np.indices(shape).reshape(3, -1)
    names = np.array([f"model-{n}" for n in range(args.models)])
    table = {"item": item, "model": names[model], "sample": sample, "success": success.ravel().astype(int)}
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.table(table | {"cost": (1 + model) * rng.lognormal(-6, 0.3, len(item))}), f"{folder}/t.csv")
        reading = harness.in_fresh_process("-c", f"import csv; sum(1 for _ in csv.DictReader(open('{folder}/t.csv')))")[
            0
        ]
        seconds, peak = harness.in_fresh_process("-m", "foreknow", "frontier", f"{folder}/t.csv", "--json")
    print(
        f"{len(item):,} rows: {seconds:.1f} s and {peak / 1e9:.2f} GB, {seconds / reading:.1f} times "
        "csv.DictReader alone"
    )


def error(args):
    estimates = ("naive", "corrected", "extrapolated", "graphical", "cross_fit")
    print(f"{'mean absolute error':22}" + "".join(f"{name:14}" for name in estimates) + "worst corrected / naive")
    for kind in worlds.KINDS:
        errors = []
        for seed in range(100, 100 + args.worlds):
            rng = np.random.default_rng(seed)
            true, n = worlds.rates(kind, 500, 6, rng), np.full((500, 6), args.samples)
            found = frontier(rng.binomial(n, true), n, None, list("abcdef"))["oracle"]
            errors.append([abs(found[name] - true.max(axis=1).mean()) for name in estimates])
        means = "".join(f"{value:<14.4f}" for value in np.mean(errors, axis=0))
        print(f"{kind:22}{means}{max(row[1] / row[0] for row in errors):.2f}", flush=True)


def coverage(args):
    """Count how often the intervals hold the oracle and the error reduction of 100,000 items of the same world."""
    print(f"{'share covered':22}{'oracle':14}error reduction")
    for kind in worlds.KINDS:
        covered = []
        for seed in range(300, 300 + args.worlds):
            rng = np.random.default_rng(seed)
            true, n = worlds.rates(kind, 100_000, 4, rng), np.full((200, 4), args.samples)
            oracle = true.max(axis=1).mean()
            reduction = 1 - (1 - oracle) / (1 - true.mean(axis=0).max())
            found = frontier(rng.binomial(n, true[rng.permutation(len(true))[:200]]), n, None, list("abcd"))
            bounds = [found[figure]["corrected_ci"] for figure in ("oracle", "error_reduction")]
            covered.append(
                [low <= value <= high for value, (low, high) in zip((oracle, reduction), bounds, strict=True)]
            )
        print(f"{kind:22}" + "".join(f"{share:<14.0%}" for share in np.mean(covered, axis=0)), flush=True)


if __name__ == "__main__":
    arguments = harness.arguments(__doc__, what="scale", items=10_000, models=20, samples=10, worlds=5)
    {"scale": scale, "error": error, "coverage": coverage}[arguments.what](arguments)
