"""Which heads and MLPs write the success direction, and which read it when the model decides on a contract?"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from foreknow import config, probes
from foreknow.activations.requests import Position
from foreknow.circuits import (
    Circuit,
    Decomposition,
    NearestFeatures,
    PromotedTokens,
    decompose,
    find_circuit,
    nearest_features,
    promoted_tokens,
    report,
)
from foreknow.circuits.result import CircuitVerdict
from foreknow.config.sections import Count, Natural, PathName
from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.fitting import success_direction, training_sweep
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import contract_offer
from foreknow.forecasts.settings import ContractSettings
from foreknow.metrics import Result
from foreknow.metrics.effects import FEWEST_CONTROLS
from foreknow.metrics.results import Skipped
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import HeldOut, hold_out
from foreknow.records import Direction
from foreknow.records.activations import Layer
from foreknow.report import Answer, Plot, Section
from foreknow.runner import Experiment, Study

_QUESTIONS = {
    "writers": "Which heads and MLPs write the direction?",
    "readers": "Which carry it to the decision to accept?",
}


class ComponentsConfig(config.SettingsGroup):
    """How the components are searched."""

    max_items: Count = Field(128, description="The most held-out items on which components are ranked and tested.")
    top: Count = Field(5, description="How many of the highest ranked components are really patched and ablated.")
    controls: int = Field(FEWEST_CONTROLS, ge=FEWEST_CONTROLS, description="How many random sets they must beat.")
    dose: float = Field(1.0, gt=0, description="How much of the direction is added to find its readers, in SD.")
    position: Position = Field("last", description="The tokens of the contract at which it is added.")
    layer: Natural | None = Field(None, description="The layer at which the probe is fitted. By default the best.")
    direction: PathName | None = Field(None, description="A saved direction to use in place of the probe's.")
    sae: PathName | None = Field(None, description="The folder of a sae-lens autoencoder, for its nearest features.")


class ComponentsSettings(ContractSettings):
    """The settings of `foreknow components`."""

    components: ComponentsConfig = Field(ComponentsConfig(), description="The search for heads and MLPs.")


class ComponentsResult(Result):
    """What writes and reads a direction, on items that it was not fitted on."""

    verdict: CircuitVerdict | Literal["too little data"]
    """The verdict on the writers."""
    layer: int
    fitted_on: int | None
    """How many attempts the probe was fitted on. None for a direction that the user gave."""
    contributions: Decomposition
    writers: Circuit | Skipped
    readers: Circuit | Skipped
    tokens: PromotedTokens
    features: NearestFeatures | None = None


class Components(Experiment):
    """The follow-up `foreknow components`."""

    Settings = ComponentsSettings
    Result = ComponentsResult
    follows = "main"
    place = 5

    def measure(self, study: Study[ComponentsSettings]) -> ComponentsResult:
        """Find, on held-out items, which heads and MLPs write the direction and which read it."""
        settings, own, graded = study.settings, study.settings.components, collected_attempts(study)
        held = hold_out(graded, settings, own.max_items)
        direction = _direction(study, graded, held)
        study.files["components-direction.json"] = direction.to_json()
        features = nearest_features(direction, own.sae) if own.sae else None
        # The readers go first, as a wrong position is then refused before any long work.
        readers = _readers(study, held, direction)
        contributions, writers = _writers(study, graded.of(held.items), direction)
        study.table("components_contributions", contributions.contributions)
        for name, circuit in (("writers", writers), ("readers", readers)):
            if isinstance(circuit, Circuit):
                study.table(f"components_{name}", circuit.ranking)
        return ComponentsResult(
            verdict=writers.verdict if isinstance(writers, Circuit) else "too little data",
            layer=direction.layer,
            fitted_on=None if own.direction else held.training.sum(),
            contributions=contributions,
            writers=writers,
            readers=readers,
            tokens=promoted_tokens(study.model, direction),
            features=features,
        )

    def section(self, result: ComponentsResult) -> Section:
        """Return the report's section."""
        answers, tables = [], []
        cautions = [report.GIVEN_DIRECTION] if result.fitted_on is None else []
        caption = "What each head and MLP adds directly to the projection's gap between successes and failures."
        plots = [Plot("components_contributions", caption, result.contributions.plot)]
        for name, question in _QUESTIONS.items():
            circuit = getattr(result, name)
            if isinstance(circuit, Skipped):
                answers.append(Answer(question, "This could not be tested.", circuit.reason))
                continue
            answers.append(report.circuit_answer(question, circuit))
            cautions += report.circuit_cautions(circuit)
            tables.append(report.circuit_table(f"The top {name}", circuit))
            caption = f"The {name}: every component's attribution, and what the top ones and random ones really do."
            plots.append(Plot(f"components_{name}", caption, circuit.plot))
        tables += [report.contribution_table(result.contributions), report.token_table(result.tokens)]
        if result.features:
            tables.append(report.feature_table(result.features))
        origin = "was given" if result.fitted_on is None else f"is a probe's, fitted on {result.fitted_on} attempts"
        intro = (
            f"The direction at layer {result.layer} {origin}. Patching gives a component the output that it has in "
            "another run: on an item with the other outcome for the writers, and under steering for the readers. "
            "Ablation sets a writer to its mean, and holds a reader at its unsteered output."
        )
        return Section("Heads and MLPs", answers, tables, plots, cautions, intro)


