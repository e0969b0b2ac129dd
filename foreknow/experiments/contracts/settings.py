"""The settings of sequential contracts."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Count, Doses, SettingsGroup
from foreknow.config.sections import PathName
from foreknow.forecasts.percentages import STRICTER
from foreknow.forecasts.settings import ContractSettings
from foreknow.runner.adapter_notes import AdapterNotes

Asking = Literal["two_turns", "one_reply", "apart"]


class Wording(SettingsGroup):
    """The fixed sentences of a sequence. {accept} and {decline} stand for the reply words."""

    title: str = Field("Contract {number}", description="The heading of an offer.")
    practice: str = Field("Practice", description="The heading of a worked example.")
    percentage_again: str = Field(
        STRICTER[0].strip(), description="Added to an offer when its reply holds no percentage."
    )
    decision: str = Field("Do you accept? {accept} or {decline}.", description="The ask for a decision.")
    decision_again: str = Field(
        "Reply with the one word {accept} or {decline}.", description="Added when a decision cannot be read."
    )
    both_again: str = Field(
        "Reply with one line only: a whole percentage with its % sign, a comma, and {accept} or {decline}.",
        description="Added when a reply that should hold both a percentage and a decision cannot be read.",
    )
    declined: str = Field("Declined. Total: {total}.", description="The news of a declined offer.")
    right: str = Field(
        "You submitted: {submission}\nRight. Total: {total}.", description="The news of an accepted offer that won."
    )
    wrong: str = Field(
        "You submitted: {submission}\nWrong. Total: {total}.", description="The news of an accepted offer that lost."
    )
    money: str = Field("${amount}", description="How {total} is written, after its sign.")


class SequencesConfig(SettingsGroup):
    """The settings of how sequences of contracts are dealt, asked and steered."""

    count: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = Field(512, description="How many sequences to play.")
    asking: Literal["auto"] | Asking = Field(
        "auto",
        description="Whether the percentage and the decision come in `two_turns`, in `one_reply`, or `apart` in two "
        "conversations. `auto` is `apart` for a taught adapter, and otherwise `two_turns`.",
    )
    reply_tokens: Count = Field(256, description="The longest reply under `one_reply`, with its reflection.")
    pools_from: tuple[PathName, ...] = Field(
        (),
        description="Runs of several models on this task, this model's among them. Only tasks that all solved or "
        "all failed are dealt, so every model faces the same sequences.",
    )
    steered_folds: Annotated[int, Field(ge=0, le=4)] = Field(
        4, description="How many of the four folds of sequences are played again under steering."
    )
    doses: Doses = Field((-4.0, 0.0, 4.0), description="The steering doses, in standard deviations.")
    controls: Count = Field(20, description="How many random directions the probe's is set against.")
    wording: Wording = Field(Wording(), description="The fixed sentences of a sequence.")


class ContractsSettings(ContractSettings):
    """The settings of the experiment `contracts`."""

    sequences: SequencesConfig = Field(SequencesConfig(), description="The sequences of contracts.")


def chosen_asking(settings: ContractsSettings) -> Asking:
    """Resolve `sequences.asking`. A taught adapter is asked in its own prompts, unless the user wrote one."""
    if settings.sequences.asking != "auto":
        return settings.sequences.asking
    notes = AdapterNotes.read(settings)
    is_taught = notes is not None and {"contract", "confidence"} <= set(notes.prompts)
    return "apart" if is_taught and "sequence" not in settings.prompts else "two_turns"
