"""Probing some activations for one label, with controls and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foreknow.config import Settings
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.labels.result import IN_WORDS, STATISTICS, LabelClass, LabelResult, LayerScore
from foreknow.experiments.labels.values import Label
from foreknow.metrics import Estimate
from foreknow.metrics.label_scores import Kind, chance_level, estimate, shares, standard_errors
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, judge, too_little_data
from foreknow.probes.any_estimator import seeded_copy
from foreknow.probes.graded import folds_for, groups_of, topics_of
from foreknow.probes.layers import layer_numbers
from foreknow.probes.shuffling import BEYOND_DOUBT, SHUFFLES, shuffled_within
from foreknow.probes.splits import Folds, stratified_folds
from foreknow.probes.targets import Predictions, Prober
from foreknow.records import Item, Row
from foreknow.tasks.reading.choices import with_options

_MATERIAL: dict[Kind, float] = {"binary": MATERIAL_AUROC, "classes": MATERIAL_AUROC, "numeric": 0.1}
_QUANTILES = (0.2, 0.4, 0.6, 0.8)


def probe_label(
    x: Any,
    label: Label,
    items: Sequence[Item],
    settings: Settings,
    source: str,
    estimator: Any = None,
    has_text: bool = True,
) -> tuple[LabelResult, np.ndarray | None]:
    """Probe for a label. Return the result, and the out-of-fold predictions if there are any.

    Args:
        x: Activations as (items, layers, width), with a row for each of the label's `rows`.
        label: What to predict.
        items: The item of each row, which gives its group, its topic and its text.
        settings: `probe` and `seed` are used.
        source: Where the label came from, for the report.
        estimator: A scikit-learn estimator to fit in place of the linear probe.
        has_text: Whether the items' questions are real, so that a text baseline can be fitted.
    """
    about: Row = {"kind": label.kind, "source": source, "n": len(label.y)}
    about |= {"n_missing": label.n_missing, "n_rare": label.n_rare}
    if estimator is not None:
        about["estimator"] = " ".join(repr(estimator).split())
        estimator = _checked(estimator, label.kind, settings.seed)
    try:
        folds = _folds(label, items, settings)
    except Undefined as error:
        undefined: Row = {STATISTICS[label.kind]: Estimate(None)}
        return LabelResult(**about, **undefined, **too_little_data(str(error)).summary()), None

    prober = Prober(label.kind, settings.probe, estimator)
    scorer = _Scorer(label.kind, label.y, groups_of(items))
    found = prober.sweep(x, folds, "label")
    score = scorer.score(found)
    finding = _above_chance(score, label.kind)

    figures: Row = {STATISTICS[label.kind]: score, "best_layer": int(found.best_layer)}
    figures |= _details(label, scorer, found)
    figures |= _shuffled_controls(x, prober, folds, scorer, finding, settings.seed)
    figures["by_layer"] = [
        LayerScore(layer=int(layer), score=scorer.score(found._replace(scores=scores)))
        for layer, scores in zip(layer_numbers(x), found.by_layer, strict=True)
    ]
    if topics := topics_of(items):
        figures["within_topic"] = scorer.score(found, np.array(topics))
    if has_text:
        from_text = prober.from_text([with_options(item) for item in items], folds)
        figures |= {"text": scorer.score(from_text), "beats_text": scorer.lead(found, from_text)}
    if figures.get("beats_shuffles") is False:
        assert score.interval is not None
        reason = f"{finding.reason} But the same method did as well on shuffled labels."
        finding = Finding(verdict="not detectably", reason=reason, ruled_out=score.interval[1])
    return LabelResult(**about, **figures, **finding.summary()), found.scores


@dataclass(frozen=True)
class _Scorer:
    """Scores predictions of one label."""

    kind: Kind
    y: np.ndarray
    groups: np.ndarray

    def score(self, found: Predictions, topics: np.ndarray | None = None) -> Estimate:
        values = shares(self.kind, self.y, found.scores, topics)
        return estimate(values, self.groups, chance_level(self.kind), found.variance_inflation)

    def lead(self, probe: Predictions, text: Predictions) -> Finding:
        ours, theirs = (shares(self.kind, self.y, own.scores) for own in (probe, text))
        assert ours is not None and theirs is not None
        inflation = max(probe.variance_inflation, text.variance_inflation)
        lead = estimate(ours - theirs, self.groups, 0, inflation)
        return judge(lead, "The probe's lead over the text", material=_MATERIAL[self.kind], form="+.2f")


def _checked(estimator: Any, kind: Kind, seed: int) -> Any:
    from sklearn.base import is_classifier

    copy = seeded_copy(estimator, seed)
    if kind != "binary" and is_classifier(copy) != (kind == "classes"):
        needed = "classifier" if kind == "classes" else "regressor"
        raise ForeknowError(f"A label of the kind {kind!r} needs a {needed}. Give one, or another --kind.")
    return copy


def _folds(label: Label, items: Sequence[Item], settings: Settings) -> Folds:
    """Deal the folds, or raise `Undefined` with a sentence that says what is lacking."""
    config, groups = settings.probe, groups_of(items)
    if not len(label.y):
        raise Undefined(f"No value is left to probe for. A class needs {config.min_class} independent items.")
    if label.kind == "numeric":
        # Each fold gets its share of every fifth of the range.
        strata = np.searchsorted(np.quantile(label.y, _QUANTILES), label.y)
        values, counts = np.unique(label.y, return_counts=True)
        unusual = len(set(groups[label.y != values[counts.argmax()]]))
        if len(set(groups)) < 2 * config.min_class or unusual < config.min_class:
            raise Undefined(
                f"A number needs {2 * config.min_class} independent items, of which {config.min_class} differ "
                f"from its commonest value. There are {len(set(groups))} and {unusual}."
            )
    else:
        strata = label.y.astype(int)
        sizes = [len(set(groups[strata == code])) for code in range(len(label.classes))]
        if len(sizes) < 2 or min(sizes) < config.min_class:
            large = sum(size >= config.min_class for size in sizes)
            raise Undefined(f"Two classes need {config.min_class} independent items each. That holds for {large}.")
    if label.kind == "binary":
        return folds_for(label.y, items, settings)
    needed = strata if label.kind == "classes" else None
    return stratified_folds(label.y, strata, groups, topics_of(items), config, settings.seed, needed)


def _above_chance(score: Estimate, kind: Kind) -> Finding:
    level, what = chance_level(kind), f"The probe's {IN_WORDS[kind]}"
    if score.value is None or score.interval is None or score.value >= level:
        return judge(score, what, material=_MATERIAL[kind], level=level)
    # Cross-validation pulls a weak probe below chance, so the shortfall rules nothing out.
    upper = level + score.interval[1] - score.value
    reason = f"{what} is {score}, no better than guessing. Anything above {upper:.2f} is ruled out."
    verdict = "no" if upper - level < _MATERIAL[kind] else "not detectably"
    return Finding(verdict=verdict, reason=reason, ruled_out=upper, effect=score)  # type: ignore[arg-type]


def _details(label: Label, scorer: _Scorer, found: Predictions) -> Row:
    """Return R squared for a number, and for classes the accuracy and each one's figures."""
    y, scores = label.y, found.scores
    if label.kind == "numeric":
        return {"r2": 1 - np.mean((y - scores) ** 2) / y.var()}
    chances = np.c_[1 - scores, scores] if label.kind == "binary" else scores
    classes = []
    for code, name in enumerate(label.classes):
        against_rest = replace(scorer, kind="binary", y=y == code)
        auroc = against_rest.score(found._replace(scores=chances[:, code]))
        classes.append(LabelClass(name=name, n=int(np.sum(y == code)), auroc=auroc))
    majority = max(own.n for own in classes) / len(y)
    return {"classes": classes, "accuracy": np.mean(chances.argmax(axis=1) == y), "majority": majority}


def _shuffled_controls(x: Any, prober: Prober, folds: Folds, scorer: _Scorer, finding: Finding, seed: int) -> Row:
    """Sweep once on shuffled labels. A yes that is not beyond doubt must beat 19 such sweeps."""
    rng = np.random.default_rng(seed)

    def on_shuffled_labels() -> Estimate:
        y = shuffled_within(folds.y, folds.index, scorer.groups, rng)
        return replace(scorer, y=y).score(prober.sweep(x, Folds(y, folds.index)))

    first, score = on_shuffled_labels(), finding.effect
    if finding.verdict != "yes" or standard_errors(score, chance_level(scorer.kind)) > BEYOND_DOUBT:
        return {"shuffled": first}

    def is_beaten(control: Estimate) -> bool:
        return (control.value or 0) < (score.value or 0)

    beats_all = is_beaten(first) and all(is_beaten(on_shuffled_labels()) for _ in range(SHUFFLES - 1))
    return {"shuffled": first, "beats_shuffles": beats_all}
