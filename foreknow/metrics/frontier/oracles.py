"""Estimates of the oracle that need no model of the data.

The oracle sends each item to the model that is best at it. Throughout, `x` counts successes and `n`
samples, by item and model. A cell is one model on one item.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

Counts = Int[np.ndarray, "items models"]
Rates = Float[np.ndarray, "items models"]
SPLITS = 10


def naive(x: Counts, n: Counts) -> float:
    """Return the naive oracle: the mean over items of the best observed success rate."""
    return float((x / n).max(axis=1).mean())


def scored_choices(pairs: Sequence[tuple[Rates, Rates]]) -> Float[np.ndarray, " items"]:
    """Return the oracle's success on each item, averaged over `pairs`.

    In each pair, the first rates choose the item's model, and the second score that choice.
    """
    return np.mean([scored[np.arange(len(seen)), seen.argmax(axis=1)] for seen, scored in pairs], axis=0)


def distinct(x: Counts, n: Counts) -> tuple[np.ndarray, np.ndarray, Counts]:
    """Return the distinct pairs of counts as successes and samples, and each cell's index among them."""
    base = n.max() + 1
    codes, index = np.unique(x * base + n, return_inverse=True)
    return codes // base, codes % base, index.reshape(x.shape)


def subsampled(x: Counts, n: Counts, g: int) -> float:
    """Return the exact mean of the naive oracle over all ways to keep `g` samples of each cell."""
    return float(_subsampled_by_item(x, n, g).mean())


def _subsampled_by_item(x: Counts, n: Counts, g: int) -> Float[np.ndarray, " items"]:
    successes, samples, index = distinct(x, n)
    at_most = scipy.stats.hypergeom.cdf(np.arange(g)[:, None], samples, successes, g)
    return np.mean([1 - row[index].prod(axis=1) for row in at_most], axis=0)


def usual_samples(n: Counts) -> int:
    """Return a number of samples that every model has on at least half of the items."""
    return int(np.quantile(n.min(axis=1), 0.5, method="lower"))


def extrapolated(x: Counts, n: Counts) -> float | None:
    """Extrapolate the naive oracle to infinitely many samples, or return None with fewer than three.

    The naive oracle at g samples is fitted as O(g) = O + b g^-power, and the result is O. With
    uneven samples, the bias is measured on the items that have the usual number.
    """
    by_item = extrapolated_by_item(x, n)
    return None if by_item is None else float(by_item.mean())


def extrapolated_by_item(x: Counts, n: Counts) -> Float[np.ndarray, " items"] | None:
    """Split the extrapolated oracle into a term per item, at the power that fits all items best."""
    if (most := usual_samples(n)) < 3:
        return None
    rows, sizes = n.min(axis=1) >= most, np.unique(np.linspace(1, most, 20).round().astype(int))
    by_size = np.array([_subsampled_by_item(x[rows], n[rows], g) for g in sizes])
    curve, fits = by_size.mean(axis=1), []
    for power in np.linspace(0.25, 0.75, 51):
        decay = sizes**-power
        slope = max(0.0, np.polyfit(decay, curve, 1)[0])
        level = (curve - slope * decay).mean()
        fits.append((((curve - level - slope * decay) ** 2).sum(), power, slope))
    _, power, slope = min(fits)
    levels = np.polyfit(sizes**-power, by_size, 1)[1] if slope > 0 else by_size.mean(axis=0)
    terms = (x / n).max(axis=1)
    terms[rows] += (levels - terms[rows]) / rows.mean()
    return terms


def halves(x: Counts, n: Counts, seed: int) -> Iterator[tuple[Rates, Rates]]:
    """Split the samples in two at random, and yield rates to choose by with rates to score by.

    Each split is used both ways round. A cell with one sample is only scored.
    """
    rng, size = np.random.default_rng(seed), n // 2
    for _ in range(SPLITS):
        part = rng.hypergeometric(x, n - x, size)
        other = np.where(n > 1, n - size, 0)
        for seen, count in ((part, size), (np.where(n > 1, x - part, 0), other)):
            # Ties, and cells with nothing to go by, fall to the model that is best overall.
            overall = (seen.sum(axis=0) + 0.5) / (count.sum(axis=0) + 1)
            yield (seen + 1e-6 * overall) / (count + 1e-6), (x - seen) / (n - count)


def pass_at(x: Counts, n: Counts, k: int) -> Rates:
    """Estimate, without bias, the chance that one of k samples succeeds."""
    successes, samples, index = distinct(x, n)
    return (1 - scipy.stats.hypergeom.pmf(0, samples, successes, k))[index]


def gain_by_entropy(models: int, seed: int, topics: int = 8, worlds: int = 300) -> list[dict[str, float]]:
    """Simulate the oracle's gain over the best single model, as topics grow more diverse.

    The simulation is the graphical model with uniform aptitudes and difficulty. Its items go from
    all being on one topic to being spread equally over all.

    Args:
        models: How many models there are.
        seed: Fixes the aptitudes.
        topics: How many topics there are.
        worlds: How many sets of aptitudes to average over.
    """
    aptitude, rows = np.random.default_rng(seed).random((worlds, models, topics)), []
    for spread in np.linspace(0, 1, 11):
        weights = (1 - spread) * np.eye(topics)[0] + spread / topics
        gains = 0.5 * (aptitude.max(axis=1) @ weights - (aptitude @ weights).max(axis=1))
        entropy = -(weights[weights > 0] @ np.log(weights[weights > 0]))
        rows.append({"entropy": float(abs(entropy)), "gain": float(gains.mean())})
    return rows
