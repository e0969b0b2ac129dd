"""Does the model act on it? Held-out contracts under the probe's direction and under random ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.activations.engine import Engine
from foreknow.activations.requests import Edits, Query
from foreknow.config import Config
from foreknow.errors import Undefined
from foreknow.experiments.asking import contract_offer
from foreknow.experiments.comparison import Graded, save
from foreknow.experiments.stages import Output, Stage, Worker
from foreknow.metrics.contracts import dose_response, steering_effect
from foreknow.probes.layers import Sweep, sweep_on
from foreknow.probes.splits import make_folds
from foreknow.records import Direction, Item
from foreknow.store import Run
from foreknow.store.files import content_key, write_json
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options


@dataclass(frozen=True)
class HeldOut:
    """Items to offer as contracts, and the attempts that remain for training."""

    items: list[Item]
    success: np.ndarray
    """Each item's share of successful samples."""
    training: np.ndarray

    @property
    def groups(self) -> np.ndarray:
        return np.array([item.group for item in self.items])

    def payoff(self, reward: float, penalty: float) -> np.ndarray:
        return self.success * reward - (1 - self.success) * penalty


def hold_out(graded: Graded, config: Config) -> HeldOut:
    """Up to a third of the groups. Nothing about them reaches the direction, its layer or its spread."""
    graded.folds(config)
    third = make_folds(graded.y, graded.groups, 3, config.seed).index == 0
    items = list({item.id: item for item, held in zip(graded.items, third, strict=True) if held}.values())
    chosen = np.random.default_rng(config.seed).permutation(len(items))[: config.steer.max_items]
    items = [items[index] for index in sorted(chosen)]
    ids = np.array([item.id for item in graded.items])
    success = np.array([graded.y[ids == item.id].mean() for item in items])
    return HeldOut(items, success, ~np.isin(graded.groups, [str(item.group) for item in items]))


def find_direction(run: Run, config: Config, graded: Graded, training: np.ndarray) -> tuple[Direction, Sweep]:
    x = run.residuals().take(graded.rows[training])
    folds = make_folds(graded.y[training], graded.groups[training], config.probe.folds, config.seed)
    sweep = sweep_on(x, folds, config.probe, "direction")
    weights = sweep.probe.coef_[0]
    if not weights.any():
        raise Undefined("the activations do not vary between items, so the probe has no direction")
    vector = (weights / np.linalg.norm(weights)).astype(np.float32)
    spread = float((x[:, sweep.best_layer] @ vector.astype(float)).std(ddof=1))
    return Direction(vector, sweep.best_layer, spread, run.manifest["model"]["fingerprint"]), sweep


def random_units(count: int, width: int, seed: int) -> np.ndarray:
    vectors = np.random.default_rng([seed, width]).normal(size=(count, width))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def steer(run: Run, worker: Worker) -> Row:
    """Add a `steering` section to results.json, and write direction.json."""
    config, results, graded = worker.config, run.results(), Graded.of(run)
    try:
        held = hold_out(graded, config)
        direction, _ = find_direction(run, config, graded, held.training)
    except Undefined as error:
        save(run, results | {"steering": {"reason": str(error)}}, {})
        return run.results()
    write_json(run.path / "direction.json", direction.to_json())
    doses = config.steer.doses
    units = np.vstack([direction.vector, random_units(config.steer.controls, len(direction.vector), config.seed)])
    read = _offer(run, worker, held.items, direction, units, doses)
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
        **steering_effect(read["logit"], doses, held.groups, config.seed),
        "doses": rows,
    }
    save(run, results, {"steering": rows})
    return results


def _offer(
    run: Run,
    worker: Worker,
    items: Sequence[Item],
    direction: Direction,
    units: np.ndarray,
    doses: Sequence[float],
) -> dict[str, np.ndarray]:
    """The replies to each contract, as (items, directions, doses) arrays."""
    offer = contract_offer(worker.model, worker.config)
    # Dose 0 is one cell, whatever the direction.
    cells = [(0, 0.0), *((unit, dose) for unit in range(len(units)) for dose in doses if dose)]
    vectors = units[[unit for unit, _ in cells]]
    amounts = np.array([dose * direction.spread for _, dose in cells])

    def work(engine: Engine, _rows: list[int], queries: list[Query]) -> Output:
        edits = Edits(direction.layer, vectors, np.tile(amounts, (len(queries), 1)))
        grid = engine.grid(queries, edits, offer.tokens)
        read = offer.read(grid.logprobs, grid.top_token)
        return [{name: values[row].tolist() for name, values in read.items()} for row in range(len(queries))], {}

    settings = direction.layer, content_key(units.tolist()), cells, direction.spread, offer.tokens
    labels = [{"item_id": item.id} for item in items]
    stage = Stage("steer", labels, lambda i: offer.query(question=with_options(items[i])), work, settings)
    rows = worker.rows(run, stage)
    layout = [[cells.index((unit, dose)) if dose else 0 for dose in doses] for unit in range(len(units))]
    return {name: np.array([row[name] for row in rows])[:, layout] for name in ("logit", "chosen", "valid")}
