"""A run's parts: the files that hold its records and activations.

A part holds some rows of one stage. It is named by a hash of all that went into it, and is never changed.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from foreknow.errors import Damaged
from foreknow.files import damaged, read_json, write_atomic, write_jsonl
from foreknow.records import Row

if TYPE_CHECKING:
    from foreknow.store.residuals import Moments, Storage, StoredResiduals

WORK_KEY, PROMPTS = "work_key", "prompts"
"""Two fields that a stored record has beside its measurements: a hash of its inputs, and the text that was sent."""

REPAIR = "Repeat the command that made it, which computes only what is missing"


class Part(NamedTuple):
    """A part's entry in the manifest: its key, its number of rows, and whether it has activations."""

    key: str
    rows: int
    residuals: bool | None = None
    """Whether it has activations. None for a stage that runs no model."""

    def to_json(self) -> Row:
        """Return the entry as the manifest stores it."""
        return {name: value for name, value in self._asdict().items() if value is not None}


class Parts:
    """Reads and writes a run's `parts/` folder: records in `STAGE/KEY.jsonl`, and activations in `STAGE/KEY.h5`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def file(self, stage: str, key: str, suffix: str = ".jsonl") -> Path:
        """Return the path of a part's records or, with the suffix `.h5`, of its activations."""
        return self.folder / stage / f"{key}{suffix}"

    def files(self, stage: str, part: Part) -> list[Path]:
        """List a part's files in the order in which they are written. The last one marks the part as finished."""
        suffixes = (".h5", ".jsonl") if part.residuals else (".jsonl",)
        return [self.file(stage, part.key, suffix) for suffix in suffixes]

    def keys(self, stage: str) -> list[str]:
        """List the keys of all the parts of a stage that are on disk."""
        return sorted(file.stem for file in (self.folder / stage).glob("*.jsonl"))

    def started(self, stage: str, part: Part) -> bool:
        """Tell whether a part's records are on disk, whole or not."""
        return self.file(stage, part.key).exists()

    def damage(self, stage: str, part: Part) -> Damaged | None:
        """Return the error that says what is wrong with a part's files, or None if they are sound."""
        try:
            self.read(stage, part)
            if part.residuals:
                _check_length(self.file(stage, part.key, ".h5"))
        except Damaged as error:
            return error
        return None

    def intact(self, stage: str, part: Part) -> bool:
        """Tell whether a part is on disk and undamaged."""
        return self.started(stage, part) and self.damage(stage, part) is None

    def read(self, stage: str, part: Part) -> list[Row]:
        """Read a part's records as they are stored, with their work keys and prompts."""
        file = self.file(stage, part.key)
        rows = read_json(file, lines=True, fix=REPAIR)
        if len(rows) != part.rows or not all(isinstance(row, dict) for row in rows):
            raise damaged(file, f"{len(rows)} of {part.rows} rows", REPAIR)
        return rows

    def records(self, stage: str, parts: Sequence[Part]) -> list[Row]:
        """Read the records of several parts in turn, without their work keys and prompts."""
        rows = [row for part in parts for row in self.read(stage, part)]
        for row in rows:
            row.pop(WORK_KEY, None)
            row.pop(PROMPTS, None)
        return rows

    def residuals(
        self, stage: str, parts: Sequence[Part], moment: str, rows: Sequence[int], fingerprint: str = ""
    ) -> StoredResiduals:
        """Open the activations in some parts, as an array that stays on disk.

        Args:
            stage, parts: Where the activations are.
            moment: When they were read, such as `before`.
            rows: The rows that are wanted, in order, counted through all the parts.
            fingerprint: The model's fingerprint, for files that do not record one.
        """
        from foreknow.store.residuals import Block, StoredResiduals

        blocks = [Block(self.file(stage, part.key, ".h5"), moment, part.rows) for part in parts]
        for block in blocks:  # Checked now: a cached probe fit never reads them, and would miss the damage.
            _check_length(block.path)
        return StoredResiduals(blocks, rows, fingerprint)

    def write(
        self,
        stage: str,
        key: str,
        rows: Sequence[Row],
        activations: Moments | None = None,
        storage: Storage | None = None,
    ) -> None:
        """Write a part: its activations, if any, and then its records."""
        if activations:
            from foreknow.store.residuals import write_residuals

            write_residuals(self.file(stage, key, ".h5"), activations, storage)
        write_jsonl(self.file(stage, key), rows)

    def remove(self, stage: str, key: str) -> None:
        """Delete a part's files."""
        for suffix in (".jsonl", ".h5"):
            self.file(stage, key, suffix).unlink(missing_ok=True)

    def adopt(self, other: Parts, stage: str, part: Part) -> None:
        """Take a part from another folder, as a hard link where that is possible."""
        if self.intact(stage, part):
            return
        for source, target in zip(other.files(stage, part), self.files(stage, part), strict=True):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                os.link(source, target)
            except OSError:
                write_atomic(target, source.read_bytes())


def _check_length(file: Path) -> None:
    """Refuse an HDF5 file that is shorter than its header says. This is done by hand, so `status` needs no h5py."""
    try:
        with file.open("rb") as opened:
            header = opened.read(48)
        length = file.stat().st_size
    except OSError as error:
        raise damaged(file, error, REPAIR) from error
    if len(header) < 48 or not header.startswith(b"\x89HDF\r\n\x1a\n"):
        raise damaged(file, "it is not an HDF5 file", REPAIR)
    start = 40 if header[8] == 0 else 28  # The length's offset in superblock version 0, or in 2 and 3.
    if length < int.from_bytes(header[start : start + 8], "little"):
        raise damaged(file, "it is cut short", REPAIR)


def packed(prompts: Sequence[str]) -> list[tuple[int, str]]:
    """Compress a row's prompts: each becomes the length of the start it shares with the one before, and the rest.

    Each prompt of a conversation repeats the earlier turns, so this saves most of their space.
    """
    pieces, previous = [], ""
    for prompt in prompts:
        shared = len(os.path.commonprefix([previous, prompt]))  # noqa: RUF071 - text, not paths
        pieces.append((shared, prompt[shared:]))
        previous = prompt
    return pieces


def unpacked(pieces: Sequence[tuple[int, str]]) -> Iterator[str]:
    """Yield the whole prompts that `packed` compressed."""
    prompt = ""
    for shared, rest in pieces:
        prompt = prompt[:shared] + rest
        yield prompt
