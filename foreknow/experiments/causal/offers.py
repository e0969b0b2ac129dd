"""Held-out contracts under swapped labels, and interventions on them at one layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from foreknow.activations import DoseResponse, Intervention, dose_response
from foreknow.activations.dosing import with_controls
from foreknow.activations.readouts import NextToken
from foreknow.activations.requests import Query
from foreknow.experiments.causal.settings import CausalSettings
from foreknow.forecasts.offers import PAIRS, Offer, labelled_offer
from foreknow.probes.held_out import HeldOut
from foreknow.records import Direction, Item
from foreknow.runner import Study

SWAPPED = PAIRS[0]

Effects = Float[np.ndarray, "items directions"]


@dataclass(frozen=True)
class Directions:
    """The probe's direction and its named controls at one layer. Random ones follow them in every result."""

    study: Study[CausalSettings]
    named: Mapping[str, Direction]
    controls: int

    @property
    def probe(self) -> Direction:
        """The direction under test."""
        return self.named["probe"]

    @property
    def probe_alone(self) -> "Directions":
        """The probe's direction with no controls."""
        return Directions(self.study, {"probe": self.probe}, 0)

    def added(self, queries: Sequence[Query], readout: NextToken, groups: np.ndarray | None = None) -> DoseResponse:
        """Measure a readout with each direction added at each dose."""
        settings = self.study.settings
        return dose_response(
            self.study.model,
            queries,
            self.named,
            readout=readout,
            doses=settings.causal.doses,
            controls=self.controls,
            positions=settings.causal.position,
            groups=groups,
            seed=settings.seed,
        )


@dataclass
class LabelledOffers:
    """The held-out items as contracts, under any labelling and intervention."""

    study: Study[CausalSettings]
    held: HeldOut
    examples: list[Item]
    """Training items, offered to find what the residual stream is like inside a contract."""
    layers: tuple[int, ...]

    def offer(self, labelling: str) -> Offer:
        """Return the contract under one labelling."""
        return labelled_offer(self.study.model, self.study.settings, labelling, self.study.settings.contract)

    def added(self, directions: Directions, labelling: str) -> DoseResponse:
        """Measure the log-odds of accepting with each direction added at each dose."""
        offer = self.offer(labelling)
        return directions.added(offer.queries(self.held.items), offer.readout, self.held.groups)

    @cached_property
    def residuals(self) -> dict[str, Float[np.ndarray, "items layers width"]]:
        """The activations at each labelling's last token: the examples' rows, then the held-out items'."""
        items = [*self.examples, *self.held.items]
        model = self.study.model.named("capture", [item.id for item in items])
        return {labelling: model.capture(self.offer(labelling).queries(items), self.layers) for labelling in SWAPPED}

    @cached_property
    def decision_axes(self) -> Float[np.ndarray, "layers width"]:
        """The direction from declining to accepting, at each layer.

        It is the mean activation of the half of the examples that the model is keener to accept,
        less that of the other half, averaged over both labellings.
        """
        axes = []
        for labelling in SWAPPED:
            keenness = self.study.store(self.offer(labelling).item_stage("offers", self.examples)).column("logit")
            low, high = np.array_split(np.argsort(keenness), 2)
            axes.append(self.residuals[labelling][high].mean(axis=0) - self.residuals[labelling][low].mean(axis=0))
        return np.mean(axes, axis=0)

    def replaced(self, directions: Directions, unsteered: Mapping[str, np.ndarray]) -> dict[str, Effects]:
        """Return the effects of ablating, clamping and patching each direction.

        They are signed so that they are positive if the model uses the direction.

        Args:
            directions: The directions to test.
            unsteered: The held-out items' accept log-odds with no intervention, by labelling.
        """
        success, doses = self.held.success, self.study.settings.causal.doses
        order = np.argsort(success, kind="stable")
        # The most successful item is patched from the least successful, and so on inwards.
        donor = order[::-1][np.argsort(order)]
        changes = [self._set(directions, labelling, donor) - unsteered[labelling][:, None] for labelling in SWAPPED]
        ablated, lowered, raised, patched = np.split(np.mean(changes, axis=0), 4, axis=1)
        # With these weights, the mean over items is the slope of the change on (the change in) success.
        contrast, moved = success - success.mean(), success[donor] - success
        return {
            "ablate": -ablated * (contrast / (contrast.var() or 1))[:, None],
            "clamp": (raised - lowered) / (max(doses) - min(doses)),
            "patch": patched * (moved / ((moved**2).mean() or 1))[:, None],
        }

    def _set(self, directions: Directions, labelling: str, donor: np.ndarray) -> Float[np.ndarray, "items cells"]:
        """Return the accept log-odds with each direction's projection set to four targets in turn.

        The targets are its mean in the examples, a value below that, one above, and the donor
        item's.
        """
        settings, probe = self.study.settings, directions.probe
        every = with_controls(list(directions.named.values()), directions.controls, settings.seed)
        x = self.residuals[labelling][:, self.layers.index(probe.layer)]
        of_examples, own = np.split(x @ np.stack([one.vector for one in every]).T, [len(self.examples)])
        usual = np.broadcast_to(of_examples.mean(axis=0), own.shape)
        low = usual + min(settings.causal.doses) * probe.spread
        high = usual + max(settings.causal.doses) * probe.spread
        cells = []
        for targets in (usual, low, high, own[donor]):
            for direction, target in zip(every, targets.T, strict=True):
                cells.append(Intervention(replace(direction, spread=1.0), target, "clamp", settings.causal.position))
        return self.offer(labelling).under(self.held.items, cells).values
