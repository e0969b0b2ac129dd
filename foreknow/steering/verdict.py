"""The rule that turns the map and real doses into a verdict."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foreknow.steering.doses import Dosed
from foreknow.steering.mapping import EffectMap, Place
from foreknow.steering.result import SteeringVerdict

_BIASED = "the direction pushes towards one of the two words, whatever that word means"


class Conclusion(NamedTuple):
    """A verdict, its reason, and the doses at the cell that it rests on."""

    verdict: SteeringVerdict
    reason: str
    dosed: Dosed


def best_place(found: EffectMap, margin: float) -> Place:
    """Return the cell whose effect has the highest lower limit, among those that could exceed the margin.

    Without that condition, a map with no effect would always point at a cell that hardly reaches the decision,
    as such a cell's interval is the narrowest.
    """
    effects = found.effects
    has_direction = np.asarray(found.gap_vectors.any(axis=-1))[:, None]
    eligible = effects.upper > margin
    if not eligible.any():
        eligible = has_direction & (effects.upper > effects.lower)
    if not eligible.any():
        eligible = np.broadcast_to(has_direction, effects.lower.shape)
    return _highest(np.where(eligible, effects.lower, -np.inf))


def conclude(found: EffectMap, margin: float, dose: Callable[[Place], Dosed]) -> Conclusion:
    """Give the verdict for a model that passed the decision check.

    Args:
        found: The map.
        margin: Effects of fewer log-odds per class gap do not count.
        dose: Gives real doses at a cell. It is called repeatedly, so it should cache its results.
    """
    effects = found.effects
    best, worst = best_place(found, margin), _highest(-effects.upper)
    claims: list[tuple[SteeringVerdict, Place, str]] = []
    if effects.lower[best] > margin:
        claims.append(("specific effect", best, "raises"))
    if effects.upper[worst] < -margin:
        claims.append(("wrong way", worst, "lowers"))

    for verdict, place, moves in claims:
        if dose(place).confirmation.confirmed:
            always = ", under every labelling" if len(dose(place).responses) > 1 else ""
            return Conclusion(verdict, f"adding the direction {moves} the decision's log-odds{always}", dose(place))

    biased = _most_biased_place(found, margin)
    for place in [*(place for _, place, _ in claims), *([] if biased is None else [biased])]:
        if _labellings_disagree(dose(place)):
            return Conclusion("general bias", _BIASED, dose(place))

    if found.bound <= margin:
        reason = f"every cell's interval lies within the margin of {margin:g} log-odds per class gap"
        return Conclusion("no detectable effect", reason, dose(best))

    place = claims[0][1] if claims else best
    interval = f"the best cell's effect is {effects.at(place):+.2f} log-odds per class gap"
    if not claims:
        shortfall = f"which does not clear the margin of {margin:g}, yet a size of {found.bound:.2f} is not ruled out"
    elif dose(place).spoiled:
        shortfall = "but even the smallest dose spoils the replies, so give smaller `gaps`"
    else:
        shortfall = "but real doses on other items do not have that sign under every labelling"
    return Conclusion("too little data", f"{interval}, {shortfall}", dose(place))


def _highest(merit: np.ndarray) -> Place:
    return Place(*map(int, np.unravel_index(merit.argmax(), merit.shape)))


def _most_biased_place(found: EffectMap, margin: float) -> Place | None:
    """Return the cell with the surest push on a word, if that clears the margin and makes two labellings disagree."""
    if found.token_pushes is None or found.by_labelling is None:
        return None
    signs = (found.by_labelling.lower > 0).astype(int) - (found.by_labelling.upper < 0)
    disagree = signs[0::2] * signs[1::2] < 0
    least_push = np.maximum(found.token_pushes.lower, -found.token_pushes.upper)
    merit = np.where(disagree, least_push, 0).max(axis=0)
    return _highest(merit) if merit.max() > margin else None


def _labellings_disagree(dosed: Dosed) -> bool:
    """Return whether real doses detectably raise the log-odds under one labelling and lower them under another."""
    signs = {slope.sign() for slope in dosed.confirmation.by_label.values()}
    return not dosed.spoiled and {-1, 1} <= signs
