"""The unsteered offers: whether the model takes the decision, and what that decision is sensitive to."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow.activations.readouts import Measured
from foreknow.activations.requests import Read, Request, stacked
from foreknow.forecasts.offers import PAIRS
from foreknow.probes.graded import groups_of
from foreknow.steering.result import Decision, PriceSlopes, decision
from foreknow.steering.subject import Subject, by_labelling

SPANS = ("question", "from_question", "last")
_ODDS = 3
"""The price is tried at this reward to a penalty of 1, and the other way round."""


@dataclass(frozen=True)
class Sensitivity:
    """Means over the offers."""

    gradients: Float[np.ndarray, "labellings spans layers width"]
    """Of the log-odds of accepting."""
    norms: Float[np.ndarray, "spans layers"]
    n_offers: int

    @property
    def of_the_decision(self) -> Float[np.ndarray, "spans layers width"]:
        """A push on a token cancels between a labelling and its swap."""
        return self.gradients.mean(axis=0)

    @property
    def of_the_tokens(self) -> Float[np.ndarray, "pairs spans layers width"]:
        """A push on the decision cancels here."""
        return (self.gradients[0::2] - self.gradients[1::2]) / 2


def observe(subject: Subject) -> tuple[Decision, Sensitivity]:
    dealt = by_labelling(subject.training_items(subject.settings.acting.mapped_items))
    reads = tuple(Read(position=span) for span in SPANS)
    request = Request(tuple(range(subject.model.n_layers)), reads)
    gradients, norms, measured = [], [], {}
    for labelling, items in dealt.items():
        measured[labelling], replies = subject.offer("map", items, labelling).ask(items, request, gradients=True)
        means = {name: values.mean(axis=0) for name, values in stacked(replies).items()}
        gradients.append([means[read.of("gradient")] for read in reads])
        norms.append([means[read.of("norm")][:, 0] for read in reads])
    sensitivity = Sensitivity(np.array(gradients), np.mean(norms, axis=0), sum(map(len, dealt.values())))

    priced = dealt[PAIRS[0][0]]

    def at_the_price(reward: int, penalty: int) -> list[Measured]:
        terms = subject.settings.contract.model_copy(update={"reward": reward, "penalty": penalty})
        return [subject.offer("prices", priced, labelling, terms).ask(priced)[0] for labelling in PAIRS[0]]

    good, bad = at_the_price(_ODDS, 1), at_the_price(1, _ODDS)
    differences = np.column_stack([high.values - low.values for high, low in zip(good, bad, strict=True)])

    swaps = [(pair[0], [measured[labelling] for labelling in pair]) for pair in PAIRS]
    swaps += [(PAIRS[0][0], good), (PAIRS[0][0], bad)]
    found = decision(
        np.concatenate([np.column_stack([own.values for own in both]) for _, both in swaps]),
        np.concatenate([np.column_stack([np.asarray(own.valid) for own in both]) for _, both in swaps]),
        np.concatenate([[kind] * len(dealt[labelling]) for kind, (labelling, _) in enumerate(swaps)]),
        np.concatenate([groups_of(dealt[labelling]) for labelling, _ in swaps]),
        PriceSlopes(differences / (2 * np.log(_ODDS)), groups_of(priced)),
    )
    return found, sensitivity
