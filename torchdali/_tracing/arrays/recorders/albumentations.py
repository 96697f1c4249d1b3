"""albumentations' helpers that give memory to compiled code, or are worth a short cut."""

import functools
import sys
import types
from collections.abc import Callable

import numpy as np

from torchdali._tracing.arrays.computing.pointwise import pointwise, run_on_ramps
from torchdali._tracing.arrays.computing.tables import ArrayTable, rows_of
from torchdali._tracing.arrays.images import array_of_picture, known_picture
from torchdali._tracing.arrays.recorders.arithmetic import store
from torchdali._tracing.arrays.stand_in import DeferredArray, call_for_real, is_deferred
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.tracer import state

_Function = Callable[..., object]
_ALBUCORE = "albucore.functions"


@functools.cache
def _is_plain_look_up(original: _Function, shape: tuple[int, ...]) -> bool:
    """For tables of this shape."""
    ramp = np.arange(768).astype(np.uint8).reshape(16, 16, 3)
    table = (np.arange(256) * 77 + 5).astype(np.uint8)
    result = run_on_ramps(lambda values: original(values, table.reshape(shape)), [ramp.copy()])
    return result is not None and np.array_equal(result, table[ramp])


def _looked_up(original: _Function, image: DeferredArray, table: object) -> DeferredArray | None:
    if type(table) is not np.ndarray or (table.size, table.dtype) != (256, np.uint8):
        return None
    if image.dtype != np.uint8 or not table.flags.c_contiguous:
        return None
    if not _is_plain_look_up(original, table.shape):
        return None
    picture = known_picture(image)
    if picture is None or picture.patches or picture.table.holds_floats:
        return pointwise(table.take, [image])
    recording, before, _, is_interleaved = picture
    after = ArrayTable(table.take(rows_of(before).view(np.uint8)))
    return array_of_picture(Picture(recording, after, (), is_interleaved))


@intercepts(_ALBUCORE, "sz_lut", Purpose.WATCHING)
def _look_up(original: _Function, img: object, lut: object, inplace: bool = True) -> object:
    if type(img) is DeferredArray and state.tracer is not None:
        new = _looked_up(original, img, lut)
        if type(result := store(new, img) if inplace else new) is DeferredArray:
            return result
    return call_for_real(original, (img, lut, inplace), {}, "albucore.sz_lut")


@intercepts(_ALBUCORE, "normalize_lut", Purpose.WATCHING)
def _normalize(original: _Function, img: object, mean: object, denominator: object) -> object:
    """It would work without this hook, a plane at a time."""
    if state.tracer is not None and type(img) is DeferredArray and img.shape[2:] == (3,):
        first, second = np.asarray(mean), np.asarray(denominator)
        if first.size <= 3 and second.size <= 3 and first.dtype.kind == second.dtype.kind == "f":
            kinds = (
                isinstance(mean, float),
                isinstance(denominator, float),
                first.dtype,
                second.dtype,
            )
            key = original, kinds, first.tobytes(), second.tobytes()
            result = pointwise(lambda ramp: original(ramp, mean, denominator), [img], key)
            if result is not None:
                return result
    return original(img, mean, denominator)


@intercepts("albumentations.core.utils", "ensure_contiguous_output")
def _contiguous(original: _Function, arg: object) -> object:
    """A short cut, since albumentations calls this before and after each step."""
    return arg if type(arg) is DeferredArray and arg._ghost.flags.c_contiguous else original(arg)


class _WithoutConversions:
    """OpenCV, but for `cvtColor`, which changes nothing."""

    def __getattr__(self, name: str) -> object:
        return getattr(sys.modules["cv2"], name)

    def cvtColor(self, image: Array, code: int) -> Array:
        return image


@functools.cache
def _shift_within_hsv(original: types.FunctionType) -> _Function | None:
    """The library's own code for what lies between its two conversions, if that is a table."""
    cv2 = sys.modules["cv2"]
    shift = types.FunctionType(
        original.__code__, original.__globals__ | {"cv2": _WithoutConversions()}
    )
    image = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    image[0] = 99  # Greys are treated apart.
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, 2)
    for shifts in (7.5, 21.5, -13.5), (-11.5, -25.5, 9.5):
        if (table := run_on_ramps(lambda values: shift(values, *shifts), [ramp.copy()])) is None:  # noqa: B023
            return None
        shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.reshape(1, 256, 3))
        if not np.array_equal(cv2.cvtColor(shifted, cv2.COLOR_HSV2RGB), original(image, *shifts)):
            return None
    return shift


@intercepts("albumentations.augmentations.pixel.functional", "shift_hsv")
def _shift_hsv(
    original: types.FunctionType, img: object, *args: object, **kwargs: object
) -> object:
    """It would work without this hook, a plane at a time."""
    is_colour = type(img) is DeferredArray and img.shape[2:] == (3,) and img.dtype == np.uint8
    is_usual = is_colour and is_deferred(img) and any((*args, *kwargs.values()))
    if is_usual and state.tracer is not None and (shift := _shift_within_hsv(original)):
        cv2 = sys.modules["cv2"]
        hsv = cv2.cvtColor(img, cv2.COLOR_RGB2HSV)
        if (shifted := pointwise(lambda ramp: shift(ramp, *args, **kwargs), [hsv])) is not None:
            return cv2.cvtColor(shifted, cv2.COLOR_HSV2RGB)
    return original(img, *args, **kwargs)


@intercepts(_ALBUCORE, "add_weighted_simsimd", Purpose.WATCHING)
def _add_weighted(original: _Function, *args: object, **kwargs: object) -> object:
    return call_for_real(original, args, kwargs, "albucore.add_weighted")
