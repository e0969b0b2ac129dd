"""A direction as a control vector for llama.cpp."""

import math
import tempfile
from numbers import Real
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.files import write_atomic
from foreknow.records import Direction


def export_control_vector(direction: Direction | str | Path, path: str | Path, dose: float = 1.0) -> None:
    """Write a GGUF file with which llama.cpp does what `Intervention(direction, dose, positions="all")` does.

    Args:
        direction: A direction in the residual stream, or a file or run folder that holds one.
        path: The file to write. Its name ends in .gguf, and only a control vector is overwritten.
        dose: In units of the direction's spread.
    """
    try:
        import gguf
    except ImportError as error:
        raise ForeknowError("Exporting needs the package gguf. Run `pip install 'foreknow[gguf]'`.") from error

    direction, path = direction if isinstance(direction, Direction) else Direction.load(direction), Path(path)
    if direction.site != "residual" or direction.layer == 0:
        raise ForeknowError(
            "llama.cpp steers only the residual stream, from layer 1 on, and this direction is at the site "
            f"{direction.site} of layer {direction.layer}. Find one at a later layer's residual stream."
        )
    if not isinstance(dose, Real) or not math.isfinite(dose):
        raise ForeknowError(f"A dose is a finite number, not {dose!r}.")
    if path.suffix != ".gguf" or (path.exists() and not _is_control_vector(path)):
        raise ForeknowError(f"A control vector will not be written to {path}. Give a new name that ends in .gguf.")

    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(Path(folder) / "vector.gguf", "controlvector")
        writer.add_uint32("controlvector.layer_count", 1)
        # llama.cpp adds `direction.k` as it is to what leaves block k, which is our layer k.
        writer.add_tensor(f"direction.{direction.layer}", direction.offset(dose).astype(np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        write_atomic(path, (Path(folder) / "vector.gguf").read_bytes())


def _is_control_vector(path: Path) -> bool:
    """Tell a control vector from a model, whose file has the same suffix. The architecture comes first."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"controlvector" in file.read(128)
