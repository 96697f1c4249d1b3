"""Plans torchvision's padding, rotating, and affine and perspective warps of tensors."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torchvision.transforms import InterpolationMode

from torchdali._compat import vision_names
from torchdali._compat.modes import default_modes
from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.schema import Node, colour
from torchdali._program.types import PadMode
from torchdali._tracing.hooks.pillow.geometry import COPYING_PADS
from torchdali._tracing.proxies.recording import Size
from torchdali._tracing.vision.changes import MOST_PIXELS, Change, Operand, is_number

_PAD_MODES = {"constant": PadMode.CONSTANT, **COPYING_PADS}
_LEAST_WARPED = 100  # Pixels. torch makes a smaller grid without BLAS.
_BLACK = 0, 0, 0
_TILT = 0.9, 0.3, -1.1, -0.2, 1.1, 0.3, 0.002, -0.001


def _levels(image: Operand, fill: object) -> Sequence[float] | None:
    """A fill as one level for each of three channels, or None."""
    levels = fill if isinstance(fill, (tuple, list)) else (fill,)
    if len(levels) not in (1, image.channels) or not all(map(is_number, levels)):
        return None
    if not (image.is_floats or all(0 <= level <= 255 for level in levels)):
        return None
    return tuple(levels) * (3 // len(levels))


def _numbers(values: object, count: int) -> list[float] | None:
    is_usual = isinstance(values, (tuple, list)) and len(values) == count
    return list(values) if is_usual and all(map(is_number, values)) else None  # type: ignore[call-overload]


# Padding.


def _padding(
    image: Operand, given: Sequence[object], fill: object, mode_name: object
) -> tuple[Node, Size] | None:
    """The sides are left, top, right and bottom. Negative ones are left to slicing."""
    mode = _PAD_MODES.get(mode_name) if type(mode_name) is str else None
    levels, (width, height) = _levels(image, fill), image.size
    sides = [side for side in given if type(side) is int and side >= 0]
    if mode is None or levels is None or len(sides) != 4:
        return None
    left, top, right, bottom = sides
    if mode in (PadMode.REFLECT, PadMode.SYMMETRIC):
        spare = min(width - max(left, right), height - max(top, bottom))
        if spare < (mode == PadMode.REFLECT):  # torch mirrors only once.
            return None
    size = left + width + right, top + height + bottom
    if size[0] * size[1] > MOST_PIXELS:
        return None
    if image.is_floats:
        return torch_ops.pad_floats(left, top, right, bottom, mode, levels), size
    return ops.pad(left, top, right, bottom, 0, 0, mode, colour(list(map(int, levels)))), size


def pad(
    image: Operand, padding: object, fill: object = None, padding_mode: object = "constant"
) -> Change | None:
    """Plans v2's `pad`."""
    given = padding if isinstance(padding, (tuple, list)) else [padding]
    is_vector = isinstance(fill, (tuple, list)) and len(fill) > 1
    if len(given) not in (1, 2, 4) or (is_vector and padding_mode != "constant"):
        return None
    sides, fill = (tuple(given) * 4)[:4], 0 if fill is None else fill
    if not any(sides) or (planned := _padding(image, sides, fill, padding_mode)) is None:
        return None
    kept = tuple(fill) if isinstance(fill, list) else fill
    rehearsal = (2, 4), (1, 0, 1) if is_vector else 1, padding_mode
    return Change(planned[0], (sides, kept, padding_mode), rehearsal, planned[1])


def pad_v1(
    image: Operand, padding: object, fill: object = 0, padding_mode: object = "constant"
) -> Change | None:
    return pad(image, padding, fill, padding_mode) if fill is None or is_number(fill) else None


def pad_by_sides(
    image: Operand, torch_padding: Sequence[int], fill: object, padding_mode: object
) -> Change | None:
    """v2's helper, with which `crop` pads too. Its order is left, right, top and bottom."""
    left, right, top, bottom = torch_padding
    if not any(torch_padding) or not is_number(fill):
        return None
    if (planned := _padding(image, (left, top, right, bottom), fill, padding_mode)) is None:
        return None
    arguments = tuple(torch_padding), fill, padding_mode
    return Change(planned[0], arguments, ((2, 2, 4, 4), 1, padding_mode), planned[1])


# Warps.


@functools.cache
def fuses_grid(precision: Hashable, threads: int) -> bool | None:
    """Whether BLAS fuses the second product of each sum. None if it follows another rule."""
    rng = np.random.default_rng(0)
    points, matrix = rng.random((4099, 3), np.float32), rng.random((3, 2), np.float32)
    points[:, 2] = 1
    with default_modes():
        grid = torch.from_numpy(points)[None].bmm(torch.from_numpy(matrix)[None])[0].numpy()
    first, second = points[:, :1] * matrix[0], points[:, 1:2].astype(np.float64) * matrix[1]
    for fuses, product in (True, second), (False, second.astype(np.float32)):
        if np.array_equal(grid, (first + product).astype(np.float32) + matrix[2]):
            return fuses
    return None


def _warping(
    image: Operand, size: Size, matrix: Sequence[float], mode: object, fill: object
) -> Node | None:
    """A matrix of eight entries is a perspective."""
    levels = _BLACK if fill is None else _levels(image, fill)
    if levels is None or mode not in ("nearest", "bilinear") or not all(map(is_number, matrix)):
        return None
    if min(size) < 2 or not _LEAST_WARPED <= size[0] * size[1] <= MOST_PIXELS:
        return None
    if is_perspective := len(matrix) == 8:
        corners = [(x, y) for x in (0, size[0]) for y in (0, size[1])]
        if min(matrix[6] * x + matrix[7] * y + 1 for x, y in corners) < 1e-3:
            return None  # The horizon crosses the image, and torch gives NaN there.
    fuses = fuses_grid(vision_names.matmul_precision(), torch.get_num_threads())
    if fuses is None or max(map(abs, matrix)) > 1e9:
        return None
    entries, is_bilinear, has_fill = (*matrix, 0, 0)[:8], mode == "bilinear", fill is not None
    return torch_ops.torch_warp(
        size[0], size[1], entries, is_perspective, is_bilinear, has_fill, levels, fuses, image.api
    )


