"""Stores what the Inspect provider captures. Each call has its own files, so several evals can share a folder."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_format, read_json, write_json
from foreknow.records import Row
from foreknow.records.fingerprints import same_model
from foreknow.store.residuals import read_residuals, write_residuals


class Captures:
    """A folder of one model's calls. Nothing is written to it before `begin`."""

    DEFAULT = "foreknow-captures"

    def __init__(self, folder: Path) -> None:
        self.folder, self._manifest = folder, folder / "captures.json"

    def manifest(self) -> Row:
        """Read what the folder says of its model."""
        if not self._manifest.is_file():
            raise ForeknowError(
                f"{self.folder} holds no captures. Give their folder with --captures, or read the runs "
                "afresh with --model."
            )
        manifest = read_json(self._manifest)
        check_format(manifest, self.folder)
        return manifest

    def begin(self, manifest: Row) -> None:
        """Claim the folder for a model, or refuse it if it holds another's calls."""
        if not self._manifest.exists():
            write_json(self._manifest, {"format_version": FORMAT_VERSION} | manifest)
        elif not same_model((theirs := self.manifest()["model"])["fingerprint"], manifest["model"]["fingerprint"]):
            raise ForeknowError(f"{self.folder} holds captures of {theirs['name']}. Choose another with -M out=DIR.")

    def write(self, key: str, record: Row, moments: Mapping[str, np.ndarray]) -> None:
        """Store a call's record, and its activations by moment."""
        write_residuals(self.folder / "calls" / f"{key}.h5", {name: values[None] for name, values in moments.items()})
        write_json(self.folder / "calls" / f"{key}.json", record | {"moments": list(moments)})

    def read(self, key: str) -> tuple[Row, dict[str, np.ndarray]]:
        """Return a call's record, and its activations by moment."""
        record = read_json(self.folder / "calls" / f"{key}.json")
        stored = read_residuals(self.folder / "calls" / f"{key}.h5")
        return record, {name: values[0] for name, values in stored.items()}
