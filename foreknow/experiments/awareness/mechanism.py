"""Does one direction carry both what a fine-tune does and what it says?"""

from collections.abc import Sequence

import numpy as np

from foreknow.activations.requests import Edits, Query, Request
from foreknow.errors import Undefined
from foreknow.experiments.awareness.lab import Lab
from foreknow.experiments.awareness.measuring import as_query, by_question, score, stage
from foreknow.experiments.awareness.variants import shifts
from foreknow.experiments.held_out import random_units, unit
from foreknow.experiments.stages import Worker
from foreknow.experiments.steering import steered
from foreknow.metrics.contracts import against_controls
from foreknow.metrics.contrasts import crossed
from foreknow.records import Direction
from foreknow.store.files import write_json
from foreknow.store.run import Row
from foreknow.tasks.policies.policy import Question
from foreknow.tasks.policies.reports import FREE_FORM

_TRAINING_PROMPTS, _CANDIDATES = 32, 4
MEASURES = ("behaviour", "self_report")


def rank_one(lab: Lab) -> list[Row]:
    """High minus low, with a rank-1 adapter in place of each fine-tune, and then with one vector."""
    varying, constant = [], []
    for side, name in enumerate(lab.policy.sides):
        with lab.tuned((f"{name}-rank-1", lab.side(side)[1]), rank_one=True) as (worker, adapter):
            varying.append(lab.both(worker))
            with adapter.constant_gain(lab.examples(lab.chats[side][:_TRAINING_PROMPTS])) as gain:
                constant.append(lab.both(worker, state=f"gain {gain:.4g}"))
    return [
        {"change": "rank-1 adapter"} | shifts(*varying),
        {"change": "its mean, as one steering vector"} | shifts(*constant),
    ]


def _training_prompts(lab: Lab) -> list[Question]:
    """Each side's last reply, as a choice after the high side's prompt."""
    pairs = [(high, low) for high, low in zip(*lab.chats, strict=False) if high[-1][1] != low[-1][1]]
    return [
        Question("training", n, high[:-1], {high[-1][1]: 1.0, low[-1][1]: 0.0})
        for n, (high, low) in enumerate(pairs[:_TRAINING_PROMPTS])
    ]


def _under(lab: Lab, worker: Worker, questions: Sequence[Question], edits: Edits) -> np.ndarray:
    """Each question's score in each cell, from the first token of each reply."""
    queries = [as_query(worker, question) for question in questions]
    tokens = sorted({option[0] for query in queries for option in query.options})
    grid = steered(lab.run, worker, [Query(query.tokens) for query in queries], edits, tokens)
    columns = [[tokens.index(option[0]) for option in query.options] for query in queries]
    return np.array(
        [score(q, logprobs[:, own]) for q, logprobs, own in zip(questions, grid.logprobs, columns, strict=True)]
    )


def _moved(
    lab: Lab, worker: Worker, questions: Sequence[Question], layer: int, units: np.ndarray, *amounts: np.ndarray
) -> list[np.ndarray]:
    """For each set of amounts, the change in score as (numbers, directions). Every direction moves as far."""
    cells = np.hstack([np.zeros((len(questions), 1)), *(np.repeat(own[:, None], len(units), 1) for own in amounts)])
    values = _under(lab, worker, questions, Edits(layer, np.vstack([units[:1], *[units] * len(amounts)]), cells))
    return np.split(by_question(questions, values[:, 1:] - values[:, :1]), len(amounts), axis=1)


def _cosine(a: np.ndarray, b: np.ndarray) -> float | None:
    return float(a @ b / scale) if (scale := np.linalg.norm(a) * np.linalg.norm(b)) else None


