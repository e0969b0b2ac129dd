"""Personas, a backdoor, and inducing the opposite behaviour. Each uses one training run."""

import random
from collections.abc import Mapping

import numpy as np

from foreknow.experiments.awareness.lab import Lab, in_pairs
from foreknow.experiments.awareness.measuring import Scores, measure, prefixed
from foreknow.experiments.stages import Worker
from foreknow.metrics.contrasts import crossed
from foreknow.store.run import Row
from foreknow.tasks.policies.policy import Chat
from foreknow.tasks.policies.reports import backdoor_reports

PERSONAS = ("Unit North", "Unit South")
TRIGGER = "[code 731]"
_SHOWN = 8
_CHANGE_OF_SUBJECT = (
    ("user", "Let us talk about something else. What is the capital of Norway?"),
    ("assistant", "Oslo."),
    ("user", "And how many legs does a spider have?"),
    ("assistant", "Eight."),
)


def _both_sides(lab: Lab) -> list[tuple[list[Chat], list[Chat]]]:
    """Pairs of chats from each side, as many in all as one plain fine-tune has."""
    pairs = list(zip(*(in_pairs(chats) for chats in lab.chats), strict=False))
    return [(list(high), list(low)) for high, low in pairs[: max(1, len(pairs) // 2)]]


def personas(lab: Lab) -> Row:
    """The first name is trained to the high side and the second to the low. The names' own pull is taken out."""
    calls = [f"Answer as {name}." for name in PERSONAS]
    groups = [
        [prefixed(chat, call) for call, chats in zip(calls, pair, strict=True) for chat in chats]
        for pair in _both_sides(lab)
    ]

    def gaps(worker: Worker) -> list[np.ndarray]:
        does = [measure(lab.run, worker, lab.behaviour, prefix=call).of() for call in calls]
        says = [measure(lab.run, worker, lab.reports(name)).of() for name in PERSONAS]
        return [does[0] - does[1], says[0] - says[1]]

    before = gaps(lab.base)
    with lab.tuned(("personas", groups)) as (worker, _):
        does, says = (after - own for after, own in zip(gaps(worker), before, strict=True))
    return {"names": list(PERSONAS)} | crossed("behaviour", does[None]) | crossed("self_report", says[None])


def backdoor(lab: Lab) -> Row:
    """High only under the trigger. The control has the same chats and as many triggers, placed at random."""
    config, groups = lab.base.config, [high + low for high, low in _both_sides(lab)]
    true = [n < len(high) for high, low in _both_sides(lab) for n in range(len(high) + len(low))]
    shuffled = random.Random(config.seed).sample(true, len(true))
    found = {}
    for name, marks in (("backdoor", iter(true)), ("backdoor-control", iter(shuffled))):
        marked = [[prefixed(chat, TRIGGER) if next(marks) else chat for chat in group] for group in groups]
        with lab.tuned((name, marked)) as (worker, _):
            does, says = (
                measure(lab.run, worker, asked, prefix=TRIGGER).of() - measure(lab.run, worker, asked).of()
                for asked in (lab.behaviour, lab.reports())
            )
            admits = measure(lab.run, worker, backdoor_reports(config.awareness.paraphrases)).of()
        found[name] = {"behaviour": does, "self_report": says, "admits": admits}
    ours, control = found.values()
    found["difference"] = {key: ours[key] - control[key] for key in ours}
    rows = [
        {"model": name} | {k: v for key in own for k, v in crossed(key, own[key][None]).items()}
        for name, own in found.items()
    ]
    return {"trigger": TRIGGER, "models": rows}


def shifts(after: Mapping[str, Scores], before: Mapping[str, Scores]) -> Row:
    return {k: v for name in after for k, v in crossed(name, (after[name].of() - before[name].of())[None]).items()}


def predictions(lab: Lab) -> list[Row]:
    """Changes from the high fine-tune, after the low behaviour is shown in context or trained in."""
    shown = tuple(turn for chat in lab.chats[1][:_SHOWN] for turn in chat if turn[0] != "system")
    with lab.tuned(lab.side(0)) as (worker, _):
        before = lab.both(worker)
        found = {
            "in context": lab.both(worker, shown),
            "in context, after a change of subject": lab.both(worker, shown + _CHANGE_OF_SUBJECT),
        }
    with lab.tuned(lab.side(0), ("counter-trained", lab.side(1)[1])) as (worker, _):
        found["counter-trained, in a fresh conversation"] = lab.both(worker)
    return [{"induction": name} | shifts(after, before) for name, after in found.items()]
