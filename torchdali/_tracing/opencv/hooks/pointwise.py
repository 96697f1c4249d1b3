"""The hooks on OpenCV's functions that make each pixel from the pixels at the same place."""

from collections.abc import Callable, Hashable
from typing import cast

import numpy as np

from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.interception import records
from torchdali._tracing.arrays.pixels import array_of, deliver, planes_of, pointwise, recording_of
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.opencv import calculating, colours
from torchdali._tracing.opencv.arguments import integer, real
from torchdali._tracing.opencv.hooks.layouts import copy_slice_to, copy_to, is_image
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.pictures import shuffled
from torchdali._tracing.proxies.memory.windows import dense
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.tracer import state

# The recordings of two images, and the order that their channels have in common.
_Both = tuple[Recording, Recording, tuple[int, ...]]

_BGR2RGB, _GRAY2RGB = 4, 8
_RGB, _BGR = (0, 1, 2), (2, 1, 0)
_FROM_RGB = colours.RGB2GRAY, colours.RGB2HSV, colours.RGB2YCRCB, colours.RGB2YUV
_TO_RGB = colours.HSV2RGB, colours.YCRCB2RGB, colours.YUV2RGB
# By code: the conversion that is recorded, and the orders of the channels before and after it. The
# code for BGR is one below that for RGB.
_CONVERSIONS = {
    **{code: (code, _RGB, _RGB) for code in (*_FROM_RGB, *_TO_RGB)},
    **{code - 1: (code, _BGR, _RGB) for code in _FROM_RGB},
    **{code - 1: (code, _RGB, _BGR) for code in _TO_RGB},
}
_COLOUR_TABLES = (1, 256, 3), (256, 1, 3)
_PLAIN_TABLES = (256,), (1, 256), (256, 1)
_PLAIN_THRESHOLDS = range(5)  # The others measure the image.
_SCALAR_LENGTH = 4  # OpenCV may take an array for a scalar if no side is longer.


@records("cv2", "cvtColor")
def _convert_colour(
    original: Function, src: object, code: object, dst: object = None, dstCn: object = 0
) -> object:
    number = integer(code)
    if not is_image(src) or number is None or integer(dstCn) != 0 or src.dtype == np.float64:
        return NotImplemented
    if src.shape[2:] != (3,):
        if number != _GRAY2RGB:
            return NotImplemented
        return copy_to(np.stack([src if src.ndim == 2 else src[..., 0]] * 3, -1), dst)  # type: ignore[arg-type]
    if number == _BGR2RGB:
        return copy_slice_to(src, np.s_[..., ::-1], dst)
    if src.dtype == np.float32 and number in (colours.RGB2GRAY, colours.RGB2GRAY - 1):
        grey = calculating.grey(src, number)
        return NotImplemented if grey is None else deliver(grey, dst)
    if number not in _CONVERSIONS or (image := recording_of(src)) is None:
        return NotImplemented
    recorded, before, after = _CONVERSIONS[number]
    image = shuffled(image, before)
    return array_of(image and colours.convert(image, original, recorded), after, dst)


@records("cv2", "equalizeHist")
def _equalize(original: Function, src: object, dst: object = None) -> object:
    image = recording_of(src)
    return array_of(image and colours.equalize(image, original), None, dst)


@intercepts(
    "albumentations.augmentations.pixel.functional", "adjust_contrast_torchvision", Purpose.WATCHING
)
def _adjust_contrast(original: Callable[..., object], img: object, factor: object) -> object:
    """ColorJitter's contrast would ask for the mean of the pixels."""
    if state.tracer is not None and is_image(img) and type(factor) is float and factor != 1:
        image = recording_of(img) if img.shape[2:] != (1,) else None
        result = array_of(image and colours.contrast(image, cast(Function, original), factor))
        if result is not NotImplemented:
            return result
    return original(img, factor)


