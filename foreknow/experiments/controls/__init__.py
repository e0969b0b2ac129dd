"""What does the probe read? Controls on its own folds, other sites, a learning curve and abstention."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
from scipy.special import expit

from foreknow.experiments.controls.abstention import certified_abstention, risks
from foreknow.experiments.controls.result import Added, ControlsResult
from foreknow.experiments.controls.rivals import control_fits, logprob_fit, other_model, site_probes
from foreknow.experiments.controls.section import controls_section
from foreknow.experiments.controls.settings import ControlsSettings
from foreknow.forecasts.fitting import as_forecast, kept_sweep
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.scoring import score
from foreknow.forecasts.stored import stored_forecasts
from foreknow.metrics import Estimate, auroc
from foreknow.metrics.calibration import calibration
from foreknow.metrics.comparison import compare_forecasts
from foreknow.probes.graded import Graded
from foreknow.probes.learning import learning_curve
from foreknow.probes.shuffling import shuffled_aurocs
from foreknow.probes.splits import CrossFit, select, stack
from foreknow.report import Section
from foreknow.report.tables import named
from foreknow.runner import Experiment, Study


class Controls(Experiment):
    name = "controls"
    Settings = ControlsSettings
    Result = ControlsResult
    follows = "main"
    place = 1

    def measure(self, study: Study[ControlsSettings]) -> ControlsResult:
        run, settings, graded = study.run, study.settings, collected_attempts(study)
        folds, x = graded.folds(settings), run.residuals().take(graded.rows)
        controls = control_fits(study, graded, folds)
        probe = kept_sweep(study, x, folds, "probe").cross_fit
        best = select([fit.named(name) for name, fit in controls.items()])
        sites, any_site = site_probes(study, graded, folds)
        fits = {"probe": probe, **controls, "best control": best, "any site": any_site}
        scored = score(graded, [as_forecast(name, "before", fit) for name, fit in fits.items()], settings, "probe")

        stored = {f.source: f.scores[graded.rows] for f in stored_forecasts(run, settings, run.attempts())}
        bases = {"best control": best, "log-probability": logprob_fit(stored, folds, settings.probe)}
        ranked = {"probe": probe.out_of_fold} | {name: stored[name] for name in ("logprob", "verbal_expected")}
        shuffles = shuffled_aurocs(x, folds, graded.groups, settings.probe, settings.seed)
        result = ControlsResult(
            settings=settings.controls.model_dump() | {"other_model": other_model(settings)},
            forecasts=scored["forecasts"],
            comparisons=scored["comparisons"],
            best_control_by_fold=list(best.settings),
            added=_added(probe, bases, graded, settings.seed),
            shuffled=list(islice(shuffles, settings.controls.shuffles)),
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
        return controls_section(result)


def _added(probe: CrossFit, bases: Mapping[str, CrossFit], graded: Graded, seed: int) -> list[Added]:
    rows = []
    for name, base in bases.items():
        together, alone = (as_forecast(name, "before", stack(fits)) for fits in ([base, probe], [base]))
        test = compare_forecasts(graded.y, together, alone, groups=graded.groups, seed=seed)
        rows.append(
            Added(
                over=name,
                auroc_with=auroc(graded.y, together.scores),
                auroc_without=auroc(graded.y, alone.scores),
                difference=Estimate.of(test, "difference"),
                p=test["p"],
            )
        )
    return rows


def _add_tables(study: Study[ControlsSettings], result: ControlsResult) -> None:
    by_layer = []
    for site in result.sites:
        by_layer += [site.to_json() | {"layer": k, "layer_auroc": value} for k, value in enumerate(site.auroc_by_layer)]
    study.table("controls", named(result.forecasts))
    study.table("added_value", result.added)
    study.table("sites", by_layer)
    study.table("learning_curve", result.learning["points"])
    study.table("risk_coverage", result.risk_coverage)
    study.table("abstention", result.abstention["thresholds"])
