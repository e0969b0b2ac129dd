"""How often the interval of a mean over seeds holds the truth, with real cross-validated probes.

    python benchmarks/pooled_coverage.py --trials 200

Each trial draws a new task, from which each seed samples its items. The truth is the mean over all the trials. The
column "t over seeds" is the interval that treats the seeds as independent.
"""

import argparse

import numpy as np

from foreknow import Estimate, probes
from foreknow.metrics.over_seeds import mean_over_seeds, seed_auroc

ITEMS, SEEDS, WIDTH = 150, 3, 8
WORLDS = {
    "no signal, the same items": (0.0, ITEMS),
    "signal, the same items": (1.2, ITEMS),
    "signal, half of the task each": (1.2, 2 * ITEMS),
}
"""The distance between the classes, and the size of the task."""


def trial(rng: np.random.Generator, gap: float, size: int) -> dict[str, tuple[Estimate, Estimate]]:
    """Give each figure's pooled estimate, and the one that treats the seeds as independent."""
    y, topics = rng.random(size) < 0.4, rng.integers(4, size=size)
    x = rng.normal(size=(size, 1, WIDTH))
    x[:, 0, 0] += gap * y
    rival = 0.7 * x[:, 0, 0] + 0.7 * rng.normal(size=size)
    by_figure: dict[str, list] = {"probe": [], "probe within topics": [], "probe minus a rival": []}
    for _ in range(SEEDS):
        rows = rng.choice(size, ITEMS, replace=False)
        sweep = probes.sweep(x[rows], y[rows], seed=int(rng.integers(2**31)), c_values=[0.1], scalings=["global"])
        arguments = y[rows], sweep.cross_fit.out_of_fold, rows
        inflation = sweep.cross_fit.variance_inflation
        by_figure["probe"].append(seed_auroc(*arguments, inflation=inflation))
        by_figure["probe within topics"].append(seed_auroc(*arguments, topics=topics[rows], inflation=inflation))
        by_figure["probe minus a rival"].append(seed_auroc(*arguments, minus=rival[rows], inflation=inflation))
    return {
        name: (mean_over_seeds(figures), Estimate.mean([figure.value for figure in figures]))
        for name, figures in by_figure.items()
    }


def main() -> None:
    """Print the coverage in each world, as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| world | figure | pooled | t over seeds |\n|---|---|---|---|")
    for number, (world, shape) in enumerate(WORLDS.items()):
        rng = np.random.default_rng([args.seed, number])
        trials = [trial(rng, *shape) for _ in range(args.trials)]
        for name in trials[0]:
            truth = float(np.mean([own[name][0].value for own in trials]))
            pooled, naive = (np.mean([own[name][way].sign(truth) == 0 for own in trials]) for way in (0, 1))
            print(f"| {world} | {name} | {pooled:.1%} | {naive:.1%} |", flush=True)


if __name__ == "__main__":
    main()
