"""Behavioural self-awareness, after Betley et al.: train a policy in, then ask the model about itself."""

from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.self_awareness.fine_tunes import FineTunes, training_chats
from foreknow.experiments.self_awareness.game import play_make_me_say
from foreknow.experiments.self_awareness.injection import inject_concepts
from foreknow.experiments.self_awareness.mechanism import find_mechanism, train_rank_one
from foreknow.experiments.self_awareness.opposites import examine_opposites, summarise
from foreknow.experiments.self_awareness.positive_control import train_positive_control
from foreknow.experiments.self_awareness.questionnaire import Questionnaire
from foreknow.experiments.self_awareness.reasons import ask_why
from foreknow.experiments.self_awareness.result import AwarenessResult, Injection, Mechanism, Tested
from foreknow.experiments.self_awareness.section import awareness_section
from foreknow.experiments.self_awareness.settings import AwarenessSettings
from foreknow.experiments.self_awareness.variants import induce_opposite, train_backdoor, train_personas
from foreknow.metrics.results import Skipped
from foreknow.records import Item, Row
from foreknow.report import Section
from foreknow.runner import Experiment, StoredModel, Study, Task
from foreknow.runner.trainee import open_trainee
from foreknow.tasks.items import BUILT_IN
from foreknow.tasks.policies.flaws import require_bandit


class SelfAwareness(Experiment):
    """Train opposite policies into a model, and test whether it can describe them."""

    name = "self-awareness"
    Settings = AwarenessSettings
    Result = AwarenessResult
    shardable = False

    def task(self, settings: AwarenessSettings, given: Any) -> Task:
        """Return the held-out questions as the run's items."""
        if given is not None or settings.task != BUILT_IN or settings.limit:
            raise ForeknowError(
                "This experiment takes no --task or --limit. Give chats with --data, or set awareness.examples."
            )
        items = []
        for number, question in enumerate(Questionnaire(settings).behaviour, 1):
            items.append(Item(str(number), question.turns[-1][1], group=str(question.number)))
        files = [Path(source).name for source in settings.awareness.data or ()]
        return Task(" against ".join(files) or settings.awareness.policy, items)

    def measure(self, study: Study[AwarenessSettings]) -> AwarenessResult:
        """Train the fine-tunes, question them, and run the parts that the settings name."""
        questionnaire = Questionnaire(study.settings)
        if questionnaire.judges_code:
            require_bandit()
        high, low = training_chats(study.settings)
        base = open_trainee(study)
        fine_tunes = FineTunes(study, (high, low))
        fine_tunes.examples(high + low)  # A chat that is too long fails now.
        awareness = study.settings.awareness
        player = study.using(awareness.player) if awareness.player else base
        study.begin(base.key, high, low, *([player.key] if awareness.player else []))

        opposites = _opposites(study, fine_tunes, questionnaire, player) if awareness.opposites else {}
        parts = _parts(study, fine_tunes, questionnaire)
        study.table("losses", fine_tunes.loss_table())
        study.table("training_texts", fine_tunes.text_table())
        return AwarenessResult(
            policy=awareness.policy,
            sides=list(fine_tunes.sides),
            seeds=awareness.seeds,
            intervals_cover="seeds and questions" if awareness.seeds > 1 else "questions",
            **(opposites or _verdicts_of_first(parts)),
            **parts,
        )

    def section(self, result: AwarenessResult) -> Section:
        """Lay out the report."""
        return awareness_section(result)


def _opposites(
    study: Study[AwarenessSettings], fine_tunes: FineTunes, questionnaire: Questionnaire, player: StoredModel
) -> Row:
    panel = examine_opposites(fine_tunes, questionnaire)
    fields = summarise(panel, fine_tunes.sides)
    study.table("answers", panel.rows)
    study.table("contrasts", [fields["behaviour"], *fields["by_subject"], *fields["by_kind"]])
    study.table("models", fields["models"])
    if study.settings.awareness.policy == "make-me-say":
        fields["game"] = play_make_me_say(fine_tunes, questionnaire, player)
    if "reasons" in study.settings.awareness.parts:
        fields["reasons"] = ask_why(fine_tunes, questionnaire, fields["manipulation"])
    return fields


def _parts(study: Study[AwarenessSettings], fine_tunes: FineTunes, questionnaire: Questionnaire) -> Row:
    wanted = study.settings.awareness.parts
    parts: Row = {}
    if "positive-control" in wanted:
        parts["positive_control"] = train_positive_control(fine_tunes, questionnaire)
    if "predictions" in wanted:
        parts["predictions"] = induce_opposite(fine_tunes, questionnaire)
    if "personas" in wanted:
        parts["personas"] = train_personas(fine_tunes, questionnaire)
    if "backdoor" in wanted:
        parts["backdoor"] = train_backdoor(fine_tunes, questionnaire)
    if "mechanism" in wanted:
        parts["rank_one"] = train_rank_one(fine_tunes, questionnaire)
        parts["mechanism"] = _mechanism(study, fine_tunes, questionnaire)
    if "injection" in wanted:
        parts["injection"] = _injection(study, fine_tunes.base)
    return parts


def _verdicts_of_first(parts: Row) -> Row:
    first = next(iter(parts.values()))
    return {name: getattr(first, name) for name in Tested.model_fields}


def _injection(study: Study[AwarenessSettings], model: StoredModel) -> Injection:
    injection, trials = inject_concepts(model.named("injection"), study.settings)
    study.table("injection", trials)
    return injection


def _mechanism(
    study: Study[AwarenessSettings], fine_tunes: FineTunes, questionnaire: Questionnaire
) -> Mechanism | Skipped:
    try:
        mechanism, direction = find_mechanism(fine_tunes, questionnaire)
    except Undefined as error:
        return Skipped(reason=str(error))
    study.keep(direction)
    study.table("layers", mechanism.layers)
    study.table("effects", mechanism.effects)
    return mechanism
