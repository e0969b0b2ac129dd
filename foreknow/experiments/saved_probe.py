"""A probe as a product: saved with its prompt and its model's fingerprint, and used on new questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.experiments.stages import Worker
from foreknow.probes.layers import Sweep
from foreknow.probes.splits import platt
from foreknow.records import Item
from foreknow.store import Run
from foreknow.store.files import read_json
from foreknow.store.run import FORMAT_VERSION, Row

_FIELDS = {"format_version", "config", "fingerprint", "layer", "weights", "intercept", "threshold"}


def describe(run: Run, config: Config, sweep: Sweep) -> Row:
    """The sweep's final probe, Platt-scaled on its out-of-fold scores."""
    manifest, fit = run.manifest, sweep._fit
    (slope,), shift = platt(fit.out_of_fold[:, None], fit.folds.y)
    prompt = "short" if manifest["style"] == "likelihood" else manifest["style"]
    return {
        "format_version": FORMAT_VERSION,
        "config": {
            "model": config.model,
            "revision": config.revision,
            "attempt": {"style": manifest["style"], "thinking": config.attempt.thinking},
            "prompts": {prompt: config.prompt(prompt).model_dump(mode="json")},
        },
        "fingerprint": manifest["model"]["fingerprint"],
        "layer": sweep.best_layer,
        "threshold": None,
        "intercept": float(slope * sweep.probe.intercept_[0] + shift),
        "weights": (slope * sweep.probe.coef_[0]).tolist(),
    }


def chance(probe: Row, residuals: np.ndarray) -> np.ndarray:
    return expit(residuals @ np.array(probe["weights"]) + probe["intercept"])


def load(source: str | Path) -> Row:
    path = Path(source) / "probe.json" if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise ForeknowError(
            f"{path} does not exist. `foreknow probe DIR` writes it when a run has enough successes and "
            "failures, and its prompts were not imported."
        )
    probe = read_json(path)
    if not isinstance(probe, dict) or not set(probe) >= _FIELDS:
        raise ForeknowError(f"{path} is not a saved probe. Give a run folder, or its probe.json or abstention.json.")
    if probe["format_version"] > FORMAT_VERSION:
        raise ForeknowError(f"{path} was written by a newer foreknow. Upgrade foreknow to read it.")
    return probe


def predict(probe: Row, items: Sequence[Item], settings: dict[str, Any]) -> np.ndarray:
    """One pass per question, which ends at the probe's layer."""
    from foreknow.activations.requests import Request
    from foreknow.experiments.attempts import Asker
    from foreknow.experiments.jobs import same_model

    worker: Worker = same_model(load_config(probe["config"]), settings, probe["fingerprint"], "this probe was made for")
    asker = Asker(worker.model, worker.config, probe["config"]["attempt"]["style"])
    queries = [replace(asker.query(item), options=()) for item in items]
    with worker.engine() as engine:
        replies = engine.respond(queries, Request((probe["layer"],), logits=False))
    return chance(probe, np.stack([reply.activations["before"][0] for reply in replies]))
