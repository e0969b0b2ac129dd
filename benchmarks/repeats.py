"""How much the probe's AUROC on one run varies with the dealing of the folds, by the number of repeats."""

import time

import numpy as np
from harness import arguments

from foreknow import Run
from foreknow.config import ProbeConfig
from foreknow.forecasts.grading import graded_attempts
from foreknow.metrics import auroc
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import make_folds

if __name__ == "__main__":
    args = arguments(__doc__, run="runs/first", dealings=24, seed=1)
    run, config, rng = Run(args.run), ProbeConfig(), np.random.default_rng(args.seed)
    graded = graded_attempts(run)
    folds = make_folds(graded.y, graded.groups, config.folds, args.seed, graded.topics, args.dealings)
    start = time.process_time()
    by_repeat = sweep_on(run.residuals().take(graded.rows), folds, config).cross_fit.by_repeat
    print(f"{(time.process_time() - start) / len(by_repeat):.1f} CPU seconds for each repeat")
    for repeats in (1, 2, 4, 5, 6, 8, 10):
        # Two sets of dealings with none in common are independent, so their difference gives the spread.
        pairs = []
        for _ in range(500):
            drawn = rng.permutation(by_repeat)[: 2 * repeats].reshape(2, repeats, -1)
            pairs.append([auroc(graded.y, scores) for scores in drawn.mean(axis=1)])
        spread = np.sqrt(np.mean(np.diff(pairs) ** 2) / 2)
        print(f"{repeats:2} repeats: mean AUROC {np.mean(pairs):.3f}, SD between dealings {spread:.4f}")
