"""Stores activations in HDF5 files, and reads back only the rows and layers that are asked for."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from einops import rearrange
from jaxtyping import Float

from foreknow.errors import ForeknowError
from foreknow.files import content_key, damaged, write_atomic
from foreknow.records.activations import Activations, Layer, places_of

Moments = Mapping[str, Float[np.ndarray, "rows layers width"]]
"""Activations by the name of the moment, or of the place, at which they were read."""

_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


class Storage(NamedTuple):
    """How a stage's activations are stored: which layers, from which model, and in which number format."""

    layers: tuple[int, ...] = ()
    """The model's layer at each position along the layer axis. Empty if all layers are stored."""
    fingerprint: str = ""
    dtype: str = "float32"

    @property
    def bytes_per_value(self) -> int:
        """The size of one stored number."""
        return _BYTES[self.dtype]


def write_residuals(path: Path, moments: Moments, storage: Storage | None = None) -> None:
    """Write the activations of one part."""
    storage = storage or Storage()
    # Built in memory because HDF5 does not survive a full disk; layer-major so that a layer is one read.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for moment, values in moments.items():
            file[moment] = _encoded(rearrange(np.asarray(values, np.float32), "r l w -> l r w"), storage.dtype)
        if storage.layers:
            file.attrs["layers"] = storage.layers
        if storage.fingerprint:
            file.attrs["fingerprint"] = storage.fingerprint
    write_atomic(path, buffer.getbuffer())


def read_residuals(path: Path) -> Moments:
    """Read all the activations of one part, in float32."""
    with _opened(path) as file:
        return {moment: rearrange(_decoded(values[()]), "l r w -> r l w") for moment, values in file.items()}


def _encoded(values: np.ndarray, dtype: str) -> np.ndarray:
    """Round to the stored format. HDF5 has no bfloat16, so that is kept as the upper 16 bits of a float32."""
    if dtype == "float32":
        return values
    if dtype == "float16":
        with np.errstate(over="ignore"):
            stored = values.astype(np.float16)
    else:
        bits = np.ascontiguousarray(values).view(np.uint32)
        half_to_even = 0x7FFF + ((bits >> 16) & 1)
        stored = ((bits + half_to_even) >> 16).astype(np.uint16)
    overflowed = np.isfinite(values) & ~np.isfinite(_decoded(stored))
    if overflowed.any():
        wider = "bfloat16" if dtype == "float16" else "float32"
        raise ForeknowError(
            f"An activation of {np.abs(values[overflowed]).max():.3g} is too large to be stored in {dtype}. "
            f"Set attempt.stored_dtype to {wider}."
        )
    return stored


def _decoded(stored: np.ndarray) -> np.ndarray:
    if stored.dtype == np.uint16:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32, copy=False)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise damaged(path, error) from error


class Block(NamedTuple):
    """The activations of one moment in one part's file."""

    path: Path
    moment: str
    rows: int


class StoredResiduals:
    """A read-only (rows, layers, width) array that stays on disk. Indexing it gives `Activations` in float32.

    Plain numbers index it by position, as in any array. If only some layers are stored, `layers` lists them, and an
    entry of `layers` picks that layer of the model wherever it lies.
    """

    ndim, dtype = 3, np.dtype(np.float32)

    def __init__(self, blocks: Sequence[Block], rows: Sequence[int] | np.ndarray, fingerprint: str = "") -> None:
        self._blocks, self._rows = list(blocks), np.asarray(rows, dtype=int)
        moment = blocks[0].moment
        with _opened(blocks[0].path) as file:
            n_layers, _, width = file[moment].shape
            self.layers = tuple(map(Layer, file.attrs.get("layers", range(n_layers))))
            self.fingerprint: str = file.attrs.get("fingerprint", fingerprint)
        kind = moment.partition(".")[0]
        self.site = kind if kind in ("attention", "mlp") else "residual"
        self.shape: tuple[int, int, int] = (len(self._rows), n_layers, width)

    @classmethod
    def joined(cls, stores: Sequence["StoredResiduals"]) -> "StoredResiduals":
        """Join several stored arrays along their rows, without reading them."""
        if len({store.layers for store in stores}) > 1:
            raise ForeknowError("These runs hold different layers. Make them with the same attempt.layers.")
        blocks: list[Block] = []
        rows = []
        for store in stores:
            rows.append(store._rows + sum(block.rows for block in blocks))
            blocks += store._blocks
        return cls(blocks, np.concatenate(rows), stores[0].fingerprint)

    @property
    def key(self) -> str:
        """A hash of which stored rows these are, for caching what is computed from them."""
        return content_key([(block.path.name, block.moment) for block in self._blocks], self._rows.tolist())

    def take(self, rows: np.ndarray) -> "StoredResiduals":
        """Return a stored array of only these rows, without reading them."""
        return StoredResiduals(self._blocks, self._rows[rows], self.fingerprint)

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
            if axis == 1:
                steps[place] = places_of(steps[place], self.layers)
            if axis < 2:
                loaded[axis], steps[place] = _narrowed(loaded[axis], steps[place])
        layers = [self.layers[place] for place in loaded[1]]
        return Activations(self._load(*loaded), layers, self.site, self.fingerprint)[tuple(steps)]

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
                        values[inside, column] = _decoded(stored[layer][wanted[inside] - start])
            start += block.rows
        return values


def _axes(steps: Sequence[Any]) -> dict[int, int]:
    """Map each step of an index to the axis that it applies to. Empty if a mask spans several: then all is loaded."""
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
    """Return the positions to load along an axis for a step of an index, and the step to apply to those."""
    picked = every[(step,)]
    if isinstance(step, slice):
        return picked, slice(None)
    distinct, places = np.unique(picked, return_inverse=True)
    return distinct, 0 if np.ndim(picked) == 0 else places.reshape(picked.shape)
