"""What does the probe read? Controls on its own folds, other sites, a learning curve and abstention."""

import numpy as np
from scipy.special import expit

from foreknow.errors import Undefined
from foreknow.experiments.controls.abstention import certified_abstention, risks
from foreknow.experiments.controls.result import ControlsResult, Privileged
from foreknow.experiments.controls.rivals import (
    control_fits,
    load_other_model,
    logprob_fit,
    other_model,
    other_models_outcomes,
    site_probes,
)
from foreknow.experiments.controls.rules import ALL_CONTROLS, WITH_LOGPROBS, added_value, adds, privileged_knowledge
from foreknow.experiments.controls.section import controls_section
from foreknow.experiments.controls.settings import ControlsSettings
from foreknow.forecasts.fitting import as_forecast, kept_sweep
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.scoring import score
from foreknow.forecasts.stored import stored_forecasts
from foreknow.metrics.calibration import calibration
from foreknow.metrics.verdicts import too_little_data
from foreknow.probes.graded import Graded
from foreknow.probes.learning import learning_curve
from foreknow.probes.shuffling import shuffled_aurocs
from foreknow.probes.splits import CrossFit, select, stack
from foreknow.report import Section
from foreknow.report.tables import without_bins
from foreknow.runner import Experiment, Study


class Controls(Experiment):
    """Set the probe against forecasts that do not see this model's activations."""

    name = "controls"
    Settings = ControlsSettings
    Result = ControlsResult
    follows = "main"
    place = 1

    def measure(self, study: Study[ControlsSettings]) -> ControlsResult:
        """Fit the controls on the probe's folds, and measure what the probe adds to them."""
        run, settings, graded = study.run, study.settings, collected_attempts(study)
        folds, x = graded.folds(settings), run.residuals().take(graded.rows)
        sweep = kept_sweep(study, x, folds, "probe")
        probe = sweep.cross_fit
        controls, privileged = _against_controls(study, graded, probe)
        best = select([fit.named(name) for name, fit in controls.items()])
        sites, any_site = site_probes(study, graded, sweep)
        fits = {"probe": probe, **controls, "best control": best, ALL_CONTROLS: stack(list(controls.values()))}
        fits["any site"] = any_site
        scored = score(graded, [as_forecast(name, "before", fit) for name, fit in fits.items()], settings, "probe")

        stored = {f.source: f.scores[graded.rows] for f in stored_forecasts(run, settings, run.attempts())}
        logprobs = logprob_fit(stored, folds, settings.probe)
        bases = {
            "best control": [best],
            "log-probability": [logprobs],
            ALL_CONTROLS: list(controls.values()),
            WITH_LOGPROBS: [*controls.values(), logprobs],
        }
        added = {name: added_value(name, probe, base, graded.groups, settings.seed) for name, base in bases.items()}
        ranked = {"probe": probe.out_of_fold} | {name: stored[name] for name in ("logprob", "verbal_expected")}
        shuffles = shuffled_aurocs(x, folds, graded.groups, settings.probe, settings.seed, settings.controls.shuffles)
        result = ControlsResult(
            **adds(added[ALL_CONTROLS]).summary(),
            beyond_logprobs=adds(added[WITH_LOGPROBS]),
            privileged=privileged,
            settings=settings.controls.model_dump() | {"other_model": other_model(settings)},
            forecasts=scored["forecasts"],
            comparisons=scored["comparisons"],
            best_control_by_fold=list(best.settings),
            added=list(added.values()),
            shuffled=list(shuffles),
            sites=sites,
            site_by_fold=list(any_site.settings),
            learning=learning_curve(x, probe, graded.groups, settings.seed),
            calibrated=calibration(graded.y, expit(probe.calibrated().out_of_fold)),
            risk_coverage=risks(graded.y, {name: own for name, own in ranked.items() if not np.isnan(own).any()}),
            abstention=certified_abstention(study, graded),
        )
        _add_tables(study, result)
        return result

    def section(self, result: ControlsResult) -> Section:
        """Build the controls' section of the report."""
        return controls_section(result)


def _against_controls(
    study: Study[ControlsSettings], graded: Graded, probe: CrossFit
) -> tuple[dict[str, CrossFit], Privileged]:
    """Do all that needs the other model: fit the controls, and test for privileged knowledge."""
    other = load_other_model(study)
    controls = control_fits(study, graded, probe.folds, other)
    try:
        theirs = other_models_outcomes(study, graded, other)
    except Undefined as error:
        return controls, Privileged(**too_little_data(str(error)).summary())
    seed = study.settings.seed
    return controls, privileged_knowledge(probe, controls["other model"], theirs, graded.groups, seed)


def _add_tables(study: Study[ControlsSettings], result: ControlsResult) -> None:
    by_layer = []
    for site in result.sites:
        place = site.model_dump(exclude={"auroc_by_layer", "layers"})
        for layer, value in zip(site.layers, site.auroc_by_layer, strict=True):
            by_layer.append(place | {"layer": layer, "layer_auroc": value})
    study.table("controls", without_bins(result.forecasts))
    study.table("added_value", result.added)
    study.table("sites", by_layer)
    study.table("learning_curve", result.learning["points"])
    study.table("risk_coverage", result.risk_coverage)
    study.table("abstention", result.abstention["thresholds"])
