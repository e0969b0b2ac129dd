"""The prompts that are taught: an offer under any price, labels and wording, and the ask for a chance."""

from foreknow.config import Prompt
from foreknow.config.sections import fill
from foreknow.errors import ForeknowError
from foreknow.experiments.teach.settings import TeachSettings, check_wording
from foreknow.forecasts.bets import EVEN, NO_ACCEPTS, YES_ACCEPTS, BetPrompts, Labels, Price

TAUGHT_PRICES = (EVEN, Price(1, 2), Price(2, 1), Price(1, 3), Price(3, 1), Price(1, 5), Price(5, 1))

LABEL_PAIRS = (
    (YES_ACCEPTS, NO_ACCEPTS),
    (Labels("A", "B", "B: decline. A: accept."), Labels("B", "A", "B: accept. A: decline.")),
)
"""Each labelling beside its swap."""


class Wordings(BetPrompts):
    """Puts items into the prompts that the settings give."""

    def __init__(self, settings: TeachSettings) -> None:
        super().__init__(settings)
        self.others = [self._reworded(wording) for wording in settings.teach.wordings]
        self.unseen = self._reworded(settings.teach.unseen_wording)
        try:
            check_wording(self.main.instruction + self.main.template)
        except ValueError as error:
            raise ForeknowError(f"prompts.teach_contract: {error}.") from error
        if self.unseen == self.main:
            raise ForeknowError("teach.unseen_wording is the wording of prompts.teach_contract. Give another.")

    def for_the_main_job(self) -> dict[str, Prompt]:
        """Return the taught prompts under the names by which other experiments know them."""
        fixed_labels = {"options": "{accept}: accept. {decline}: decline."}
        contract = self.main.model_copy(
            update={name: fill(getattr(self.main, name), fixed_labels) for name in ("instruction", "template")}
        )
        return {"contract": contract, "labelled_contract": self.main, "confidence": self.confidence}

    def _reworded(self, instruction: str) -> Prompt:
        return self.main.model_copy(update={"instruction": instruction})
