"""What the experiment that allocates extra work finds."""

from foreknow.experiments.allocate.settings import Extra
from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.runner import Headline


class Point(Result):
    """The accuracy and the cost, on the test items, of one way to spend tokens."""

    share: float
    """The share of the items that got extra work."""
    tokens: float
    """The mean number of tokens written per item."""
    accuracy: Estimate
    over_even: Estimate | None = None
    """The accuracy less that of the best even spread of as many tokens."""


class MonitorResult(Result):
    """The result of letting one monitor decide which items get extra work."""

    monitor: str
    gains: Finding
    auroc: Estimate
    """How well its score foretells whether the first answer is right."""
    tokens_read: float
    """The mean length of the monitor's own prompt, which `tokens` leaves out."""
    chosen: Point
    """The point of the curve at which the verdict is made."""
    curve: list[Point]


class AllocateResult(Judged):
    """The result of `allocate`. Its verdict says whether the first monitor beats an even spread of as many tokens."""

    headline: Headline
    extra: Extra
    manipulation: Finding
    n_training: int
    n_tested: int
    n_left_out: int
    """How many items had an answer that could not be graded."""
    even: list[Point]
    """Every item with the same amount of work, from the first answer alone upwards."""
    monitors: list[MonitorResult]
