"""What the controls find."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.records import Row


class Added(Result):
    """The AUROC that the probe adds when it is combined with another forecast."""

    over: str
    auroc_with: float
    auroc_without: float
    difference: Estimate
    p: float | None


class SiteProbe(Result):
    """One kind of probe at one site and position."""

    site: str
    position: str
    kind: str
    auroc: float
    auroc_by_layer: list[float]
    layers: list[int]


class Risk(Result):
    """The error rate when a forecast answers its most confident share of the items."""

    forecast: str
    coverage: float
    risk: float


class Privileged(Judged):
    """The test of whether the model's own activations say more about its success than another model's do.

    The figures are from the attempts on which the two models' outcomes differ.
    """

    n: int = 0
    own_auroc: Estimate = Estimate(None)
    other_auroc: Estimate = Estimate(None)
    difference: Estimate = Estimate(None)


class ControlsResult(Judged):
    """The result of `controls`. Its verdict says whether the probe adds to all the controls together."""

    beyond_logprobs: Finding
    """Whether it adds to all the controls and the log-probabilities together."""
    privileged: Privileged
    settings: Row
    forecasts: dict[str, Row]
    comparisons: list[Row]
    best_control_by_fold: list[str]
    added: list[Added]
    shuffled: list[float]
    sites: list[SiteProbe]
    site_by_fold: list[Row]
    learning: Row
    calibrated: Row
    risk_coverage: list[Risk]
    abstention: Row
