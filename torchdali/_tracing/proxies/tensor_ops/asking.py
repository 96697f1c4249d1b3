"""Calls that use only a tensor's shape, strides or dtype. They get a real one with no values."""

import functools

import torch
from torchvision import tv_tensors

from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    functions_named,
    register,
)
from torchdali._tracing.proxies.tensors import DeferredTvImage, part_of


def _ask(place: int, has_shape: bool, function: Function, args: Args, kwargs: Kwargs) -> object:
    part = part_of(args[place]) if len(args) > place else None
    if part is None or (function is torch.Tensor.type and len(args) + len(kwargs) > 1):
        return NotImplemented
    shape, strides = part.window[:2] if has_shape else ((0,), (1,))
    # Memory that is never touched costs next to nothing.
    empty = torch.empty_strided(shape, strides, dtype=part.value.dtype, device="cpu")
    if type(args[place]) is DeferredTvImage:
        empty = empty.as_subclass(tv_tensors.Image)
    return function(*args[:place], empty, *args[place + 1 :], **kwargs)


def _type_as(function: Function, args: Args, kwargs: Kwargs) -> object:
    if len(args) != 2 or part_of(args[0]) is None:
        return NotImplemented
    tensor, other = args
    if not (isinstance(tensor, torch.Tensor) and isinstance(other, torch.Tensor) and other.is_cpu):
        return NotImplemented
    if isinstance(tensor, tv_tensors.TVTensor) or isinstance(other, tv_tensors.TVTensor):
        return NotImplemented
    return tensor.to(other.dtype, **kwargs)  # type: ignore[call-overload]


_FILLS = "zeros", "ones", "empty", "full"
_OF_DTYPE = *(f"new_{fill}" for fill in _FILLS), "new", "new_tensor", "new_empty_strided", "type"
_OF_SHAPE = *(f"{fill}_like" for fill in (*_FILLS, "rand", "randn", "randint")), "dim_order"
_OF_EITHER = "result_type", "is_same_size"

register(functools.partial(_ask, 0, False), functions_named(*_OF_DTYPE, "is_pinned", "is_shared"))
register(functools.partial(_ask, 0, True), functions_named(*_OF_SHAPE, *_OF_EITHER))
register(_type_as, functions_named("type_as", "to"))
register(functools.partial(_ask, 1, False), functions_named("type_as", "to"))
register(
    functools.partial(_ask, 1, True),
    functions_named("expand_as", "view_as", "reshape_as", *_OF_EITHER),
)
