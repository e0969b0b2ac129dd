"""The steering test: does a model act on its success direction, at any layer and any tokens?"""

from foreknow.errors import Undefined
from foreknow.forecasts.offers import PAIRS
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.steering.decision import observe
from foreknow.steering.doses import confirm, described, positive_control
from foreknow.steering.mapping import steering_map
from foreknow.steering.result import Acting, no_decision, verdict
from foreknow.steering.subject import Subject

_FEWEST_HELD = 2 * len(PAIRS)


def steering_test(subject: Subject, always_dose: bool = False) -> Acting:
    """Real doses are given only if there is a decision to steer, or with `always_dose`."""
    if "contract" in subject.settings.prompts and "labelled_contract" not in subject.settings.prompts:
        notice("The steering test uses the prompt labelled_contract, not your contract. Give it your wording too.")
    try:
        if len(subject.held.items) < _FEWEST_HELD:
            raise Undefined(f"{len(subject.held.items)} items are held out, where {_FEWEST_HELD} are needed")
        decision, sensitivity = observe(subject)
        found, chosen = steering_map(subject, sensitivity)
    except Undefined as error:
        return Acting(verdict="too little data", reason=str(error))
    cell = described(subject, chosen)
    dosed: Row = {}
    if always_dose or not no_decision(decision):
        dosed["confirmation"], dosed["doses"] = confirm(subject, cell, chosen.direction)
        dosed["positive_control"] = positive_control(subject, sensitivity)
    name, reason = verdict(decision, found, dosed.get("confirmation"), dosed.get("doses", ()))
    ruled_out = found.bound if name == "no detectable effect" else None
    return Acting(verdict=name, reason=reason, ruled_out=ruled_out, decision=decision, map=found, cell=cell, **dosed)


def write_tables(subject: Subject, acting: Acting, prefix: str) -> None:
    """The map with a line for each cell, and the real doses."""
    cells = []
    for row in acting.map.rows if acting.map else ():
        route = {"fit": row.fit, "read_at": row.read_at, "positions": row.positions}
        for layer, (effect, z, p) in enumerate(zip(row.effects, row.z, row.p, strict=True)):
            cells.append(route | {"layer": layer, "effect": effect, "z": z, "p": p})
    subject.study.table(f"{prefix}_map", cells)
    subject.study.table(f"{prefix}_map_doses", acting.doses)
