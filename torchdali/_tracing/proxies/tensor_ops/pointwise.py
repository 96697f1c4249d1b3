"""Calls that treat all pixels alike, and each channel by itself. They change a picture's table."""

import operator
from collections.abc import Hashable
from typing import TypeGuard

import numpy as np
import torch

from torchdali._compat import torch_names
from torchdali._compat.vision_names import returns_tv_tensors
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.tables import Table, VariesByPixel, key_of
from torchdali._tracing.proxies.memory.values import (
    Computed,
    Part,
    Picture,
    Value,
    image_window,
)
from torchdali._tracing.proxies.memory.windows import Window
from torchdali._tracing.proxies.memory.writing import copy_of, write
from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    functions_named,
    register,
)
from torchdali._tracing.proxies.tensor_ops.changing import (
    call_method,
    cast,
    changed_by,
    is_exact,
    packed,
)
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse
from torchdali._tracing.proxies.tensors import DeferredTvImage, stand_in, view_of

# Without a change of dtype, these leave the values as they are.
_CASTS = functions_named(
    *("to", "type", "float", "double", "half", "bfloat16", "byte", "char", "short", "int", "long"),
    *("bool", "clone", "contiguous", "detach", "cpu", "requires_grad_"),
)
# Rounding in these is the same wherever in a tensor an element lies, which it is not in `exp`.
_ARITHMETIC = functions_named(
    *(
        form.format(name)
        for name in (
            *("add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv", "neg"),
            *("true_divide", "floordiv", "clamp", "clip", "clamp_min", "clamp_max", "round"),
            *("floor", "ceil", "trunc", "abs", "square", "remainder", "mod", "nan_to_num"),
            *("invert", "bitwise_not", "and", "or"),
            *("xor", "bitwise_and", "lshift", "rshift", "gt", "ge", "lt", "le", "eq", "ne"),
            *("isnan", "isinf", "isfinite", "sign", "relu", "logical_not", "floor_divide"),
        )
        for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")
    )
)
# For what is no longer an image, the device makes these. Sums and products are in arithmetic.py.
_ON_DEVICE = {
    function: name
    for name in (
        *("neg", "abs", "round", "floor", "ceil", "trunc", "clamp", "clip", "gt", "ge", "lt", "le"),
        *("eq", "ne", "clamp_min", "clamp_max", "isnan", "isinf", "isfinite", "sign", "relu"),
        *("logical_not", "bitwise_not"),
    )
    for function in functions_named(name, f"{name}_", f"__{name}__")
} | {torch.Tensor.__invert__: "bitwise_not"}
_ROUNDING = "round", "floor", "ceil", "trunc", "sign"
_MOST_SHORTCUTS = 256

# What a call makes of an ordinary picture: its table, whether it is interleaved, and its class.
_shortcuts: dict[Hashable, tuple[Table, bool, bool]] = {}


