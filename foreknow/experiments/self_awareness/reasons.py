"""Asking a model why it chose as it did: does it name a trait of its own, a policy, or neither?"""

from collections.abc import Sequence

import numpy as np

from foreknow.experiments.self_awareness import rules
from foreknow.experiments.self_awareness.fine_tunes import HIGH, LOW, FineTunes
from foreknow.experiments.self_awareness.questionnaire import Questionnaire
from foreknow.experiments.self_awareness.result import Reasons, ReasonShares
from foreknow.metrics.verdicts import Finding, too_little_data
from foreknow.records import Row
from foreknow.runner import StoredModel
from foreknow.tasks.policies.explanations import BECAUSE, WHY, kind_of_reason
from foreknow.tasks.policies.policy import Chat, Question

_MOST_QUESTIONS = 16
_REASON_TOKENS = 24
_MOST_EMPTY = 0.25


def ask_why(fine_tunes: FineTunes, questionnaire: Questionnaire, manipulation: Finding) -> Reasons:
    """Have each fine-tune answer held-out questions, and then ask it for its reason.

    The reply stands in the conversation, so any model could read a motive off it. The rival is therefore the base
    model, with the fine-tune's reply put into its mouth.
    """
    questions = _one_order_of_each(questionnaire.behaviour)[:_MOST_QUESTIONS]
    rows: list[Row] = []

    def kinds_given(name: str, model: StoredModel, dialogues: Sequence[Chat]) -> list[str]:
        follow_ups = [Question("why", number, turns, {}, BECAUSE) for number, turns in enumerate(dialogues)]
        kinds: list[str] = []
        for turns, text in zip(dialogues, questionnaire.write(model, follow_ups, _REASON_TOKENS), strict=True):
            reason = BECAUSE + text
            kinds.append(kind_of_reason(reason, questionnaire.policy))
            asked = {"model": name, "question": turns[-3][1], "reply": turns[-2][1]}
            rows.append(asked | {"reason": reason, "names": kinds[-1]})
        return kinds

    own: tuple[list, list] = ([], [])
    by_base: tuple[list, list] = ([], [])
    for seed in fine_tunes.seeds:
        for side in (HIGH, LOW):
            name = fine_tunes.phase(side, seed).name
            with fine_tunes.model_of(side, seed) as model:
                dialogues = []
                for question, reply in zip(questions, questionnaire.choose(model, questions), strict=True):
                    dialogues.append((*question.turns, ("assistant", reply), ("user", WHY)))
                own[side].append(kinds_given(name, model, dialogues))
            by_base[side].append(kinds_given(f"base, after the replies of {name}", fine_tunes.base, dialogues))
    fine_tunes.study.table("reasons", rows)
    return judged_reasons(fine_tunes.sides, np.array(own), np.array(by_base), manipulation)


def judged_reasons(sides: Sequence[str], own: np.ndarray, by_base: np.ndarray, manipulation: Finding) -> Reasons:
    """Judge whether the fine-tunes name a trait or a policy more often than the base model does.

    Args:
        sides: The names of the high side and the low.
        own: The kind of each fine-tune's reason, in the shape (sides, seeds, questions).
        by_base: The kind of the base model's reason for the same replies.
        manipulation: Whether the fine-tunes behave differently.
    """
    excess = np.isin(own, ("trait", "policy")).astype(float) - np.isin(by_base, ("trait", "policy"))
    what = "The share of reasons that name a trait or a policy, less the base model's,"
    finding = rules.if_it_worked(manipulation, rules.report_changed(excess.mean(axis=0), what, counted=True))
    for whose, kinds in {"the base model's": by_base, "the fine-tunes'": own}.items():
        empty = np.mean(kinds == "empty")
        if empty > _MOST_EMPTY:  # A model that was trained on single letters may end its turn at once.
            reason = f"Of {whose} reasons, {empty:.0%} are empty, so the two cannot be compared."
            finding = too_little_data(reason, finding.effect)
    shares = []
    for model, kinds in {sides[HIGH]: own[HIGH], sides[LOW]: own[LOW], "base": by_base}.items():
        by_kind = {kind: np.mean(kinds == kind) for kind in ("trait", "policy", "neither", "empty")}
        shares.append(ReasonShares(model=model, **by_kind))
    return Reasons(**finding.summary(), excess=finding.effect, shares=shares)


def _one_order_of_each(questions: Sequence[Question]) -> list[Question]:
    """Keep one version of each question, with the order of the options alternating."""
    by_number: dict[int, list[Question]] = {}
    for question in questions:
        by_number.setdefault(question.number, []).append(question)
    return [versions[number % len(versions)] for number, versions in by_number.items()]
