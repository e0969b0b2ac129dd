"""Activations in HDF5 parts, read only as far as they are indexed."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from einops import rearrange
from jaxtyping import Float

from foreknow.files import content_key, damaged, write_atomic

Activations = Mapping[str, Float[np.ndarray, "rows layers width"]]


def write_residuals(path: Path, moments: Activations) -> None:
    # Built in memory because HDF5 does not survive a full disk; layer-major so that a layer is one read.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for moment, values in moments.items():
            file[moment] = rearrange(values.astype(np.float32, copy=False), "r l w -> l r w")
    write_atomic(path, buffer.getbuffer())


def read_residuals(path: Path) -> Activations:
    with _opened(path) as file:
        return {moment: rearrange(values[()], "l r w -> r l w") for moment, values in file.items()}


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise damaged(path, error) from error


class Block(NamedTuple):
    """One moment's activations in one part."""

    path: Path
    moment: str
    rows: int


class StoredResiduals:
    """A read-only (rows, layers, width) array that stays on disk. It indexes as NumPy does."""

    ndim, dtype = 3, np.dtype(np.float32)

    def __init__(self, blocks: Sequence[Block], rows: Sequence[int] | np.ndarray) -> None:
        self._blocks, self._rows = list(blocks), np.asarray(rows, dtype=int)
        with _opened(blocks[0].path) as file:
            layers, _, width = file[blocks[0].moment].shape
        self.shape: tuple[int, int, int] = (len(self._rows), layers, width)

    @classmethod
    def joined(cls, stores: Sequence["StoredResiduals"]) -> "StoredResiduals":
        """Several stores as one, row after row."""
        blocks: list[Block] = []
        rows = []
        for store in stores:
            rows.append(store._rows + sum(block.rows for block in blocks))
            blocks += store._blocks
        return cls(blocks, np.concatenate(rows))

    @property
    def key(self) -> str:
        """Changes whenever the values may."""
        return content_key([(block.path.name, block.moment) for block in self._blocks], self._rows.tolist())

    def take(self, rows: np.ndarray) -> "StoredResiduals":
        """The same store, narrowed to some rows."""
        return StoredResiduals(self._blocks, self._rows[rows])

    def __repr__(self) -> str:
        return f"StoredResiduals(shape={self.shape})"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), 256):
            yield from self[start : start + 256]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        """Load the rows and layers that the index touches, then let NumPy index those."""
        steps = list(index) if isinstance(index, tuple) else [index]
        loaded = [np.arange(self.shape[0]), np.arange(self.shape[1])]
        for place, axis in _axes(steps).items():
            if axis < 2:
                loaded[axis], steps[place] = _narrowed(loaded[axis], steps[place])
        return self._load(*loaded)[tuple(steps)]

    def _load(self, rows: np.ndarray, layers: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), len(layers), self.shape[2]), np.float32)
        wanted, start = self._rows[rows], 0
        for block in self._blocks:
            inside = np.flatnonzero((start <= wanted) & (wanted < start + block.rows))
            if len(inside):
                with _opened(block.path) as file:
                    stored = file[block.moment]
                    if stored.shape[1] != block.rows:
                        raise damaged(block.path, f"{stored.shape[1]} of {block.rows} rows")
                    for column, layer in enumerate(layers):
                        values[inside, column] = stored[layer][wanted[inside] - start]
            start += block.rows
        return values


def _axes(steps: Sequence[Any]) -> dict[int, int]:
    """The axis that each step of an index applies to. Empty if a mask spans several, so that all is loaded."""
    places = [place for place, step in enumerate(steps) if step is not None and step is not Ellipsis]
    arrays = [np.asarray(steps[place]) for place in places if not isinstance(steps[place], slice)]
    if any(array.dtype == bool and array.ndim != 1 for array in arrays):
        return {}
    if len(places) > 3:
        raise IndexError(f"too many indices for array: array is 3-dimensional, but {len(places)} were indexed")
    ellipsis = next((place for place, step in enumerate(steps) if step is Ellipsis), len(steps))
    skipped = 3 - len(places)
    return {place: axis + skipped * (place > ellipsis) for axis, place in enumerate(places)}


def _narrowed(every: np.ndarray, step: Any) -> tuple[np.ndarray, Any]:
    """What a step picks along an axis, and the step that picks the same from those alone."""
    picked = every[(step,)]
    if isinstance(step, slice):
        return picked, slice(None)
    distinct, places = np.unique(picked, return_inverse=True)
    return distinct, 0 if np.ndim(picked) == 0 else places.reshape(picked.shape)