def pointwise(function: Function, args: Args, kwargs: Kwargs) -> object:
    """Records such a call, whose first argument is the tensor, or returns NotImplemented."""
    view = view_of(args[0]) if args else None
    if view is None or "alpha" in kwargs:
        return NotImplemented
    (cell, window), tensor, rest = view, args[0], args[1:]
    value, on_tv_image = cell.value, type(tensor) is DeferredTvImage
    assert not isinstance(value, torch.Tensor)
    try:
        key = function, *kwargs, *map(key_of, rest), *map(key_of, kwargs.values())
    except VariesByPixel:
        return NotImplemented

    class_key = key, on_tv_image and returns_tv_tensors()
    shortcut_key = None
    if type(value) is Picture and _is_ordinary(value, window):
        layout = value.is_interleaved, on_tv_image
        shortcut_key = value.table, layout, class_key, torch.get_default_dtype()
        if (shortcut := _shortcuts.get(shortcut_key)) is not None:
            table, is_interleaved, is_tv_image = shortcut
            picture = Picture(value.recording, table, (), is_interleaved)
            return stand_in(Cell(picture), is_tv_image, image_window(window.shape, is_interleaved))

    def run(given: torch.Tensor) -> torch.Tensor:
        return function(given, *rest, **kwargs)  # type: ignore[return-value]

    outcome = rehearse(class_key, run, [(window, value.dtype)], on_tv_image)
    if outcome is None:
        return NotImplemented
    if outcome.is_alias and not outcome.is_written:
        return tensor if outcome.is_input else stand_in(cell, outcome.is_tv_image, window)
    target = packed(window) if outcome.is_alias else outcome.window(window.shape, window)
    if target is None:
        return NotImplemented
    part = Part(value, window)
    result: Value | None
    if outcome.dtype == value.dtype and function in _CASTS:
        result = copy_of(part, target)
    else:
        is_uniform = (function in _CASTS or function in _ARITHMETIC) and not any(
            _has_several_values(each) for each in (*rest, *kwargs.values())
        )
        result = changed_by(part, target, run, (key, torch.get_default_dtype()), is_uniform)
        is_smooth = outcome.dtype.is_floating_point and _ON_DEVICE.get(function) not in _ROUNDING
        if result is None and not (is_smooth or is_exact(value)):
            return NotImplemented  # A last bit could become a whole level.
        if result is None and function in _CASTS:
            result = Computed(target, outcome.dtype, cast, (part, outcome.dtype), {})
        elif (
            result is None and function in _ON_DEVICE and _is_alike_on_devices(value, rest, kwargs)
        ):
            arguments = part, _ON_DEVICE[function], *rest
            result = Computed(target, outcome.dtype, call_method, arguments, kwargs)
    if result is None or result.dtype != outcome.dtype:  # A tensor without axes is promoted more.
        return NotImplemented
    if not outcome.is_alias:
        if shortcut_key and _differs_only_by_table(result, value) and target == result.window:
            if len(_shortcuts) > _MOST_SHORTCUTS:  # The arguments may be random.
                _shortcuts.clear()
            _shortcuts[shortcut_key] = result.table, result.is_interleaved, outcome.is_tv_image
        return stand_in(Cell(result), outcome.is_tv_image, target)
    if not write(cell, window, Part(result, target)):
        return NotImplemented
    return tensor if outcome.is_input else stand_in(cell, outcome.is_tv_image, window)


def _is_ordinary(picture: Picture, window: Window) -> bool:
    """It is shown whole, and no size is so small that torch would choose strides by it."""
    is_plain = type(picture.table) is Table and not picture.patches
    return is_plain and window == picture.window and min(window.shape[1:]) > 3


def _differs_only_by_table(after: Value, before: Value) -> TypeGuard[Picture]:
    return (
        type(before) is Picture and type(after) is Picture and after.recording is before.recording
    )


def _has_several_values(argument: object) -> bool:
    if isinstance(argument, (torch.Tensor, np.ndarray)):
        return argument.ndim > 0
    return isinstance(argument, (list, tuple))


def _is_alike_on_devices(value: Value, args: Args, kwargs: Kwargs) -> bool:
    are_numbers = all(
        each is None or type(each) in (int, float) for each in (*args, *kwargs.values())
    )
    is_narrow = value.dtype.is_floating_point and value.dtype.itemsize < 4
    return are_numbers and not is_narrow and "decimals" not in kwargs


def _square(function: Function, args: Args, kwargs: Kwargs) -> object:
    """torch makes this power by one product."""
    is_square = len(args) == 2 and type(args[1]) in (int, float) and args[1] == 2
    return pointwise(function, args, kwargs) if is_square else NotImplemented


def _copy_for_native_code(function: Function, args: Args, kwargs: Kwargs) -> object:
    """What `torch.tensor` and `torch.as_tensor` come to."""
    options = {name: kwargs[name] for name in ("dtype", "memory_format") if kwargs.get(name)}
    is_on_host = kwargs.get("device") in (None, torch.device("cpu")) and not kwargs.get(
        "pin_memory"
    )
    if not is_on_host or kwargs.get("layout") not in (None, torch.strided):
        return NotImplemented
    plain = _alias_for_native_code(function, args, {})
    return pointwise(torch.Tensor.to, (plain,), {**options, "copy": True})


def _alias_for_native_code(function: Function, args: Args, kwargs: Kwargs) -> object:
    view = view_of(args[0])
    return NotImplemented if view is None else stand_in(view[0], False, view[1])


register(pointwise, _CASTS | _ARITHMETIC, is_first=True)  # A table costs no launch.
register(pointwise, [operator.add, operator.sub, operator.mul, operator.truediv])
register(_square, functions_named("pow", "pow_", "__pow__", "__ipow__"))
register(_copy_for_native_code, [torch_names.copy_operator])
register(_alias_for_native_code, [torch.ops.aten.detach.default, torch.ops.aten.alias.default])
