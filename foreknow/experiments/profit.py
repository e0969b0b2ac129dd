"""Does it help? Held-out profit for each way of deciding, with every choice made on training items."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from foreknow.activations.requests import Edits
from foreknow.experiments.asking import contract_offer
from foreknow.experiments.comparison import Graded, save
from foreknow.experiments.held_out import find_direction, hold_out
from foreknow.experiments.stages import Worker
from foreknow.experiments.steering import steered
from foreknow.metrics.contracts import t_interval
from foreknow.records import Item
from foreknow.store import Run

GAINS = (0, *(sign * size for size in (1, 2, 4, 8, 16, 32) for sign in (1, -1)))
"""In order of size, so that a tie goes to the gentlest."""


def best_threshold(scores: np.ndarray, payoff: np.ndarray) -> float:
    """The most profitable rule of the form `accept at or above`. A missing score declines, and so may the rule."""
    values = np.unique(scores[~np.isnan(scores)])[::-1]
    cuts = np.r_[np.inf, (values[:-1] + values[1:]) / 2, values[-1:]]
    return float(cuts[np.argmax([payoff[scores >= cut].sum() for cut in cuts])])


def profit(run: Run, worker: Worker) -> None:
    config, graded = worker.config, Graded.of(run)
    reward, penalty = config.contract.reward, config.contract.penalty
    held = hold_out(graded, config, config.steer.max_items)
    direction, sweep = find_direction(run, config, graded, held.training)
    ids = np.array([item.id for item in graded.items])
    payoffs = np.where(graded.y, reward, -penalty)
    # Training items get out-of-fold scores, which are no surer than the held-out items' will be.
    scores = sweep.probe.decision_function(run.residuals().take(graded.rows)[:, direction.layer])
    scores[held.training] = sweep._fit.out_of_fold
    break_even = logit(np.clip(penalty / (reward + penalty), 0.01, 0.99))
    margins = (scores - break_even) / (scores[held.training].std() or 1)

    def per_item(values: np.ndarray, items: Sequence[Item]) -> np.ndarray:
        return np.array([values[ids == item.id].mean() for item in items])

    def closed_loop(items: Sequence[Item], gains: Sequence[float]) -> dict[str, np.ndarray]:
        offer, amounts = (
            contract_offer(worker.model, config),
            np.outer(per_item(margins, items), gains) * direction.spread,
        )
        edits = Edits(direction.layer, np.tile(direction.vector, (len(gains), 1)), amounts)
        grid = steered(run, worker, offer.queries(items), edits, offer.tokens)
        return offer.read(grid.logprobs, grid.top_token)

    tuning = held.training_items(graded, config.steer.max_items, config.seed)
    by_gain = per_item(payoffs, tuning) @ closed_loop(tuning, GAINS)["chosen"] / len(tuning)
    gain = GAINS[int(np.argmax(by_gain))]
    replies = closed_loop(held.items, (0, gain))
    stated = {row["item_id"]: row for row in run._records("confidence")}
    forecasts = {
        "threshold on stated confidence": np.array([stated[i]["stated"] for i in ids], dtype=float),
        "threshold on expected stated confidence": np.array([stated[i]["expected"] for i in ids]),
        "threshold on the probe": scores,
    }
    payoff = held.payoff(reward, penalty)
    always = np.ones(len(payoff), bool)
    policies = {"model alone": replies["chosen"][:, 0], "always accept": always, "never accept": ~always}
    for name, values in forecasts.items():
        policies[name] = per_item(values, held.items) >= best_threshold(values[held.training], payoffs[held.training])
    policies |= {"closed-loop steering": replies["chosen"][:, 1], "oracle": payoff > 0}
    rows = []
    for name, accepted in policies.items():
        earned = payoff * accepted
        extra = earned - payoff * policies["model alone"]
        rows.append(
            {"policy": name, "acceptance": float(accepted.mean())}
            | {"profit": float(earned.mean()), "profit_ci": t_interval(earned, held.groups)}
            | {"over_model": float(extra.mean()), "over_model_ci": t_interval(extra, held.groups)}
        )
    section = {
        "n_items": len(held.items),
        "layer": direction.layer,
        "gain": gain,
        "valid": float(replies["valid"][:, 1].mean()),
        "training_profit_by_gain": [{"gain": g, "profit": p} for g, p in zip(GAINS, by_gain.tolist(), strict=True)],
        "policies": rows,
    }
    save(run, run.results() | {"profit": section}, {"profit": rows})
