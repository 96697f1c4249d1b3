"""The hooks on OpenCV's functions that resample, warp or filter an image.

Parameters have OpenCV's names, since callers give them as keywords.
"""

import numpy as np
import torch

from torchdali._tracing.arrays.images import array_of_picture, picture_in
from torchdali._tracing.arrays.interception import records
from torchdali._tracing.arrays.pixels import array_of, deliver, planes_of, recording_of
from torchdali._tracing.arrays.recorders.canvases import canvas
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.opencv import filters, geometry, warps
from torchdali._tracing.opencv import floats as float_images
from torchdali._tracing.opencv.arguments import (
    BORDER_CONSTANT,
    BORDER_DEFAULT,
    border_number,
    floats,
    integer,
    levels,
    pair,
    real,
)
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.opencv.warps import INTER_LINEAR
from torchdali._tracing.proxies.memory.floats import padded as padded_floats
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.proxies.memory.windows import dense

_CENTRE = -1, -1
_INTER_CUBIC = 2
_BYTE_DEPTHS = -1, 0
_LARGEST_WEIGHT = 1000  # With larger ones, the order of a sum could move it by several levels.


def _floats_in(src: object) -> Picture | None:
    picture = picture_in(src)
    return picture if picture and picture.dtype in (torch.float32, torch.float64) else None


def _delivered(picture: Picture | None, dst: object) -> object:
    return NotImplemented if picture is None else deliver(array_of_picture(picture), dst)


