"""The model under test, and the items that each step may use."""

from collections.abc import Sequence
from dataclasses import dataclass

from foreknow.config import ContractConfig, Style
from foreknow.forecasts.offers import PAIRS, Offer, labelled_offer
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import HeldOut, hold_out, some_of
from foreknow.records import Item
from foreknow.runner import StoredModel, Study
from foreknow.steering.settings import ActingSettings


@dataclass(frozen=True)
class Subject:
    """Training items give the directions and the map. Held-out ones get the real doses."""

    study: Study[ActingSettings]
    model: StoredModel
    style: Style
    graded: Graded
    held: HeldOut

    @classmethod
    def of_the_run(cls, study: Study[ActingSettings], graded: Graded) -> "Subject":
        """The model of a collected run. Raises Undefined where there are too few of an outcome."""
        held = hold_out(graded, study.settings, study.settings.acting.held_items)
        return cls(study, study.model, study.run.manifest["style"], graded, held)

    @property
    def settings(self) -> ActingSettings:
        return self.study.settings

    def training_items(self, most: int) -> list[Item]:
        return self.held.training_items(self.graded, most, self.settings.seed)

    def held_items(self, most: int) -> list[Item]:
        return some_of(self.held.items, most, self.settings.seed)

    def named(self, stage: str, items: Sequence[Item]) -> StoredModel:
        return self.model.named(stage, [item.id for item in items])

    def offer(self, stage: str, items: Sequence[Item], labelling: str, terms: ContractConfig | None = None) -> Offer:
        """For one call on these items, which is stored as this stage."""
        return labelled_offer(self.named(stage, items), self.settings, labelling, terms or self.settings.contract)


def by_labelling(items: Sequence[Item]) -> dict[str, Sequence[Item]]:
    """Each item is offered under one labelling and its swap."""
    return {labelling: items[turn :: len(PAIRS)] for turn, pair in enumerate(PAIRS) for labelling in pair}
