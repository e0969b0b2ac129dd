"""Simulated models whose true success rates, and so whose oracle, are known."""

import numpy as np
from scipy.special import expit


def rates(kind, items, models, rng):
    if kind == "graphical":
        return (1 - rng.beta(1, 3, (items, 1))) * rng.beta(3, 2, (5, models))[rng.integers(5, size=items)]
    if kind == "independent":
        return rng.beta(2, 2, (items, models))
    if kind == "identical":
        return np.tile(rng.beta(2, 2, (items, 1)), models)
    ability = rng.normal(0, 0.5, models) + rng.normal(0, 1.5, (items, 1))
    return expit(ability + rng.normal(0, {"logistic": 0.7, "ranked": 0}[kind], (items, models)))


KINDS = ("graphical", "independent", "identical", "logistic", "ranked")
