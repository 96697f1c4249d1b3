"""Operators that make and combine affine matrices, of shape [n, n + 1], on (x, y[, z])."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Unpack

from torchdali._dali.data.array_types import FloatArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.ops.arguments import Bool, FloatEach, FloatsEach, Int, require, widen
from torchdali._dali.ops.declaring import Declarer, GivenArguments, exclusive, operator

Matrices = NDArray[np.floating]  # One for each sample.


class _Traits(TypedDict, total=False):
    old_names: tuple[str, ...]
    check: Callable[[GivenArguments], None]


def _transform(name: str, **traits: Unpack[_Traits]) -> Declarer:
    return operator(f"transforms.{name}", devices=("cpu",), per_frame=True, **traits)


def square(matrices: FloatArray) -> FloatArray:
    """Adds the last row."""
    count, rank = matrices.shape[:2]
    if matrices.ndim != 3 or matrices.shape[2] != rank + 1:
        raise ValueError(f"a matrix must have the shape [n, n + 1], got {list(matrices.shape[1:])}")
    return np.concatenate([matrices, np.tile(np.eye(rank + 1)[-1], (count, 1, 1))], 1)


def rotations(degrees: FloatArray, axis: FloatArray | None) -> Any:
    angles = (degrees * np.float32(np.pi / 180)).astype(np.float64)[:, None, None]
    if axis is None:
        return np.cos(angles) * np.eye(2) + np.sin(angles) * np.array([[0, -1], [1, 0]])
    lengths = np.linalg.norm(axis, axis=1, keepdims=True)
    require((lengths > 0) & (axis.shape[1] == 3), "axis", axis, "three values, not all zero")
    cross = np.cross(np.eye(3), (axis / lengths)[:, None])
    return np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross


def _finish(
    linear: FloatArray, offsets: FloatArray, earlier: Batch | None, reverse_order: bool
) -> Batch:
    own = np.concatenate([linear, offsets[:, :, None]], 2)
    if earlier is not None:
        first, second = square(earlier.numpy()), square(own)
        if first.shape != second.shape:
            raise ValueError(
                f"a {own.shape[1]}-D transform cannot follow a {first.shape[1] - 1}-D one"
            )
        own = (first @ second if reverse_order else second @ first)[:, :-1]
    return Batch.of_dense(own.astype(np.float32), "**")


def _about(
    linear: FloatArray, center: FloatArray | None, earlier: Batch | None, reverse_order: bool
) -> Batch:
    centre = (
        np.zeros(linear.shape[:2]) if center is None else widen(center, linear.shape[1], "center")
    )
    return _finish(linear, centre - (linear @ centre[:, :, None])[:, :, 0], earlier, reverse_order)


def _diagonal(values: FloatArray) -> FloatArray:
    return values[:, :, None] * np.eye(values.shape[1])


@_transform("translation", old_names=("transform_translation",))
def translation(
    matrix: Batch | None = None, *, offset: FloatsEach, reverse_order: Bool = False
) -> Batch:
    """A shift. Each transform follows the input matrix, or precedes it with `reverse_order`."""
    return _finish(_diagonal(np.ones_like(offset)), offset, matrix, reverse_order)


@_transform("scale")
def scale(
    matrix: Batch | None = None,
    *,
    scale: FloatsEach,
    center: FloatsEach | None = None,
    ndim: Int | None = None,
    reverse_order: Bool = False,
) -> Batch:
    """A scaling about `center`."""
    known = scale.shape[1] if matrix is None else int(matrix.shapes[0, 0])
    return _about(_diagonal(widen(scale, ndim or known, "scale")), center, matrix, reverse_order)


@_transform("rotation")
def rotation(
    matrix: Batch | None = None,
    *,
    angle: FloatEach,
    axis: FloatsEach | None = None,
    center: FloatsEach | None = None,
    reverse_order: Bool = False,
) -> Batch:
    """A rotation by degrees about `center`; in three dimensions if it has an `axis`."""
    return _about(rotations(angle, axis), center, matrix, reverse_order)


@_transform("shear", check=exclusive("shear", "angles", needed=True))
def shear(
    matrix: Batch | None = None,
    *,
    shear: FloatsEach | None = None,
    angles: FloatsEach | None = None,
    center: FloatsEach | None = None,
    reverse_order: Bool = False,
) -> Batch:
    """A shear about `center`, from two or six factors or angles, row by row."""
    if shear is None:
        assert angles is not None
        require(np.abs(angles) <= 90, "angles", angles, "between -90 and 90")
        shear = np.tan(np.radians(angles))
    if shear.shape[1] not in (2, 6):
        raise ValueError(f"a shear has 2 or 6 values, got {shear[0].tolist()}")
    rank = 2 if shear.shape[1] == 2 else 3
    linear = np.tile(np.eye(rank), (len(shear), 1, 1))
    linear[:, ~np.eye(rank, dtype=bool)] = shear
    return _about(linear, center, matrix, reverse_order)


@_transform("crop")
def crop(
    matrix: Batch | None = None,
    *,
    from_start: FloatsEach = (0.0,),
    from_end: FloatsEach = (1.0,),
    to_start: FloatsEach = (0.0,),
    to_end: FloatsEach = (1.0,),
    absolute: Bool = False,
    reverse_order: Bool = False,
) -> Batch:
    """Maps one box onto another. With `absolute`, reversed corners do not flip."""
    corners = from_start, from_end, to_start, to_end
    rank = max(corner.shape[1] for corner in corners) if matrix is None else matrix.shapes[0, 0]
    boxes = np.array([widen(corner, rank, "a corner") for corner in corners]).reshape(
        2, 2, -1, rank
    )
    (old_start, old_end), (new_start, new_end) = np.sort(boxes, axis=1) if absolute else boxes
    scales = (new_end - new_start) / (old_end - old_start)
    return _finish(_diagonal(scales), new_start - scales * old_start, matrix, reverse_order)


@_transform("combine")
def combine(first: Batch, second: Batch, *others: Batch, reverse_order: Bool = False) -> Batch:
    """The transform that applies the inputs in turn."""
    for later in (second, *others):
        own = square(later.numpy())[:, :-1]
        first = _finish(own[:, :, :-1], own[:, :, -1], first, reverse_order)
    return first
