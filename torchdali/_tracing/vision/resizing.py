"""Plans torch's `interpolate`, and torchvision's resizing of tensors."""

import functools
import operator
import struct
from collections.abc import Sequence

import numpy as np
import torch
from torchvision.transforms import InterpolationMode

from torchdali._compat import vision_names
from torchdali._compat.torch_rounding import fuses_bilinear_position
from torchdali._program import torch_operations as torch_ops
from torchdali._program.schema import Node
from torchdali._program.torch_operations import STEP, Arithmetic, TorchFilter
from torchdali._program.types import Axis
from torchdali._tracing.proxies.memory import weights
from torchdali._tracing.proxies.recording import Size
from torchdali._tracing.vision.changes import (
    MOST_PIXELS,
    Change,
    Function,
    Operand,
    is_number,
)

# By the mode, and whether it antialiases.
FILTERS = {
    ("nearest", False): TorchFilter.NEAREST,
    ("nearest-exact", False): TorchFilter.NEAREST_EXACT,
    ("bilinear", False): TorchFilter.BILINEAR,
    ("bicubic", False): TorchFilter.BICUBIC,
    ("bilinear", True): TorchFilter.SMOOTH_BILINEAR,
    ("bicubic", True): TorchFilter.SMOOTH_BICUBIC,
    ("lanczos", True): TorchFilter.SMOOTH_LANCZOS,
}
_NEAREST = "nearest", "nearest-exact"
_KERNELS = {"bilinear": weights.linear, "bicubic": weights.cubic}
INEXACT_ON_FLOATS = {
    ("bicubic", False): "torch's bicubic resize of floats without antialiasing",
    ("lanczos", True): "torch's Lanczos resize of floats",
}
_SMALL_OUTPUT = 128  # Up to this sum of the output's sides, torch has other kernels.
_SMALL, _LARGE = (13, 11), (41, 89)  # Height and width, for rehearsals.
_LONGEST_SIDE = 2**16
_WIDEST_CELL = 8  # torch adds a cell's pixels in turn, and loses more than last bits in large ones.

AS_FLOATS = torch_ops.look_up_floats(struct.pack("256f", *range(256)) * 3)
ROUNDED = torch_ops.to_bytes(
    STEP.pack(Arithmetic.AT_LEAST, 0, 0, 0)
    + STEP.pack(Arithmetic.AT_MOST, 255, 255, 255)
    + STEP.pack(Arithmetic.ROUND, 0, 0, 0)
)


def _sides(size: object) -> Size | None:
    """Width and height, from torch's height and width."""
    if not isinstance(size, (tuple, list)) or len(size) != 2:
        return None
    height, width = size
    if type(height) is not int or type(width) is not int:
        try:
            height, width = operator.index(height), operator.index(width)
        except TypeError:
            return None
    return (width, height) if width > 0 and 0 < width * height <= MOST_PIXELS else None


def _resizing(
    image: Operand, size: Size, mode: str, antialias: bool
) -> tuple[Node, tuple[int, int]] | None:
    """The node, and the size for its rehearsal."""
    filter = FILTERS.get((mode, antialias))
    if filter is None or max(*size, *image.size) > _LONGEST_SIDE:
        return None
    if size[0] == 1 and mode not in _NEAREST:  # torch then reads floats from the wrong places.
        return None
    is_small = size[0] + size[1] <= _SMALL_OUTPUT
    in_one_pass = filter == TorchFilter.BILINEAR and (
        is_small or (image.channels == 3 and torch.get_num_threads() == 1)
    )
    node = torch_ops.torch_resize(size[0], size[1], filter, in_one_pass, fuses_bilinear_position())
    return node, _SMALL if is_small else _LARGE


def _inexact(image: Operand, mode: str, antialias: bool) -> str | None:
    return INEXACT_ON_FLOATS.get((mode, antialias)) if image.is_floats else None


def resize(
    image: Operand,
    size: object,
    interpolation: object = InterpolationMode.BILINEAR,
    max_size: object = None,
    antialias: object = True,
) -> Change | None:
    """Plans v2's `resize`."""
    wanted = _sides(size) if max_size is None else None
    wanted = wanted or _sides(vision_names.resized_size(image.size, size, max_size))
    member = vision_names.interpolation_mode(interpolation)
    if wanted is None or member is None or wanted == image.size:
        return None
    if antialias is not None and type(antialias) is not bool:
        return None
    mode = member.value
    smooths = bool(antialias) and mode not in _NEAREST
    if (planned := _resizing(image, wanted, mode, smooths)) is None:
        return None
    node, rehearsed = planned
    options = member, None, smooths
    inexact = _inexact(image, mode, smooths)
    return Change(node, (wanted[::-1], *options), (rehearsed, *options), wanted, inexact=inexact)


def resize_v1(
    image: Operand, size: object, interpolation: object = "bilinear", antialias: object = True
) -> Change | None:
    """Plans v1's `resize`, which resizes bytes as floats."""
    wanted = _sides(size)
    if wanted is None or wanted == image.size or type(interpolation) is not str:
        return None
    if antialias is not None and type(antialias) is not bool:
        return None
    smooths = bool(antialias) and interpolation in ("bilinear", "bicubic")
    if (planned := _resizing(image, wanted, interpolation, smooths)) is None:
        return None
    nodes, rehearsed = planned
    if rounds := not image.is_floats and interpolation not in _NEAREST:
        if (interpolation, smooths) in INEXACT_ON_FLOATS:
            return None
        nodes = AS_FLOATS + nodes + ROUNDED
    arguments, rehearsal = ((each, interpolation, smooths) for each in (wanted[::-1], rehearsed))
    inexact = _inexact(image, interpolation, smooths)
    return Change(nodes, arguments, rehearsal, wanted, inexact=inexact, rounds=rounds)


