"""What the Inspect provider captured: one small part per call, so that several evals can share a folder."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.store.files import read_json, write_json
from foreknow.store.residuals import StoredResiduals, write_residuals
from foreknow.store.run import FORMAT_VERSION, Row


class Captures:
    DEFAULT = "foreknow-captures"

    def __init__(self, folder: Path) -> None:
        self.folder, self._manifest = folder, folder / "captures.json"

    def manifest(self) -> Row:
        if not self._manifest.is_file():
            raise ForeknowError(
                f"{self.folder} holds no captures. Give their folder with --captures, or read the runs "
                "afresh with --model."
            )
        manifest = read_json(self._manifest)
        if manifest["format_version"] > FORMAT_VERSION:
            raise ForeknowError(f"{self.folder} was written by a newer foreknow. Upgrade foreknow to read it.")
        return manifest

    def begin(self, manifest: Row) -> None:
        if not self._manifest.exists():
            write_json(self._manifest, {"format_version": FORMAT_VERSION} | manifest)
        elif (theirs := self.manifest()["model"])["fingerprint"] != manifest["model"]["fingerprint"]:
            raise ForeknowError(f"{self.folder} holds captures of {theirs['name']}. Choose another with -M out=DIR.")

    def write(self, key: str, record: Row, moments: Mapping[str, np.ndarray]) -> None:
        write_residuals(self.folder / "calls" / f"{key}.h5", {name: values[None] for name, values in moments.items()})
        write_json(self.folder / "calls" / f"{key}.json", record | {"moments": list(moments)})

    def read(self, key: str) -> tuple[Row, dict[str, np.ndarray]]:
        record, file = read_json(self.folder / "calls" / f"{key}.json"), self.folder / "calls" / f"{key}.h5"
        return record, {name: np.asarray(StoredResiduals([file], name, [0]))[0] for name in record["moments"]}
