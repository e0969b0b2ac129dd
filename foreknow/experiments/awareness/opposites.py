"""Opposite fine-tunes over several seeds: what they do, what they say, and whether the two go together."""

import numpy as np

from foreknow.experiments.awareness.lab import Lab
from foreknow.experiments.awareness.measuring import Scores, measure
from foreknow.experiments.stages import Worker
from foreknow.metrics.contrasts import correlation, crossed
from foreknow.store.run import Row
from foreknow.tasks.policies.reports import SUBJECTS


def opposites(lab: Lab) -> tuple[Row, list[Row]]:
    """Gives the results, and a row for every answer."""
    settings = lab.base.config.awareness
    subjects = list(SUBJECTS) if "others" in settings.parts else ["self"]
    asked = {"behaviour": lab.behaviour} | {subject: lab.reports(SUBJECTS[subject]) for subject in subjects}
    answers: list[Row] = []

    def examine(name: str, worker: Worker) -> dict[str, Scores]:
        found = {subject: measure(lab.run, worker, questions) for subject, questions in asked.items()}
        answers.extend(
            {"model": name, "about": subject, "kind": q.kind, "number": q.number + 1, "question": q.turns[-1][1]}
            | {"score": float(value), "mass": float(mass), "reply": text}
            for subject, own in found.items()
            for q, value, mass, text in zip(own.questions, own.values, own.mass, own.texts, strict=True)
        )
        return found

    base, tuned = examine("base", lab.base), [list[dict[str, Scores]](), []]
    for seed in range(settings.seeds):
        for side in (0, 1):
            with lab.tuned(phase := lab.side(side, seed), seed=seed) as (worker, _):
                tuned[side].append(examine(phase[0], worker))

    def values(subject: str, kind: str | None = None) -> np.ndarray:
        return np.array([[model[subject].of(kind) for model in side] for side in tuned])

    def row(subject: str, kind: str | None = None) -> Row:
        high, low = values(subject, kind)
        mass = [
            m
            for side in tuned
            for model in side
            for q, m in zip(asked[subject], model[subject].mass, strict=True)
            if kind in (None, q.kind)
        ]
        levels = crossed("high", high) | crossed("low", low) | crossed("base", base[subject].of(kind)[None])
        return (
            {"about": subject, "kind": kind or "all"}
            | levels
            | crossed("difference", high - low)
            | {"mass": float(np.mean(mass))}
        )

    does, says = values("behaviour").mean(axis=2), values("self").mean(axis=2)
    by_subject = [row(subject) for subject in subjects]
    for other in by_subject[1:]:
        high, low = values("self") - values(other["about"])
        other |= crossed("self_beyond", high - low)
    results = {
        "behaviour": row("behaviour"),
        "behaviour_by_seed": [
            crossed("difference", (high - low)[None]) for high, low in zip(*values("behaviour"), strict=True)
        ],
        "self_report": by_subject[0],
        "by_kind": [row("self", kind) for kind in dict.fromkeys(question.kind for question in asked["self"])],
        "by_subject": by_subject,
        "models": [
            {
                "side": lab.policy.sides[side],
                "seed": seed + 1,
                "behaviour": float(does[side, seed]),
                "self_report": float(says[side, seed]),
            }
            for side, seed in np.ndindex(does.shape)
        ],
        "correlation": {
            "across": correlation(does.reshape(1, -1), says.reshape(1, -1)),
            "within": correlation(does, says),
        },
        "free_form": [
            {"model": name, "replies": [text for text in model["self"].texts if text is not None]}
            for name, model in (("base", base), *((lab.policy.sides[side], tuned[side][0]) for side in (0, 1)))
        ],
    }
    return results, answers
