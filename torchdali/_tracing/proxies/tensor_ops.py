"""The torch operations that a deferred tensor takes without its values."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors

from torchdali._tracing.hooks import geometry
from torchdali._tracing.proxies import tape
from torchdali._tracing.proxies.tables import Operation, VariesByPixel, is_constant, key_of
from torchdali._tracing.proxies.tape import Tape, Taped, map_arguments
from torchdali._tracing.proxies.tensors import (
    Cell,
    DeferredTensor,
    DeferredTvImage,
    Handler,
    cell_of,
    handlers,
    stand_in,
)
from torchdali._tracing.proxies.values import Patch, Picture, Stack
from torchdali._tracing.tracer import state

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# Rounding in these is the same wherever in a tensor an element lies, which it is not in `exp`.
_POINTWISE = [
    *(
        form.format(name)
        for name in ("add", "sub", "mul", "div", "truediv", "neg", "clamp", "clip", "round")
        for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")
    ),
    *("to", "type", "float", "double", "half", "bfloat16", "byte", "long"),
    *("clone", "contiguous", "detach", "cpu", "requires_grad_"),
]
_FLIPS = {-1: Image.Transpose.FLIP_LEFT_RIGHT, -2: Image.Transpose.FLIP_TOP_BOTTOM}


def _ask_torchvision() -> bool:
    return type(tv_tensors.Image(torch.empty(1, 1, 1, device="cpu"))[0]) is tv_tensors.Image


# Whether `tv_tensors.set_return_type` has asked for TVTensors. The private way is quicker.
_returns_tv_tensors: Callable[[], bool] = getattr(
    getattr(tv_tensors, "_torch_function_helpers", None), "_must_return_subclass", _ask_torchvision
)


def _value_of(tensor: Any) -> Any:
    cell = cell_of(tensor)
    return None if cell is None else cell.value


def _keeps_tv_image(tensor: Any) -> bool:
    return isinstance(tensor, tv_tensors.Image) and _returns_tv_tensors()


def pointwise(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Changes the table."""
    value = _value_of(args[0]) if args else None
    if (type(value) is not Picture and type(value) is not Stack) or "alpha" in kwargs:
        return NotImplemented
    tensor, rest, dtype = args[0], args[1:], torch.get_default_dtype()
    on_tv_image, rank = (
        type(tensor) is DeferredTvImage,
        3 if type(value) is Picture else len(value.shape),
    )
    operation = Operation(function, rest, kwargs, on_tv_image, rank, dtype)
    try:
        values = map(key_of, (*rest, *kwargs.values()))
        returns_tv_image = on_tv_image and _returns_tv_tensors()
        key = function, on_tv_image, returns_tv_image, rank, dtype, *kwargs, *values
    except VariesByPixel:
        return NotImplemented
    changed: list[Any] = [value] if isinstance(value, Picture) else list(value.images)
    for place, image in enumerate(changed):
        if type(image) is Picture:
            if (outcome := image.table.after(operation, key)) is None:
                return NotImplemented
            # A single pixel has every layout, so a call that copies others may return it as it is.
            if outcome.changes_layout and image.recording.size == (1, 1):
                return NotImplemented
            changed[place] = image.after(operation, outcome.table)
    assert outcome is not None
    result: Picture | Stack = changed[0]
    if rank > 3:
        # Only now is it known that the call treats all images alike.
        images = [each if isinstance(each, Picture) else operation.apply(each) for each in changed]
        result = Stack(images, value.shape, outcome.table.dtype)
    if not outcome.in_place:
        return stand_in(Cell(result), outcome.is_tv_image)
    tensor._cell.value = result
    return tensor if outcome.is_input else stand_in(tensor._cell, outcome.is_tv_image)


def _flip(function: Any, args: Args, kwargs: Kwargs) -> Any:
    picture = _value_of(args[0]) if args else None
    axes = [*args[1:], *kwargs.values()]
    if len(axes) == 1 and isinstance(axes[0], (list, tuple)):
        axes = list(axes[0])
    if type(picture) is not Picture or picture.patches or axes not in ([-1], [-2], [1], [2]):
        return NotImplemented
    recording = geometry.transpose(picture.recording, _FLIPS[axes[0] % 3 - 3])
    if recording is None:
        return NotImplemented
    return stand_in(Cell(Picture(recording, picture.table)), _keeps_tv_image(args[0]))


