"""What probing for a label finds, in the form in which it is stored."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.label_scores import Kind
from foreknow.metrics.verdicts import Finding, Verdict
from foreknow.records import Row

STATISTICS: dict[Kind, str] = {"binary": "auroc", "classes": "macro_auroc", "numeric": "spearman"}
"""The field that holds each kind's main statistic."""
IN_WORDS: dict[Kind, str] = {"binary": "AUROC", "classes": "mean AUROC", "numeric": "rank correlation"}


class LayerScore(Result):
    """The main statistic of the probe at one layer."""

    layer: int
    score: Estimate


class LabelClass(Result):
    """One value of a label, with its AUROC against the others."""

    name: str
    n: int
    auroc: Estimate | None = None


class LabelResult(Result):
    """Whether the activations hold one label."""

    verdict: Verdict
    reason: str
    ruled_out: float | None = None
    kind: Kind
    source: str
    """Where the label came from."""
    estimator: str | None = None
    n: int
    n_missing: int
    n_rare: int
    """Items that were left out because their class is too small."""
    auroc: Estimate | None = None
    macro_auroc: Estimate | None = None
    spearman: Estimate | None = None
    r2: float | None = None
    accuracy: float | None = None
    majority: float | None = None
    """The accuracy of always naming the largest class."""
    within_topic: Estimate | None = None
    text: Estimate | None = None
    shuffled: Estimate | None = None
    """The main statistic within topics, from the question's text alone, and on shuffled labels."""
    beats_text: Finding | None = None
    beats_shuffles: bool | None = None
    best_layer: int | None = None
    by_layer: tuple[LayerScore, ...] = ()
    classes: tuple[LabelClass, ...] = ()
    made_with: Row | None = None

    @property
    def score(self) -> Estimate:
        """The main statistic for this kind of label."""
        return getattr(self, STATISTICS[self.kind]) or Estimate(None, reason=self.reason)


class LabelsResult(Result):
    """The result for each label, by its name."""

    labels: dict[str, LabelResult]
