"""How often a probe for classes or a number says yes: on noise, and on a planted signal."""

from collections import Counter

import numpy as np
from harness import arguments

import foreknow

args = arguments(__doc__, sets=100, items=120, first_seed=1000)
probe = {"repeats": 1, "c_values": [0.01, 1], "scalings": ["standard"]}

for kind in ("numeric", "classes"):
    for signal, count in ((0.0, args.sets), (1.5, args.sets // 10)):
        verdicts: Counter[str] = Counter()
        for seed in range(args.first_seed, args.first_seed + count):
            rng = np.random.default_rng(seed)
            x = rng.normal(size=(args.items, 2, 16))
            number = signal * x[:, 1, 0] + rng.normal(size=args.items)
            labels = number if kind == "numeric" else np.digitize(number, np.quantile(number, [1 / 3, 2 / 3]))
            table = [{"y": value} for value in labels.tolist()]
            results = foreknow.probe_activations(x, table, "y", kind=kind, probe=probe)
            verdicts[results["labels"]["y"]["verdict"]] += 1
        print(f"{kind}, signal {signal}: {dict(verdicts)}", flush=True)
