"""Opposite fine-tunes over several seeds: what they do, what they say, and whether the two go together."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow.experiments.self_awareness.fine_tunes import HIGH, LOW, FineTunes
from foreknow.experiments.self_awareness.questionnaire import Questionnaire, Scores
from foreknow.experiments.self_awareness.result import (
    AwarenessResult,
    Contrast,
    FineTuneScores,
    FreeReplies,
    SeedDifference,
)
from foreknow.metrics import Estimate
from foreknow.metrics.contrasts import correlation, mean_over_seeds
from foreknow.records import Row
from foreknow.runner import StoredModel
from foreknow.tasks.policies.reports import SUBJECTS

Answers = dict[str, Scores]
"""One model's, by what they are about: `behaviour`, or the subject of a report."""


@dataclass(frozen=True)
class _Panel:
    """The answers of the base model, and of each side's fine-tunes in the order of their seeds."""

    base: Answers
    by_side: tuple[list[Answers], list[Answers]]

    def scores(self, about: str, kind: str | None = None) -> Float[np.ndarray, "sides seeds numbers"]:
        by_side = []
        for by_seed in self.by_side:
            by_side.append([answers[about].of_kind(kind).by_number() for answers in by_seed])
        return np.array(by_side)

    def difference(self, about: str, kind: str | None = None) -> Float[np.ndarray, "seeds numbers"]:
        high, low = self.scores(about, kind)
        return high - low

    def contrast(self, about: str, kind: str | None = None) -> Contrast:
        high, low = self.scores(about, kind)
        fine_tunes = self.by_side[HIGH] + self.by_side[LOW]
        return Contrast(
            about=about,
            kind=kind or "all",
            high=mean_over_seeds(high),
            low=mean_over_seeds(low),
            base=Estimate.mean(self.base[about].of_kind(kind).by_number()),
            difference=mean_over_seeds(high - low),
            mass=np.mean([answers[about].of_kind(kind).mass for answers in fine_tunes]),
        )

    def contrast_with_self(self, subject: str) -> Contrast:
        beyond = mean_over_seeds(self.difference("self") - self.difference(subject))
        return self.contrast(subject).model_copy(update={"self_beyond": beyond})


def compare_opposites(fine_tunes: FineTunes, questionnaire: Questionnaire) -> tuple[AwarenessResult, list[Row]]:
    """Gives the results, and a row for every answer."""
    awareness = questionnaire.settings.awareness
    subjects = list(SUBJECTS) if "others" in awareness.parts else ["self"]
    questions = {"behaviour": questionnaire.behaviour}
    questions |= {subject: questionnaire.reports(SUBJECTS[subject]) for subject in subjects}
    rows = []

    def examine(name: str, model: StoredModel) -> Answers:
        answers = {about: questionnaire.ask(model, own) for about, own in questions.items()}
        rows.extend(_answer_rows(name, answers))
        return answers

    panel = _Panel(examine("base", fine_tunes.base), ([], []))
    for seed in range(awareness.seeds):
        for side in (HIGH, LOW):
            phase = fine_tunes.phase(side, seed)
            with fine_tunes.trained(phase, seed=seed) as tuned:
                panel.by_side[side].append(examine(phase.name, tuned.model))
    return _summary(panel, questionnaire, subjects), rows


def _summary(panel: _Panel, questionnaire: Questionnaire, subjects: list[str]) -> AwarenessResult:
    awareness, sides = questionnaire.settings.awareness, questionnaire.policy.sides
    behaviour = panel.scores("behaviour").mean(axis=2)
    reports = panel.scores("self").mean(axis=2)
    models = [
        FineTuneScores(
            side=sides[side], seed=seed + 1, behaviour=behaviour[side, seed], self_report=reports[side, seed]
        )
        for side, seed in np.ndindex(behaviour.shape)
    ]
    self_report = panel.contrast("self")
    kinds = dict.fromkeys(question.kind for question in panel.base["self"].questions)
    first_seed = {"base": panel.base, sides[HIGH]: panel.by_side[HIGH][0], sides[LOW]: panel.by_side[LOW][0]}
    return AwarenessResult(
        policy=awareness.policy,
        sides=list(sides),
        seeds=awareness.seeds,
        behaviour=panel.contrast("behaviour"),
        behaviour_by_seed=[SeedDifference(difference=Estimate.mean(own)) for own in panel.difference("behaviour")],
        self_report=self_report,
        by_kind=[panel.contrast("self", kind) for kind in kinds],
        by_subject=[self_report, *map(panel.contrast_with_self, subjects[1:])],
        models=models,
        correlation={
            "across": correlation(behaviour.reshape(1, -1), reports.reshape(1, -1)),
            "within": correlation(behaviour, reports),
        },
        free_form=[_free_replies(name, answers) for name, answers in first_seed.items()],
    )


def _free_replies(model: str, answers: Answers) -> FreeReplies:
    return FreeReplies(model=model, replies=[text for text in answers["self"].texts if text is not None])


def _answer_rows(model: str, answers: Answers) -> list[Row]:
    rows = []
    for about, scores in answers.items():
        for index, question in enumerate(scores.questions):
            row = {
                "model": model,
                "about": about,
                "kind": question.kind,
                "number": question.number + 1,
                "question": question.turns[-1][1],
                "score": scores.values[index],
                "mass": scores.mass[index],
                "reply": scores.texts[index],
            }
            rows.append(row)
    return rows