def _float_levels(value: object, channels: int) -> tuple[float, ...] | None:
    """A single number is only the first channel's."""
    given = () if value is None else value if isinstance(value, (tuple, list)) else (value,)
    levels = [level for level in map(real, given) if level is not None]
    if len(levels) < len(given) or len(given) > 4:
        return None
    return (*levels, 0.0, 0.0, 0.0)[:channels] * (3 // channels)


@records("cv2", "resize")
def _resize(
    original: Function,
    src: object,
    dsize: object,
    dst: object = None,
    fx: object = 0,
    fy: object = 0,
    interpolation: object = INTER_LINEAR,
) -> object:
    if type(dst) is int:  # A filter in the wrong place, which is common, and which OpenCV ignores.
        dst = None
    size = (0, 0) if dsize is None else pair(dsize)
    across, down, filter = real(fx), real(fy), integer(interpolation)
    if size is None or across is None or down is None or filter is None:
        return NotImplemented
    given, zoom = (None, (across, down)) if size == (0, 0) else (size, (0, 0))
    if picture := _floats_in(src):
        return _delivered(float_images.resize(picture, original, given, zoom, filter), dst)
    if filter == _INTER_CUBIC:  # Its rounding depends on a value's place in its row.
        image = recording_of(src)
        return array_of(image and geometry.resize(image, original, given, zoom, filter), None, dst)
    if (planes := planes_of(src)) is None:
        return NotImplemented
    resized = geometry.resize(planes.recording, original, given, zoom, filter)
    return array_of(resized, planes.order, dst)


@records("cv2", "copyMakeBorder")
def _copy_make_border(
    original: Function,
    src: object,
    top: object,
    bottom: object,
    left: object,
    right: object,
    borderType: object,
    dst: object = None,
    value: object = None,
) -> object:
    sides = [side for side in map(integer, (top, bottom, left, right)) if side is not None]
    planes, border = planes_of(src), border_number(borderType)
    if border is None or len(sides) < 4:
        return NotImplemented
    if planes is None:
        is_plain = border == BORDER_CONSTANT and dst is None and min(sides) >= 0
        return _on_canvas(original, src, sides, value) if is_plain else NotImplemented
    fill = levels(value, planes.order)
    padded = geometry.add_border(planes.recording, original, sides, border, fill) if fill else None
    return array_of(padded, planes.order, dst)


def _on_canvas(original: Function, src: object, sides: list[int], value: object) -> object:
    """For colour images of floats, which are padded after they are normalized."""
    if type(src) is not DeferredArray or src.shape[2:] != (3,) or src.dtype != np.float32:
        return NotImplemented
    (top, bottom, left, right), (height, width, _) = sides, src.shape
    picture, fill = picture_in(src), _float_levels(value, 3)
    if picture and picture.table.holds_floats and fill and not picture.patches:
        recording = padded_floats(picture.recording, (left, top, right, bottom), fill)
        return _delivered(picture._replace(recording=recording) if recording else None, None)
    colour = original(np.zeros((1, 1, 3), src.dtype), 1, 0, 0, 0, BORDER_CONSTANT, None, value)[
        0, 0
    ]
    padded = canvas(dense((top + height + bottom, left + width + right, 3)), colour, (2, 0, 1))
    padded[top : top + height, left : left + width] = src
    return padded


def _records_warp(name: str, rows: int) -> None:
    @records("cv2", name)
    def warp(
        original: Function,
        src: object,
        M: object,
        dsize: object,
        dst: object = None,
        flags: object = INTER_LINEAR,
        borderMode: object = BORDER_CONSTANT,
        borderValue: object = None,
    ) -> object:
        planes, matrix = planes_of(src), floats(M, np.inf)
        size = (0, 0) if dsize is None else pair(dsize)
        bits, border = integer(flags), border_number(borderMode)
        if matrix is None or matrix.shape != (rows, 3) or size is None or bits is None:
            return NotImplemented
        if planes is None:
            picture = _floats_in(src) if rows == 2 and border == BORDER_CONSTANT else None
            if picture is None or not (ground := _float_levels(borderValue, picture.shape[0])):
                return NotImplemented
            made = float_images.warp_affine(picture, original, matrix, size, bits, ground)
            return _delivered(made, dst)
        if border is None or (fill := levels(borderValue, planes.order)) is None:
            return NotImplemented
        size = planes.recording.size if size == (0, 0) else size
        warped = warps.warp(planes.recording, original, matrix, size, bits, border, fill)
        return array_of(warped, planes.order, dst)


_records_warp("warpAffine", 2)
_records_warp("warpPerspective", 3)


def _maps_of(first: object, second: object) -> warps.Floats | None:
    """Two maps of float32, or one of pairs, as a new array of shape [2, H, W]."""
    across = floats(first, warps.FARTHEST)
    if across is None or across.dtype != np.float32:
        return None
    if second is None:
        return across.transpose(2, 0, 1).copy() if across.shape[2:] == (2,) else None
    down = floats(second, warps.FARTHEST)
    if down is None or down.dtype != np.float32 or down.shape != across.shape or down.ndim != 2:
        return None
    return np.stack((across, down))


@records("cv2", "remap")
def _remap(
    original: Function,
    src: object,
    map1: object,
    map2: object,
    interpolation: object,
    dst: object = None,
    borderMode: object = BORDER_CONSTANT,
    borderValue: object = None,
) -> object:
    planes, filter, border = planes_of(src), integer(interpolation), border_number(borderMode)
    if planes is None or filter is None or border is None:
        return NotImplemented
    fill, maps = levels(borderValue, planes.order), _maps_of(map1, map2)
    if fill is None or maps is None:
        return NotImplemented
    moved = warps.remap(planes.recording, original, maps, map2 is None, filter, border, fill)
    return array_of(moved, planes.order, dst)


@records("cv2", "GaussianBlur")
def _gaussian_blur(
    original: Function,
    src: object,
    ksize: object,
    sigmaX: object,
    dst: object = None,
    sigmaY: object = 0,
    borderType: object = BORDER_DEFAULT,
) -> object:
    planes, size = planes_of(src), (0, 0) if ksize is None else pair(ksize)
    across, down, border = real(sigmaX), real(sigmaY), border_number(borderType)
    if size is None or across is None or down is None or border is None:
        return NotImplemented
    if planes is None:
        picture = _floats_in(src) if border == BORDER_DEFAULT else None
        made = picture and float_images.gaussian_blur(picture, original, size, across, down)
        return _delivered(made, dst)
    blurred = filters.gaussian_blur(planes.recording, original, size, (across, down), border)
    return array_of(blurred, planes.order, dst)


def _box_blur(
    original: Function,
    depth: tuple[int, ...],
    src: object,
    ksize: object,
    dst: object,
    anchor: object,
    border_type: object,
) -> object:
    planes, size, centre = planes_of(src), pair(ksize), pair(anchor)
    border = border_number(border_type)
    if planes is None or size is None or centre is None or border is None:
        return NotImplemented
    blurred = filters.box_blur(planes.recording, original, depth, size, centre, border)
    return array_of(blurred, planes.order, dst)


@records("cv2", "blur")
def _blur(
    original: Function,
    src: object,
    ksize: object,
    dst: object = None,
    anchor: object = _CENTRE,
    borderType: object = BORDER_DEFAULT,
) -> object:
    return _box_blur(original, (), src, ksize, dst, anchor, borderType)


@records("cv2", "boxFilter")
def _box_filter(
    original: Function,
    src: object,
    ddepth: object,
    ksize: object,
    dst: object = None,
    anchor: object = _CENTRE,
    normalize: object = True,
    borderType: object = BORDER_DEFAULT,
) -> object:
    if integer(ddepth) not in _BYTE_DEPTHS or normalize is not True:
        return NotImplemented
    return _box_blur(original, (-1,), src, ksize, dst, anchor, borderType)


@records("cv2", "medianBlur")
def _median_blur(original: Function, src: object, ksize: object, dst: object = None) -> object:
    planes, size = planes_of(src), integer(ksize)
    if planes is None or size is None:
        return NotImplemented
    return array_of(filters.median_blur(planes.recording, original, size), planes.order, dst)


def _kernel_of(kernel: object, is_line: bool) -> filters.Floats | None:
    if type(kernel) is np.ndarray and kernel.dtype in (np.int32, np.int64) and not is_line:
        kernel = kernel.astype(np.float64)
    weights = floats(kernel, _LARGEST_WEIGHT)
    if weights is None or weights.ndim > 2:
        return None
    fits = weights.size in weights.shape if is_line else weights.ndim == 2
    return weights if fits else None


def _convolve(
    original: Function,
    src: object,
    depth: object,
    given: tuple[object, ...],
    dst: object,
    anchor: object,
    delta: object,
    border_type: object,
) -> object:
    kernels = [own for each in given if (own := _kernel_of(each, len(given) == 2)) is not None]
    if len(kernels) < len(given) or kernels[0].dtype != kernels[-1].dtype:
        return NotImplemented
    centre, offset, border = pair(anchor), real(delta), border_number(border_type)
    if integer(depth) not in _BYTE_DEPTHS or centre is None or offset is None or border is None:
        return NotImplemented
    image = recording_of(src)  # A replay's rounding depends on a value's place in its row.
    filtered = image and filters.convolve(image, original, kernels, centre, offset, border)
    return array_of(filtered, None, dst)


@records("cv2", "filter2D")
def _filter_2d(
    original: Function,
    src: object,
    ddepth: object,
    kernel: object,
    dst: object = None,
    anchor: object = _CENTRE,
    delta: object = 0,
    borderType: object = BORDER_DEFAULT,
) -> object:
    return _convolve(original, src, ddepth, (kernel,), dst, anchor, delta, borderType)


@records("cv2", "sepFilter2D")
def _separable_filter_2d(
    original: Function,
    src: object,
    ddepth: object,
    kernelX: object,
    kernelY: object,
    dst: object = None,
    anchor: object = _CENTRE,
    delta: object = 0,
    borderType: object = BORDER_DEFAULT,
) -> object:
    return _convolve(original, src, ddepth, (kernelX, kernelY), dst, anchor, delta, borderType)
