"""Pure functions that score forecasts against outcomes."""

from foreknow.metrics.comparison import score_forecasts
from foreknow.metrics.discrimination import auroc

__all__ = ["auroc", "score_forecasts"]
