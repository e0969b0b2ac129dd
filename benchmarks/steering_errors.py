"""How often `steering_test` gives each verdict, on linear models whose true effects are known.

Each case is another model, with its own noise and weights. The worlds are those of tests/linear_worlds.py.
"""

import os
import sys
import time
from collections import Counter
from contextlib import redirect_stderr
from itertools import count, product
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import linear_worlds as worlds
from harness import arguments

SIZES = (100, 300, 1000, 5000)
DIMENSIONS = (10, 50, 200)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    args = arguments(__doc__, repeats=5, first_seed=100_000, margin=0.1)
    seeds, covered = count(args.first_seed), Counter()
    cases = len(DIMENSIONS) * args.repeats
    first, *later = (f"{size:,}" for size in SIZES)
    print_row(
        "the model", f"`specific effect` at {first} items", *later, f"its other verdicts, of {cases * len(SIZES)}"
    )
    print("|---" * (len(SIZES) + 2) + "|")
    for name, world in (worlds.NULLS | worlds.INCIDENTAL | worlds.TRUTHS).items():
        found, others = Counter(), Counter()
        for size, dimension, _ in product(SIZES, DIMENSIONS, range(args.repeats)):
            seed = next(seeds)
            model = worlds.LinearModel(world, size, dimension, seed)
            with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
                test = model.test(margin=args.margin, seed=seed)
            if test.verdict == "specific effect":
                found[size] += 1
            else:
                others[test.verdict] += 1
            if test.result.map:
                covered[worlds.covers_the_truth(model, test)] += 1
        rest = ", ".join(f"`{verdict}` {times}" for verdict, times in others.most_common())
        print_row(name, *(found[size] for size in SIZES), rest)
    print(f"All of a map's intervals held their true values in {covered[True]} of {covered.total()} maps.")
    print(f"{cases} cases at each size, in {time.process_time():.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