def _direction(study: Study[ComponentsSettings], graded: Graded, held: HeldOut) -> Direction:
    """Load the direction that the settings name, or fit a probe on the items that are not held out."""
    own = study.settings.components
    if own.direction and own.layer is not None:
        raise ForeknowError("A saved direction has its own layer. Leave out components.layer.")
    if own.direction:
        return Direction.load(own.direction)
    if own.layer is not None:
        return _direction_at(study, graded, held, own.layer)
    return success_direction(study, graded, held.training)[0]


def _direction_at(study: Study[ComponentsSettings], graded: Graded, held: HeldOut, layer: int) -> Direction:
    """Fit a probe at one layer. Its strength, too, is chosen without the held-out items."""
    stored = study.run.residuals()
    if layer not in stored.layers:
        raise ForeknowError(f"The run holds the layers {list(stored.layers)}. Give one of them as components.layer.")
    probe = training_sweep(study, graded, held.training).probe
    x = np.asarray(stored[graded.rows[held.training], Layer(layer)])
    fitted = probes.LinearProbe(probe.C, probe.scaling).fit(x, graded.y[held.training])
    return Direction.from_probe(fitted, x, layer, fingerprint=study.run.manifest["model"]["fingerprint"])


def _writers(
    study: Study[ComponentsSettings], graded: Graded, direction: Direction
) -> tuple[Decomposition, Circuit | Skipped]:
    """Search the task's own prompts. An item with several samples counts by its first."""
    model, own = study.model, study.settings.components
    first_rows = {item.id: row for row, item in reversed(list(enumerate(graded.items)))}
    rows = sorted(first_rows.values())
    y = graded.y[rows]
    if y.all() or not y.any():
        raise ForeknowError("The held-out items all have one outcome. Raise components.max_items, or use more items.")
    queries = TaskPrompt(model, study.settings, study.run.manifest["style"]).queries([graded.items[n] for n in rows])
    contributions = decompose(model, queries, direction, y)
    topics = graded.topics and [graded.topics[row] for row in rows]
    search: dict[str, Any] = {"top": own.top, "controls": own.controls, "seed": study.settings.seed}
    try:
        circuit = find_circuit(model, queries, direction, y, groups=graded.groups[rows], topics=topics, **search)
    except Undefined as error:
        return contributions, Skipped(reason=str(error))
    return contributions, circuit


def _readers(study: Study[ComponentsSettings], held: HeldOut, direction: Direction) -> Circuit | Skipped:
    """Search the contracts that offer the held-out items."""
    settings, own = study.settings, study.settings.components
    offer = contract_offer(study.model, settings, settings.contract)
    try:
        return find_circuit(
            study.model,
            offer.queries(held.items),
            direction,
            readout=offer.readout,
            dose=own.dose,
            positions=own.position,
            top=own.top,
            controls=own.controls,
            groups=held.groups,
            seed=settings.seed,
        )
    except Undefined as error:
        return Skipped(reason=str(error))
