"""A direction in a model's activations. NumPy is imported on use, so that `foreknow status` starts fast."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.errors import ForeknowError, Undefined, first_line, suggest
from foreknow.files import FORMAT_VERSION, check_folder_format, check_format, write_json
from foreknow.records.arrays import as_array
from foreknow.records.fingerprints import same_model

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float
    from numpy.typing import ArrayLike

SITES = ("attention", "mlp", "residual")
"""The outputs of a block that can be read or edited, in the order in which they are computed."""


@dataclass(frozen=True, eq=False)
class Direction:
    """A unit vector in a model's activations, along which the model can be read or steered.

    Make one with `from_means`, `from_probe`, `from_array` or `load`.

    Attributes:
        vector: The unit vector, in the space of the raw activations.
        layer: The block that it belongs to, counted from 0.
        spread: How far a dose of 1 moves an activation along the vector.
        fingerprint: Identifies the one model that may be steered with it. Empty if any model may.
        site: The output of the block that it belongs to: `residual`, `attention` or `mlp`.
    """

    vector: Float[np.ndarray, " width"]
    layer: int
    spread: float
    """The unit of a dose: the standard deviation of the projections of the items that it was found on."""
    fingerprint: str
    """Names the model that it was found in, which alone can be steered with it. Empty if any model can."""
    site: str = "residual"

    def __post_init__(self) -> None:
        check_site(self.site)

    def __repr__(self) -> str:
        return f"Direction(layer={self.layer}, site={self.site!r}, width={len(self.vector)}, spread={self.spread:.4g})"

    @classmethod
    def from_means(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        layer: int | None = None,
        *,
        site: str | None = None,
        fingerprint: str | None = None,
    ) -> Direction:
        """Make the direction from the mean of the rows where `y` is false to the mean of those where it is true.

        Args:
            x: Activations at one layer, as (items, width).
            y: One true or false, or 1 or 0, for each item.
            layer: The layer that `x` was captured at. Activations from `capture` carry their layer, so it can be
                left out for those, and a different one is refused.
            site: The site that `x` was captured at, likewise. For a plain array it is `residual` by default.
            fingerprint: The `model.fingerprint` of the one model that may be steered with it, or "" for any
                model. By default, the model that `x` was captured from.
        """
        import numpy as np

        rows, labels = _matrix(x), as_array(y)
        if labels.shape != (len(rows),) or not np.isin(labels, (0, 1)).all():
            raise ForeknowError(f"y must hold one true or false for each of the {len(rows)} rows of x, not {y!r:.60}.")
        labels = labels.astype(bool)
        if labels.all() or not labels.any():
            raise Undefined("A difference of means needs both true and false in y. Add the missing kind.")
        difference = rows[labels].mean(axis=0, dtype=float) - rows[~labels].mean(axis=0, dtype=float)
        return cls._along(difference, rows, *_labels(x, layer, site, fingerprint))

    @classmethod
    def from_probe(
        cls,
        probe: Any,
        x: ArrayLike,
        layer: int | None = None,
        *,
        site: str | None = None,
        fingerprint: str | None = None,
    ) -> Direction:
        """Make a direction from the weights of a fitted linear classifier. It points to the positive class.

        Args:
            probe: A `LinearProbe`, or any binary classifier with `coef_` in the units of `x`.
            x: The activations that it was fitted on, as (items, width). They give the unit of a dose.
            layer, site, fingerprint: As for `from_means`.
        """
        import numpy as np

        rows = _matrix(x)
        weights = np.ravel(getattr(probe, "coef_", ()))
        if weights.shape != rows.shape[1:]:
            raise ForeknowError(
                f"The probe must be a fitted binary classifier with {rows.shape[1]} weights in `coef_`, one for "
                "each column of x. From a sweep, pass `sweep.probe`."
            )
        return cls._along(weights, rows, *_labels_with_probe(probe, x, layer, site, fingerprint))

    @classmethod
    def from_array(
        cls,
        vector: ArrayLike,
        layer: int | None = None,
        *,
        spread: float | None = None,
        site: str | None = None,
        fingerprint: str | None = None,
    ) -> Direction:
        """Make a direction from a vector that was found elsewhere.

        Args:
            vector: Any vector of shape (width,). It need not be of unit length.
            spread: The unit of a dose. By default the vector's length, so that a dose of 1 adds it as it is.
            layer, site, fingerprint: As for `from_means`.
        """
        import numpy as np

        values = as_array(vector).astype(float)
        if values.ndim != 1 or not np.isfinite(values).all() or not values.any():
            raise ForeknowError(f"A direction needs one row of finite numbers, not all 0; this is {values.shape}.")
        spread = float(np.linalg.norm(values) if spread is None else spread)
        if not 0 < spread < math.inf:
            raise ForeknowError(f"The spread is the unit of a dose, so it must be above 0, not {spread}.")
        layer, site, fingerprint = _labels(vector, layer, site, fingerprint)
        return cls(unit(values), layer, spread, fingerprint, site)

    @classmethod
    def _along(cls, weights: np.ndarray, x: np.ndarray, layer: int, site: str, fingerprint: str) -> Direction:
        vector = unit(weights)
        spread = float((x @ vector.astype(float)).std(ddof=1))
        return cls(vector, layer, spread, fingerprint, site)

    def offset(self, dose: float) -> Float[np.ndarray, " width"]:
        """Return the vector to add to an activation for a dose: `dose` times `spread`, along the direction."""
        return self.vector * (dose * self.spread)

    def to_json(self) -> dict[str, Any]:
        """Return the direction as the content of direction.json."""
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site,
            "layer": self.layer,
            "spread": self.spread,
            "fingerprint": self.fingerprint,
            "vector": self.vector.tolist(),
        }

    def save(self, path: str | Path) -> None:
        """Write a JSON file that `load` reads. Given a folder that exists, write direction.json in it."""
        write_json(_file(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> Direction:
        """Read a saved direction, or the direction.json of a run folder."""
        import numpy as np

        file = _file(path)
        try:
            data = json.loads(file.read_text(encoding="utf-8-sig"))
            check_format(data, file)
            check_folder_format(file)
            vector = np.asarray(data["vector"], dtype=np.float32)
            if not math.isclose(np.linalg.norm(vector), 1, abs_tol=1e-3):
                raise ValueError("its vector is not of unit length")
            if not 0 < (spread := float(data["spread"])) < math.inf:
                raise ValueError(f"its spread is {spread}")
            return cls(vector, int(data["layer"]), spread, data["fingerprint"], data.get("site", "residual"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ForeknowError(
                f"Cannot read a direction from {file}: {first_line(error)}. `foreknow steer DIR` writes one, "
                "as does `Direction.save`."
            ) from error


def check_site(site: str) -> None:
    """Refuse a name that is none of `SITES`."""
    if site not in SITES:
        raise ForeknowError(f"Unknown site {site!r}. {suggest(str(site), SITES)}")


def unit(vector: np.ndarray) -> np.ndarray:
    """Scale a vector to a length of 1."""
    import numpy as np

    if not vector.any():
        raise Undefined("the activations do not vary between items, so they give no direction")
    return np.asarray(vector / np.linalg.norm(vector)).astype(np.float32)


def random_units(count: int, width: int, seed: int) -> Float[np.ndarray, "count width"]:
    """Draw `count` random unit vectors, each equally likely to point in any direction."""
    import numpy as np

    vectors = np.random.default_rng([seed, width]).normal(size=(count, width))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def _file(path: str | Path) -> Path:
    return Path(path) / "direction.json" if Path(path).is_dir() else Path(path)


def _labels(x: Any, layer: int | None, site: str | None, fingerprint: str | None) -> tuple[int, str, str]:
    """Return a direction's layer, site and fingerprint: those that are given, checked against those of `x`."""
    from foreknow.records.activations import origin_of

    origin = origin_of(x)
    if len(origin.layers) > 1:
        raise ForeknowError(f"x holds the layers {list(origin.layers)}. Take one of them, as in x[:, 0].")
    own_layer = origin.layers[0] if origin.layers else None
    layer = _layer(own_layer if layer is None else layer)
    if own_layer is not None and layer != own_layer:
        raise ForeknowError(
            f"These activations come from layer {own_layer}, not from layer {layer}. Give layer={own_layer}. "
            f"To steer another layer on purpose, use Intervention(direction, dose, layers=[{layer}])."
        )
    if site and origin.site and site != origin.site:
        check_site(site)
        raise ForeknowError(f"These activations come from the site {origin.site}, not {site}. Leave `site` out.")
    return layer, site or origin.site or "residual", origin.fingerprint if fingerprint is None else fingerprint


