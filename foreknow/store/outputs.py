"""A run's outputs: its results, tables, figures, report and saved files. They are replaced as a set.

Each output has an owner: the run's experiment, or one of its follow-ups. The manifest lists them by owner:

- `files`: written with the owner's result, such as its tables and direction.json;
- `saved`: saved in the folder by the experiment's own code, such as adapters;
- `drawn`: written with the report, each with a hash that shows whether someone has changed it since.

Any other file is the user's. No file is overwritten or removed until the whole set has been copied to `earlier/`.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from foreknow.files import TEMPORARY, as_json, file_hash, write_atomic, write_error
from foreknow.records import Row
from foreknow.store import migrations
from foreknow.store.earlier import Pending
from foreknow.store.run import RESULTS_OF
from foreknow.store.sameness import same_content

if TYPE_CHECKING:
    from foreknow.store.writer import RunWriter

LISTINGS = ("files", "saved", "drawn")
RESULTS, REPORT = "results.json", "report.html"

_WORK = ("parts", "fits", "shards", "earlier", "manifest.json", "items.jsonl", ".lock")
_OUTPUT_FOLDERS = ("tables", "figures", "adapters")
_BEING_DRAWN = ""

Stamp = tuple[str, int, int, int]
"""A file's name, inode, size and modification time: enough to tell whether it has been written since."""


