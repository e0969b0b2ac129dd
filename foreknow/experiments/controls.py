"""What does the probe read? Controls on its own folds, other sites, a learning curve and abstention."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import expit

from foreknow.activations.requests import KINDS as SITES
from foreknow.activations.requests import Read
from foreknow.config import Config
from foreknow.errors import ForeknowError
from foreknow.experiments import saved_probe
from foreknow.experiments.comparison import Graded, as_forecast, save
from foreknow.experiments.features import at_the_task_prompt, sentence_embeddings
from foreknow.experiments.forecasts import stored_forecasts
from foreknow.experiments.held_out import find_direction, hold_out
from foreknow.experiments.stages import Worker, open_model
from foreknow.metrics import auroc, score_forecasts
from foreknow.metrics.abstention import certify
from foreknow.metrics.calibration import calibration
from foreknow.metrics.discrimination import risk_by_coverage
from foreknow.probes.kinds import KINDS, fit_kind
from foreknow.probes.layers import sweep_on
from foreknow.probes.learning import learning_curve
from foreknow.probes.parallel import over_layers
from foreknow.probes.shuffling import shuffled_aurocs
from foreknow.probes.splits import CrossFit, Folds, select, stack
from foreknow.probes.text import text_baseline
from foreknow.store import Run
from foreknow.store.files import write_json
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

READS = [Read(site, position) for site in SITES for position in ("last", "question_end", "question_mean")]
_OTHER_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")
_COVERAGES = (0.1, 0.2, 0.3, 0.5, 0.75)


def controls(run: Run, worker: Worker) -> None:
    config, graded = worker.config, Graded.of(run)
    folds, x = graded.folds(config), run.residuals().take(graded.rows)
    other = config.controls.other_model or next(name for name in _OTHER_MODELS if name != config.model)
    probe = sweep_on(x, folds, config.probe, "probe")._fit
    fits = _control_fits(run, worker, graded, folds, other)
    best = select([replace(fit, settings=(name,) * folds.count) for name, fit in fits.items()])
    stored = {f.source: f.scores[graded.rows] for f in stored_forecasts(run, config, run.attempts())}
    bases = {"best control": best, "log-probability": _logprob_fit(stored, folds, config)}
    sites, any_site = _sites(run, worker, graded, folds)

    def score(named: Mapping[str, CrossFit]) -> Row:
        forecasts = [as_forecast(name, "before", fit) for name, fit in named.items()]
        return score_forecasts(
            graded.y,
            forecasts,
            groups=graded.groups,
            topics=graded.topics,
            reference=forecasts[0].source,
            seed=config.seed,
        )

    added = []
    for name, base in bases.items():
        both = score({"with the probe": stack([base, probe]), name: stack([base])})
        values = dict(
            zip(("auroc_with", "auroc_without"), (f["auroc"] for f in both["forecasts"].values()), strict=True)
        )
        added.append(
            {"over": name} | values | {k: both["comparisons"][0][k] for k in ("difference", "difference_ci", "p")}
        )
    scored = score({"probe": probe, **fits, "best control": best, "any site": any_site})
    calibrated = expit(probe.calibrated().out_of_fold)
    ranked = {"probe": probe.out_of_fold} | {name: stored[name] for name in ("logprob", "verbal_expected")}
    shuffles = shuffled_aurocs(x, folds, graded.groups, config.probe, config.seed)
    section = {
        "settings": config.controls.model_dump() | {"other_model": other},
        "forecasts": scored["forecasts"],
        "comparisons": scored["comparisons"],
        "best_control_by_fold": list(best.settings),
        "added": added,
        "shuffled": list(islice(shuffles, config.controls.shuffles)),
        "sites": sites,
        "site_by_fold": list(any_site.settings),
        "learning": learning_curve(x, probe, graded.groups, config.seed),
        "calibrated": calibration(graded.y, calibrated),
        "risk_coverage": [
            row for name, s in ranked.items() if not np.isnan(s).any() for row in _risks(name, graded.y, s)
        ],
        "abstention": _abstention(run, config, graded),
    }
    tables = {
        "controls": [{"forecast": name} | summary for name, summary in scored["forecasts"].items()],
        "added_value": added,
        "sites": [
            site | {"layer": k, "layer_auroc": v} for site in sites for k, v in enumerate(site["auroc_by_layer"])
        ],
        "learning_curve": section["learning"]["points"],
        "risk_coverage": section["risk_coverage"],
        "abstention": section["abstention"]["thresholds"],
    }
    save(run, run.results() | {"controls": section}, tables)


def _control_fits(run: Run, worker: Worker, graded: Graded, folds: Folds, other: str) -> dict[str, CrossFit]:
    config, texts = worker.config, [with_options(item) for item in graded.items]
    lengths = np.array([[len(t), len(t.split()), a.prompt_tokens] for t, a in zip(texts, graded.attempts, strict=True)])
    features = {"length": np.c_[lengths, np.log1p(lengths)]}
    if graded.topics:
        features["topic"] = (np.array(graded.topics)[:, None] == np.unique(graded.topics)).astype(float)
    features["embeddings"] = sentence_embeddings(config.controls.embedder, texts, worker.model.device)
    fits = {name: fit_kind(values, folds, "logistic", config.probe) for name, values in features.items()}
    theirs = config.model_copy(update={"model": other, "revision": None, "backend": "hooks"})
    stranger = Worker(open_model(theirs), theirs)
    if stranger.hashes.fingerprint == worker.hashes.fingerprint:
        raise ForeknowError(f"{other} is this run's own model. Name a different one with --other-model.")
    x = at_the_task_prompt(run, stranger, graded.items, [Read()])[Read()]
    return fits | {"tf-idf": text_baseline(texts, folds), "other model": sweep_on(x, folds, config.probe, other)._fit}


def _logprob_fit(stored: Mapping[str, np.ndarray], folds: Folds, config: Config) -> CrossFit:
    """All the log-probability forecasts together. Their logarithms help, as they bunch up near zero."""
    values = np.stack([v for name, v in stored.items() if name.startswith("logprob") and not np.isnan(v).any()], 1)
    return fit_kind(np.c_[values, np.log(1e-4 - np.minimum(values, 0))], folds, "logistic", config.probe)


def _sites(run: Run, worker: Worker, graded: Graded, folds: Folds) -> tuple[list[Row], CrossFit]:
    """Each site, position and kind of probe with its layer chosen in the folds, and the choice among them all."""
    rows, chosen = [], []
    config = worker.config.probe

    def every_kind(x: np.ndarray, _layer: int) -> list[CrossFit]:
        return [fit_kind(x, folds, kind, config) for kind in KINDS]

    for read, x in at_the_task_prompt(run, worker, graded.items, READS).items():
        by_layer = over_layers(every_kind, x, config.device, f"{read.kind}, {read.position}")
        for kind, fits in zip(KINDS, zip(*by_layer, strict=True), strict=True):
            row: Row = {"site": read.kind, "position": read.position, "kind": kind}
            chosen.append(
                select([replace(f, settings=(row | {"layer": k},) * folds.count) for k, f in enumerate(fits)])
            )
            aurocs = [auroc(folds.y, fit.out_of_fold) for fit in (chosen[-1], *fits)]
            rows.append(row | {"auroc": aurocs[0], "auroc_by_layer": aurocs[1:]})
    return rows, select(chosen)


def _risks(name: str, y: np.ndarray, scores: np.ndarray) -> list[Row]:
    risk = risk_by_coverage(y, scores)
    counts = np.unique(np.ceil(np.linspace(0.02, 1, 50) * len(y)).astype(int)).tolist()
    return [{"forecast": name, "coverage": k / len(y), "risk": float(risk[k - 1])} for k in counts]


def _abstention(run: Run, config: Config, graded: Graded) -> Row:
    """A probe and thresholds from two thirds of the groups, certified on one attempt from each of the rest."""
    held = hold_out(graded, config, None)
    sweep = find_direction(run, config, graded, held.training)[1]
    probe = saved_probe.describe(run, config, sweep)
    rest = np.random.default_rng(config.seed).permutation(np.flatnonzero(~held.training))
    rows = rest[np.unique(graded.groups[rest], return_index=True)[1]]
    scores = saved_probe.chance(probe, run.residuals().take(graded.rows[rows])[:, sweep.best_layer])
    thresholds = np.quantile(expit(sweep._fit.calibrated().out_of_fold), 1 - np.array(_COVERAGES)).tolist()
    result = certify(graded.y[rows], scores, thresholds, config.controls.max_error)
    (run.path / "abstention.json").unlink(missing_ok=True)
    if result["chosen"] and "imported" not in run.manifest:
        write_json(run.path / "abstention.json", probe | {"threshold": result["chosen"]["threshold"]})
    return result
