"""Takes the measures of `teach` on KnowRL's models: does rewarding consistency do what teaching outcomes does?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from foreknow.errors import ForeknowError
from foreknow.experiments.knowrl import rules
from foreknow.experiments.knowrl.result import BesideTeach, Betting
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.files import read_json
from foreknow.forecasts.bets import EVEN, NO_ACCEPTS, YES_ACCEPTS, BetPrompts
from foreknow.forecasts.forecasted import Forecasted, aurocs, lead_within_topics
from foreknow.forecasts.interviewer import Interviewer
from foreknow.metrics import Estimate
from foreknow.metrics.manipulation import unless_failed
from foreknow.metrics.verdicts import Finding
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import some_of
from foreknow.records import Item, Row
from foreknow.runner import StoredModel
from foreknow.runner.adapter_notes import AdapterNotes

_PRICED_ITEMS = 32
_RIVALS = {"before": "the untrained model", "shuffled": "the twin"}


class Interview(NamedTuple):
    """One model's figures on the measures of `teach`, with the replies behind them for paired tests."""

    figures: Betting
    replies: Mapping[str, Forecasted]


def taught_adapter(settings: KnowRLSettings) -> str | None:
    """Return the folder of the adapter in the run that `knowrl.beside` names, after checking it."""
    if not settings.knowrl.beside:
        return None
    folder = Path(settings.knowrl.beside).expanduser() / "adapters" / "taught"
    if not settings.knowrl.bets:
        raise ForeknowError("knowrl.beside needs the measures that knowrl.bets=false leaves out. Remove one of them.")
    if not (folder / "adapter_config.json").is_file():
        raise ForeknowError(f"There is no adapter in {folder}. Set knowrl.beside to a finished run of `teach`.")
    base = read_json(folder / "adapter_config.json", fix="Run `teach` again.")["base_model_name_or_path"]
    if os.path.realpath(base) != os.path.realpath(settings.model):
        raise ForeknowError(f"{folder} was taught on {base}, and not on {settings.model}. Give that with --model.")
    return str(folder)


def untaught_items(settings: KnowRLSettings, items: Sequence[Item]) -> list[Item]:
    """Leave out the items that the adapter in `knowrl.beside` was taught, so that no model has seen any."""
    adapter = taught_adapter(settings)
    notes = AdapterNotes.read(settings.model_copy(update={"model": adapter})) if adapter else None
    return notes.untaught(items) if notes else list(items)


def interview(
    settings: KnowRLSettings, name: str, model: StoredModel, graded: Graded, items: Sequence[Item]
) -> Interview:
    """Offer a model each item as a bet and ask for its chance, and score the replies against its own attempts."""
    ask = Interviewer(model, name, BetPrompts(settings))
    accept, swapped = (ask.decisions(items, EVEN, labels).log_odds for labels in (YES_ACCEPTS, NO_ACCEPTS))
    statements = ask.statements(items)
    values = {"accept": accept, "swapped": swapped, "stated": statements.written, "expected": statements.expected}

    figures: Row = {}
    for measure, own in values.items():
        is_chance = measure in ("stated", "expected")
        scored = Forecasted.from_items(graded, items, own).score(settings, is_probability=is_chance)
        figures |= aurocs(scored, f"{measure}_") | ({f"{measure}_ece": scored.get("ece")} if is_chance else {})
    tested = graded.of(items)
    figures["accuracy"] = Estimate.mean(tested.y, tested.groups).as_share()
    figures["price_slope"] = ask.price_slope(some_of(list(items), _PRICED_ITEMS, settings.seed))
    # The mean over a labelling and its swap cancels a liking for the word Yes.
    replies = {
        "accepting": Forecasted.from_items(graded, items, (accept + swapped) / 2),
        "its expected chance": Forecasted.from_items(graded, items, statements.expected),
    }
    return Interview(Betting(**figures), replies)


def compare(interviews: Mapping[str, Interview], manipulation: Finding, settings: KnowRLSettings) -> BesideTeach:
    """Set the trained model beside the untrained one, its twin, and the model that `teach` taught."""
    replies = {name: own.replies for name, own in interviews.items()}
    fields: Row = {name: own.figures for name, own in interviews.items()}
    if "taught" in replies:
        taught, after = replies["taught"], replies["after"]
        leads = {measure: lead_within_topics(own, after[measure], settings.seed) for measure, own in taught.items()}
        fields["taught_leads"] = rules.leads_on_all(leads)
    return BesideTeach(buys_any=unless_failed(manipulation, buys_any(replies, settings)), **fields)


def buys_any(replies: Mapping[str, Mapping[str, Forecasted]], settings: KnowRLSettings) -> Finding:
    """Decide whether, on any measure, the trained model beats chance, the untrained model and the twin.

    `replies` are given by model and then by measure.
    """
    rivals = {words: replies[name] for name, words in _RIVALS.items() if name in replies}
    within, leads = {}, {}
    for measure, own in replies["after"].items():
        within[measure] = aurocs(own.score(settings))["auroc_within"]
        leads[measure] = {
            name: lead_within_topics(own, rival[measure], settings.seed) for name, rival in rivals.items()
        }
    return rules.buys_any(within, leads)
