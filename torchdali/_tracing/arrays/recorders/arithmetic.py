"""numpy's arithmetic with constants, and between tables of one image."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.computing.mixing import mixed
from torchdali._tracing.arrays.computing.numbers import unwrapped
from torchdali._tracing.arrays.computing.pointwise import pointwise
from torchdali._tracing.arrays.computing.uniform import uniformly
from torchdali._tracing.arrays.images import known_picture, overwrite, repaint
from torchdali._tracing.arrays.recorders.layouts import copied
from torchdali._tracing.arrays.stand_in import DeferredArray, handles, part_of
from torchdali._tracing.proxies.media import Array

_Function = Callable[..., object]

_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHERS = "neg pos abs invert lt le gt ge eq ne"
# These round correctly. For the others numpy may choose its routine by the layout.
_EXACT = frozenset(
    """add subtract multiply divide floor_divide remainder negative positive absolute fabs sign
    square sqrt reciprocal rint floor ceil trunc minimum maximum fmin fmax clip less less_equal
    greater greater_equal equal not_equal logical_and logical_or logical_xor logical_not invert
    bitwise_and bitwise_or bitwise_xor left_shift right_shift""".split()  # noqa: SIM905
)
_UFUNCS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "neg": np.negative, "abs": np.absolute},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "invert": np.invert},
}
_PLAIN = int, bool, str, type(None), type


class _Varies(Exception):
    """An argument is neither one value nor one for each channel."""


def _methods(names: str, *forms: str) -> list[object]:
    return [getattr(np.ndarray, form.format(name)) for name in names.split() for form in forms]


def _constant(argument: object) -> tuple[object, Hashable]:
    """The argument for the ramp, and its key. A ramp has three values only along its channels."""
    kind: object = type(argument)
    if kind in _PLAIN or isinstance(argument, np.dtype):
        return argument, (kind, argument)
    if kind is float or isinstance(argument, np.generic):
        return argument, (kind, repr(argument))  # The two zeros are equal, but multiply unlike.
    if type(argument) is np.ndarray:
        if 0 in argument.strides:
            argument = argument[tuple(slice(None if step else 1) for step in argument.strides)]
        if argument.size in (1, 3) and not argument.dtype.hasobject:
            return argument, (argument.dtype, argument.shape, argument.tobytes())
    elif (type(argument) is list or type(argument) is tuple) and len(argument) in (1, 3):
        keys = [_constant(each)[1] for each in argument]
        if np.size(argument) <= 3:
            return argument, (kind, *keys)
    raise _Varies


def _fits(argument: object, shape: tuple[int, ...]) -> bool:
    """A real array that repeats its values is cut down, which must not hide a wrong shape."""
    if type(argument) is not np.ndarray:
        return True
    sizes = zip(argument.shape[::-1], shape[::-1], strict=False)
    return all(own in (1, size) for own, size in sizes)


def compute(function: _Function, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Records a function that works element by element, or returns NotImplemented."""
    given = [*args, *kwargs.values()]
    places = [place for place, each in enumerate(given) if type(each) is DeferredArray]
    arrays = [each for each in given if type(each) is DeferredArray]
    if not arrays:
        return NotImplemented
    keys: list[Hashable] = [function, *kwargs]
    try:
        for place, each in enumerate(given):
            if not _fits(each, arrays[0].shape):
                return NotImplemented
            given[place], key = (None, ...) if place in places else _constant(each)
            keys.append(key)
    except (_Varies, ValueError):
        return NotImplemented

    is_uniform = not any(type(each) in (list, tuple) or getattr(each, "ndim", 0) for each in given)

    def call(*ramps: Array) -> object:
        for place, ramp in zip(places, ramps, strict=True):
            given[place] = ramp
        return function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))

    result = pointwise(call, arrays, tuple(keys))
    if result is None and is_uniform:
        result = mixed(call, arrays)
        if result is None and len(arrays) == 1:
            result = uniformly(call, arrays[0], tuple(keys))
    return NotImplemented if result is None else result


def store(result: object, target: object) -> object:
    """Writes a new stand-in into one of the same shape and dtype, and gives that."""
    if type(result) is not DeferredArray or type(target) is not DeferredArray:
        return NotImplemented
    fits = result.shape == target.shape and result.dtype == target.dtype
    if not fits:
        return NotImplemented
    before, after = known_picture(target), known_picture(result)
    is_done = before is not None and after is not None and repaint(target, before, after)
    return target if is_done or overwrite(target, part_of(result)) else NotImplemented


def _has_layout_of_ramp(args: Sequence[object]) -> bool:
    arrays = (each._ghost for each in args if type(each) is DeferredArray)
    return all(ghost.flags.c_contiguous or _is_dense(ghost) for ghost in arrays)


def _is_dense(ghost: Array) -> bool:
    return bool(ghost.transpose(np.argsort(ghost.strides)).flags.f_contiguous)


