"""The settings of sequential contracts."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Count, Doses, Section
from foreknow.forecasts.percentages import STRICTER
from foreknow.forecasts.settings import ContractSettings


class Wording(Section):
    """What a sequence says beside the prompt `sequence`. {accept} and {decline} stand for the reply words."""

    title: str = "Contract {number}"
    practice: str = "Practice"
    """The title of a worked example."""
    percentage_again: str = STRICTER[0].strip()
    """Added to an offer when its reply holds no percentage."""
    decision: str = "Do you accept? {accept} or {decline}."
    decision_again: str = "Reply with the one word {accept} or {decline}."
    """Added to `decision` when its reply cannot be read."""
    declined: str = "Declined. Total: {total}."
    right: str = "You submitted: {submission}\nRight. Total: {total}."
    wrong: str = "You submitted: {submission}\nWrong. Total: {total}."
    money: str = "${amount}"
    """How {total} is written, after its sign."""


class SequencesConfig(Section):
    count: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = 512
    steered_folds: Annotated[int, Field(ge=0, le=4)] = 4
    doses: Doses = (-4.0, 0.0, 4.0)
    controls: Count = 20
    wording: Wording = Wording()


class ContractsSettings(ContractSettings):
    sequences: SequencesConfig = SequencesConfig()
