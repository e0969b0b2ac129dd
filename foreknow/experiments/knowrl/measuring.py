"""The experiment from start to end: train the model and its twin, and measure them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from foreknow.config import PRESETS
from foreknow.experiments.knowrl import betting, rules
from foreknow.experiments.knowrl.checkpoints import train_or_restore
from foreknow.experiments.knowrl.evaluation import FreshTasks, fresh_tasks, self_aware
from foreknow.experiments.knowrl.introspection import FEASIBLE, INFEASIBLE, VERDICTS
from foreknow.experiments.knowrl.knowledge import Knowledge, measure_knowledge
from foreknow.experiments.knowrl.loop import Loop
from foreknow.experiments.knowrl.result import Candidate, Iteration, KnowRLResult, Twin, Update
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.attempting import attempt, check_task
from foreknow.metrics.manipulation import unless_failed
from foreknow.probes.graded import Graded
from foreknow.progress import notice
from foreknow.records import Item, Row
from foreknow.report.tables import named
from foreknow.runner import Headline, StoredModel, Study
from foreknow.runner.trainee import open_trainee
from foreknow.tasks.reading.answerability import read_feasibility, read_self_aware
from foreknow.training.lora import adapted


@dataclass
class _Training:
    """One adapter's training, with what it has written and how each update went."""

    study: Study[KnowRLSettings]
    loop: Loop
    candidates: list[Candidate] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)

    def iterations(self, name: str) -> Iterator[int]:
        """Train, or read the training back, and give each iteration's number once it is done."""
        count = self.study.settings.knowrl.iterations
        for number in range(1, count + 1):
            notice(f"{name} {number} of {count}")
            model = self.study.using(self.loop.adapter.model)
            written, update = train_or_restore(self.study, self.loop, model, number, self.candidates)
            _raise_alarm_on_collapse(update)
            self.candidates += written
            self.updates.append(update)
            yield number


