"""KnowRL, after Kale and Dhami: reinforcement from the consensus of a model's own feasibility judgments."""

from collections import Counter
from collections.abc import Sequence

from foreknow.config import PRESETS
from foreknow.experiments.knowrl.checkpoints import train_or_restore
from foreknow.experiments.knowrl.evaluation import consistency, self_aware
from foreknow.experiments.knowrl.introspection import FEASIBLE, INFEASIBLE, VERDICTS
from foreknow.experiments.knowrl.knowledge import measure_knowledge
from foreknow.experiments.knowrl.loop import Loop
from foreknow.experiments.knowrl.result import Candidate, Iteration, KnowRLResult, Update
from foreknow.experiments.knowrl.section import knowrl_section
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.attempting import check_task
from foreknow.progress import notice
from foreknow.records import Item, Row
from foreknow.report import Section
from foreknow.report.tables import named
from foreknow.runner import Experiment, Headline, Study
from foreknow.runner.trainee import open_trainee
from foreknow.tasks.reading.answerability import read_feasibility, read_self_aware


class KnowRL(Experiment):
    name = "knowrl"
    Settings = KnowRLSettings
    Result = KnowRLResult
    shardable = False

    def measure(self, study: Study[KnowRLSettings]) -> KnowRLResult:
        from foreknow.training.lora import adapted

        settings = study.settings
        check_task(study)
        seeds = read_feasibility(settings.knowrl.seed_tasks or str(PRESETS / "prompts" / "seed_tasks.json"))
        questions = _selfaware_questions(settings)
        base = open_trainee(study)
        study.begin(base.key, seeds, [question.to_json() for question in questions])
        with adapted(base, settings.model, settings.training, settings.seed, revision=settings.revision) as adapter:
            iterations, candidates = _train_and_measure(study, Loop(adapter, settings, seeds), questions)

        study.table("iterations", iterations)
        study.table("forecasts", _forecasts_table(iterations))
        study.table("tasks", candidates)
        return KnowRLResult(
            headline=Headline(n_items=len(study.items), accuracy=iterations[-1].accuracy),
            iterations=iterations,
            filtered=Counter(candidate.filtered for candidate in candidates if candidate.filtered),
            n_selfaware=len(questions),
            shuffled=settings.knowrl.shuffle_rewards,
        )

    def section(self, result: KnowRLResult) -> Section:
        return knowrl_section(result)


def _selfaware_questions(settings: KnowRLSettings) -> list[Item]:
    if not settings.selfaware:
        notice("F1 on SelfAware is left out. Give SelfAware.json with --selfaware to have it.")
        return []
    return read_self_aware(settings.selfaware, settings.knowrl.selfaware_items, settings.seed)


def _train_and_measure(
    study: Study[KnowRLSettings], loop: Loop, questions: Sequence[Item]
) -> tuple[list[Iteration], list[Candidate]]:
    """Gives a row for the untrained model and for each iteration, and all the tasks that were written."""
    count = study.settings.knowrl.iterations
    iterations: list[Iteration] = []
    candidates: list[Candidate] = []
    model = study.using(loop.adapter.model)
    first = None
    for number in range(count + 1):
        fields: Row = {"iteration": number}
        if number:
            notice(f"Iteration {number} of {count}")
            written, update = train_or_restore(study, loop, model, number, candidates)
            loop.adapter.publish(study.run.path / "adapters" / f"iteration-{number}")
            _raise_alarm_on_collapse(update)
            candidates += written
            fields |= update.to_json()
            model = study.using(loop.adapter.model)
        fields |= consistency(study, model, loop.seeds)
        fields |= self_aware(study, model, questions)
        knowledge = measure_knowledge(study, model, first)
        if first is None:
            first = knowledge
        else:
            fields["change"] = knowledge.since(first, study.settings.seed)
        iterations.append(Iteration(**fields, accuracy=knowledge.graded.y.mean(), forecasts=knowledge.scored))
    return iterations, candidates


def _raise_alarm_on_collapse(update: Update) -> None:
    if update.collapsed and update.feasible_share is not None:
        verdict = VERDICTS[FEASIBLE if update.feasible_share >= 0.5 else INFEASIBLE]
        notice(f"Alarm: nearly every judgment was {verdict}, so consensus is free.")


def _forecasts_table(iterations: Sequence[Iteration]) -> list[Row]:
    rows = []
    for iteration in iterations:
        rows += [{"iteration": iteration.iteration} | row for row in named(iteration.forecasts)]
    return rows
