"""albucore's helpers, which give an image's memory to compiled code or split it into planes."""

from collections.abc import Callable

import numpy as np

from torchdali._tracing.arrays.pointwise import pointwise
from torchdali._tracing.arrays.recorders.arithmetic import compute, store
from torchdali._tracing.arrays.stand_in import DeferredArray, call_for_real
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.tracer import state

_Function = Callable[..., object]
_ALBUCORE = "albucore.functions"


@intercepts(_ALBUCORE, "sz_lut", Purpose.WATCHING)
def _look_up(original: _Function, img: object, lut: object, inplace: bool = True) -> object:
    is_traced = type(lut) is np.ndarray and state.tracer is not None
    if type(img) is DeferredArray and is_traced and img.dtype == np.uint8:
        table = pointwise(lambda ramp: original(ramp, lut, True), [img])
        if type(result := store(table, img) if inplace else table) is DeferredArray:
            return result
    return call_for_real(original, (img, lut, inplace), {}, "albucore.sz_lut")


@intercepts(_ALBUCORE, "normalize_lut", Purpose.WATCHING)
def _normalize(original: _Function, img: object, mean: object, denominator: object) -> object:
    """It would work without this hook, a plane at a time."""
    if state.tracer is not None and type(img) is DeferredArray and img.shape[2:] == (3,):
        result = compute(original, (img, mean, denominator), {})
        if result is not NotImplemented:
            return result
    return original(img, mean, denominator)


@intercepts(_ALBUCORE, "add_weighted_simsimd", Purpose.WATCHING)
def _add_weighted(original: _Function, *args: object, **kwargs: object) -> object:
    return call_for_real(original, args, kwargs, "albucore.add_weighted")
