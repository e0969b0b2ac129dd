"""What the probe is set against: fits that do not see this model's activations, and probes elsewhere in it."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from foreknow.activations.requests import Read
from foreknow.config import ProbeConfig
from foreknow.errors import ForeknowError
from foreknow.experiments.controls.result import SiteProbe
from foreknow.experiments.controls.settings import ControlsSettings
from foreknow.forecasts.attempts import TaskPrompt, at_the_task_prompt
from foreknow.forecasts.fitting import kept_sweep, kept_text_baseline
from foreknow.metrics import auroc
from foreknow.probes.graded import Graded
from foreknow.probes.kinds import KINDS, fit_kind
from foreknow.probes.parallel import over_layers
from foreknow.probes.splits import CrossFit, Folds, select
from foreknow.records.direction import SITES
from foreknow.records.fingerprints import same_model
from foreknow.runner import Study
from foreknow.tasks.reading.choices import with_options

READS = [Read(site, position) for site, position in product(SITES, ("last", "question_end", "question_mean"))]
_OTHER_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")


def other_model(settings: ControlsSettings) -> str:
    return settings.controls.other_model or next(name for name in _OTHER_MODELS if name != settings.model)


def control_fits(study: Study[ControlsSettings], graded: Graded, folds: Folds) -> dict[str, CrossFit]:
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
    fits["other model"] = _other_model_fit(study, graded, folds)
    return fits


def _other_model_fit(study: Study[ControlsSettings], graded: Graded, folds: Folds) -> CrossFit:
    name = other_model(study.settings)
    other = study.using(name)
    if same_model(other.fingerprint, study.model.fingerprint):
        raise ForeknowError(f"{name} is this run's own model. Name a different one with --other-model.")
    (x,) = at_the_task_prompt(other, TaskPrompt(other, study.settings, study.run.manifest["style"]), graded.items)
    return kept_sweep(study, x, folds, name).cross_fit


def logprob_fit(stored: Mapping[str, np.ndarray], folds: Folds, probe: ProbeConfig) -> CrossFit:
    """All the log-probability forecasts together. Their logarithms help, as they bunch up near zero."""
    complete = [values for name, values in stored.items() if name.startswith("logprob") and not np.isnan(values).any()]
    values = np.stack(complete, axis=1)
    return fit_kind(np.c_[values, np.log(1e-4 - np.minimum(values, 0))], folds, "logistic", probe)


def site_probes(study: Study[ControlsSettings], graded: Graded, folds: Folds) -> tuple[list[SiteProbe], CrossFit]:
    """Each site, position and kind of probe with its layer chosen in the folds, and the choice among them all."""
    probe = study.settings.probe
    prompt = TaskPrompt(study.model, study.settings, study.run.manifest["style"])

    def every_kind(x: np.ndarray, _layer: int) -> list[CrossFit]:
        return [fit_kind(x, folds, kind, probe) for kind in KINDS]

    rows, chosen = [], []
    for read, x in zip(READS, at_the_task_prompt(study.model, prompt, graded.items, READS), strict=True):
        by_layer = over_layers(every_kind, x, probe.device, f"{read.kind}, {read.position}")
        for kind, fits in zip(KINDS, zip(*by_layer, strict=True), strict=True):
            place = {"site": read.kind, "position": str(read.position), "kind": kind}
            best = select([fit.named(place | {"layer": k}) for k, fit in enumerate(fits)])
            aurocs = [auroc(folds.y, fit.out_of_fold) for fit in fits]
            rows.append(SiteProbe(**place, auroc=auroc(folds.y, best.out_of_fold), auroc_by_layer=aurocs))
            chosen.append(best)
    return rows, select(chosen)
