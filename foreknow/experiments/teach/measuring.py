"""The experiment from start to end: attempt the pool, make targets, teach, and test each model."""

from collections import Counter
from collections.abc import Sequence

from foreknow.config import Style
from foreknow.errors import ForeknowError
from foreknow.experiments.teach.curve import CurvePoint, learning_curve
from foreknow.experiments.teach.examining import PROFIT_PRICES, Examination, Examined
from foreknow.experiments.teach.lessons import LessonPlanner
from foreknow.experiments.teach.pool import Split, split_pool
from foreknow.experiments.teach.result import Gaps, TeachResult
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.targets import Targets, make_targets, probe_log_odds
from foreknow.experiments.teach.teacher import Teacher
from foreknow.experiments.teach.wording import Wordings
from foreknow.forecasts.attempting import attempt, check_task
from foreknow.forecasts.forecasted import Forecasted, accuracy_change, aurocs, lead_within_topics
from foreknow.probes.graded import Graded
from foreknow.progress import notice
from foreknow.records import Item, Row
from foreknow.runner import Study
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.runner.trainee import open_trainee

_ADAPTER_FOLDERS = {"after": "taught", "twin": "twin"}


def teach_and_test(study: Study[TeachSettings]) -> TeachResult:
    """Do the whole experiment, and write its adapters and tables."""
    settings = study.settings
    style, wordings = check_task(study), Wordings(settings)
    split = split_pool(study.items, settings)
    base = open_trainee(study)
    attempted = attempt(study)
    graded = attempted.graded
    if not len(graded.of(split.varied).y):
        raise ForeknowError("None of the attempts that would test the model could be graded. Check the grader.")

    probe = Forecasted(graded, probe_log_odds(attempted, graded.of(split.taught), settings))
    taught, answers = _graded_items(graded, split.taught)
    targets = {"after": make_targets(graded, probe.scores, taught)}
    if settings.teach.twin:
        targets["twin"] = targets["after"].shuffled_within_topics(taught, settings.seed)
    teacher = Teacher(study, LessonPlanner(base, settings, style, taught, answers).stages())
    notes = _adapter_notes(settings, style, wordings, taught)

    examined = {}
    for name, own_targets in targets.items():
        with teacher.taught(name, own_targets) as adapter:
            folder = study.run.path / "adapters" / _ADAPTER_FOLDERS[name]
            notes.write(folder)
            adapter.publish(folder)
            notice(f"Testing the adapter in {folder}")
            model = study.using(adapter.model)
            own_attempts = attempt(study, model, split.tested + split.unseen_topic).graded
            examined[name] = Examination(study, split, name, model, own_attempts).run()
    notice("Testing the untaught model")
    examined["before"] = Examination(study, split, "before", base, graded).run()

    curves = {name: learning_curve(log) for name, log in teacher.logs.items()}
    _write_tables(study, examined, taught, targets, curves)
    if direction := examined["after"].direction:
        study.keep(direction)
    return TeachResult(
        targets=settings.teach.targets,
        n_taught=len(taught),
        n_tested=len({item.id for item in graded.of(split.tested).items}),
        ungraded=Counter(str(own.reason) for own in study.run.attempts() if own.success is None),
        unseen_topics=sorted({str(item.topic) for item in split.unseen_topic}),
        curves=curves,
        **_probe_figures(probe, split, settings),
        **_model_figures(examined, probe, settings.seed),
    )


def _graded_items(graded: Graded, items: Sequence[Item]) -> tuple[list[Item], list[str]]:
    """Return those of the items that have a graded attempt, and one of the model's answers to each."""
    answers = {attempt.item_id: attempt.text for attempt in graded.attempts}
    kept = [item for item in items if item.id in answers]
    return kept, [answers[item.id] for item in kept]


def _adapter_notes(settings: TeachSettings, style: Style, wordings: Wordings, taught: Sequence[Item]) -> AdapterNotes:
    attempt_prompt = "short" if style == "likelihood" else style
    prompts = {attempt_prompt: settings.prompt(attempt_prompt)} | wordings.for_the_main_job()
    return AdapterNotes.make(prompts, taught, earlier=AdapterNotes.read(settings))


def _probe_figures(probe: Forecasted, split: Split, settings: TeachSettings) -> Row:
    figures = aurocs(probe.of(split.tested).score(settings), "probe_")
    if split.unseen_topic:
        figures["probe_on_unseen_topics"] = probe.of(split.unseen_topic).as_condition("unseen topics", settings)
    varied = probe.of(split.varied)
    figures["probe_prices"] = [
        Forecasted(varied.graded, varied.scores + price.log_ratio).at_price(price) for price in PROFIT_PRICES
    ]
    return figures


def _model_figures(examined: dict[str, Examined], probe: Forecasted, seed: int) -> Row:
    before, after, twin = examined["before"], examined["after"], examined.get("twin")

    def lead_over(accepting: Forecasted, stated: Forecasted) -> Gaps:
        return Gaps(
            accept=lead_within_topics(after.accepting, accepting, seed),
            stated=lead_within_topics(after.stated, stated, seed),
        )

    figures = after.result.says_and_acts().summary()
    figures |= {"before": before.result, "after": after.result, "over_probe": lead_over(probe, probe)}
    figures["accuracy_change"] = accuracy_change(after.accepting.graded, before.accepting.graded)
    if twin:
        figures |= {"shuffled": twin.result, "over_twin": lead_over(twin.accepting, twin.stated)}
    return figures


def _write_tables(
    study: Study[TeachSettings],
    examined: dict[str, Examined],
    taught: Sequence[Item],
    targets: dict[str, Targets],
    curves: dict[str, list[CurvePoint]],
) -> None:
    replies, taught_rows, curve_rows = [], [], []
    for own in examined.values():
        replies += own.table
    for name, own_targets in targets.items():
        for item, log_odds, success in zip(taught, own_targets.log_odds, own_targets.success, strict=True):
            taught_rows.append({"model": name, "item_id": item.id, "probe_log_odds": log_odds, "success": success})
        curve_rows += [{"model": name} | point.to_json() for point in curves[name]]
    study.table("replies", replies)
    study.table("targets", taught_rows)
    study.table("learning_curve", curve_rows)