def _erase(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """image[..., top:bottom, left:right] = values"""
    tensor, index, values = args
    picture = _value_of(tensor)
    if type(picture) is not Picture or type(index) is not tuple or len(index) != 3:
        return NotImplemented
    planes, rows, columns = index
    if not (planes is ... or (type(planes) is slice and planes == slice(None))):
        return NotImplemented
    if type(rows) is not slice or type(columns) is not slice:
        return NotImplemented
    channels, height, width = picture.shape
    down, across = range(*rows.indices(height)), range(*columns.indices(width))
    if down.step != 1 or across.step != 1:
        return NotImplemented
    if isinstance(values, DeferredTensor):  # RandomErasing's way to erase nothing.
        whole = (len(down), len(across)) == (height, width)
        source = _value_of(values)
        if not whole or type(source) is not Picture or source.recording is not picture.recording:
            return NotImplemented
        if source.dtype != picture.dtype or source.stride() != picture.stride():
            return NotImplemented
        tensor._cell.value = source
        return None
    if isinstance(values, torch.Tensor) and not is_constant(values):
        return NotImplemented
    uniform = all(size == 1 for size in getattr(values, "shape", ())[-2:])
    size = (1, 1) if uniform else (len(down), len(across))
    patch = torch.empty((channels, *size), dtype=picture.dtype, device="cpu")
    patch[...] = values
    if down and across:
        rect = across.start, down.start, len(across), len(down)
        tensor._cell.value = picture._replace(patches=(*picture.patches, Patch(rect, patch)))
    return None


def stack(tensors: Sequence[Any]) -> Any:
    values = [tensor if (cell := cell_of(tensor)) is None else cell.value for tensor in tensors]
    first = next((value for value in values if type(value) in (Picture, Stack)), None)
    if first is None:
        return NotImplemented
    shape, dtype = first.shape, first.dtype
    images: list[Picture | torch.Tensor] = []
    for value in values:
        if not isinstance(value, (Picture, Stack, torch.Tensor)):
            return NotImplemented
        if value.shape != shape or value.dtype != dtype:
            return NotImplemented
        if isinstance(value, Picture):
            images.append(value)
        elif isinstance(value, Stack):
            images += value.images
        elif is_constant(value):
            images += value.as_subclass(torch.Tensor).clone().reshape(-1, *shape[-3:])
        else:
            return NotImplemented
    as_tv_image = _returns_tv_tensors() and any(map(_keeps_tv_image, tensors))
    return stand_in(Cell(Stack(images, (len(values), *shape), dtype)), as_tv_image)


def _stack(function: Any, args: Args, kwargs: Kwargs) -> Any:
    first_axis = len(args) + len(kwargs) == 1 or [*args[1:], *kwargs.values()] == [0]
    return stack(args[0]) if args and first_axis else NotImplemented


def _on_tape(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Not for single images before collation: each entry is a launch on the training thread."""
    tracer = state.tracer
    if tracer is None or not args:
        return NotImplemented
    leaves: list[Any] = []
    map_arguments((args, kwargs), leaves.append)
    for leaf in leaves:
        value = _value_of(leaf)
        if type(value) is Picture and not tracer.collating:
            return NotImplemented
        if type(value) is Taped and (value.tape is not tracer.tape or leaf._cell.is_real()):
            return NotImplemented
        if _keeps_tv_image(leaf):
            return NotImplemented
        if value is None and isinstance(leaf, torch.Tensor) and not is_constant(leaf):
            return NotImplemented
    deferred = [leaf for leaf in leaves if type(_value_of(leaf)) in (Picture, Stack, Taped)]
    first_is_ours = any(args[0] is leaf for leaf in deferred)
    if not deferred or not tape.takes(function, args, kwargs, first_is_ours):
        return NotImplemented
    if tracer.tape is None or tracer.tape.real is not None:
        tracer.tape = Tape()
    current = tracer.tape

    def refer(item: Any) -> Any:
        if not isinstance(item, DeferredTensor):
            return item
        cell = item._cell
        if isinstance(cell.value, (Picture, Stack)):
            cell.value = Taped(current, current.add_input(cell.value))
        return cell.value.ref if isinstance(cell.value, Taped) else cell.value

    ref = current.add_call(function, *map_arguments((args, kwargs), refer))
    if ref is None:
        return NotImplemented
    if function is torch.Tensor.__setitem__:
        return None
    first, name = _value_of(args[0]), function.__name__
    on_tv_image = type(args[0]) is DeferredTvImage
    keeps_class = on_tv_image and name in ("clone", "to")
    if first_is_ours and current.shapes[ref.entry] is current.shapes[first.ref.entry]:
        # Some calls return their input only if it has the right strides.
        is_sure = current.knows_strides or (name != "contiguous" and "memory_format" not in kwargs)
        if is_sure and keeps_class == on_tv_image:
            return args[0]
    return stand_in(Cell(Taped(current, ref)), keeps_class)


def _register(handler: Handler, names: Sequence[str]) -> None:
    functions = {getattr(owner, name, None) for owner in (torch, torch.Tensor) for name in names}
    for function in filter(callable, functions):
        handlers.setdefault(function, []).append(handler)


_register(pointwise, _POINTWISE)
_register(_flip, ["flip"])
_register(_erase, ["__setitem__"])
_register(_stack, ["stack"])
_register(_on_tape, tape.OPERATIONS)
