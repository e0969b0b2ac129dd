"""One run's collection split between processes, and put together again."""

import os
from collections.abc import Sequence
from pathlib import Path

from foreknow.errors import ForeknowError
from foreknow.experiments.collection import Job
from foreknow.store import Run
from foreknow.store.files import write_atomic


def shard_folder(out: Run, job: Job) -> Run:
    """Each shard writes a folder of its own, so that shards can share an `out` and need no common lock."""
    index, count = job.shard or (1, 1)
    if not 1 <= index <= count:
        raise ForeknowError(
            f"There is no shard {index}/{count}. Shards are counted from 1: 1/{count} to {count}/{count}."
        )
    out._check_usable()
    out._check_identity(job.identity)
    return Run(out.path / "shards" / f"{index}-of-{count}")


def merge(sources: Sequence[str | Path], out: Run) -> None:
    """Gather the shards under `sources` in `out`. Parts are named by content, so none can count twice."""
    folders = [f for source in map(Path, sources) for f in sorted(source.glob("shards/*-of-*")) or [source]]
    shards = [Run(folder) for folder in folders]
    first = shards[0].manifest
    for shard in shards:
        if "shard" not in shard.manifest:
            raise ForeknowError(f"{shard.path} is not a shard. Shards come from `foreknow collect --shard i/n`.")
        if shard.manifest["inputs_key"] != first["inputs_key"]:
            raise ForeknowError(
                f"{shard.path} and {shards[0].path} are shards of different runs. Every shard needs the same "
                "model, task, settings and kind of device."
            )
    found = [
        (stage, part, next((shard for shard in shards if shard._has(stage, part)), None))
        for stage, parts in first["stages"].items()
        for part in parts
    ]
    if lacking := sum(shard is None for _, _, shard in found):
        present = ", ".join("{}/{}".format(*shard.manifest["shard"]) for shard in shards)
        raise ForeknowError(
            f"{lacking} of {len(found)} parts are in none of the shards found ({present}). Run the missing or "
            "unfinished shards again, then merge."
        )
    with out._writing(create=True):
        out._check_identity(first["identity"])
        out._begin({name: value for name, value in first.items() if name != "shard"}, shards[0].items(), {})
        for stage, part, holder in found:
            for suffix in (".h5", ".jsonl") if part.get("residuals") else (".jsonl",):
                assert holder is not None
                _link(holder._file(stage, part["key"], suffix), out._file(stage, part["key"], suffix))


def _link(source: Path, target: Path) -> None:
    if target.exists():
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(source, target)
    except OSError:
        write_atomic(target, source.read_bytes())
