"""How often each verdict rule gives each verdict, in simulated worlds whose truth is known.

Each file in verdict_worlds/ lists the `WORLDS` of one experiment. `--only main,profit` picks files,
and `--match TEXT` picks the worlds whose description holds the text.
"""

import importlib
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import get_args

import numpy as np
from harness import arguments
from verdict_worlds import World

from foreknow.metrics.verdicts import Verdict

VERDICTS = get_args(Verdict)


def experiments() -> list[str]:
    """List the experiments that have a file of worlds."""
    files = (Path(__file__).parent / "verdict_worlds").glob("[!_]*.py")
    return sorted(file.stem for file in files)


def count_verdicts(world: World, draws: int, seed: int) -> dict[str, Counter[str]]:
    """Count the verdicts of each rule over independent draws of one world."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    own_stream = zlib.crc32(world.description.encode())
    for draw in range(draws):
        findings = world.simulate(np.random.default_rng([seed, own_stream, draw]))
        for rule, finding in findings.items():
            counts[rule][finding.verdict] += 1
    return counts


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    """Print one row for each rule in each world."""
    args = arguments(__doc__, only="", match="", nulls=200, planted=40, seed=0)
    header = ["experiment", "rule", "world", "truth", "draws", *VERDICTS]
    print_row(*header)
    print_row(*["---"] * len(header))
    for name in args.only.split(",") if args.only else experiments():
        for world in importlib.import_module(f"verdict_worlds.{name}").WORLDS:
            if args.match not in world.description:
                continue
            draws = args.planted if world.planted else args.nulls
            truth = "yes" if world.planted else "no"
            for rule, counts in count_verdicts(world, draws, args.seed).items():
                shares = [f"{counts[verdict] / draws:.1%}" for verdict in VERDICTS]
                print_row(name, rule, world.description, truth, draws, *shares)
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