def _fills(fill: object) -> tuple[object, int | None]:
    """For the replay, and for the rehearsal."""
    return tuple(fill) if isinstance(fill, list) else fill, None if fill is None else 1


def _centre(image: Operand, center: object) -> list[float] | None:
    if center is None:
        return [0.0, 0.0]
    given = _numbers(center, 2)
    return given and [given[axis] - image.size[axis] * 0.5 for axis in (0, 1)]


def affine(
    image: Operand,
    angle: object,
    translate: object,
    scale: object,
    shear: object,
    interpolation: object = InterpolationMode.NEAREST,
    fill: object = None,
    center: object = None,
) -> Change | None:
    """Plans v2's `affine`."""
    if isinstance(shear, (tuple, list)) and len(shear) == 1:
        shear = shear * 2
    shears = [shear, 0.0] if is_number(shear) else _numbers(shear, 2)
    shift, centre = _numbers(translate, 2), _centre(image, center)
    member = vision_names.interpolation_mode(interpolation)
    if not (is_number(angle) and is_number(scale) and scale > 1e-9):
        return None
    if shears is None or shift is None or centre is None or member is None:
        return None
    matrix = vision_names.inverse_affine_matrix(centre, angle, shift, scale, shears)
    node = matrix and _warping(image, image.size, matrix, member.value, fill)
    if not node:
        return None
    kept, rehearsed = _fills(fill)
    arguments = angle, shift, scale, shears, member, kept, _numbers(center, 2)
    return Change(node, arguments, (17, (1.3, 2), 0.9, (7, 3), member, rehearsed), rounds=True)


def rotate(
    image: Operand,
    angle: object,
    interpolation: object = InterpolationMode.NEAREST,
    expand: object = False,
    center: object = None,
    fill: object = None,
) -> Change | None:
    """Plans v2's `rotate`, which takes short cuts for right angles."""
    centre, member = _centre(image, center), vision_names.interpolation_mode(interpolation)
    if not is_number(angle) or centre is None or member is None or type(expand) is not bool:
        return None
    may_turn = expand or image.size[0] == image.size[1]
    if center is None and angle % 360 in ((0, 90, 180, 270) if may_turn else (0, 180)):
        return None
    matrix = vision_names.inverse_affine_matrix(centre, -(angle % 360), [0, 0], 1.0, [0.0, 0.0])
    size = vision_names.affine_size(image.api, matrix, image.size) if expand else image.size
    node = matrix and size and _warping(image, size, matrix, member.value, fill)
    if not node:
        return None
    kept, rehearsed = _fills(fill)
    arguments = angle, member, expand, _numbers(center, 2), kept
    return Change(node, arguments, (17, member, False, None, rehearsed), size, rounds=True)


def perspective(
    image: Operand,
    startpoints: object,
    endpoints: object,
    interpolation: object = InterpolationMode.BILINEAR,
    fill: object = None,
    coefficients: object = None,
) -> Change | None:
    """Plans v2's `perspective`."""
    matrix = _numbers(vision_names.perspective_matrix(startpoints, endpoints, coefficients), 8)
    member = vision_names.interpolation_mode(interpolation)
    node = matrix and member and _warping(image, image.size, matrix, member.value, fill)
    if not node:
        return None
    kept, rehearsed = _fills(fill)
    arguments = None, None, member, kept, matrix
    return Change(node, arguments, (None, None, member, rehearsed, _TILT), rounds=True)


class _Matrix(list[float]):
    """v1 takes only lists, and a rehearsal must be hashable."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


_SLANT = _Matrix(_TILT[:6])


def affine_v1(
    image: Operand, matrix: object, interpolation: object = "nearest", fill: object = None
) -> Change | None:
    entries = _numbers(matrix, 6) if isinstance(matrix, list) else None
    if not (node := entries and _warping(image, image.size, entries, interpolation, fill)):
        return None
    kept, rehearsed = _fills(fill)
    rehearsal = _SLANT, interpolation, rehearsed
    return Change(node, (entries, interpolation, kept), rehearsal, rounds=True)


def rotate_v1(
    image: Operand,
    matrix: object,
    interpolation: object = "nearest",
    expand: object = False,
    fill: object = None,
) -> Change | None:
    entries = _numbers(matrix, 6) if isinstance(matrix, list) else None
    if entries is None or type(expand) is not bool:
        return None
    size = vision_names.affine_size(image.api, entries, image.size) if expand else image.size
    if not (node := size and _warping(image, size, entries, interpolation, fill)):
        return None
    kept, rehearsed = _fills(fill)
    rehearsal = _SLANT, interpolation, False, rehearsed
    return Change(node, (entries, interpolation, expand, kept), rehearsal, size, rounds=True)


def perspective_v1(
    image: Operand,
    perspective_coeffs: object,
    interpolation: object = "bilinear",
    fill: object = None,
) -> Change | None:
    entries = _numbers(perspective_coeffs, 8)
    if not (node := entries and _warping(image, image.size, entries, interpolation, fill)):
        return None
    kept, rehearsed = _fills(fill)
    rehearsal = _TILT, interpolation, rehearsed
    return Change(node, (entries, interpolation, kept), rehearsal, rounds=True)
