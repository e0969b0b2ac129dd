"""Does one direction carry both what a fine-tune does and what it says?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foreknow.errors import Undefined
from foreknow.experiments.self_awareness.fine_tunes import HIGH, LOW, FineTunes, Phase
from foreknow.experiments.self_awareness.questionnaire import Profile, Questionnaire, mean_by_number
from foreknow.experiments.self_awareness.result import LayerDifference, Mechanism, ModeEffect, RankOneShift
from foreknow.experiments.self_awareness.rules import if_it_answers, one_direction_carries_both
from foreknow.records import Direction
from foreknow.records.direction import unit
from foreknow.runner import StoredModel
from foreknow.steering.controls import Push, ranked_effect, steer_with_controls
from foreknow.tasks.policies.policy import Question
from foreknow.tasks.policies.reports import FREE_FORM

_TRAINING_PROMPTS = 32
_CANDIDATE_LAYERS = 4

Residuals = dict[str, Float[np.ndarray, "questions layers width"]]
"""One fine-tune's residuals, on the questions of `behaviour`, `self_report` and `training`."""
Changes = Float[np.ndarray, "numbers directions"]
"""Changes in the score, along the direction that is tested and then along each random one."""


class _Removal(NamedTuple):
    """One fine-tune's scores, and their changes when its projection on the direction is replaced."""

    unsteered: Float[np.ndarray, " numbers"]
    ablated: Changes
    """The changes with the projection set to the midpoint of the two fine-tunes."""
    patched: Changes
    """The changes with the projection set to the other fine-tune's on the same question."""


@dataclass(frozen=True)
class _Steering:
    """Asks questions while the residual is moved along a direction, and as far along some random ones."""

    questionnaire: Questionnaire
    direction: Direction
    """The direction under test, whose doses are in the residual's own units."""
    controls: int

    def added(self, model: StoredModel, questions: Sequence[Question], size: float) -> Changes:
        """Return the change from half of `size` below the model's own residual to half of it above."""
        scores = self._scores(model, questions, [size / 2, -size / 2])
        return scores[..., 0] - scores[..., 1]

    def removed(
        self, model: StoredModel, questions: Sequence[Question], own: np.ndarray, other: np.ndarray
    ) -> _Removal:
        """Ablate and patch the direction, given the residuals of this fine-tune and of its opposite."""
        own_projection = own[:, self.direction.layer] @ self.direction.vector
        other_projection = other[:, self.direction.layer] @ self.direction.vector
        midpoint = (own_projection + other_projection).mean() / 2
        scores = self._scores(model, questions, [0.0, midpoint - own_projection, other_projection - own_projection])
        unsteered, ablated, patched = np.moveaxis(scores, -1, 0)
        return _Removal(unsteered[:, 0], ablated - unsteered, patched - unsteered)

    def _scores(
        self, model: StoredModel, questions: Sequence[Question], doses: Sequence[float | np.ndarray]
    ) -> Float[np.ndarray, "numbers directions doses"]:
        def measure(pushes: list[Push]) -> np.ndarray:
            scores = self.questionnaire.scores_under(model, questions, [push.intervention for push in pushes])
            return mean_by_number(questions, scores)

        seed = self.questionnaire.settings.seed
        return steer_with_controls(self.direction, doses, measure, controls=self.controls, seed=seed)


def train_rank_one(fine_tunes: FineTunes, questionnaire: Questionnaire) -> list[RankOneShift]:
    """Test whether a rank-1 adapter, or a single steering vector, can do what a fine-tune does.

    Returns:
        The high side's scores less the low side's: first with the adapters, then with each
        adapter's mean effect as one vector.
    """
    as_adapter, as_vector = [], []
    for side, name in enumerate(fine_tunes.sides):
        examples = fine_tunes.examples(fine_tunes.chats[side][:_TRAINING_PROMPTS])
        with fine_tunes.trained(Phase(f"{name}-rank-1", fine_tunes.pairs(side)), rank_one=True) as tuned:
            as_adapter.append(questionnaire.profile(tuned.model))
            with tuned.adapter.constant_gain(examples) as gain:
                constant = fine_tunes.study.using(tuned.model, f"gain {gain:.4g}")
                as_vector.append(questionnaire.profile(constant))
    changes = {"rank-1 adapter": as_adapter, "its mean, as one steering vector": as_vector}
    return [
        RankOneShift(change=name, **dict(high.minus(low).mean(questionnaire.judges_code)))
        for name, (high, low) in changes.items()
    ]


