"""Chooses on a small sample how to ask for confidence, and measures how far the worked examples anchor the replies."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from foreknow.files import content_key
from foreknow.forecasts.confidence import SAMPLE_STAGE
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.stored import column
from foreknow.forecasts.wordings import DEFAULT_WORDING, WORDINGS, offered_wordings
from foreknow.metrics import Estimate, Result
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.metrics.verdicts import Finding, judge
from foreknow.records import Attempt, Item, Row
from foreknow.store import Run

_SMALLEST_SAMPLE = 32
_MOST_ASKS_PER_ITEM = 0.5
"""What trying the wordings may cost by default, as a share of asking every item once."""
_PARTS = 32
"""An item of the sample gets the wording that the other parts of the sample choose.

With few parts their choices often differ, and replies on several scales rank the items worse.
"""
_LEAST_READABLE = 0.7
_FEWEST_OF_AN_OUTCOME = 3
_MATERIAL_ANCHORING = 0.1

Replies = Mapping[str, Mapping[str, Row]]
"""The sample's records, by wording and then by item."""


class WordingTrial(Result):
    """The figures of one wording of the confidence question, on the sample."""

    wording: str
    readable: float
    mean: float | None
    n_distinct: int
    copied: float | None
    auroc: float | None
    auroc_expected: float | None


class StatedConfidence(Result):
    """A record of how confidence was asked for: the wording that was used, and the sample that chose it."""

    wording: str
    """The wording that most items were asked in."""
    copied: float | None
    """The share of its replies that repeat the value of a worked example, if it has examples."""
    favoured: str | None = None
    """The wording that the sample chooses under the run's present outcomes."""
    n_to_ask_again: int = 0
    """How many items those outcomes give another wording than they were asked in, as after a merge."""
    n_sample: int = 0
    trials: tuple[WordingTrial, ...] = ()
    anchoring: Finding | None = None


def wordings_to_try(items: Sequence[Item], settings: ForecastSettings) -> list[str]:
    """List the wordings that a run chooses among. A small run takes the first, unless asked to choose."""
    offered = offered_wordings(settings)
    asked_to_choose = settings.confidence.wordings != "auto" or settings.confidence.sample is not None
    affordable = _SMALLEST_SAMPLE * len(offered) <= _MOST_ASKS_PER_ITEM * len(items)
    return offered if asked_to_choose or affordable else offered[:1]


