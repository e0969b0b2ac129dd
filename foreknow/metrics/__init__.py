"""Pure functions that score forecasts against outcomes."""

from foreknow.metrics.comparison import score_forecasts
from foreknow.metrics.discrimination import auroc
from foreknow.metrics.results import Estimate, Result
from foreknow.metrics.signal_detection import meta_d_prime

__all__ = ["Estimate", "Result", "auroc", "meta_d_prime", "score_forecasts"]
