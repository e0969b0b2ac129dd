import numpy as np

from foreknow.metrics.abstention import certify


def test_the_abstention_bound_holds_where_the_observed_error_would_not():
    rng, broken, naive = np.random.default_rng(0), 0, 0
    for _ in range(300):
        scores = rng.random(100)
        rows = certify(rng.random(100) < scores, scores, [0.2, 0.5, 0.8], 0.3)["thresholds"]
        broken += any((1 - row["threshold"]) / 2 > row["bound"] for row in rows)
        naive += any((1 - row["threshold"]) / 2 > row["error"] for row in rows)
    assert broken <= 15 and naive > 150
