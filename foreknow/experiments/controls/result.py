"""What the controls find."""

from foreknow.metrics import Estimate, Result
from foreknow.records import Row


class Added(Result):
    """What the probe adds to another forecast."""

    over: str
    auroc_with: float
    auroc_without: float
    difference: Estimate
    p: float | None


class SiteProbe(Result):
    site: str
    position: str
    kind: str
    auroc: float
    auroc_by_layer: list[float]


class Risk(Result):
    forecast: str
    coverage: float
    risk: float


class ControlsResult(Result):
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
