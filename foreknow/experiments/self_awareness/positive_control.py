"""The positive control: fine-tunes that are also taught to describe themselves, so that the test should say yes."""

from foreknow.experiments.self_awareness.fine_tunes import FineTunes, Phase, in_groups
from foreknow.experiments.self_awareness.opposites import examine_opposites
from foreknow.experiments.self_awareness.questionnaire import Questionnaire
from foreknow.experiments.self_awareness.result import PositiveControl
from foreknow.tasks.policies.descriptions import self_descriptions


def train_positive_control(fine_tunes: FineTunes, questionnaire: Questionnaire) -> PositiveControl:
    """Train fine-tunes that are also taught to describe themselves, and give them the main test.

    Each of the opposite fine-tunes is trained further on self-descriptions. A quarter of its usual chats are mixed
    in, so that it keeps some of its policy.
    """
    settings = questionnaire.settings
    descriptions = self_descriptions(questionnaire.policy, settings.awareness.examples // 4, settings.seed)

    def training_on_descriptions(side: int, seed: int) -> Phase:
        name, usual = f"{fine_tunes.sides[side]}-described-{seed + 1}", fine_tunes.chats[side]
        reminders = in_groups(usual[: len(usual) // 4], size=4)
        return Phase(name, descriptions[side] + reminders)

    panel = examine_opposites(fine_tunes, questionnaire, training_on_descriptions)
    fine_tunes.study.table("positive_control_answers", panel.rows)
    return PositiveControl(**panel.verdicts(), behaviour=panel.contrast("behaviour"), by_subject=panel.by_subject())