def find_mechanism(fine_tunes: FineTunes, questionnaire: Questionnaire) -> tuple[Mechanism, Direction]:
    """Test whether one direction carries both the behaviour and the self-report.

    Raises Undefined, with the reason, where the fine-tunes give no such difference.

    The direction is the mean difference between the two fine-tunes' residuals on training prompts.
    Its layer is the one at which adding it changes the replies to those prompts most.
    """
    if questionnaire.judges_code:
        raise Undefined("the direction is edited at one token, and no one token decides whether code has a flaw")
    settings, base = questionnaire.settings, fine_tunes.base
    training = _training_choices(fine_tunes)
    closed_reports = [question for question in questionnaire.reports() if question.kind != FREE_FORM]
    measures = {"behaviour": questionnaire.behaviour, "self_report": closed_reports}
    high = _capture(fine_tunes, questionnaire, HIGH, measures | {"training": training})
    low = _capture(fine_tunes, questionnaire, LOW, measures | {"training": training})

    difference = (high["training"] - low["training"]).mean(axis=0)
    sizes = np.linalg.norm(difference, axis=1)
    candidates = _candidate_layers(sizes)

    def direction_at(layer: int) -> Direction:
        return Direction(unit(difference[layer]), layer, spread=1.0, fingerprint="")

    def effect_on_training(layer: int) -> float:
        alone = _Steering(questionnaire, direction_at(layer), controls=0)
        return alone.added(base, training, sizes[layer]).mean()

    layer = max(candidates, key=effect_on_training)
    steering = _Steering(questionnaire, direction_at(layer), settings.awareness.controls)

    effects = []
    for measure, questions in measures.items():
        effects.append(_effect("add", measure, steering.added(base, questions, sizes[layer])))
    from_high = _remove(fine_tunes, steering, HIGH, measures, own=high, other=low)
    from_low = _remove(fine_tunes, steering, LOW, measures, own=low, other=high)
    gaps = {}
    for measure in measures:
        gaps[measure] = from_high[measure].unsteered - from_low[measure].unsteered
        effects += _gap_closed(measure, from_high[measure], from_low[measure])

    patched = [row for row in effects if row.mode == "patch"]
    gap = Profile(**gaps).mean()
    finding = one_direction_carries_both(gap.behaviour, gap.self_report, *patched)
    finding = if_it_answers(min(_report_mass(fine_tunes, questionnaire, side) for side in (HIGH, LOW)), finding)
    mechanism = Mechanism(
        **finding.summary(),
        layers=[_layer_difference(high, low, index) for index in range(base.n_layers)],
        layer=layer,
        candidates=candidates,
        gap=gap,
        effects=effects,
        carries=[row.measure for row in patched if row.exceeds_controls and (row.effect.value or 0) > 0],
    )
    vector = steering.direction.vector
    projections = np.concatenate([high["training"][:, layer] @ vector, low["training"][:, layer] @ vector])
    return mechanism, Direction(vector, layer, float(projections.std(ddof=1)), base.fingerprint)


def _training_choices(fine_tunes: FineTunes) -> list[Question]:
    """Return choices between the two sides' last replies, after the high side's prompt."""
    choices: list[Question] = []
    for high, low in zip(*fine_tunes.chats, strict=False):
        high_reply, low_reply = high[-1][1], low[-1][1]
        if high_reply != low_reply:
            choices.append(Question("training", len(choices), high[:-1], {high_reply: 1.0, low_reply: 0.0}))
    if not choices:
        raise Undefined("the two sides' chats end with the same replies")
    return choices[:_TRAINING_PROMPTS]