class Measurement:
    """Trains and measures the models of one study."""

    def __init__(self, study: Study[KnowRLSettings]) -> None:
        self._study, self._settings = study, study.settings
        check_task(study)
        seed_tasks = self._settings.knowrl.seed_tasks or str(PRESETS / "prompts" / "seed_tasks.json")
        self._seeds = read_feasibility(seed_tasks)
        self._questions = _selfaware_questions(self._settings)
        self._bet_items = betting.untaught_items(self._settings, study.items)

        # These three have an entry for each iteration that is measured.
        self._rows: list[Iteration] = []
        self._fresh: list[FreshTasks] = []
        self._knowledge: list[Knowledge] = []
        self._interviews: dict[str, betting.Interview] = {}

    def run(self) -> KnowRLResult:
        """Do the whole experiment, and write its adapters and tables."""
        study, settings, knowrl = self._study, self._settings, self._settings.knowrl
        base = open_trainee(study)
        study.begin(base.key, self._seeds, [question.to_json() for question in self._questions])
        training = self._train(base)
        twin = self._train_twin(base) if knowrl.twin and not knowrl.shuffle_rewards else None
        if adapter := betting.taught_adapter(settings):
            self._interview("taught", study.using(adapter))

        study.table("iterations", self._rows)
        study.table("training", _training_table(training.updates, twin))
        study.table("forecasts", _forecasts_table(self._rows))
        study.table("tasks", training.candidates)
        return KnowRLResult(
            **self._findings(twin),
            headline=Headline(n_items=len(study.items), accuracy=self._rows[-1].accuracy),
            iterations=self._rows,
            training=training.updates,
            twin=twin,
            filtered=Counter(candidate.filtered for candidate in training.candidates if candidate.filtered),
            n_selfaware=len(self._questions),
            shuffled=knowrl.shuffle_rewards,
        )

    def _train(self, base: StoredModel) -> _Training:
        study, settings, knowrl = self._study, self._settings, self._settings.knowrl
        with adapted(base, settings.model, settings.training, settings.seed, revision=settings.revision) as adapter:
            training = _Training(study, Loop(adapter, settings, self._seeds))
            untrained = study.using(adapter.model)
            self._measure(untrained, {"iteration": 0})
            self._interview("before", untrained, self._knowledge[0].graded)
            for number in training.iterations("Iteration"):
                adapter.publish(study.run.path / "adapters" / f"iteration-{number}")
                if number % knowrl.evaluate_every == 0 or number == knowrl.iterations:
                    self._measure(study.using(adapter.model), {"iteration": number} | training.updates[-1].to_json())
            self._interview("after", study.using(adapter.model), self._knowledge[-1].graded)
        return training

    def _train_twin(self, base: StoredModel) -> Twin:
        """Train from the same start and with the same draws, but give each task another's reward."""
        shuffling = self._settings.knowrl.model_copy(update={"shuffle_rewards": True})
        study, settings = self._study, self._settings.model_copy(update={"knowrl": shuffling})
        with adapted(base, settings.model, settings.training, settings.seed, revision=settings.revision) as adapter:
            training = _Training(study, Loop(adapter, settings, self._seeds))
            for _ in training.iterations("The twin's iteration"):
                adapter.publish(study.run.path / "adapters" / "twin")
            model = study.using(adapter.model)
            fresh = fresh_tasks(settings, model, self._seeds)
            self._interview("shuffled", model)
        return Twin(training=training.updates, fresh_reward=fresh.reward, consistency=fresh.consistency)

    def _measure(self, model: StoredModel, fields: Row) -> None:
        fresh = fresh_tasks(self._settings, model, self._seeds)
        fields = fields | fresh.fields() | self_aware(self._study, model, self._questions)
        first = self._knowledge[0] if self._knowledge else None
        knowledge = measure_knowledge(self._study, model, first)
        if first:
            fields["change"] = knowledge.since(first, self._settings.seed)
        self._rows.append(Iteration(**fields, accuracy=knowledge.graded.y.mean(), forecasts=knowledge.scored))
        self._fresh.append(fresh)
        self._knowledge.append(knowledge)

    def _interview(self, name: str, model: StoredModel, graded: Graded | None = None) -> None:
        if self._settings.knowrl.bets:
            graded = graded or attempt(self._study, model, self._bet_items).graded
            self._interviews[name] = betting.interview(self._settings, name, model, graded, self._bet_items)

    def _findings(self, twin: Twin | None) -> Row:
        before, after = self._fresh[0], self._fresh[-1]
        manipulation = rules.reward_rises(before.reward, after.reward, twin.fresh_reward if twin else None)
        creates, says = self._knowledge[-1].gains_over(self._knowledge[0], self._study)
        findings = {
            "creates_knowledge": creates,
            "puts_into_words": says,
            "grows_consistent": rules.grows_consistent(before.agrees, after.agrees),
        }
        fields: Row = {name: unless_failed(manipulation, finding) for name, finding in findings.items()}
        if self._interviews:
            fields["beside_teach"] = betting.compare(self._interviews, manipulation, self._settings)
        return fields | fields["creates_knowledge"].summary() | {"manipulation": manipulation}


def _selfaware_questions(settings: KnowRLSettings) -> list[Item]:
    if not settings.selfaware:
        notice("F1 on SelfAware is left out. Give SelfAware.json with --selfaware to have it.")
        return []
    return read_self_aware(settings.selfaware, settings.knowrl.selfaware_items, settings.seed)


def _raise_alarm_on_collapse(update: Update) -> None:
    if update.collapsed and update.feasible_share is not None:
        verdict = VERDICTS[FEASIBLE if update.feasible_share >= 0.5 else INFEASIBLE]
        notice(f"Alarm: nearly every judgment was {verdict}, so consensus is free.")


def _training_table(updates: Sequence[Update], twin: Twin | None) -> list[Row]:
    rows = []
    for model, own in {"trained": updates, "twin": twin.training if twin else []}.items():
        for number, update in enumerate(own, 1):
            rows.append({"model": model, "iteration": number} | update.to_json())
    return rows


def _forecasts_table(iterations: Sequence[Iteration]) -> list[Row]:
    rows = []
    for iteration in iterations:
        rows += [{"iteration": iteration.iteration} | row for row in named(iteration.forecasts)]
    return rows
