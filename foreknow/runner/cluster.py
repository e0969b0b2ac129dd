"""Runs a grid on a Ray cluster: one run, called a cell, for each pair of a model and a task."""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from foreknow.config import Settings
from foreknow.errors import ForeknowError, first_line, import_extra
from foreknow.files import content_key, write_atomic
from foreknow.progress import progress
from foreknow.records import Row
from foreknow.runner.jobs import absolute
from foreknow.store import Run
from foreknow.store.tables import write_csv

_RETRIES = 5


def cell_folder(model: str, task: str) -> str:
    """Name the folder of one cell. A short hash keeps apart two models or tasks whose files share a name."""
    names = (re.sub(r"[^\w.-]+", "-", Path(name).name).strip(".") for name in (model, task))
    return f"{'--'.join(names)}--{content_key(model, task)[:6]}"


def run_grid(
    job: Callable[..., Run],
    settings: Settings,
    models: Sequence[str],
    tasks: Sequence[str],
    out: Path,
    address: str | None,
    cpus: int | None,
    gpus: float | None,
) -> list[Row]:
    """Run `job` once for each model and task, and write a line on each run to `out/grid.csv`.

    Ray restarts a cell whose worker dies, and the cell resumes.

    Args:
        job: Does one run. It is called as `job(config, out=folder)`.
        settings: The settings that all the cells share.
        models, tasks: Names or paths. Every pair of them is a cell.
        out: The grid's folder, which every node must be able to see.
        address: The cluster's address, or None to start one on this machine.
        cpus: The CPUs for a cell. By default an even share of the cluster's, from 1 to 4.
        gpus: The GPUs for a cell. By default one, if the cluster has any.

    Returns:
        The rows of grid.csv. That of a failed cell has an `error`.
    """
    ray = import_extra("ray", "ray")
    out = out.resolve()
    if (out / "manifest.json").exists():
        raise ForeknowError(f"{out} holds a single run. Choose a new folder for the grid.")
    cells = list(dict.fromkeys((absolute(model), absolute(task)) for model in models for task in tasks))
    marker = out / f".driver-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        write_atomic(marker, b"")
        stack.callback(marker.unlink, missing_ok=True)
        if not ray.is_initialized():
            _connect(ray, address)
            stack.callback(ray.shutdown)
        cpus, gpus = _resources_per_cell(ray, len(cells), cpus, gpus, is_local=address is None)
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=_RETRIES, max_calls=1)(_cell)
        config = _config_for_workers(settings)
        pending = {}
        for model, task in cells:
            folder = out / cell_folder(model, task)
            pending[remote.remote(job, config | {"model": model, "task": task}, folder, marker)] = model, task
        rows = _wait_for_cells(ray, pending)
    table = []
    for model, task in cells:
        table.append({"model": model, "task": task, "folder": cell_folder(model, task)} | rows[model, task])
    write_csv(out / "grid.csv", table)
    return table


def _resources_per_cell(
    ray: Any, n_cells: int, cpus: int | None, gpus: float | None, is_local: bool
) -> tuple[int, float]:
    """Fill in a cell's CPUs and GPUs where the user gave none, and refuse more than a local cluster has."""
    available = ray.cluster_resources()
    if gpus is None:
        gpus = min(1, available.get("GPU", 0))
    if not cpus:
        even_share = int(available.get("CPU", 1)) // n_cells
        cpus = max(1, min(4, even_share))
    if is_local and (cpus > available.get("CPU", 0) or gpus > available.get("GPU", 0)):
        raise ForeknowError(f"This machine lacks {cpus} CPUs and {gpus} GPUs for a cell. Lower --cpus or --gpus.")
    return cpus, gpus


def _config_for_workers(settings: Settings) -> Row:
    """Return the settings as JSON that works in another process, with another working directory."""
    config = settings.to_json()
    config |= settings.model_dump(mode="json", include={"endpoint", "server"})  # The stored forms have hashes in them.
    if settings.experiment.endswith(".py"):
        config["experiment"] = absolute(settings.experiment)
    return config


def _wait_for_cells(ray: Any, pending: dict[Any, tuple[str, str]]) -> dict[tuple[str, str], Row]:
    """Wait for each of Ray's pending tasks, and map its (model, task) to its figures or its error."""
    rows = {}
    with progress("grid", len(pending), unit="run") as bar:
        while pending:
            (finished,), _ = ray.wait(list(pending))
            cell = pending.pop(finished)
            try:
                rows[cell] = ray.get(finished)
            except ray.exceptions.RayError as error:
                rows[cell] = {"error": f"The worker failed: {str(error).strip().splitlines()[-1]}"}
            bar.update()
    return rows


def _connect(ray: Any, address: str | None) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    local = {"address": "local", "include_dashboard": False}
    try:
        ray.init(**({"address": address} if address else local), log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError, RuntimeError, OSError) as error:
        raise ForeknowError(
            f"Cannot reach Ray at {address or 'this machine'}: {first_line(error)}. Check --address, or leave "
            "it out for a local cluster."
        ) from error


def _cell(job: Callable[..., Run], config: Row, out: Path, marker: Path) -> Row:
    """Do one run on a worker, and return its main figures. The `marker` file shows that the disk is shared."""
    if not marker.exists():
        return {"error": f"The worker cannot see {out.parent}. Put --out on a file system that all nodes share."}
    try:
        results = job(config, out=out).results()
    except ForeknowError as error:
        return {"error": str(error)}
    aurocs = {f"auroc_{name}": forecast["auroc"] for name, forecast in results.get("forecasts", {}).items()}
    return {name: results.get(name) for name in ("n_items", "accuracy")} | aurocs
