"""The folder `earlier/`, which keeps each set of outputs that was replaced.

A set is first copied to `earlier/pending`. Once something in it is lost from the run's folder, one rename makes it
`earlier/N`. So whenever a kill comes, each file is in the run's folder or in one of those two.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from foreknow.files import TEMPORARY, read_json, write_error, write_json
from foreknow.progress import notice
from foreknow.records import Row

_NOT_OUTPUTS = ("manifest.json", "items.jsonl")
_LATE = "written-meanwhile"
_CHUNK = 2**20


class Pending:
    """A safety copy of a run's outputs in `earlier/pending`, made before a command that may replace them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._earlier = folder, folder / "earlier"
        self.path = self._earlier / "pending"
        self._partial = self._earlier / f".pending{TEMPORARY}"
        self._owner_file = self._earlier / ".pending.json"

    def exists(self) -> bool:
        """Tell whether there is a whole copy."""
        return self.path.is_dir()

    @property
    def owner(self) -> str | None:
        """The experiment that was at work when the copy was made, if any."""
        return read_json(self._owner_file) if self._owner_file.exists() else None

    def copy(self, names: Sequence[str], manifest: Row | None, owner: str | None) -> None:
        """Start a new copy.

        Args:
            names: The outputs to copy, by their paths in the run's folder. items.jsonl is copied too.
            manifest: The manifest that made those outputs, if there is one.
            owner: The experiment that is about to run, if any.
        """
        self.discard()
        with self._writing():
            write_json(self._owner_file, owner)
            self._partial.mkdir()
            if manifest:
                write_json(self._partial / "manifest.json", manifest)
            for name in (*names, "items.jsonl"):
                if (self._folder / name).is_file():
                    _copy(self._folder / name, self._partial / name)
            os.replace(self._partial, self.path)

    def add(self, name: str) -> None:
        """Also keep a file that was written after the copy was made."""
        with self._writing():
            _copy(self._folder / name, self.path / _LATE / name)

    def lost(self) -> list[str]:
        """Name the copied files that the run's folder no longer holds. One that only gained lines is not lost."""
        names = []
        for file in self._files():
            name = file.relative_to(self.path).as_posix()
            if name not in _NOT_OUTPUTS and not _holds_all_of(self._folder / name, file):
                names.append(name)
        return names

    def flush(self) -> None:
        """Force the copy onto the disk, so that it survives a power cut. Call this before removing an original."""
        with self._writing():
            for file in self._files():
                with file.open("r+b") as opened:
                    os.fsync(opened.fileno())

    def keep(self) -> None:
        """Keep the copy for good, by renaming it to the next free `earlier/N`, and tell the user."""
        folders = (self._earlier / str(number) for number in count(1))
        numbered = next(folder for folder in folders if not folder.exists())
        results = self.path / "results.json"
        results_stay = results.is_file() and _holds_all_of(self._folder / results.name, results)
        with self._writing():
            os.replace(self.path, numbered)
            self._owner_file.unlink(missing_ok=True)
        what = "Some files" if results_stay else "The results"
        notice(f"{what} are being replaced. The earlier ones are kept in {numbered}.")

    def discard(self) -> None:
        """Remove the copy, and whatever a kill left of an unfinished one."""
        for folder in (self.path, self._partial):
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self._owner_file.unlink(missing_ok=True)
            self._earlier.rmdir()

    def _files(self) -> list[Path]:
        return sorted(file for file in self.path.rglob("*") if file.is_file())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise write_error(self._earlier, error) from error


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _holds_all_of(file: Path, copy: Path) -> bool:
    """Tell whether a file is the same as its copy, or is a log that has gained whole lines since."""
    if not file.is_file():
        return False
    ends_a_line = True
    with file.open("rb") as now, copy.open("rb") as before:
        while chunk := before.read(_CHUNK):
            if now.read(len(chunk)) != chunk:
                return False
            ends_a_line = chunk.endswith(b"\n")
        return ends_a_line or not now.read(1)