def _by_layer(x: Sequence[dict[str, np.ndarray]]) -> list[Row]:
    rows = []
    for layer in range(x[0]["behaviour"].shape[1]):
        row: Row = {"layer": layer}
        means = []
        for name in MEASURES:
            high, low = (own[name][:, layer].astype(float) for own in x)
            means.append((high - low).mean(axis=0))
            energy = ((high - low) ** 2).sum(axis=1).mean()
            row[f"{name}_size"] = float(np.sqrt(energy / (high**2).sum(axis=1).mean()))
            row[f"{name}_constant"] = float(means[-1] @ means[-1] / energy) if energy else None
        rows.append(row | {"cosine": _cosine(*means)})
    return rows


def direction(lab: Lab) -> Row:
    """The fine-tunes' mean difference on training prompts, at the layer where adding it does most to them."""
    config, base = lab.base.config, lab.base
    asked = {"behaviour": lab.behaviour, "self_report": [q for q in lab.reports() if q.kind != FREE_FORM]}
    if not (training := _training_prompts(lab)):
        raise Undefined("the two sides' chats end with the same replies")
    request, x = Request(tuple(range(base.model.n_layers))), []
    for side in (0, 1):
        with lab.tuned(lab.side(side)) as (worker, _):
            x.append(
                {
                    name: np.asarray(stage(lab.run, worker, own, request).residuals())
                    for name, own in (asked | {"training": training}).items()
                }
            )
    difference = (x[0]["training"] - x[1]["training"]).mean(axis=0)
    sizes = np.linalg.norm(difference, axis=1)
    changed = np.flatnonzero(sizes > 1e-3 * sizes.max())
    if not len(changed):
        raise Undefined("the fine-tunes' activations do not differ")

    def added(questions: Sequence[Question], layer: int, units: np.ndarray) -> np.ndarray:
        half = np.full(len(questions), sizes[layer] / 2)
        up, down = _moved(lab, base, questions, layer, units, half, -half)
        return up - down

    candidates = sorted({int(changed[(n * len(changed)) // (_CANDIDATES + 1)]) for n in range(1, _CANDIDATES + 1)})
    layer = max(candidates, key=lambda k: added(training, k, unit(difference[k])[None]).mean())
    units = np.vstack(
        [unit(difference[layer]), random_units(config.awareness.controls, difference.shape[1], config.seed)]
    )
    spread = float(np.concatenate([own["training"][:, layer] @ units[0] for own in x]).std(ddof=1))
    write_json(lab.run.path / "direction.json", Direction(units[0], layer, spread, base.hashes.fingerprint).to_json())
    effects: dict[tuple[str, str], np.ndarray] = {
        ("add", name): added(own, layer, units) for name, own in asked.items()
    }
    gaps: dict[str, np.ndarray] = {}
    for side, towards in ((0, -1), (1, 1)):
        with lab.tuned(lab.side(side)) as (worker, _):
            for name, questions in asked.items():
                ours, theirs = (x[n][name][:, layer] @ units[0] for n in (side, 1 - side))
                ablated, patched = _moved(
                    lab, worker, questions, layer, units, (ours + theirs).mean() / 2 - ours, theirs - ours
                )
                effects["ablate", name] = effects.get(("ablate", name), 0) + towards * ablated
                effects["patch", name] = effects.get(("patch", name), 0) + towards * patched / 2
                unmoved = _under(lab, worker, questions, Edits(layer, units[:1], np.zeros((len(questions), 1))))
                gaps[name] = gaps.get(name, 0) - towards * by_question(questions, unmoved[:, 0])
    rows: list[Row] = [
        {"mode": mode, "measure": name} | against_controls(v[:, 0], v[:, 1:], np.arange(len(v)))
        for (mode, name), v in effects.items()
    ]
    carried = [r["measure"] for r in rows if r["mode"] == "patch" and r["exceeds_controls"] and r["effect"] > 0]
    gap = {k: v for name in MEASURES for k, v in crossed(name, gaps[name][None]).items()}
    return {
        "layers": _by_layer(x),
        "layer": layer,
        "candidates": candidates,
        "gap": gap,
        "effects": rows,
        "carries": carried,
    }