@functools.cache
def for_one_image(interpolate: Function) -> Function:
    """Lets `interpolate`, which takes only batches, take one image too."""

    def call(image: torch.Tensor, *arguments: object) -> torch.Tensor:
        if image.ndim == 3:
            return interpolate(image[None], *arguments)[0]
        return interpolate(image, *arguments)

    return call


def interpolate(
    image: Operand,
    size: object = None,
    scale_factor: object = None,
    mode: object = "nearest",
    align_corners: object = None,
    recompute_scale_factor: object = None,
    antialias: object = False,
) -> Change | None:
    if type(mode) is not str or type(antialias) is not bool:
        return None
    if align_corners is not None and (type(align_corners) is not bool or mode not in _KERNELS):
        return None
    steps = None
    if scale_factor is not None and size is None:
        size, steps = _scaled(image.size[::-1], scale_factor, recompute_scale_factor is True)
    elif scale_factor is not None or recompute_scale_factor not in (None, False):
        return None
    if (wanted := _sides((size, size) if type(size) is int else size)) is None:
        return None
    if align_corners or mode == "area":
        return None if antialias else _by_weights(image, wanted, mode, align_corners)
    if steps is not None:
        arguments = None, scale_factor, mode
        return None if antialias else _by_steps(image, wanted, mode, steps[::-1], arguments)
    if (planned := _resizing(image, wanted, mode, antialias)) is None:
        return None
    node, rehearsed = planned
    options = None, mode, None, None, antialias
    inexact = _inexact(image, mode, antialias)
    return Change(node, (wanted[::-1], *options), (rehearsed, *options), wanted, inexact=inexact)


@functools.cache
def for_planes(interpolate: Function) -> Function:
    """Calls `interpolate` on frames as [3, T, H, W], so that it takes the colours for the batch."""

    def call(frames: torch.Tensor, *arguments: object) -> torch.Tensor:
        if frames.ndim == 3:
            return interpolate(frames[:, None].contiguous(), *arguments)[:, 0]
        planes = interpolate(frames.transpose(0, 1).contiguous(), *arguments)
        return planes.transpose(0, 1).contiguous()

    return call


def interpolate_planes(image: Operand, *args: object, **kwargs: object) -> Change | None:
    """Plans `interpolate` for [3, T, H, W], unless the output is small.

    torch's kernel then rounds a frame by its place in the clip.
    """
    change = interpolate(image._replace(channels=1), *args, **kwargs)
    return change if change and change.size and sum(change.size) > _SMALL_OUTPUT else None


def _scaled(
    sides: Sequence[int], scale: object, recomputes: bool
) -> tuple[list[int] | None, list[float] | None]:
    """The sizes, and the steps if torch samples by others than the ratios of the sizes."""
    scales = scale if isinstance(scale, (tuple, list)) else (scale, scale)
    if len(scales) != 2 or not all(is_number(each) and each > 0 for each in scales):
        return None, None
    sizes = [int(side * each) for side, each in zip(sides, scales, strict=True)]
    triples = zip(sides, sizes, scales, strict=True)
    is_same = all(size and side / size == 1 / each for side, size, each in triples)
    return sizes, None if recomputes or is_same else [1 / each for each in scales]


@functools.lru_cache(512)
def _along(axis: Axis, old: int, new: int, mode: str) -> Node:
    """For the mode "area", or with aligned corners."""
    if mode == "area":
        edges = np.arange(new + 1) * old
        return weights.means(axis, edges[:-1] // new * 1.0, -(-edges[1:] // new) * 1.0)
    step = np.float32(old - 1) / np.float32(max(new - 1, 1))
    return _KERNELS[mode](axis, old, np.arange(new, dtype=np.float32) * step)


def _by_weights(image: Operand, size: Size, mode: str, align_corners: object) -> Change | None:
    if not image.is_floats or max(*size, *image.size) > _LONGEST_SIDE:
        return None
    if mode == "area" and any(image.size[axis] > _WIDEST_CELL * size[axis] for axis in Axis):
        return None
    nodes = b"".join(_along(axis, image.size[axis], size[axis], mode) for axis in Axis)
    rehearsed = _SMALL if sum(size) <= _SMALL_OUTPUT and mode != "area" else _LARGE
    options = None, mode, align_corners
    inexact = "torch's area resize" if mode == "area" else "torch's resize with aligned corners"
    return Change(nodes, (size[::-1], *options), (rehearsed, *options), size, inexact=inexact)


def _by_steps(
    image: Operand, size: Size, mode: str, steps: Sequence[float], arguments: tuple[object, ...]
) -> Change | None:
    """It is probed as a resize to a given size, which finds its places in the same way."""
    if not image.is_floats or mode not in _KERNELS or max(*size, *image.size) > _LONGEST_SIDE:
        return None
    if any(size[axis] == image.size[axis] for axis in Axis):  # Some of torch's kernels then copy.
        return None
    nodes = b"".join(
        _KERNELS[mode](axis, image.size[axis], weights.centres(size[axis], float(step)))
        for axis, step in zip(Axis, np.float32(steps), strict=True)  # type: ignore[arg-type,call-overload]
    )
    rehearsal = _SMALL if sum(size) <= _SMALL_OUTPUT else _LARGE, None, mode
    return Change(nodes, arguments, rehearsal, size, inexact="torch's resize by a scale factor")
