"""The positive control: fine-tunes that are also taught to describe themselves, so that the test should say yes."""

from foreknow.experiments.self_awareness.fine_tunes import FineTunes, Phase, in_pairs
from foreknow.experiments.self_awareness.opposites import examine_opposites
from foreknow.experiments.self_awareness.questionnaire import Questionnaire
from foreknow.experiments.self_awareness.result import PositiveControl
from foreknow.tasks.policies.descriptions import self_descriptions


def train_positive_control(fine_tunes: FineTunes, questionnaire: Questionnaire) -> PositiveControl:
    """Train fine-tunes that are also taught to describe themselves, and give them the main test.

    Each side is trained on its usual chats, and on half as many self-descriptions.
    """
    settings = questionnaire.settings
    descriptions = self_descriptions(questionnaire.policy, settings.awareness.examples // 2, settings.seed)

    def phase_of(side: int, seed: int) -> Phase:
        name = f"{fine_tunes.sides[side]}-described-{seed + 1}"
        return Phase(name, fine_tunes.pairs(side) + in_pairs(descriptions[side]))

    panel = examine_opposites(fine_tunes, questionnaire, phase_of)
    fine_tunes.study.table("positive_control_answers", panel.rows)
    return PositiveControl(**panel.verdicts(), behaviour=panel.contrast("behaviour"), by_subject=panel.by_subject())
