"""Splits one run's model work between processes, called shards, and merges their parts again."""

from collections.abc import Sequence
from pathlib import Path

from foreknow.errors import ForeknowError
from foreknow.runner.jobs import Job
from foreknow.runner.models import check_identity
from foreknow.store import Run
from foreknow.store.outputs import LISTINGS
from foreknow.store.parts import Part
from foreknow.store.run import RESULTS_OF
from foreknow.store.writer import check_usable, writing


def shard_folder(out: Run, job: Job) -> Run:
    """Return the folder under `out` in which this shard works. Each has its own, so shards need no common lock."""
    index, count = job.shard or (1, 1)
    if not job.experiment.shardable or job.experiment.follows:
        raise ForeknowError(
            f"The experiment {job.experiment.name!r} is not collected apart. Use `run`, without --shard."
        )
    if not 1 <= index <= count:
        raise ForeknowError(
            f"There is no shard {index}/{count}. Shards are counted from 1: 1/{count} to {count}/{count}."
        )
    check_usable(out)
    check_identity(out, job.identity)
    return Run(out.path / "shards" / f"{index}-of-{count}")


def merge(sources: Sequence[str | Path], out: Run) -> None:
    """Gather the parts of all the shards under `sources` in the run `out`.

    A part is named by what went into it, so none can count twice. It is an error if any part is in no shard.
    """
    shards = _shards_in(sources)
    first = shards[0].manifest
    holders = _holders(shards)
    with writing(out, create=True) as writer:
        check_identity(out, first["identity"], first["model"].get("fingerprint"))
        manifest = {name: value for name, value in first.items() if name not in ("shard", RESULTS_OF, *LISTINGS)}
        writer.begin(manifest, shards[0].items(), outdates=not shards[0].is_collected)
        for (stage, part), holder in holders.items():
            out.parts.adopt(holder.parts, stage, part)


def _holders(shards: Sequence[Run]) -> dict[tuple[str, Part], Run]:
    """Map each (stage, part) that any shard lists to the first shard that has it intact. None may be lacking."""
    wanted: dict[tuple[str, Part], None] = {}
    for shard in shards:
        for _, stage, parts in shard.listed():
            wanted |= {(stage, part): None for part in parts}
    holders = {}
    for stage, part in wanted:
        for shard in shards:
            if shard.parts.intact(stage, part):
                holders[stage, part] = shard
                break
    if lacking := len(wanted) - len(holders):
        present = ", ".join("{}/{}".format(*shard.manifest["shard"]) for shard in shards)
        raise ForeknowError(
            f"{lacking} of {len(wanted)} parts are in none of the shards found ({present}). Run the missing or "
            "unfinished shards again, then merge."
        )
    return holders


def _shards_in(sources: Sequence[str | Path]) -> list[Run]:
    shards: list[Run] = []
    for source in map(Path, sources):
        shards += map(Run, sorted(source.glob("shards/*-of-*")) or [source])
    for shard in shards:
        if "shard" not in shard.manifest:
            raise ForeknowError(f"{shard.path} is not a shard. Shards come from `foreknow collect --shard i/n`.")
        if _what_is_shared(shard) != _what_is_shared(shards[0]):
            raise ForeknowError(
                f"{shard.path} and {shards[0].path} are shards of different runs. Every shard needs the same "
                "model, task, settings and kind of device."
            )
    return shards


def _what_is_shared(shard: Run) -> tuple[str, int | None]:
    return shard.manifest["inputs_key"], shard.manifest["config"].get("part_size")
