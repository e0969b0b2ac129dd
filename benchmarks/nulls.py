"""How often intervals cover and tests reject, on simulated data whose truth is known."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from harness import arguments
from synthetic import activations

from foreknow import Forecast
from foreknow.config import ProbeConfig
from foreknow.forecasts.fitting import as_forecast
from foreknow.metrics import auroc, score_forecasts
from foreknow.metrics.intervals import clopper_pearson
from foreknow.probes.kinds import fit_kind
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import Folds, make_folds, stack


def covers(bounds: Sequence[float], truth: float) -> bool:
    return bounds[0] <= truth <= bounds[1]


def with_a_signal(folds: Folds, config: ProbeConfig, seed: int) -> bool:
    """Say whether the interval covers the AUROC that the saved probe has on 4,000 new items."""
    new_y = np.arange(4000) < 1400
    x = activations(1.5 * np.r_[folds.y, new_y], 2, 48, seed)
    sweep = sweep_on(x[: len(folds.y)], folds, config)
    truth = auroc(new_y, sweep.probe.decision_function(x[len(folds.y) :, sweep.best_layer]))
    scored = score_forecasts(folds.y, [as_forecast("probe", "before", sweep.cross_fit)])
    return covers(scored["forecasts"]["probe"]["auroc_ci"], truth)


def forecasts(seed: int, items: int) -> dict[str, bool]:
    rng, config = np.random.default_rng(seed), ProbeConfig()
    y, topics = rng.random(items) < 0.35, rng.integers(4, size=items)
    folds = make_folds(y, None, 5, seed, repeats=config.repeats)
    probe = sweep_on(activations(np.zeros(items), 2, 48, seed), folds, config).cross_fit
    plain = [Forecast(name, None, rng.normal(size=items)) for name in ("a", "b")]
    trained = [as_forecast("probe", "before", probe), Forecast("uncorrected", None, probe.out_of_fold)]
    scored = score_forecasts(y, [*trained, *plain], topics=topics, reference="a")
    own, tests = scored["forecasts"], {c["b"]: c["p"] for c in scored["comparisons"]}
    control = fit_kind(rng.normal(size=(items, 3)) + 0.6 * y[:, None], folds, "logistic", config)
    added = score_forecasts(
        y, [as_forecast(n, "before", stack(f)) for n, f in (("with", [control, probe]), ("without", [control]))]
    )
    groups = np.repeat(np.arange(items // 2), 4)
    alike = [(rng.normal(size=items // 2)[groups] + 0.5 * rng.normal(size=len(groups))) for _ in range(3)]
    grouped = score_forecasts(
        alike[0] > 0.4, [Forecast(n, None, s) for n, s in zip("ab", alike[1:], strict=True)], groups=groups
    )
    return {
        "covers: probe AUROC with a signal": with_a_signal(folds, config, seed),
        "covers: AUROC, DeLong": covers(own["a"]["auroc_ci"], 0.5),
        "covers: AUROC within topic": covers(own["a"]["auroc_within_topic_ci"], 0.5),
        "covers: AUROC, grouped rows": covers(grouped["forecasts"]["a"]["auroc_ci"], 0.5),
        "covers: probe AUROC, plain DeLong": covers(own["uncorrected"]["auroc_ci"], 0.5),
        "covers: probe AUROC, as reported": covers(own["probe"]["auroc_ci"], 0.5),
        "covers: probe AUROC within topic": covers(own["probe"]["auroc_within_topic_ci"], 0.5),
        "rejects: the probe is above chance": own["probe"]["auroc_ci"][0] > 0.5,
        "rejects: paired test": tests["b"] < 0.05,
        "rejects: paired test, grouped rows": grouped["comparisons"][0]["p"] < 0.05,
        "rejects: paired test with the probe": tests["probe"] < 0.05,
        "rejects: the probe adds to a control": (added["comparisons"][0]["difference_ci"] or [0])[0] > 0,
    }


if __name__ == "__main__":
    args = arguments(__doc__, sets=200, items=200, seed=0)
    events = defaultdict(list)
    for number in range(args.seed, args.seed + args.sets):
        for name, happened in forecasts(number, args.items).items():
            events[name].append(happened)
    for name, happened in sorted(events.items()):
        low, high = clopper_pearson(sum(happened), len(happened))
        print(f"{name:42}{np.mean(happened):6.1%}  [{low:.1%}, {high:.1%}]")
