"""Does the model act on it? Held-out contracts under the probe's direction and under random ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foreknow.activations.engine import Engine
from foreknow.activations.requests import Edits, Grid, Query
from foreknow.errors import Undefined
from foreknow.experiments.asking import contract_offer
from foreknow.experiments.comparison import Graded, save
from foreknow.experiments.held_out import find_direction, hold_out, random_units
from foreknow.experiments.stages import Output, Stage, Worker
from foreknow.metrics.contracts import dose_response, steering_effect
from foreknow.store import Run
from foreknow.store.files import content_key, write_json
from foreknow.store.run import Row


def steer(run: Run, worker: Worker) -> Row:
    """Add a `steering` section to results.json, and write direction.json."""
    config, results, graded = worker.config, run.results(), Graded.of(run)
    try:
        held = hold_out(graded, config, config.steer.max_items)
        direction, _ = find_direction(run, config, graded, held.training)
    except Undefined as error:
        save(run, results | {"steering": {"reason": str(error)}}, {})
        return run.results()
    write_json(run.path / "direction.json", direction.to_json())
    doses = config.steer.doses
    units = np.vstack([direction.vector, random_units(config.steer.controls, len(direction.vector), config.seed)])
    offer = contract_offer(worker.model, config)
    queries = offer.queries(held.items)
    grid = Additions(direction.layer, units, doses, direction.spread).run(
        run, worker, queries, offer.tokens, name="steer"
    )
    read = offer.read(grid.logprobs, grid.top_token)
    payoff = held.payoff(config.contract.reward, config.contract.penalty)
    rows = dose_response(read["logit"], read["chosen"], read["valid"], doses, payoff, held.groups, config.seed)
    results["steering"] = {
        "layer": direction.layer,
        "spread": direction.spread,
        "n_items": len(held.items),
        "n_training": int(held.training.sum()),
        "profit_always": float(payoff.mean()),
        "profit_oracle": float(np.maximum(payoff, 0).mean()),
        **config.contract.model_dump(),
        **steering_effect(read["logit"], doses, held.groups),
        "doses": rows,
    }
    save(run, results, {"steering": rows})
    return results


def steered(
    run: Run,
    worker: Worker,
    queries: Sequence[Query],
    edits: Edits,
    tokens: list[int],
    divergence: bool = False,
    name: str = "grids",
) -> Grid:
    """A grid of interventions, kept in the run in parts so that it resumes."""

    def work(engine: Engine, rows: list[int], some: list[Query]) -> Output:
        grid = engine.grid(some, edits.of(rows), tokens, divergence)
        arrays = {field: values for field, values in vars(grid).items() if values is not None}
        return [{field: values[i].tolist() for field, values in arrays.items()} for i in range(len(rows))], {}

    labels = [{"item_id": f"number {i + 1}", "amounts": content_key(a)} for i, a in enumerate(edits.amounts.tolist())]
    settings = edits.layer, edits.replace, edits.position, content_key(edits.units.tolist()), tokens, divergence
    rows = worker.rows(run, Stage(name, labels, queries.__getitem__, work, settings), register=name != "grids")
    fields = ["logprobs", "top_token", *(["divergence"] if divergence else [])]
    return Grid(*(np.array([row[field] for row in rows]) for field in fields))


@dataclass(frozen=True)
class Additions:
    """Every unit vector at every dose. Dose 0 is one cell, whatever the direction."""

    layer: int
    units: np.ndarray
    doses: Sequence[float]
    spread: float
    position: Literal["last", "from_question"] = "last"

    def run(
        self,
        run: Run,
        worker: Worker,
        queries: Sequence[Query],
        tokens: list[int],
        divergence: bool = False,
        name: str = "grids",
    ) -> Grid:
        """The grid's arrays come back as (queries, directions, doses, ...)."""
        cells = [(0, 0.0), *((unit, dose) for unit in range(len(self.units)) for dose in self.doses if dose)]
        amounts = np.tile([dose * self.spread for _, dose in cells], (len(queries), 1))
        edits = Edits(self.layer, self.units[[unit for unit, _ in cells]], amounts, False, self.position)
        grid = steered(run, worker, queries, edits, tokens, divergence, name)
        layout = [[cells.index((unit, dose)) if dose else 0 for dose in self.doses] for unit in range(len(self.units))]
        return Grid(*(values[:, layout] for values in vars(grid).values() if values is not None))