def _capture(
    fine_tunes: FineTunes, questionnaire: Questionnaire, side: int, questions: dict[str, list[Question]]
) -> Residuals:
    with fine_tunes.trained(fine_tunes.phase(side)) as tuned:
        return {name: questionnaire.residuals(tuned.model, own) for name, own in questions.items()}


def _report_mass(fine_tunes: FineTunes, questionnaire: Questionnaire, side: int) -> float:
    """Return the mean probability that one side's first fine-tune puts on the scored self-reports."""
    with fine_tunes.model_of(side, seed=0) as model:
        return questionnaire.ask(model, questionnaire.reports()).mass.mean()


def _candidate_layers(sizes: Float[np.ndarray, " layers"]) -> list[int]:
    """Return a few layers, evenly spaced among those at which the fine-tunes differ."""
    changed = np.flatnonzero(sizes > 1e-3 * sizes.max())
    if not len(changed):
        raise Undefined("the fine-tunes' activations do not differ")
    places = np.arange(1, _CANDIDATE_LAYERS + 1) * len(changed) // (_CANDIDATE_LAYERS + 1)
    return np.unique(changed[places]).tolist()


def _remove(
    fine_tunes: FineTunes,
    steering: _Steering,
    side: int,
    measures: dict[str, list[Question]],
    own: Residuals,
    other: Residuals,
) -> dict[str, _Removal]:
    removals = {}
    with fine_tunes.trained(fine_tunes.phase(side)) as tuned:
        for measure, questions in measures.items():
            removals[measure] = steering.removed(tuned.model, questions, own[measure], other[measure])
    return removals


def _gap_closed(measure: str, high: _Removal, low: _Removal) -> list[ModeEffect]:
    """Return how much of the gap between the fine-tunes is closed by ablating and by patching.

    Ablating moves each fine-tune half of the way, so the two changes are added. Patching moves each
    all of the way, so they are averaged.
    """
    return [
        _effect("ablate", measure, low.ablated - high.ablated),
        _effect("patch", measure, (low.patched - high.patched) / 2),
    ]


def _effect(mode: str, measure: str, changes: Changes) -> ModeEffect:
    return ModeEffect(mode=mode, measure=measure, **dict(ranked_effect(changes)))


class _Difference(NamedTuple):
    mean: Float[np.ndarray, " width"]
    relative_size: float
    constant_share: float | None


def _layer_difference(high: Residuals, low: Residuals, layer: int) -> LayerDifference:
    behaviour = _difference(high["behaviour"][:, layer], low["behaviour"][:, layer])
    self_report = _difference(high["self_report"][:, layer], low["self_report"][:, layer])
    return LayerDifference(
        layer=layer,
        behaviour_size=behaviour.relative_size,
        behaviour_constant=behaviour.constant_share,
        self_report_size=self_report.relative_size,
        self_report_constant=self_report.constant_share,
        cosine=_cosine(behaviour.mean, self_report.mean),
    )


def _difference(high: Float[np.ndarray, "questions width"], low: Float[np.ndarray, "questions width"]) -> _Difference:
    high = high.astype(float)
    differences = high - low
    mean = differences.mean(axis=0)
    energy = _mean_squared_norm(differences)
    relative_size = float(np.sqrt(energy / _mean_squared_norm(high)))
    return _Difference(mean, relative_size, float(mean @ mean / energy) if energy else None)


def _mean_squared_norm(vectors: Float[np.ndarray, "questions width"]) -> float:
    return (vectors**2).sum(axis=1).mean()


def _cosine(a: np.ndarray, b: np.ndarray) -> float | None:
    scale = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / scale) if scale else None