def _by_table(
    function: Callable[[Array], object], src: object, key: Hashable, dst: object
) -> object:
    def call(values: Array) -> object:
        height, width = values.shape[:2]
        if min(height, width) > _SCALAR_LENGTH:
            return function(values)
        repeats = (_SCALAR_LENGTH + 1, _SCALAR_LENGTH + 1, 1)[: values.ndim]
        return np.asarray(function(np.tile(values, repeats)))[:height, :width]

    if not is_image(src) or min(src.shape[:2]) <= _SCALAR_LENGTH:
        return NotImplemented
    return pointwise(call, src, key, dst)


def _key_of(constant: object) -> Hashable:
    """None for anything but a number, a few numbers, or None itself."""
    if constant is None or isinstance(constant, (int, float, np.number)):
        return type(constant).__name__, repr(constant)
    if type(constant) is np.ndarray and constant.size <= _SCALAR_LENGTH:
        return constant.dtype, constant.shape, constant.tobytes()
    if type(constant) is tuple and len(constant) <= _SCALAR_LENGTH:
        keys = tuple(map(_key_of, constant))
        return None if None in keys else keys
    return None


def _with_constants(
    original: Function, operands: tuple[object, ...], dst: object, **options: object
) -> object:
    """One of the first two operands is the image. OpenCV checks the rest as it makes the table."""
    place = int(type(operands[0]) is not DeferredArray)
    before, after = operands[:place], operands[place + 1 :]
    keys = tuple(map(_key_of, (*before, *after, *options.values())))
    if None in keys or place == len(operands):
        return NotImplemented
    key = original, place, keys
    return _by_table(lambda v: original(*before, v, *after, **options), operands[place], key, dst)


@records("cv2", "LUT")
def _look_up(original: Function, src: object, lut: object, dst: object = None) -> object:
    if type(lut) is not np.ndarray or lut.size > 3 * 256:
        return NotImplemented
    # Such a table is random, and the way back from HSV would make a step of it anyway.
    if lut.shape in _COLOUR_TABLES and lut.dtype == np.uint8:
        image = recording_of(src)
        if image is not None and colours.is_hsv(image):
            return array_of(colours.look_up(image, original, lut.copy()), None, dst)
    key = original, lut.dtype, lut.shape, lut.tobytes()
    result = _by_table(lambda values: original(values, lut), src, key, dst)
    if result is not NotImplemented or not is_image(src) or src.shape[2:] == (1,):
        return result
    is_by_channel = lut.shape in _COLOUR_TABLES and src.shape[2:] == (3,)
    if not (is_by_channel or lut.shape in _PLAIN_TABLES) or lut.dtype not in (np.uint8, np.float32):
        return NotImplemented
    table = lut.reshape(256, 3) if is_by_channel else lut.ravel()
    made = on_device.look_up(src, table, dense(src.shape))
    return NotImplemented if made is None else deliver(made, dst)


def _both_in_order(first: object, second: object) -> _Both | None:
    one, other = recording_of(first), recording_of(second)
    return None if one is None or other is None else (one, other, _RGB)


def _both(first: object, second: object) -> _Both | None:
    one, other = planes_of(first), planes_of(second)
    if one is None or other is None:
        return None
    if one.order == other.order:
        return one.recording, other.recording, tuple(one.order)
    return _both_in_order(first, second)


def _have_one_shape(first: object, second: object) -> bool:
    if not is_image(first) or type(second) not in (DeferredArray, np.ndarray):
        return False
    assert isinstance(second, np.ndarray)
    return first.shape == second.shape and min(first.shape[:2]) > _SCALAR_LENGTH


def _of_floats(
    original: Function, ufunc: np.ufunc, first: object, second: object, dtype: object
) -> DeferredArray | None:
    if not _have_one_shape(first, second):
        return None
    assert type(first) is DeferredArray and isinstance(second, np.ndarray)
    return calculating.combined(original, ufunc, first, second, integer(dtype))


