"""The main job's model work: the attempts, the stated confidences and the contracts. None of it needs a probe."""

from functools import partial

from foreknow.experiments.main.wording_choice import choose_wordings, sample_of, wordings_to_try
from foreknow.forecasts.attempts import attempt_stage
from foreknow.forecasts.confidence import SAMPLE_STAGE, confidence_stage, sample_stage
from foreknow.forecasts.grading import check_grader, grade, store_grades
from foreknow.forecasts.offers import contract_offer
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.styles import choose_style
from foreknow.records import Row
from foreknow.runner import Study
from foreknow.store.run import as_attempt


def collect(study: Study[ForecastSettings]) -> None:
    """Attempt the items, ask for confidence and offer contracts. A shard does its share, and grades nothing."""
    settings, items, source = study.settings, study.items, study.job.imported
    style = choose_style(settings, items)
    if not study.job.shard and (study.job.grader or _needs_named_grader(study, imported=source is not None)):
        check_grader(settings, items, style, study.job.grader)
    imported = _imported_attempts(study)
    at_the_confidence_prompt = settings.experiment == "confidence"
    ask = partial(confidence_stage, study.model, settings, items, at_the_confidence_prompt)
    wordings = wordings_to_try(items, settings)
    stages = [attempt_stage(study.model, settings, style, items, imported)]
    if len(wordings) > 1:
        stages.append(sample_stage(study.model, settings, sample_of(items, settings), wordings))
    # A wording is chosen by outcomes, which a shard does not have. It takes the first.
    chooses = len(wordings) > 1 and not study.job.shard
    in_the_first_wording = ask([wordings[0]] * len(items))
    if chooses:
        in_the_first_wording.as_work()  # Refuses a prompt that is past the context before any work is done.
    else:
        stages.append(in_the_first_wording)
    stages.append(contract_offer(study.model, settings, settings.contract).item_stage("contract", items))
    moments = ["before", *(() if imported else settings.attempt.capture)]
    if at_the_confidence_prompt:
        moments.append("confidence")
    described: Row = {"style": style, "moments": moments}
    if source:
        described["imported"] = source.manifest["imported"]
    study.ledger.begin_with(stages, study.described() | described, imported)
    grade_run(study)
    if chooses:
        chosen = choose_wordings(items, study.run.attempts(), study.run.records(SAMPLE_STAGE))
        study.store(ask(chosen), own=True)
    if settings.baselines:
        from foreknow.forecasts.uncertainty import collect_baselines

        collect_baselines(study)


def grade_run(study: Study[ForecastSettings]) -> None:
    """Give the run's attempts their outcomes."""
    run, settings = study.run, study.settings
    style = run.manifest["style"]
    if _needs_named_grader(study, imported="imported" in run.manifest):
        check_grader(settings, study.items, style)
    elif not study.job.grader:
        store_grades(study, list(map(as_attempt, run.records("imported"))))
        return
    by_id = {item.id: item for item in study.items}
    pairs = [(by_id[row["item_id"]], as_attempt(row)) for row in run.attempt_records()]
    store_grades(study, grade(pairs, settings, style, study))


def _needs_named_grader(study: Study[ForecastSettings], imported: bool) -> bool:
    """Tell whether the grader of the settings is used. Imported attempts keep their outcomes unless one is named."""
    return not study.job.grader and not (imported and study.settings.grader == "auto")


def _imported_attempts(study: Study[ForecastSettings]) -> list[Row] | None:
    if study.job.imported is None:
        return None
    wanted = {item.id for item in study.items}
    return [row for row in study.job.imported.records("imported") if row["item_id"] in wanted]