class Outputs:
    """Replaces the outputs of one run without ever losing a file. Get it from `RunWriter.outputs`.

    Call `watch` before an experiment runs, and `replace` with its result. A file that would be lost by this goes to
    `earlier/N` first, with the rest of its set. A file is *expendable*, and needs no such copy, if it is in some
    `earlier/N` already or if this command made it.
    """

    def __init__(self, writer: RunWriter) -> None:
        self._writer, self._run, self._folder = writer, writer.run, writer.path
        self._pending = Pending(writer.path)
        self._owner: str | None = None
        self._any_file = False
        self._at_the_start: set[Stamp] = set()
        self._in_pending: set[Stamp] = set()
        self._expendable: set[Stamp] = set()
        """The files that are in some `earlier/N` already, or that this command has made itself."""
        self._has_kept = False

    def watch(self, owner: str, any_file: bool) -> None:
        """Copy the outputs before an experiment runs, as it may overwrite some of them itself.

        Args:
            owner: The experiment's name.
            any_file: Whether it may write anywhere in the folder, as a user's experiment may.
        """
        self._owner, self._any_file = owner, any_file
        self._copy()
        self._at_the_start = self._stamps(self._present())

    def replace(self, files: Mapping[str, bytes], results: Row, changed: bool, dropped: Sequence[str] = ()) -> None:
        """Write the outputs of the experiment that is being watched. results.json is written last.

        Args:
            files: The content of each file that it writes with its result, by path.
            results: The whole of results.json.
            changed: Whether its result differs from the one that results.json has.
            dropped: The follow-ups whose sections are no longer valid, and are taken out.
        """
        owner, listing = self._owner, self.listing()
        assert owner is not None
        saved_now = self._saved_since_the_start()
        saved_before = set(self._existing(listing["saved"].get(owner, ()))) - saved_now
        stale = set(self._existing(listing["files"].get(owner, ()))) - set(files)
        differing = [name for name in self._existing(files) if not same_content(self._folder / name, files[name])]
        changed = changed or (bool(saved_before) and not self._existing([RESULTS]))
        loses_something = changed or dropped or stale or differing
        if loses_something or self._has_kept or self._overwritten():
            self._withdraw([owner, *dropped], also=[*differing, *saved_before], spared=saved_now)
            saved_before = set()
        elif owner not in listing["files"]:  # The report lacks this new section.
            self._remove_report_if_untouched(listing)
        self._discard_pending()

        listing = self.listing()
        listing["files"][owner] = sorted(files)
        listing["saved"][owner] = sorted((saved_now | saved_before) - set(files))
        self._writer.update(**listing)
        if owner == self._run.experiment:
            self._writer.mark_current()
        for name, content in files.items():
            self._write(name, content)
        self._write(RESULTS, as_json(results))

    def set_aside(self) -> None:
        """Move all the outputs to `earlier/N`, as what they were made from has changed."""
        listing = self.listing()
        owners = {owner for entry in listing.values() for owner in entry}
        # The experiment that is running may have its own files open, so they stay until it ends.
        in_use = listing["saved"].get(self._owner, ())
        self._withdraw(owners, spared=in_use, everything=True)

    def settle(self) -> None:
        """Clear up after a command that was killed or failed: keep its safety copy if a file was lost, else drop it."""
        if self._pending.exists() and self._pending.lost():
            self._pending.flush()
            owner = self._pending.owner
            if owner is not None:
                self._take_out_after_interruption(owner)
            self._pending.keep()
        self._discard_pending()

    @contextmanager
    def drawing(self, names: Mapping[str, Sequence[str]], unchanged: Iterable[str] = ()) -> Iterator[None]:
        """Wrap the writing of the report, so that its files are listed and a user's edits to them are kept.

        Args:
            names: All of the report's files, by owner. Those that it had before and now lacks are set aside.
            unchanged: The ones among them that are only read.
        """
        listing = self.listing()
        hashes = {name: known for own in listing["drawn"].values() for name, known in own.items()}
        wanted = {name for own in names.values() for name in own}
        rewritten = wanted - set(unchanged)
        stale = self._existing(set(hashes) - wanted)
        edited = [name for name in self._existing(rewritten) if not self._is_as_drawn(name, hashes.get(name))]
        with self._keeping([*stale, *edited]):
            self._remove(stale)

        def record(new_hashes: Mapping[str, str]) -> None:
            known = hashes | dict(new_hashes)
            drawn = {owner: {name: known.get(name, _BEING_DRAWN) for name in own} for owner, own in names.items()}
            self._writer.update(**listing | {"drawn": drawn})

        record(dict.fromkeys(rewritten, _BEING_DRAWN))
        yield
        record({name: file_hash(self._folder / name) for name in self._existing(rewritten)})

    def listing(self) -> Row:
        """Return the manifest's entries `files`, `saved` and `drawn`, as a copy."""
        manifest = self._writer.readable_manifest() or {}
        if "drawn" not in manifest and (results := self._run.readable_results()):
            return migrations.unlisted_outputs(manifest, results, self._usual_files())
        return {name: copy.deepcopy(manifest.get(name, {})) for name in LISTINGS}

    def _withdraw(
        self, owners: Iterable[str], also: Iterable[str] = (), spared: Iterable[str] = (), everything: bool = False
    ) -> None:
        """Keep the whole set in `earlier/N`, and take the outputs of these owners out of the folder.

        Args:
            owners: The experiments whose sections and files go. The report goes too.
            also: More files to remove.
            spared: Files of those owners that stay.
            everything: Whether to remove the whole of results.json, whoever owns it.
        """
        owners, listing = set(owners), self.listing()
        doomed = (self._owned_only_by(owners, listing) | {REPORT}) - set(spared) | set(also)
        with self._keeping([RESULTS, *doomed]):
            self._take_out(owners, doomed, listing, everything)

    def _take_out(self, owners: set[str], doomed: set[str], listing: Row, everything: bool = False) -> None:
        """Remove the owners' sections, and only then their files, so that no result is left beside the wrong files."""
        results = self._run.readable_results()
        if everything or results is None or migrations.experiment_of(results) in owners:
            self._remove([RESULTS])
        elif owners & set(results):
            self._write(RESULTS, as_json({name: part for name, part in results.items() if name not in owners}))
        self._remove(doomed)
        for owner in owners:
            listing["files"].pop(owner, None)
            listing["drawn"].pop(owner, None)
            if remaining := self._existing(listing["saved"].pop(owner, ())):
                listing["saved"][owner] = remaining
        if self._writer.readable_manifest():
            self._writer.update(**listing)

    def _take_out_after_interruption(self, owner: str) -> None:
        """Remove the result that an interrupted experiment no longer matches. Only unchanged files go."""
        listing, results = self.listing(), self._run.readable_results()
        owners = {owner}
        if results is None or migrations.experiment_of(results) == owner:
            owners |= {name for entry in listing.values() for name in entry}
        copied = self._pending.path
        doomed = set()
        for name in self._existing(self._owned_only_by(owners, listing) | {REPORT}):
            if (copied / name).is_file() and file_hash(copied / name) == file_hash(self._folder / name):
                doomed.add(name)
        self._take_out(owners, doomed - set(listing["saved"].get(owner, ())), listing)

    @contextmanager
    def _keeping(self, names: Iterable[str]) -> Iterator[None]:
        """Let the block remove or overwrite these files. Unless they are expendable, the set goes to `earlier/N`."""
        at_risk = self._stamps(self._existing(names)) - self._expendable
        if not at_risk and not self._overwritten():
            yield
            return
        if not self._pending.exists():
            self._copy()
        for stamp in at_risk - self._in_pending:
            self._pending.add(stamp[0])
        self._pending.flush()
        self._expendable |= self._in_pending | at_risk
        yield
        self._pending.keep()
        self._in_pending, self._has_kept = set(), True

    def _overwritten(self) -> bool:
        """Tell whether the experiment has overwritten or removed a file that is kept nowhere else."""
        touched = self._in_pending - self._stamps(self._existing(name for name, *_ in self._in_pending))
        at_risk = {name for name, *_ in touched - self._expendable}
        return bool(at_risk) and not at_risk.isdisjoint(self._pending.lost())

    def _copy(self) -> None:
        """Make a fresh safety copy of all the outputs."""
        names = self._present()
        self._discard_pending()
        if names:
            manifest = self._writer.readable_manifest()
            self._in_pending = self._stamps(names)
            self._pending.copy(names, manifest and manifest.get(RESULTS_OF, manifest), self._owner)

    def _discard_pending(self) -> None:
        self._pending.discard()
        self._in_pending = set()

    def _saved_since_the_start(self) -> set[str]:
        """Name the files that the experiment's own code has written since `watch`."""
        names = {name for name, *_ in self._stamps(self._present()) - self._at_the_start} - {RESULTS}
        return names if self._any_file else {name for name in names if name.startswith("adapters/")}

    def _owned_only_by(self, owners: set[str], listing: Row) -> set[str]:
        """Name the listed files that belong to these owners and to no other."""
        theirs: set[str] = set()
        others: set[str] = set()
        for entry in listing.values():
            for owner, names in entry.items():
                (theirs if owner in owners else others).update(names)
        return theirs - others

    def _remove_report_if_untouched(self, listing: Row) -> None:
        if any(self._is_as_drawn(REPORT, own.get(REPORT)) for own in listing["drawn"].values()):
            self._remove([REPORT])

    def _is_as_drawn(self, name: str, known_hash: str | None) -> bool:
        """Tell whether a file of the report is as foreknow wrote it, and so holds no edit of the user's."""
        file = self._folder / name
        return known_hash == _BEING_DRAWN or (file.is_file() and file_hash(file) == known_hash)

    def _write(self, name: str, content: bytes) -> None:
        """Write a file. It is expendable if what it replaces was."""
        expendable = self._stamps(self._existing([name])) <= self._expendable
        write_atomic(self._folder / name, content)
        if expendable:
            self._expendable |= self._stamps([name])

    def _remove(self, names: Iterable[str]) -> None:
        for name in self._existing(names):
            file = self._folder / name
            try:
                file.unlink()
            except OSError as error:
                raise write_error(file, error) from error
            if name.startswith("adapters/"):
                with suppress(OSError):
                    file.parent.rmdir()

    def _present(self) -> list[str]:
        """Name the files that make up the set now."""
        listed = [name for entry in self.listing().values() for names in entry.values() for name in names]
        others = _files_under(self._folder, self._folder) if self._any_file else []
        return self._existing([*self._usual_files(), *listed, *others])

    def _usual_files(self) -> list[str]:
        """Name the files that lie where foreknow itself writes outputs."""
        names = [file.name for file in self._folder.glob("*.json*") if file.name not in _WORK]
        for folder in _OUTPUT_FOLDERS:
            names += _files_under(self._folder / folder, self._folder)
        return self._existing([*names, REPORT])

    def _existing(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in set(names) if _is_an_output(name) and (self._folder / name).is_file())

    def _stamps(self, names: Iterable[str]) -> set[Stamp]:
        stamps = set()
        for name in names:
            found = (self._folder / name).stat()
            stamps.add((name, found.st_ino, found.st_size, found.st_mtime_ns))
        return stamps


def _is_an_output(name: str) -> bool:
    """Tell whether a name may be an output's. A manifest may come from anyone, so none may lead out of the folder."""
    path = Path(name)
    return not path.is_absolute() and ".." not in path.parts and not name.endswith(TEMPORARY)


def _files_under(top: Path, run_folder: Path) -> list[str]:
    """Name the files under a folder, leaving out the run's stored work and the runs inside it."""
    names = []
    for folder, subfolders, files in os.walk(top):
        here = Path(folder)
        if here == run_folder:
            subfolders[:] = [name for name in subfolders if name not in _WORK]
            files = [name for name in files if name not in _WORK]
        elif {"manifest.json", "items.jsonl"} <= set(files):
            subfolders.clear()
            continue
        names += [(here / name).relative_to(run_folder).as_posix() for name in files]
    return names