def _labels_with_probe(
    probe: Any, x: Any, layer: int | None, site: str | None, fingerprint: str | None
) -> tuple[int, str, str]:
    """Do as `_labels` does, and also heed what a sweep's probe knows of the activations that it was fitted on."""
    from foreknow.records.activations import origin_of

    origin, fitted_at = origin_of(x), getattr(probe, "layer_", None)
    fitted_site, fitted_in = getattr(probe, "site_", ""), getattr(probe, "fingerprint_", "")
    if fingerprint is None and fitted_in:
        if not same_model(fitted_in, origin.fingerprint):
            raise ForeknowError(
                'The probe was fitted on another model than x comes from. To carry it over, give fingerprint="".'
            )
        fingerprint = fitted_in
    if layer is None and not origin.layers:
        layer = fitted_at
    layer, site, fingerprint = _labels(x, layer, site or origin.site or fitted_site, fingerprint)
    if fitted_at is not None and fitted_at != layer:
        raise ForeknowError(
            f"The probe was fitted at layer {fitted_at}, so it gives no direction at layer {layer}. "
            "From a sweep, pass x[:, sweep.best_layer] and sweep.best_layer."
        )
    if fitted_site and fitted_site != site:
        raise ForeknowError(f"The probe was fitted at the site {fitted_site}, not {site}. Give it those activations.")
    return layer, site, fingerprint


def _layer(layer: Any) -> int:
    if not isinstance(layer, Integral) or int(layer) < 0:
        raise ForeknowError(f"A direction's layer is a whole number, counted from 0, not {layer!r}. Give `layer`.")
    return int(layer)


def _matrix(x: ArrayLike) -> np.ndarray:
    import numpy as np

    rows = as_array(x)
    if rows.ndim != 2 or len(rows) < 2:
        raise ForeknowError(
            f"x must be (items, width) with two or more items, not {rows.shape}. From what `capture` gives, "
            "take one layer as x[:, k]."
        )
    if not np.isfinite(rows).all():
        raise Undefined("x holds NaN or infinite values. Drop those items, or capture in float32.")
    return rows
