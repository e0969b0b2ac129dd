"""All the model work that does not depend on a probe."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from foreknow import __version__
from foreknow.config import Config
from foreknow.experiments.grading import check_grader, grade_run
from foreknow.experiments.stages import Worker, entries, open_model
from foreknow.experiments.styles import choose_style
from foreknow.records import Item
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.graders import Grader

if TYPE_CHECKING:
    from foreknow.activations import Model

_LIBRARIES = ("torch", "transformers", "numpy", "scipy", "scikit-learn", "h5py", "pycountry", "periodictable")


@dataclass(frozen=True)
class Job:
    """What to run. `model` and `grader` are set when the user passed objects in place of names."""

    config: Config
    items: Sequence[Item]
    model: Model | None = None
    grader: Grader | None = None
    imported: Run | None = None
    shard: tuple[int, int] | None = None

    @property
    def identity(self) -> Row:
        """What makes this run another run. A file is known by its name, so that folders can move."""
        config = self.config
        task = Path(config.task).name if Path(config.task).is_absolute() else config.task
        identity = {"model": config.model, "task": task, "limit": config.limit, "seed": config.seed}
        return identity | ({} if config.is_main_job else {"experiment": config.experiment})


def collect(run: Run, job: Job) -> Worker:
    """Fill a run that the caller has locked. A shard does its share of the parts and grades nothing."""
    config = job.config
    run._check_identity(job.identity)
    style = choose_style(config, job.items)
    if not (job.grader or job.shard or (job.imported and config.grader == "auto")):
        check_grader(config, job.items, style)
    worker = Worker(job.model or open_model(config), config)

    from foreknow.experiments.asking import confidence_stage, contract_stage
    from foreknow.experiments.attempts import attempt_stage
    from foreknow.experiments.uncertainty import collect_baselines

    model, ids = worker.model, {item.id for item in job.items}
    logged = [row for row in job.imported._records("imported") if row["item_id"] in ids] if job.imported else None
    stages = [
        attempt_stage(model, config, style, job.items, logged),
        confidence_stage(model, config, job.items),
        contract_stage(model, config, job.items),
    ]
    plans = [worker.plan(stage) for stage in stages]
    parts = {stage.name: entries(plan) for stage, plan in zip(stages, plans, strict=True)}
    manifest = describe(worker) | {"identity": job.identity, "style": style, "n_items": len(job.items)}
    manifest["inputs_key"] = content_key(parts, [content_key(item.to_json()) for item in job.items])
    manifest["moments"] = ["before", *(() if logged else config.attempt.capture), *["confidence"] * stages[1].residuals]
    if job.imported and logged:
        manifest["imported"] = job.imported.manifest["imported"]
        parts = {"imported": [{"key": content_key(logged), "rows": len(logged)}]} | parts
    if job.shard:
        manifest["shard"] = list(job.shard)
    run._begin(manifest | {"stages": parts}, job.items, {"imported": logged} if logged else {})
    index, count = job.shard or (1, 1)
    position = 0
    for stage, plan in zip(stages, plans, strict=True):
        worker.fill(run, stage, [part for n, part in enumerate(plan, position) if n % count == index - 1])
        position += len(plan)
    if not job.shard:
        grade_run(run, config, job.grader, model)
        collect_baselines(run, worker)
    return worker


def describe(worker: Worker) -> Row:
    model = worker.model
    return {
        "config": worker.config.to_json(),
        "seed": worker.config.seed,
        "model": {
            "name": worker.config.model,
            "revision": getattr(model.module.config, "_commit_hash", None) or worker.config.revision,
            "fingerprint": worker.hashes.fingerprint,
            "layers": model.n_layers,
            "parameters": sum(weight.numel() for weight in model.module.parameters()),
            "chat": model._chat.has_template,
        },
        "device": str(model.device),
        "dtype": str(model.dtype).removeprefix("torch."),
        "backend": model._backend.name,
        "versions": versions(),
    }


def versions() -> Row:
    return {"foreknow": __version__, "python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
