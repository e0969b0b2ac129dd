"""The probe's rivals: fits that do not see this model's activations, and probes at other places in it."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from foreknow.activations.requests import Read
from foreknow.config import ProbeConfig
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.controls.result import SiteProbe
from foreknow.experiments.controls.settings import ControlsSettings
from foreknow.forecasts.attempts import TaskPrompt, at_the_task_prompt, attempt_stage
from foreknow.forecasts.fitting import kept_sweep, kept_text_baseline
from foreknow.forecasts.grading import check_grader_runs, grade
from foreknow.metrics import auroc
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded
from foreknow.probes.kinds import KINDS, fit_kind
from foreknow.probes.layers import layer_numbers
from foreknow.probes.parallel import over_layers
from foreknow.probes.splits import CrossFit, Folds, select
from foreknow.records.direction import SITES
from foreknow.records.fingerprints import same_model
from foreknow.runner import StoredModel, Study
from foreknow.store.run import as_attempt
from foreknow.tasks.reading.choices import with_options

READS = [Read(site, position) for site, position in product(SITES, ("last", "question_end", "question_mean"))]
_OTHER_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")


def other_model(settings: ControlsSettings) -> str:
    """Name the model whose activations serve as a control."""
    return settings.controls.other_model or next(name for name in _OTHER_MODELS if name != settings.model)


def control_fits(
    study: Study[ControlsSettings], graded: Graded, folds: Folds, other: StoredModel
) -> dict[str, CrossFit]:
    """Fit each control on the probe's own folds."""
    from foreknow.experiments.controls.embeddings import sentence_embeddings

    settings, texts = study.settings, [with_options(item) for item in graded.items]
    tokens = [attempt.prompt_tokens for attempt in graded.attempts]
    lengths = np.c_[list(map(len, texts)), [len(text.split()) for text in texts], tokens]
    features = {"length": np.c_[lengths, np.log1p(lengths)]}
    if graded.topics:
        features["topic"] = (np.array(graded.topics)[:, None] == np.unique(graded.topics)).astype(float)
    features["embeddings"] = sentence_embeddings(settings.controls.embedder, texts, study.model.device)
    fits = {name: fit_kind(values, folds, "logistic", settings.probe) for name, values in features.items()}
    fits["tf-idf"] = kept_text_baseline(study, texts, folds)
    (x,) = at_the_task_prompt(other, TaskPrompt(other, settings, study.run.manifest["style"]), graded.items)
    fits["other model"] = kept_sweep(study, x, folds, other_model(settings)).cross_fit
    return fits


def load_other_model(study: Study[ControlsSettings]) -> StoredModel:
    """Load the model that serves as a control, which must not be the run's own."""
    name = other_model(study.settings)
    other = study.using(name)
    if same_model(other.fingerprint, study.model.fingerprint):
        raise ForeknowError(f"{name} is this run's own model. Name a different one with --other-model.")
    return other


def other_models_outcomes(study: Study[ControlsSettings], graded: Graded, other: StoredModel) -> np.ndarray:
    """Have the other model make the same attempts. Its outcomes are 1, 0, or NaN where it has none."""
    settings, style = study.settings, study.run.manifest["style"]
    try:
        if not study.job.grader:
            check_grader_runs(settings, study.items, style)
        stage = attempt_stage(other, settings, style, study.items)
        stage.as_work()  # Checks that every attempt fits the other model's context.
    except ForeknowError as error:
        raise Undefined(f"The other model has no outcomes to compare. {error}") from error
    by_id = {item.id: item for item in study.items}
    pairs = [(by_id[row["item_id"]], as_attempt(row)) for row in study.store(stage).rows]
    theirs = grade(pairs, settings, style, study)
    outcomes = {(attempt.item_id, attempt.sample): attempt.success for attempt in theirs}
    return np.array([outcomes.get((own.item_id, own.sample)) for own in graded.attempts], dtype=float)


def logprob_fit(stored: Mapping[str, np.ndarray], folds: Folds, probe: ProbeConfig) -> CrossFit:
    """Fit all the log-probability forecasts together. Their logarithms help, as they bunch up near zero."""
    complete = [values for name, values in stored.items() if name.startswith("logprob") and not np.isnan(values).any()]
    values = np.stack(complete, axis=1)
    return fit_kind(np.c_[values, np.log(1e-4 - np.minimum(values, 0))], folds, "logistic", probe)


def site_probes(study: Study[ControlsSettings], graded: Graded, main: Sweep) -> tuple[list[SiteProbe], CrossFit]:
    """Sweep each site, position and kind of probe, and choose among them all inside the folds.

    These are 27 sweeps, so they use the first repeat alone. The `main` probe keeps its own figures.
    """
    folds = Folds(graded.y, main.folds)
    probe = study.settings.probe
    prompt = TaskPrompt(study.model, study.settings, study.run.manifest["style"])

    def every_kind(x: np.ndarray, _layer: int) -> list[CrossFit]:
        return [fit_kind(x, folds, kind, probe) for kind in KINDS]

    rows, chosen = [], []
    for read, x in zip(READS, at_the_task_prompt(study.model, prompt, graded.items, READS), strict=True):
        layers = list(map(int, layer_numbers(x)))
        by_layer = over_layers(every_kind, x, probe.device, f"{read.kind}, {read.position}")
        for kind, fits in zip(KINDS, zip(*by_layer, strict=True), strict=True):
            place = {"site": read.kind, "position": str(read.position), "kind": kind}
            best = select([fit.named(place | {"layer": k}) for k, fit in zip(layers, fits, strict=True)])
            if read == Read() and kind == "logistic":
                value, curve, own_layers = main.auroc, main.auroc_by_layer.tolist(), list(map(int, main.layers))
            else:
                value, own_layers = auroc(folds.y, best.out_of_fold), layers
                curve = [auroc(folds.y, fit.out_of_fold) for fit in fits]
            rows.append(SiteProbe(**place, auroc=value, auroc_by_layer=curve, layers=own_layers))
            chosen.append(best)
    return rows, select(chosen)
