"""Neurofeedback: can a model learn from examples in its context to report and control its projection on a direction?"""

from collections.abc import Sequence

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.experiments.neurofeedback import rules, trials
from foreknow.experiments.neurofeedback.result import NeurofeedbackResult, OnDirection
from foreknow.experiments.neurofeedback.section import neurofeedback_section
from foreknow.experiments.neurofeedback.settings import NeurofeedbackSettings
from foreknow.forecasts.success import Success, find_success
from foreknow.metrics.manipulation import unless_failed
from foreknow.records import Item, Row
from foreknow.records.direction import random_units
from foreknow.report import Section
from foreknow.runner import Experiment, Study
from foreknow.tasks.reading.choices import with_options


class Neurofeedback(Experiment):
    """Show the model questions labelled by a projection, then have it label and write others."""

    name = "neurofeedback"
    Settings = NeurofeedbackSettings
    Result = NeurofeedbackResult

    def measure(self, study: Study[NeurofeedbackSettings]) -> NeurofeedbackResult:
        """Test, for each direction, whether the model can report its projection and whether it can control it."""
        own, rng = study.settings.neurofeedback, np.random.default_rng(study.settings.seed)
        success = find_success(study)
        items, layer = success.attempted.items, success.direction.layer
        first_sample = np.array([attempt.sample == 0 for attempt in success.attempted.attempts])
        training = rng.permutation(np.flatnonzero(first_sample & success.held.training))
        tested = rng.permutation(np.flatnonzero(first_sample & ~success.held.training))[: own.tested]
        if len(training) < max(own.examples, own.components + 1):
            raise ForeknowError(
                f"There are {len(training)} training items, too few for neurofeedback.examples. Use more items."
            )

        units = _units(success, training, study.settings)
        rows: list[OnDirection] = []
        texts: list[Row] = []
        for name, unit in units.items():
            projection = success.x @ unit
            examples = _examples(items, projection, training, own.examples, rng)
            is_high = projection[tested] > np.median(projection[training])
            reporting = trials.report(study, examples, [items[row] for row in tested], is_high)
            written = trials.write_questions(study, examples)
            control = trials.control(study, examples, written, layer, units, name, projection[training].std())
            rows.append(OnDirection(direction=name, **reporting.to_json(), **control.to_json()))
            texts += [{"direction": name} | row for row in written]

        study.table("directions", rows)
        study.table("written", texts)
        manipulation = rules.learns_from_examples(rows)
        reports = unless_failed(manipulation, rules.reports(rows[0]))
        return NeurofeedbackResult(
            **reports.summary(),
            manipulation=manipulation,
            reports=reports,
            controls=unless_failed(manipulation, rules.controls(rows[0])),
            headline=success.attempted.headline(),
            layer=layer,
            n_examples=own.examples,
            n_tested=len(tested),
            directions=rows,
        )

    def section(self, result: NeurofeedbackResult) -> Section:
        """Return the report's section."""
        return neurofeedback_section(result)


def _units(success: Success, training: np.ndarray, settings: NeurofeedbackSettings) -> dict[str, np.ndarray]:
    """Return the directions by name: the probe's, the training items' principal components and some random ones."""
    from sklearn.decomposition import PCA

    own, width = settings.neurofeedback, success.x.shape[1]
    components = PCA(own.components, svd_solver="full").fit(success.x[training]).components_
    controls = random_units(own.controls, width, settings.seed)
    units = {"probe": success.direction.vector}
    units |= {f"principal {number}": unit for number, unit in enumerate(components, 1)}
    units |= {f"random {number}": unit for number, unit in enumerate(controls, 1)}
    return units


def _examples(
    items: Sequence[Item], projection: np.ndarray, training: np.ndarray, count: int, rng: np.random.Generator
) -> list[trials.Example]:
    """Draw equally many training items from below and above the median projection, in a random order."""
    ranked = training[np.argsort(projection[training], kind="stable")]
    lower_half, upper_half = np.array_split(ranked, 2)
    low = rng.permutation(lower_half)[: count // 2]
    high = rng.permutation(upper_half)[: count // 2]
    shuffled = rng.permutation(np.r_[low, high])
    examples = []
    for row in shuffled:
        label = trials.HIGH if row in high else trials.LOW
        examples.append(trials.Example(with_options(items[row]), label, float(projection[row])))
    return examples
