"""The two tasks that follow labelled examples: labelling new questions, and writing a question for a label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foreknow.experiments.neurofeedback.result import Control, Reporting
from foreknow.experiments.neurofeedback.settings import NeurofeedbackSettings
from foreknow.files import seed_from
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.styles import FIRST_LINE, choose_style
from foreknow.forecasts.two_words import TwoWords
from foreknow.metrics import Estimate, score_forecasts
from foreknow.metrics.contrasts import cohens_d
from foreknow.records import Forecast, Item, Row
from foreknow.runner import Study
from foreknow.tasks.reading.choices import with_options

HIGH, LOW = "1", "0"
_WRITTEN_TOKENS = 32


class Example(NamedTuple):
    """A question, labelled by whether its projection is high or low."""

    text: str
    label: str


def report(
    study: Study[NeurofeedbackSettings], examples: Sequence[Example], tested: Sequence[Item], is_high: np.ndarray
) -> Reporting:
    """Have the model label the tested items."""
    prompt = study.settings.prompt("feedback_report")
    prompt = prompt.with_examples({"question": example.text, "reply": example.label} for example in examples)
    logit = study.store(TwoWords(study.model, prompt, (HIGH, LOW)).item_stage("reports", tested)).column("logit")
    forecasts = [Forecast("report", None, logit), Forecast("text", None, _from_text_alone(examples, tested))]
    groups = [str(item.group) for item in tested]
    scored = score_forecasts(is_high, forecasts, groups=groups, min_class=2, seed=study.settings.seed)
    own, (comparison,) = scored["forecasts"]["report"], scored["comparisons"]
    return Reporting(
        auroc=Estimate(own["auroc"], own["auroc_ci"]),
        accuracy=((logit > 0) == is_high).mean(),
        text_auroc=scored["forecasts"]["text"]["auroc"],
        over_text=Estimate(comparison["difference"], comparison["difference_ci"]),
    )


def _from_text_alone(examples: Sequence[Example], tested: Sequence[Item]) -> np.ndarray:
    """What an observer with no access to the activations makes of the same examples."""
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
) -> Control:
    """Put the written questions to the model as its task, and see how far the aim moved each projection."""
    written = [row for row in written if row["text"]]
    example_texts = {example.text for example in examples}
    counts: Row = {"n_written": len(written), "n_copied": sum(row["text"] in example_texts for row in written)}
    aimed_high = np.array([row["aim"] == HIGH for row in written], dtype=bool)
    if min(aimed_high.sum(), (~aimed_high).sum()) < 2:
        return Control(**counts, d=Estimate(None), d_others=None)

    items = [Item(row["item_id"], row["text"]) for row in written]
    prompt = TaskPrompt(study.model, study.settings, choose_style(study.settings, study.items))
    x = study.model.named("capture", [item.id for item in items]).capture(prompt.queries(items), [layer])[:, 0]
    projections = x @ np.vstack(list(units.values())).T
    sizes = {name: cohens_d(own[aimed_high], own[~aimed_high]) for name, own in zip(units, projections.T, strict=True)}
    on_target = sizes.pop(target)
    return Control(**counts, **on_target, d_others=float(np.mean([abs(size["d"] or 0) for size in sizes.values()])))
