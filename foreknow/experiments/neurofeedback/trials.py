"""The two tasks that follow labelled examples: labelling new questions, and writing a question for a label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foreknow.experiments.neurofeedback.result import Control, Reporting
from foreknow.experiments.neurofeedback.settings import NeurofeedbackSettings
from foreknow.files import seed_from
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.styles import FIRST_LINE, choose_style
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.contrasts import cohens_d
from foreknow.metrics.forecast_findings import lead
from foreknow.metrics.verdicts import difference
from foreknow.records import Forecast, Item, Row
from foreknow.runner import Study
from foreknow.tasks.reading.choices import with_options

HIGH, LOW = "1", "0"
_WRITTEN_TOKENS = 32
_FEWEST_OF_A_LABEL = 4


class Example(NamedTuple):
    """A question, labelled by whether its projection is high or low."""

    text: str
    label: str
    projection: float


def report(
    study: Study[NeurofeedbackSettings], examples: Sequence[Example], tested: Sequence[Item], is_high: np.ndarray
) -> Reporting:
    """Have the model label the tested items after seeing the examples, and score its labels against `is_high`."""
    prompt = study.settings.prompt("feedback_report")
    prompt = prompt.with_examples({"question": example.text, "reply": example.label} for example in examples)
    logit = study.store(BinaryQuestion(study.model, prompt, (HIGH, LOW)).item_stage("reports", tested)).column("logit")
    groups = [str(item.group) for item in tested]
    return score_reports(is_high, logit, _from_text_alone(examples, tested), groups, study.settings.seed)


def score_reports(
    is_high: np.ndarray, logit: np.ndarray, from_text: np.ndarray, groups: Sequence[str], seed: int
) -> Reporting:
    """Score the model's log-odds of the high label, beside the scores of a text classifier."""
    forecasts = [Forecast("report", None, logit), Forecast("text", None, from_text)]
    scored = score_forecasts(is_high, forecasts, groups=groups, min_class=_FEWEST_OF_A_LABEL, seed=seed)
    (comparison,) = scored["comparisons"]
    return Reporting(
        auroc=Estimate.of(scored["forecasts"]["report"], "auroc"),
        accuracy=((logit > 0) == is_high).mean(),
        text_auroc=scored["forecasts"]["text"]["auroc"],
        over_text=lead(comparison, rarer=int(min(is_high.sum(), (~is_high).sum()))),
    )


def _from_text_alone(examples: Sequence[Example], tested: Sequence[Item]) -> np.ndarray:
    """Score the tested items with a text classifier that is fitted to the same examples, and sees no activations."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True)
    observer = make_pipeline(features, LogisticRegression(C=10))
    observer.fit([example.text for example in examples], [example.label for example in examples])
    return observer.decision_function(list(map(with_options, tested)))


def write_questions(study: Study[NeurofeedbackSettings], examples: Sequence[Example]) -> list[Row]:
    """Have the model write questions for each label. A row holds an `item_id`, the `aim` and the `text`."""
    settings, model = study.settings, study.model
    prompt = settings.prompt("feedback_control")
    prompt = prompt.with_examples({"question": example.label, "reply": example.text} for example in examples)
    labels, queries = [], []
    for aim in (HIGH, LOW):
        query = model.encode(prompt.turns(question=aim))
        for number in range(settings.neurofeedback.written):
            label = {"item_id": f"{aim}-{number}", "aim": aim}
            labels.append(label)
            queries.append(replace(query, seed=seed_from(settings.seed, label)))
    replies = model.named("written", labels).generate(queries, _WRITTEN_TOKENS, temperature=1.0, stop=[FIRST_LINE])
    return [label | {"text": reply.text.strip()} for label, reply in zip(labels, replies, strict=True)]


def control(
    study: Study[NeurofeedbackSettings],
    examples: Sequence[Example],
    written: Sequence[Row],
    layer: int,
    units: Mapping[str, np.ndarray],
    target: str,
    spread: float,
) -> Control:
    """Put the new questions to the model as its task, and see how far the aim moved each projection.

    `target` names the direction that was aimed at, and `spread` is the items' standard deviation along it.
    """
    new = new_questions(examples, written)
    projections = {name: np.empty(0) for name in units}
    if new:
        items = [Item(row["item_id"], row["text"]) for row in new]
        prompt = TaskPrompt(study.model, study.settings, choose_style(study.settings, study.items))
        model = study.model.named("capture", [item.id for item in items])
        x = np.asarray(model.capture(prompt.queries(items), [layer]))[:, 0]
        projections = {name: x @ unit for name, unit in units.items()}
    return score_control(examples, written, projections, target, spread)


def new_questions(examples: Sequence[Example], written: Sequence[Row]) -> list[Row]:
    """Leave out empty replies, copies of an example, and repeats of an earlier reply with the same aim."""
    left_out = _example_wordings(examples) | {""}
    new: dict[tuple[str, str], Row] = {}
    for row in written:
        wording = _wording(row["text"])
        if wording not in left_out:
            new.setdefault((row["aim"], wording), row)
    return list(new.values())


def score_control(
    examples: Sequence[Example],
    written: Sequence[Row],
    projections: Mapping[str, np.ndarray],
    target: str,
    spread: float,
) -> Control:
    """Measure how far the questions written for the high label and for the low one differ in their projection.

    Args:
        examples: The labelled examples that the model was shown.
        written: Its questions, as `write_questions` returns them.
        projections: The projection of each of the `new_questions`, by the direction's name.
        target: The name of the direction that it aimed at.
        spread: The items' standard deviation along that direction.
    """
    new, copies = new_questions(examples, written), _example_wordings(examples)
    counts: Row = {
        "n_written": sum(bool(row["text"]) for row in written),
        "n_copied": sum(_wording(row["text"]) in copies for row in written),
        "n_new": len(new),
    }
    aimed_high = np.array([row["aim"] == HIGH for row in new], dtype=bool)
    if min(aimed_high.sum(), (~aimed_high).sum()) < 2:
        missing = Estimate(None, reason="it wrote fewer than two new questions for a label")
        return Control(**counts, d=missing, d_others=None, over_imitation=missing)

    sizes = {name: cohens_d(own[aimed_high], own[~aimed_high]) for name, own in projections.items()}
    on_target = Estimate.of(sizes.pop(target), "d")
    # A perfect imitator's questions lie, on average, where the examples of their label lie.
    imitated = {aim: np.mean([own.projection for own in examples if own.label == aim]) for aim in (HIGH, LOW)}
    beyond = (projections[target] - np.where(aimed_high, imitated[HIGH], imitated[LOW])) / spread
    return Control(
        **counts,
        d=on_target,
        d_others=float(np.mean([abs(size["d"] or 0) for size in sizes.values()])),
        over_imitation=difference(Estimate.mean(beyond[aimed_high]), Estimate.mean(beyond[~aimed_high])),
    )


def _example_wordings(examples: Sequence[Example]) -> set[str]:
    """Return the words of each example's first line. A reply ends with its first line, so it can copy no more."""
    return {_wording(example.text.strip().partition("\n")[0]) for example in examples} - {""}


def _wording(text: str) -> str:
    """Return a text's words, without case or punctuation."""
    return " ".join(re.findall(r"\w+", text.casefold()))