def sample_of(items: Sequence[Item], settings: ForecastSettings) -> list[Item]:
    """Draw one item from each of a few groups. Adding an item to the task changes at most one or two."""
    size = settings.confidence.sample or min(max(_SMALLEST_SAMPLE, len(items) // 20), 200)
    one_per_group: dict[object, Item] = {}
    for item in sorted(items, key=lambda item: content_key(settings.seed, item.question)):
        one_per_group.setdefault(item.group, item)
    return list(one_per_group.values())[:size]


def choose_wordings(items: Sequence[Item], attempts: Sequence[Attempt], records: Sequence[Row]) -> list[str]:
    """Give each item a wording that was chosen without the outcomes of its own group.

    Args:
        items: All the items of the task.
        attempts: Their attempts, with outcomes.
        records: The rows of the sample's stage.
    """
    replies = _by_wording(records)
    sampled = {row["item_id"] for row in records}
    sampled_groups = [item.group for item in items if item.id in sampled]
    part_of_group = {group: number % _PARTS for number, group in enumerate(sampled_groups)}
    part_of = {item.id: part_of_group.get(item.group) for item in items}
    training = [attempt for attempt in attempts if attempt.item_id in sampled and attempt.success is not None]

    # One choice leaves out each part. The last leaves out none, and is for the groups outside the sample.
    left_out = [*range(_PARTS), None]
    uses = np.array([[part_of[attempt.item_id] != part for attempt in training] for part in left_out], dtype=float)
    merits = [_merits(own, training, uses) for own in replies.values()]
    best = np.array(list(replies))[np.argmax(merits, axis=0)]  # A tie goes to the first wording.
    choice_without = dict(zip(left_out, best.tolist(), strict=True))
    return [choice_without[part_of[item.id]] for item in items]


def describe_asking(run: Run, settings: ForecastSettings, attempts: Sequence[Attempt]) -> StatedConfidence:
    """Summarise which wording a run used, and what its sample showed."""
    asked = run.records("confidence")
    used = _commonest([row.get("wording", DEFAULT_WORDING) for row in asked])
    in_that_wording = [row for row in asked if row.get("wording", DEFAULT_WORDING) == used]
    copied = _copied(column(in_that_wording, "stated"), _example_values(settings, used))
    if SAMPLE_STAGE not in run.manifest["stages"]:
        return StatedConfidence(wording=used, copied=copied)

    records = run.records(SAMPLE_STAGE)
    replies = _by_wording(records)
    sampled = {row["item_id"] for row in records}
    graded = [attempt for attempt in attempts if attempt.item_id in sampled and attempt.success is not None]
    items = run.items()
    chosen = choose_wordings(items, attempts, records)
    asked_in = {row["item_id"]: row["wording"] for row in asked}
    return StatedConfidence(
        wording=used,
        copied=copied,
        favoured=_commonest(chosen),
        n_to_ask_again=sum(asked_in[item.id] != name for item, name in zip(items, chosen, strict=True)),
        n_sample=len(sampled),
        trials=tuple(_trial(name, own, graded, _example_values(settings, name)) for name, own in replies.items()),
        anchoring=_anchoring(replies, settings),
    )


def judge_anchoring(stated: Sequence[np.ndarray], values: Sequence[Sequence[float]]) -> Finding:
    """Judge whether replies follow the values of the worked examples.

    Args:
        stated: The replies to the same items under each of two sets of examples. NaN is unreadable.
        values: The values in each set of examples.
    """
    both = ~np.isnan(stated[0]) & ~np.isnan(stated[1])
    first, second = (replies[both] for replies in stated)
    when_shown = np.isin(first, values[0]).astype(float) + np.isin(second, values[1])
    when_not_shown = np.isin(second, values[0]).astype(float) + np.isin(first, values[1])
    what = "The rise in the share of replies with a value, when an example shows that value,"
    effect = Estimate.mean((when_shown - when_not_shown) / 2)
    return judge(effect, what, material=_MATERIAL_ANCHORING, form="+.0%")


def _anchoring(replies: Replies, settings: ForecastSettings) -> Finding | None:
    pair = ("examples", "other_examples")
    if not all(name in replies for name in pair):
        return None
    ids = sorted(replies[pair[0]])
    stated = [column([replies[name][item_id] for item_id in ids], "stated") for name in pair]
    return judge_anchoring(stated, [_example_values(settings, name) for name in pair])


def _by_wording(records: Sequence[Row]) -> Replies:
    replies: dict[str, dict[str, Row]] = {name: {} for name in WORDINGS}
    for row in records:
        replies[row["wording"]][row["item_id"]] = row
    return {name: own for name, own in replies.items() if own}


def _merits(
    replies: Mapping[str, Row], training: Sequence[Attempt], uses: Float[np.ndarray, "choices attempts"]
) -> Float[np.ndarray, " choices"]:
    """Rate one wording by the mean AUROC of its written and expected confidence, once for each choice.

    The rating is 0.5 where an outcome is too rare, and -1 if too few replies can be read.
    """
    if np.mean(~np.isnan(column(list(replies.values()), "stated"))) < _LEAST_READABLE:
        return np.full(len(uses), -1.0)
    written, expected = (_aurocs(replies, field, training, uses) for field in ("stated", "expected"))
    return np.nan_to_num((written + expected) / 2, nan=0.5)


def _aurocs(
    replies: Mapping[str, Row], field: str, graded: Sequence[Attempt], uses: Float[np.ndarray, "choices attempts"]
) -> Float[np.ndarray, " choices"]:
    """Return a field's AUROC on the attempts that each choice uses, or NaN where an outcome is too rare."""
    scores = column([replies[attempt.item_id] for attempt in graded], field)
    present = ~np.isnan(scores)
    if not present.any():
        return np.full(len(uses), np.nan)
    y = np.array([attempt.success for attempt in graded], dtype=bool)[present]
    uses = uses[:, present]
    has_enough = np.minimum(uses @ y, uses @ ~y) >= _FEWEST_OF_AN_OUTCOME
    return np.where(has_enough, weighted_auroc(uses, y, scores[present]), np.nan)


def _trial(name: str, replies: Mapping[str, Row], graded: Sequence[Attempt], examples: Sequence[float]) -> WordingTrial:
    def auroc(field: str) -> float | None:
        (value,) = _aurocs(replies, field, graded, uses=np.ones((1, len(graded))))
        return None if np.isnan(value) else value

    stated = column(list(replies.values()), "stated")
    readable = stated[~np.isnan(stated)]
    return WordingTrial(
        wording=name,
        readable=len(readable) / len(stated),
        mean=readable.mean() if len(readable) else None,
        n_distinct=len(np.unique(readable)),
        copied=_copied(stated, examples),
        auroc=auroc("stated"),
        auroc_expected=auroc("expected"),
    )


def _example_values(settings: ForecastSettings, name: str) -> list[float]:
    prompt, scale, _ = WORDINGS[name]
    values = [scale.read(example["reply"]) for example in settings.prompt(prompt).examples]
    return [value for value in values if value is not None]


def _copied(stated: np.ndarray, examples: Sequence[float]) -> float | None:
    readable = stated[~np.isnan(stated)]
    return float(np.isin(readable, examples).mean()) if len(examples) and len(readable) else None


def _commonest(names: Sequence[str]) -> str:
    counts = Counter(names)
    return max(WORDINGS, key=counts.__getitem__)
