"""Activations that were made elsewhere, in NumPy, safetensors or HDF5 files. Nothing is unpickled."""

import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
from safetensors import SafetensorError, safe_open

from foreknow.errors import ForeknowError, first_line, suggest
from foreknow.records.activations import Activations

SUFFIXES = (".npy", ".npz", ".safetensors", ".h5", ".hdf5", ".hdf")


def read_activations(path: Path, name: str | None = None) -> np.ndarray:
    """Read the file's one array, the array called `name`, or arrays that are numbered by layer."""
    if path.suffix.lower() not in SUFFIXES:
        raise ForeknowError(f"{path} is no file of activations. Save them as {', '.join(SUFFIXES)}.")
    try:
        arrays = _arrays_in(path)
    except (OSError, ValueError, EOFError, BadZipFile, SafetensorError) as error:
        raise ForeknowError(
            f"Cannot read {path}: {first_line(error)}. It must hold plain numbers; pickles are never opened."
        ) from error
    if name is not None:
        if name not in arrays:
            raise ForeknowError(f"{path} has no array {name!r}. {suggest(name, list(arrays))}")
        return arrays[name]
    matrices = {key: array for key, array in arrays.items() if array.ndim >= 2}
    if len(matrices) == 1 and next(iter(matrices.values())).ndim > 2:
        return next(iter(matrices.values()))
    if (stacked := _by_layer(matrices)) is not None:
        return stacked
    if len(matrices) == 1:
        return next(iter(matrices.values()))
    found = ", ".join(f"{key} {array.shape}" for key, array in list(arrays.items())[:10]) or "no array"
    raise ForeknowError(f"{path} holds {found}. Name an (items, layers, width) array, as {path}#NAME.")


def _arrays_in(path: Path) -> dict[str, np.ndarray]:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"array": loaded}
        with loaded:
            return dict(loaded)
    if suffix == ".safetensors":
        with safe_open(path, framework="pt") as tensors:  # NumPy has no bfloat16.
            return {key: tensors.get_tensor(key).float().numpy() for key in list(tensors.keys())}
    arrays = {}

    def collect(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            arrays[key] = np.asarray(node)

    with h5py.File(path, "r") as file:
        file.visititems(collect)
    return arrays


def _by_layer(matrices: dict[str, np.ndarray]) -> np.ndarray | None:
    """Stack matrices that are named like `layer_2` and `layer_10`, in the order of their numbers."""
    names = [re.fullmatch(r"(\D*)(\d+)(\D*)", key) for key in matrices]
    patterns = {name and (name[1], name[3]) for name in names}
    shapes = {matrix.shape for matrix in matrices.values()}
    if len(patterns) != 1 or None in patterns or len(shapes) != 1 or len(shapes.pop()) != 2:
        return None
    numbered = sorted((int(name[2]), name[0]) for name in names if name)
    stacked = np.stack([matrices[key] for _, key in numbered], axis=1)
    return Activations(stacked, [layer for layer, _ in numbered])
