"""What each taught item's decision and stated chance are trained towards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.forecasts.attempting import Attempted
from foreknow.probes.graded import Graded
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import platt
from foreknow.records import Item

LARGEST_LOG_ODDS = 3.5


@dataclass(frozen=True)
class Targets:
    """The values that the model is trained towards, with one entry for each taught item."""

    log_odds: Float[np.ndarray, " items"]
    """The probe's calibrated log-odds of success, from a fit that did not see the item."""
    success: Float[np.ndarray, " items"]
    """The share of the item's attempts that succeeded."""

    def shuffled_within_topics(self, items: Sequence[Item], seed: int) -> "Targets":
        """Return the twin's targets, which tell each topic's difficulty and nothing about an item."""
        rng = np.random.default_rng([seed, 1])
        topics = np.array([item.topic or "" for item in items])
        source = np.arange(len(items))
        for topic in np.unique(topics):
            source[topics == topic] = rng.permutation(source[topics == topic])
        return Targets(self.log_odds[source], self.success[source])


def probe_log_odds(attempted: Attempted, taught: Graded, settings: TeachSettings) -> Float[np.ndarray, " attempts"]:
    """Fit a probe to the taught attempts, and return its calibrated log-odds for every graded attempt.

    A taught attempt is scored out of fold. The others are scored by a probe that saw all the taught ones.
    """
    residuals = attempted.residuals
    layers = sorted({int(share * residuals.shape[1]) for share in settings.teach.probe_layers})
    features = np.concatenate([np.asarray(residuals[:, layer]) for layer in layers], axis=1)
    is_taught = np.isin(attempted.graded.rows, taught.rows)
    try:
        folds = taught.folds(settings)
    except Undefined as error:
        raise ForeknowError(
            f"Nothing can be taught from these attempts ({error}). Give a task of which the model gets "
            "some questions right and some wrong."
        ) from error
    one_candidate = {"c_values": (settings.teach.probe_c,), "scalings": ("standard",)}
    fitted = sweep_on(features[is_taught][:, None], folds, settings.probe.model_copy(update=one_candidate))

    scores = fitted.probe.decision_function(features)
    scores[is_taught] = fitted.cross_fit.out_of_fold
    (slope,), intercept = platt(scores[is_taught, None], taught.y)
    return slope * scores + intercept


def make_targets(graded: Graded, log_odds: np.ndarray, items: Sequence[Item]) -> Targets:
    """Return the targets of some items, from one value for each graded attempt."""
    clipped = graded.mean_by_item(log_odds, items).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
    # Rounded, so that the last bits of a refitted probe seldom make finished training start again.
    return Targets(clipped.round(2), graded.mean_by_item(graded.y, items))
