"""The results of the capability frontier."""

from foreknow.metrics import Result
from foreknow.metrics.results import Skipped
from foreknow.metrics.verdicts import Finding, Judged, Verdict
from foreknow.records import Row

ESTIMATES = {
    "naive": "naive",
    "corrected": "corrected",
    "extrapolated": "extrapolated",
    "graphical": "graphical model",
    "cross_fit": "cross-fitted",
}
"""The estimates of the oracle's success, each with its name in a report."""


class Missing(Result):
    """The samples and items that are left out for want of an outcome."""

    n_without_outcome: int
    items_left_out: list[str]
    cells_by_model: dict[str, int]


class NotRouted(Skipped):
    """The reason that the runs allow no router. It stands in place of a `Routing`."""

    verdict: Verdict = "too little data"


class Routing(Judged):
    """Routers and cascades from the cheapest model to the most accurate one. The verdict is the probe router's."""

    small: str
    large: str
    cascade_reads: str
    """Whether the cascade's probe reads `before` or `after` the attempt."""
    budget: float
    oracle_gain: float
    policies: list[Row]
    """The oracle comes first and chance last."""
    beats_costs: Finding | None = None
    beats_text: Finding | None = None


class FrontierResult(Result):
    """The capability frontier: what choosing the best model for each item would gain.

    The fields from `n_items` to `curves` are as `metrics.frontier.summary.frontier` gives them.
    """

    cost_unit: str
    n_items: int
    samples: Row
    models: list[Row]
    best_single: Row
    oracle: Row
    error_reduction: Row
    post_hoc: list[Row]
    any_model: float
    reliability: Row
    topic_entropy: list[Row]
    by_cost: list[Row] | None
    reason: str | None = None
    """Why nothing is given by cost."""
    error_reduction_at_equal_cost: Row | None = None
    cost_saved_at_equal_quality: Row | None = None
    curves: Row | None = None
    verdict: Verdict | None = None
    """Whether choosing per item beats the best single model. `gain` gives the reason."""
    gain: Finding | None = None
    benchmarks: list[Row] | None = None
    average: Row | None = None
    """The benchmarks' unweighted average."""
    missing: Missing
    notes: list[str]
    routing: Routing | NotRouted | None = None
    model: str | None = None
    """Both models' names, where the experiment ran them itself."""

    def tables(self) -> dict[str, list[Row]]:
        """Return the rows of each CSV file."""
        tables = {
            "models": self.models,
            "benchmarks": [*self.benchmarks, self.average] if self.benchmarks and self.average else None,
            "by_cost": self.by_cost,
            "post_hoc": self.post_hoc,
            "topic_entropy": self.topic_entropy,
            "routing": self.routing.policies if isinstance(self.routing, Routing) else None,
        }
        return {name: rows for name, rows in tables.items() if rows}
