"""How often the steering test gives each verdict, through the real code, on the tests' planted models.

Each case is another model, with its own noise and its own incidental weights.
"""

import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import planted
from harness import arguments

from foreknow.metrics.intervals import clopper_pearson

WORLDS = {
    "knows, and decides by other things": {"wiring": "unused"},
    "the same, with items in groups of three": {"wiring": "unused", "group": 3},
    "acts at the last token": {"wiring": "causal"},
    "acts at the question's tokens alone": {"wiring": "question"},
    "the same, a third as strongly": {"wiring": "question", "weight": 0.5},
    "likes Yes more when it knows": {"wiring": "bias"},
    "ignores what the labels mean": {"wiring": "deaf"},
}


def case(world: dict, seed: int) -> tuple[str, bool]:
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        found = planted.steering_test(folder, seed=seed, **world)
    return found["verdict"], found["map"]["p"] <= 0.05


def main() -> None:
    args = arguments(__doc__, nulls=100, planted=20, first_seed=1000, workers=os.cpu_count())
    with ProcessPoolExecutor(args.workers) as pool:
        for name, world in WORLDS.items():
            count = args.nulls if world["wiring"] == "unused" else args.planted
            seeds = range(args.first_seed, args.first_seed + count)
            verdicts, on_the_map = zip(*pool.map(partial(case, world), seeds), strict=True)
            print(f"{name}: the map passes in {sum(on_the_map)} of {count}")
            for verdict, times in Counter(verdicts).most_common():
                low, high = clopper_pearson(times, count)
                print(f"  {verdict:<28}{times:>4}  {times / count:.1%} [{low:.1%}, {high:.1%}]", flush=True)


if __name__ == "__main__":
    main()
