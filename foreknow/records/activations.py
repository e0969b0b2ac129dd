"""An array of activations that knows which layers, site and model it came from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from foreknow.errors import ForeknowError
from foreknow.records.arrays import as_array


class Layer(int):
    """The number of a layer in its model, such as a sweep's `best_layer`.

    It is an `int` in every way but one: as an index of `Activations` it picks that layer, wherever it lies.
    """


class Origin(NamedTuple):
    """Where some activations came from. What is not known is empty."""

    layers: tuple[Layer, ...] = ()
    site: str = ""
    fingerprint: str = ""


def origin_of(x: Any) -> Origin:
    """Return the layers, site and fingerprint that `x` carries. A plain array or tensor carries none."""
    if isinstance(x, list | tuple):
        return _agreed([origin_of(row) for row in x if isinstance(row, Activations)])
    if not all(hasattr(x, name) for name in Origin._fields):
        return Origin()
    return Origin(tuple(map(Layer, x.layers)), x.site, x.fingerprint)


def layers_of(x: Any) -> tuple[Layer, ...]:
    """Return the layer at each place of an (items, layers, width) array. Without labels they count from 0."""
    layers = origin_of(x).layers
    return layers if len(layers) == x.shape[1] else tuple(map(Layer, range(x.shape[1])))


def places_of(step: Any, layers: Sequence[int]) -> Any:
    """Replace each `Layer` in one step of an index by its place among `layers`. All else stays as it is."""
    if isinstance(step, list | tuple):
        return [places_of(part, layers) for part in step]
    if not isinstance(step, Layer):
        return step
    if step not in layers:
        raise ForeknowError(f"These activations hold the layers {list(layers)}, and not {step}. Capture that one too.")
    return list(layers).index(step)


class Activations(np.ndarray):
    """A NumPy array that also has `layers`, `site` and `fingerprint`. `Model.capture` returns one.

    Plain numbers index it as they index any array, so `x[:, 0]` is the first layer that was captured. A `Layer`,
    such as `sweep.best_layer` or an entry of `x.layers`, picks the layer with that number.

    The labels follow indexing, arithmetic, means, joining and pickling. A label that stops being true, as after a
    mean over layers, becomes empty. `np.asarray`, `np.save` and torch keep the numbers alone.

    Args:
        values: The numbers, as (..., layers, width). With one layer, that axis may be left out.
        layers: The model's layer at each place along that axis.
        site: `residual`, `attention` or `mlp`.
        fingerprint: `model.fingerprint`, if it is known.
    """

    layers: tuple[Layer, ...]
    site: str
    fingerprint: str
    _axis: int | None
    """The axis of the layers, counted from the end. None if there is no such axis."""

    def __new__(
        cls, values: ArrayLike, layers: Iterable[int], site: str = "residual", fingerprint: str = ""
    ) -> Activations:
        array = as_array(values)
        origin = Origin(tuple(map(Layer, layers)), site, fingerprint)
        if array.ndim >= 2 and array.shape[-2] == len(origin.layers):
            return _labelled(array, origin, -2)
        if len(origin.layers) == 1 and array.ndim <= 2:
            return _labelled(array, origin, None)
        raise ForeknowError(
            f"Activations of {len(origin.layers)} layers have the shape (items, {len(origin.layers)}, width), "
            f"not {array.shape}. Name each layer that they hold."
        )

    def __array_finalize__(self, source: Any) -> None:
        if not isinstance(source, Activations):
            self._label(Origin(), None)
        else:
            self._label(source._origin, source._axis if self.shape == source.shape else None)

    def _label(self, origin: Origin, axis: int | None) -> None:
        """Set the labels. Several layers are kept as labels only if they have an axis of their own."""
        has_axis = axis is not None and bool(origin.layers) and self.shape[axis] == len(origin.layers)
        self.layers = origin.layers if has_axis or len(origin.layers) == 1 else ()
        self.site, self.fingerprint = origin.site, origin.fingerprint
        self._axis = axis if has_axis else None

    @property
    def _origin(self) -> Origin:
        return Origin(self.layers, self.site, self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return _labelled, (np.asarray(self), self._origin, self._axis)

    def __getitem__(self, index: Any) -> Any:
        if self._axis is None:
            return _labelled(np.asarray(self)[index], self._origin, None)
        steps, place = self._steps(index)
        values = np.asarray(self)[tuple(steps)]
        if place is None:
            return _labelled(values, self._origin, None)
        picked = np.array(self.layers)[steps[place]]
        origin = self._origin._replace(layers=tuple(map(Layer, picked.ravel())))
        return _labelled(values, origin, _axis_after_indexing(steps, place))

    def __setitem__(self, index: Any, values: Any) -> None:
        np.asarray(self)[index if self._axis is None else tuple(self._steps(index)[0])] = values

    def _steps(self, index: Any) -> tuple[list[Any], int | None]:
        """Spell out an index, with a step for every axis, and find the step that applies to the layers alone."""
        assert self._axis is not None
        steps = list(index) if isinstance(index, tuple) else [index]
        rest = [slice(None)] * (self.ndim - sum(map(_axes_used, steps)))
        dots = next((place for place, step in enumerate(steps) if step is Ellipsis), len(steps))
        if rest:  # Dots that stand for no axis stay, as NumPy still counts them as parting two index arrays.
            steps[dots : dots + 1] = rest
        axis = -self.ndim
        for place, step in enumerate(steps):
            used = _axes_used(step)
            if axis == self._axis and used == 1:
                steps[place] = places_of(step, self.layers)
                return steps, place
            axis += used
        return steps, None

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        """Take entries along an axis, as NumPy does."""
        if axis is None or out is not None or mode != "raise":
            return np.asarray(self).take(indices, axis, out, mode)
        before = (slice(None),) * range(self.ndim)[axis]
        return self[(*before, indices)].copy()

    def transpose(self, *axes: Any) -> Any:
        """Reorder the axes, as NumPy does."""
        values = np.asarray(self).transpose(*axes)
        if self._axis is None:
            return _labelled(values, self._origin, None)
        given = axes[0] if len(axes) == 1 else axes
        order = np.arange(self.ndim)[::-1] if given is None or not np.size(given) else np.atleast_1d(given)
        new_axis = list(order % self.ndim).index(self._axis % self.ndim)
        return _labelled(values, self._origin, new_axis - self.ndim)

    def swapaxes(self, axis1: Any, axis2: Any) -> Any:
        """Exchange two axes, as NumPy does."""
        order = list(range(self.ndim))
        order[axis1], order[axis2] = order[axis2], order[axis1]
        return self.transpose(order)

    @property
    def T(self) -> Any:
        """The array with its axes reversed."""
        return self.transpose()

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        plain_options: dict[str, Any] = {name: _plain(value) for name, value in options.items()}
        values = getattr(ufunc, method)(*_plain(inputs), **plain_options)
        if outputs:
            return outputs[0] if len(outputs) == 1 else outputs
        if ufunc.signature or not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return values  # Matrix products and comparisons are no activations.
        if method == "__call__":
            return _like(values, inputs)
        if method == "reduce" and inputs[0] is self:
            return self._reduced(values, options.get("axis", 0), options.get("keepdims", False))
        return values

    def _reduced(self, values: np.ndarray, axes: Any, keepdims: bool) -> Any:
        if self._axis is None or axes is None:
            return _labelled(values, self._origin, None)
        gone = np.atleast_1d(axes) % self.ndim - self.ndim
        if self._axis in gone:
            return _labelled(values, self._origin, None)
        shift = 0 if keepdims else int((gone > self._axis).sum())
        return _labelled(values, self._origin, self._axis + shift)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _JOINS and args and "out" not in options:
            parts = list(args[0])
            values = function(_plain(parts), *args[1:], **options)
            axis = args[1] if len(args) > 1 else options.get("axis", _JOINS[function])
            return values if axis is None else _joined(values, parts, axis % values.ndim - values.ndim)
        if function in (np.where, np.nan_to_num) and isinstance(args[-1], np.ndarray):
            values = function(*_plain(args), **options)
            return _like(values, args)
        if function in (np.roll, np.sort):  # These may move values between layers.
            return function(*_plain(args), **options)
        return super().__array_function__(function, types, args, options)


_JOINS: dict[Any, int] = {np.concatenate: 0, np.stack: 0, np.vstack: 0, np.hstack: 1}
"""The functions that join arrays, each with its default axis."""


def _labelled(values: Any, origin: Origin, axis: int | None) -> Any:
    if not isinstance(values, np.ndarray) or not values.ndim:
        return values
    array = values.view(Activations)
    array._label(origin, axis)
    return array


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, Activations) else value


def _agreed(origins: Sequence[Origin]) -> Origin:
    """Keep each label on which all the origins agree."""
    agreed: list[Any] = []
    for field, unknown in enumerate(Origin()):
        labels = {origin[field] for origin in origins}
        agreed.append(labels.pop() if len(labels) == 1 else unknown)
    return Origin(*agreed)


def _like(values: Any, operands: Sequence[Any]) -> Any:
    """Label the result of an operation that broadcasts its operands."""
    labelled = [operand for operand in operands if isinstance(operand, Activations)]
    origin = _agreed([operand._origin for operand in labelled])
    # A centre or a scale that was pooled over layers does not change which layer is which.
    by_layer = [operand for operand in labelled if operand._axis is not None]
    if by_layer:
        origin = origin._replace(layers=_agreed([operand._origin for operand in by_layer]).layers)
    axes = {operand._axis for operand in by_layer}
    return _labelled(values, origin, axes.pop() if len(axes) == 1 else None)


def _joined(values: np.ndarray, parts: Sequence[Any], axis: int) -> Any:
    """Label arrays that were concatenated or stacked along an axis, which is counted from the end."""
    labelled = [part for part in parts if isinstance(part, Activations)]
    origin = _agreed([part._origin for part in labelled])
    axes = {part._axis for part in labelled}
    if len(axes) != 1:
        return _labelled(values, origin, None)
    own_axis = axes.pop()
    is_new_axis = values.ndim > labelled[0].ndim
    if is_new_axis and own_axis is not None and axis >= own_axis:
        own_axis -= 1
    stacks_single_layers = own_axis is None and is_new_axis and not origin.layers
    if axis == own_axis or stacks_single_layers:
        every_layer = tuple(layer for part in labelled for layer in part.layers)
        return _labelled(values, origin._replace(layers=every_layer), axis)
    return _labelled(values, origin, own_axis)


def _axes_used(step: Any) -> int:
    """Count the axes of the array that one step of an index applies to."""
    if step is None or step is Ellipsis:
        return 0
    if isinstance(step, slice):
        return 1
    array = np.asarray(step)
    return array.ndim if array.dtype == bool else 1


def _axis_after_indexing(steps: Sequence[Any], place: int) -> int | None:
    """Find the axis, from the end, that the step at `place` gives in the result. None if it gives none of its own."""
    if any(step is not None and step is not Ellipsis and not _axes_used(step) for step in steps):
        return None  # A lone True or False adds an axis, by rules that are not worth following.
    advanced = [n for n, step in enumerate(steps) if _axes_used(step) and not isinstance(step, slice)]
    arrays = [n for n in advanced if not isinstance(steps[n], Integral)]
    # NumPy moves the axes of index arrays to the front, unless they and the numbers all stand side by side.
    moved = bool(arrays) and advanced[-1] - advanced[0] >= len(advanced)
    if place in advanced and (moved or place not in arrays or np.ndim(steps[place]) != 1):
        return None
    later = [n for n in range(place + 1, len(steps)) if n not in advanced and steps[n] is not Ellipsis]
    later_arrays = [] if moved else [n for n in arrays if n > place]
    if later_arrays and place not in advanced:
        shapes = [np.asarray(steps[n]) for n in later_arrays]
        return -1 - len(later) - max(1 if array.dtype == bool else array.ndim for array in shapes)
    return -1 - len(later)
