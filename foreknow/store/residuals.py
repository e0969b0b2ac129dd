"""Activations in HDF5 parts, read one layer at a time."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np
from einops import rearrange
from jaxtyping import Float

from foreknow.store.files import damaged, write_atomic


def write_residuals(path: Path, moments: Mapping[str, Float[np.ndarray, "rows layers width"]]) -> None:
    # Built in memory because HDF5 does not survive a full disk; layer-major so that a layer is one read.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for moment, values in moments.items():
            file[moment] = rearrange(values.astype(np.float32, copy=False), "r l w -> l r w")
    write_atomic(path, buffer.getbuffer())


class StoredResiduals:
    """A read-only (rows, layers, width) array that stays on disk. `x[:, k]` loads layer k."""

    def __init__(self, paths: Sequence[Path], moment: str, rows: Sequence[int] | np.ndarray) -> None:
        self._paths, self._moment, self._rows = paths, moment, np.asarray(rows, dtype=int)
        layers, _, width = self._read(paths[0], np.s_[:, :1]).shape
        self.shape = (len(self._rows), layers, width)

    def take(self, rows: np.ndarray) -> "StoredResiduals":
        """The same store, narrowed to some rows."""
        return StoredResiduals(self._paths, self._moment, self._rows[rows])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: tuple[slice | np.ndarray, int]) -> Float[np.ndarray, "rows width"]:
        rows, layer = index
        return np.concatenate([self._read(path, layer) for path in self._paths])[self._rows[rows]]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.stack([self[:, layer] for layer in range(self.shape[1])], axis=1, dtype=dtype)

    def _read(self, path: Path, index: object) -> np.ndarray:
        try:
            with h5py.File(path, "r", locking=False) as file:
                return file[self._moment][index]
        except (OSError, KeyError) as error:
            raise damaged(path, error) from error


class Joined:
    """Several stores as one, row after row."""

    def __init__(self, stores: Sequence[StoredResiduals]) -> None:
        self._stores = stores
        self.shape = (sum(map(len, stores)), *stores[0].shape[1:])

    def __getitem__(self, index: tuple[slice | np.ndarray, int]) -> Float[np.ndarray, "rows width"]:
        rows, layer = index
        return np.concatenate([store[:, layer] for store in self._stores])[rows]
