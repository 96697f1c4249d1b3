"""Plans torch's `interpolate`, and torchvision's resizing of tensors."""

import functools
import operator
import struct
from collections.abc import Sequence

import torch
from torchvision.transforms import InterpolationMode

from torchdali._compat import vision_names
from torchdali._program import torch_operations as torch_ops
from torchdali._program.schema import Node
from torchdali._program.torch_operations import STEP, Arithmetic, TorchFilter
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
INEXACT_ON_FLOATS = {
    ("bicubic", False): "torch's bicubic resize of floats without antialiasing",
    ("lanczos", True): "torch's Lanczos resize of floats",
}
_SMALL_OUTPUT = 128  # Up to this sum of the output's sides, torch has other kernels.
_SMALL, _LARGE = (13, 11), (41, 89)  # Height and width, for rehearsals.
_LONGEST_SIDE = 2**16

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
    node = torch_ops.torch_resize(size[0], size[1], filter, in_one_pass)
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
    """v2's."""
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
    """It resizes bytes as floats."""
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
    """`interpolate` takes only batches."""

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
    if align_corners is not None and (align_corners is not False or mode in _NEAREST):
        return None
    if scale_factor is not None and size is None:
        size = _scaled(image.size[::-1], scale_factor, recompute_scale_factor is True)
    elif scale_factor is not None or recompute_scale_factor not in (None, False):
        return None
    wanted = _sides((size, size) if type(size) is int else size)
    if wanted is None or (planned := _resizing(image, wanted, mode, antialias)) is None:
        return None
    node, rehearsed = planned
    options = None, mode, None, None, antialias
    inexact = _inexact(image, mode, antialias)
    return Change(node, (wanted[::-1], *options), (rehearsed, *options), wanted, inexact=inexact)


def _scaled(sides: Sequence[int], scale: object, recomputes: bool) -> list[int] | None:
    """Unless it recomputes, torch samples by the given scale, and not by that of the two sizes."""
    scales = scale if isinstance(scale, (tuple, list)) else (scale, scale)
    if len(scales) != 2 or not all(is_number(each) and each > 0 for each in scales):
        return None
    sizes = [int(side * each) for side, each in zip(sides, scales, strict=True)]
    triples = zip(sides, sizes, scales, strict=True)
    is_same = all(size and side / size == 1 / each for side, size, each in triples)
    return sizes if recomputes or is_same else None