def _with_real_bytes(ufunc: np.ufunc, first: object, second: object) -> DeferredArray | None:
    """For noise, say. The sum saturates."""
    assert type(first) is DeferredArray
    if type(second) is not np.ndarray or not first.dtype == second.dtype == np.uint8:
        return None
    total = on_device.clip(on_device.apply(ufunc, (first, second.astype(np.int16))), 0, 255)
    return None if total is None else on_device.cast(total, first.dtype, "C", "unsafe")


def _records_sum(name: str, sign: int) -> None:
    @records("cv2", name)
    def add(
        original: Function,
        src1: object,
        src2: object,
        dst: object = None,
        mask: object = None,
        dtype: object = -1,
    ) -> object:
        if mask is not None:
            return NotImplemented
        ufunc = np.add if sign > 0 else np.subtract
        total = _of_floats(original, ufunc, src1, src2, dtype)
        if total is None and _have_one_shape(src1, src2) and integer(dtype) == -1:
            total = _with_real_bytes(ufunc, src1, src2)
        if total is not None:
            return copy_to(total, dst)
        if not (is_image(src1) and is_image(src2)):
            return _with_constants(original, (src1, src2), dst, dtype=dtype)
        if min(src1.shape[:2]) <= _SCALAR_LENGTH or integer(dtype) != -1:
            return NotImplemented
        if (both := _both(src1, src2)) is None:
            return NotImplemented
        return array_of(colours.add(both[0], both[1], original, sign), both[2], dst)


_records_sum("add", 1)
_records_sum("subtract", -1)


@records("cv2", "multiply")
@records("cv2", "divide")
def _scale(
    original: Function,
    src1: object,
    src2: object,
    dst: object = None,
    scale: object = 1,
    dtype: object = -1,
) -> object:
    is_product = original.__name__ == "multiply" and real(scale) == 1
    if is_product and (product := _of_floats(original, np.multiply, src1, src2, dtype)) is not None:
        return copy_to(product, dst)
    return _with_constants(original, (src1, src2), dst, scale=scale, dtype=dtype)


@records("cv2", "absdiff")
@records("cv2", "min")
@records("cv2", "max")
def _compare(original: Function, src1: object, src2: object, dst: object = None) -> object:
    return _with_constants(original, (src1, src2), dst)


@records("cv2", "bitwise_not")
def _invert(original: Function, src: object, dst: object = None) -> object:
    return _with_constants(original, (src,), dst)


@records("cv2", "convertScaleAbs")
def _convert_scale_abs(
    original: Function, src: object, dst: object = None, alpha: object = 1, beta: object = 0
) -> object:
    return _with_constants(original, (src,), dst, alpha=alpha, beta=beta)


@records("cv2", "threshold")
def _threshold(
    original: Callable[..., tuple[float, Array]],
    src: object,
    thresh: object,
    maxval: object,
    type: object,
    dst: object = None,
) -> object:
    limits, kind = (real(thresh), real(maxval)), integer(type)
    if not is_image(src) or None in limits or kind not in _PLAIN_THRESHOLDS:
        return NotImplemented
    result = _by_table(lambda v: original(v, *limits, kind)[1], src, (original, limits, kind), dst)
    if result is NotImplemented:
        return result
    return original(np.zeros(1, src.dtype), *limits, kind)[0], result


@records("cv2", "addWeighted")
def _add_weighted(
    original: Function,
    src1: object,
    alpha: object,
    src2: object,
    beta: object,
    gamma: object,
    dst: object = None,
    dtype: object = -1,
) -> object:
    first, second, offset = real(alpha), real(beta), real(gamma)
    if first is None or second is None or offset is None or integer(dtype) != -1:
        return NotImplemented
    if not is_image(src1) or min(src1.shape[:2]) <= _SCALAR_LENGTH:
        return NotImplemented
    # With an offset, a replay's rounding depends on a value's place.
    both = (_both_in_order if offset else _both)(src1, src2)
    if both is None:
        return NotImplemented
    weighted = colours.add_weighted(both[0], both[1], original, (first, second, offset))
    return array_of(weighted, both[2], dst)
