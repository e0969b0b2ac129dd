"""Success rates from a latent topic and difficulty per item, both summed out exactly.

The paper's graphical model is the product form with no spread. With a spread, each cell's rate also varies about
its mean by a Beta distribution, so that strengths which no topic explains are kept and not smoothed away.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import betaln, digamma, expit, logit, softmax

from foreknow.metrics.frontier.oracles import Counts, Rates, distinct

_TOPICS = (1, 2, 3, 4, 6, 8, 12, 16)
_EASE = np.linspace(0.002, 1, 13)
_SHIFT = np.linspace(-1, 1, 13)
_FITTED_ITEMS, _DRAWS = 2000, 8


class _Data:
    """The counts, with each distinct (model, successes, samples) stored once for speed."""

    def __init__(self, x: Counts, n: Counts) -> None:
        n_models = x.shape[1]
        successes, samples, pair = distinct(x, n)
        codes, index = np.unique(pair * n_models + np.arange(n_models), return_inverse=True)
        self.model = codes % n_models
        self.right = successes[codes // n_models, None]
        self.wrong = samples[codes // n_models, None] - self.right
        self.rates = (x + 0.25) / (n + 0.5)
        # A row for each item, with a 1 under each (model, successes, samples) that it has.
        row_starts = np.arange(0, x.size + 1, n_models)
        self.cells = sparse.csr_array((np.ones(x.size), index.ravel(), row_starts))


@dataclass(frozen=True)
class Latent:
    """A fitted model of success rates, in which each item has a hidden topic and difficulty."""

    product: bool
    """Whether a rate is (1 - difficulty) times aptitude. Otherwise difficulty shifts the log-odds."""
    spread: bool
    """Whether each rate also varies about its mean, by a Beta distribution."""
    theta: np.ndarray
    """Aptitudes as log-odds, the weights of topics and of difficulties, the shift's range, and the concentration."""
    topics: int
    """How many hidden topics there are."""
    score: float = np.inf
    """The penalised negative log-likelihood by which fits are compared. Lower is better."""

    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        """Split `theta` into aptitudes, topic and difficulty weights, range and concentration."""
        n_aptitudes = len(self.theta) - self.topics - len(_EASE) - 2
        ends = np.cumsum([n_aptitudes, self.topics, len(_EASE)])
        aptitude, topics, levels, (reach, concentration) = np.split(self.theta, ends)
        return aptitude.reshape(-1, self.topics, 1), softmax(topics), softmax(levels), reach, np.exp(concentration)

    @property
    def _means(self) -> np.ndarray:
        """The mean success rate of each model, with a column for each topic and difficulty."""
        aptitude, _, _, reach, _ = self._parts()
        means = expit(aptitude) * _EASE if self.product else expit(aptitude + reach * _SHIFT)
        return means.reshape(len(aptitude), -1).clip(1e-9, 1 - 1e-9)

    def _posterior(self, data: _Data) -> tuple[np.ndarray, float]:
        """Return each item's posterior over topics and difficulties, and the log-likelihood."""
        _, topics, levels, _, concentration = self._parts()
        mean = self._means[data.model]
        if self.spread:
            a, b = concentration * mean, concentration * (1 - mean)
            table = betaln(a + data.right, b + data.wrong) - betaln(a, b)
        else:
            table = data.right * np.log(mean) + data.wrong * np.log1p(-mean)
        joint = data.cells @ table + np.log(np.outer(topics, levels).ravel() + 1e-300)
        top = joint.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(joint - top, -60))
        total = weights.sum(axis=1, keepdims=True)
        return weights / total, float((top + np.log(total)).sum())

    def _loss(self, data: _Data) -> tuple[float, np.ndarray]:
        """Return the negative log-likelihood per item, and its gradient with respect to `theta`."""
        aptitude, topics, levels, _, concentration = self._parts()
        posterior, likelihood = self._posterior(data)
        n_items, means = len(posterior), self._means
        expected_counts = data.cells.T @ posterior
        mean = means[data.model]

        # Each name that starts with by_ is the log-likelihood's derivative with respect to that thing.
        by_concentration = 0.0
        if self.spread:
            a, b = concentration * mean, concentration * (1 - mean)
            by_a = digamma(a + data.right) - digamma(a)
            by_b = digamma(b + data.wrong) - digamma(b)
            shared = digamma(concentration + data.right + data.wrong) - digamma(concentration)
            slope = concentration * (by_a - by_b)
            by_concentration = (expected_counts * (a * by_a + b * by_b - concentration * shared)).sum()
        else:
            slope = data.right / mean - data.wrong / (1 - mean)
        by_mean = np.zeros_like(means)
        np.add.at(by_mean, data.model, expected_counts * slope)

        shape = (len(aptitude), self.topics, -1)
        means, by_mean = means.reshape(shape), by_mean.reshape(shape)
        by_logit = by_mean * means * (1 - (expit(aptitude) if self.product else means))
        by_aptitude = by_logit.sum(axis=2).ravel()
        by_reach = 0 if self.product else (by_logit * _SHIFT).sum()
        item_counts = posterior.sum(axis=0).reshape(self.topics, -1)
        by_topic = item_counts.sum(axis=1) - n_items * topics
        by_level = item_counts.sum(axis=0) - n_items * levels
        gradient = np.r_[by_aptitude, by_topic, by_level, by_reach, by_concentration]
        return -likelihood / n_items, -gradient / n_items

    def estimates(self, x: Counts, n: Counts) -> Rates:
        """Return the posterior mean rate of each model on each item, leaving out the spread."""
        return self._posterior(_Data(x, n))[0] @ self._means.T

    def draws(self, x: Counts, n: Counts, seed: int) -> Iterator[Rates]:
        """Yield tables of true success rates, drawn from their posterior given the counts."""
        rng, concentration = np.random.default_rng(seed), self._parts()[-1]
        cumulative = self._posterior(_Data(x, n))[0].cumsum(axis=1)[:, :-1]
        for _ in range(max(_DRAWS, min(200, 200_000 // x.size))):
            mean = self._means.T[(cumulative < rng.random((len(x), 1))).sum(axis=1)]
            yield rng.beta(concentration * mean + x, concentration * (1 - mean) + (n - x))


def _starting_theta(rates: Rates, product: bool, topics: int, seed: int) -> np.ndarray:
    """Return the parameters from which a fit starts. Its topics are clusters of the items, by k-means."""
    from sklearn.cluster import kmeans_plusplus

    profiles = rates - rates.mean(axis=1, keepdims=True)
    centres = kmeans_plusplus(profiles, topics, random_state=seed)[0]
    for _ in range(10):
        distances = (centres**2).sum(axis=1) - 2 * profiles @ centres.T
        membership = np.eye(topics)[distances.argmin(axis=1)]
        centres = membership.T @ profiles / (membership.sum(axis=0)[:, None] + 1)
    aptitudes = centres.T + rates.mean()
    if product:  # There an aptitude is the rate on the easiest items, and not on an average one.
        aptitudes = aptitudes * (1 / np.quantile(rates.mean(axis=1), 0.9)) ** 0.5
    equal_weights = np.zeros(topics + len(_EASE))
    reach, log_concentration = 3.0, 3.0
    return np.r_[logit(aptitudes.clip(0.02, 0.98)).ravel(), equal_weights, reach, log_concentration]


def _fit(data: _Data, product: bool, spread: bool, topics: int, seed: int) -> Latent:
    """Fit the model with a given number of topics."""
    theta = _starting_theta(data.rates, product, topics, seed)
    bounds = [(-12, 12)] * (len(theta) - 1) + [(-4, 10)]
    found = minimize(
        lambda t: Latent(product, spread, t, topics)._loss(data),
        theta,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 150, "ftol": 1e-7},
    )
    # Twice AIC's penalty, and less than BIC's: a topic too few biases the oracle more than one too many.
    return Latent(product, spread, found.x, topics, found.fun * len(data.rates) + 2 * len(theta))


def fit(x: Counts, n: Counts, product: bool, spread: bool, seed: int) -> Latent:
    """Fit the latent model by maximum likelihood, on a sample of the items.

    Topics are added until two steps in a row bring no gain.

    Args:
        x, n: Successes and samples, by item and model.
        product, spread: The model's form. See `Latent`.
        seed: Fixes the sample and the starting values.
    """
    rows = np.random.default_rng(seed).permutation(len(x))[:_FITTED_ITEMS]
    data, fits = _Data(x[rows], n[rows]), list[Latent]()
    for topics in (count for count in _TOPICS if count <= max(1, len(rows) // 10)):
        fits.append(_fit(data, product, spread, topics, seed))
        if np.argmin([own.score for own in fits]) < len(fits) - 2:
            break
    return min(fits, key=lambda own: own.score)