@handles(*_methods(_BINARY, "__{}__", "__r{}__"), *_methods(_OTHERS, "__{}__"))
def _operator(original: _Function, *args: object) -> object:
    if original.__name__.endswith("pow__") and not _has_layout_of_ramp(args):
        return NotImplemented
    if (result := compute(original, args, {})) is not NotImplemented:
        return result
    name, operands = original.__name__.strip("_"), list(map(unwrapped, args))
    if name in _UFUNCS:
        return _or_refusal(on_device.apply(_UFUNCS[name], operands))
    if name[0] not in "ri" or name[1:] not in _UFUNCS:
        return NotImplemented
    if name[0] == "r":
        return _or_refusal(on_device.apply(_UFUNCS[name[1:]], operands[::-1]))
    return _cast_for(args[0], on_device.apply(_UFUNCS[name[1:]], operands))


def _or_refusal(result: DeferredArray | None) -> object:
    return NotImplemented if result is None else result


def _cast_for(out: object, result: DeferredArray | None) -> object:
    """A result as numpy would store it in `out`, if that is given."""
    if result is None or out is None:
        return _or_refusal(result)
    if type(out) is not DeferredArray or not np.can_cast(result.dtype, out.dtype, "same_kind"):
        return NotImplemented
    return astype(None, result, out.dtype, copy=False)


def _stored(result: DeferredArray | None, out: object) -> object:
    return _or_refusal(result) if out is None else store(_cast_for(out, result), out)


@handles(*_methods(_BINARY, "__i{}__"))
def _in_place(original: _Function, *args: object) -> object:
    return store(_operator(original, *args), args[0])


@handles(np.ufunc)
def _ufunc(
    ufunc: np.ufunc, *args: object, out: tuple[object, ...] = (None,), **kwargs: object
) -> object:
    # Another library's may run any code, which must not be run on a ramp.
    if vars(np).get(ufunc.__name__) is not ufunc:
        return NotImplemented
    if ufunc.nout != 1 or ufunc.signature is not None or "where" in kwargs:
        return NotImplemented
    if ufunc.__name__ not in _EXACT and not _has_layout_of_ramp((*args, *out)):
        return NotImplemented
    result = _into(ufunc, args, kwargs, out[0])
    if result is not NotImplemented or kwargs:
        return result
    return _stored(on_device.apply(ufunc, list(map(unwrapped, args))), out[0])


@handles(np.clip, np.round, np.around, np.ndarray.clip, np.ndarray.round)
def _clip_or_round(original: _Function, *args: object, **kwargs: object) -> object:
    if len(args) > (3 if original.__name__ == "clip" else 2) or "where" in kwargs:
        return NotImplemented
    out = kwargs.pop("out", None)
    result = _into(original, args, kwargs, out)
    if result is not NotImplemented or not args:
        return result
    if original.__name__ != "clip":
        is_plain = len(args) == 1 and not kwargs
        return _stored(on_device.apply(np.rint, args), out) if is_plain else NotImplemented
    limits = [*args[1:], *kwargs.values()]
    is_in_order = [name[-3:] for name in kwargs] == ["min", "max"][len(args) - 1 :]
    return _stored(on_device.clip(args[0], *limits), out) if is_in_order else NotImplemented


def _into(
    function: _Function, args: Sequence[object], kwargs: Mapping[str, object], out: object
) -> object:
    if out is None:
        return compute(function, args, kwargs)
    if type(out) is not DeferredArray:
        return NotImplemented
    place = next((place for place, each in enumerate(args) if type(each) is DeferredArray), None)
    if place is None:
        return NotImplemented
    return store(compute(_WithOut(function, place, out.dtype), args, kwargs), out)


@dataclass(frozen=True)
class _WithOut:
    """Calls a function with an output of this dtype, like the argument at that place."""

    function: _Function
    place: int
    dtype: np.dtype[np.generic]

    def __call__(self, *args: Array, **kwargs: object) -> object:
        return self.function(*args, **kwargs, out=np.empty_like(args[self.place], self.dtype))


@handles(np.where)
def _where(original: _Function, condition: object, x: object, y: object) -> object:
    result = compute(original, (condition, x, y), {})
    return _or_refusal(on_device.where(condition, x, y)) if result is NotImplemented else result


@handles(np.nan_to_num)
def _nan_to_num(original: _Function, x: object, **kwargs: object) -> object:
    return NotImplemented if "copy" in kwargs else compute(original, (x,), kwargs)


@handles(np.ndarray.astype, *([np.astype] if hasattr(np, "astype") else []))
def astype(
    original: object,
    array: DeferredArray,
    dtype: object,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool | None = True,
) -> object:
    try:
        wanted = np.dtype(dtype)  # type: ignore[call-overload]
    except TypeError:
        return NotImplemented
    if array.dtype == wanted:
        return copied(array, order, only_if_needed=not copy)
    result = compute(_cast, (array, wanted, order, casting), {})
    if result is not NotImplemented:
        return result
    return _or_refusal(on_device.cast(array, wanted, order, casting))


def _cast(values: Array, dtype: np.dtype[np.generic], order: str, casting: str) -> object:
    """What a float beyond an integer's range becomes may depend on its place in a vector."""
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        if not (limits.min - 1 < values.min().item() and values.max().item() < limits.max + 1):
            return None
    return values.astype(dtype, order, casting)  # type: ignore[call-overload]
