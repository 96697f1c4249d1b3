"""What the handlers of torch's calls have in common."""

import operator
from collections.abc import Callable, Iterable
from typing import SupportsIndex, TypeVar

import numpy as np
import torch
from torchvision import tv_tensors

from torchdali._compat.vision_names import returns_tv_tensors
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Value
from torchdali._tracing.proxies.memory.windows import Window
from torchdali._tracing.proxies.tensors import DeferredTvImage, Handler, handlers, stand_in, view_of

Function = Callable[..., object]
Args = tuple[object, ...]
Kwargs = dict[str, object]
_Value = TypeVar("_Value")
_Rule = TypeVar("_Rule", bound=Function)


class Unsupported(Exception):
    """torch must make the call. If the arguments are bad, it then raises its own error."""


def gives_tv_image(*operands: object) -> bool:
    return returns_tv_tensors() and any(isinstance(each, tv_tensors.Image) for each in operands)


def new_tensor(value: Value, window: Window, *operands: object) -> torch.Tensor:
    return stand_in(Cell(value), gives_tv_image(*operands), window)


def as_returned(tensor: object) -> object:
    """What a call that works in place returns. A TVTensor gives a plain alias by default."""
    if type(tensor) is DeferredTvImage and not returns_tv_tensors() and (view := view_of(tensor)):
        return stand_in(view[0], False, view[1])
    return tensor


def functions_named(*names: str) -> set[Function]:
    """torch's functions, methods and property getters, as __torch_function__ is given them."""
    members = [getattr(owner, name, None) for owner in (torch, torch.Tensor) for name in names]
    found = [each if callable(each) else getattr(each, "__get__", None) for each in members]
    return set(filter(None, found))


def register(handler: Handler, functions: Iterable[Function], is_first: bool = False) -> None:
    """A function's handlers are tried in turn."""
    for function in functions:
        earlier = handlers.get(function, [])
        handlers[function] = [handler, *earlier] if is_first else [*earlier, handler]


def handles(*names: str, also: Iterable[Function] = ()) -> Callable[[_Rule], _Rule]:
    """The rule gets the call's arguments. It must raise Unsupported before it changes anything."""

    def add(rule: _Rule) -> _Rule:
        def handler(function: Function, args: Args, kwargs: Kwargs) -> object:
            try:
                return rule(*args, **kwargs)
            except (Unsupported, TypeError):  # The second is for arguments that it lacks.
                return NotImplemented

        register(handler, [*functions_named(*names), *also])
        return rule

    return add


def required(value: _Value | None) -> _Value:
    if value is None:
        raise Unsupported
    return value


def constant(number: object, dtype: torch.dtype) -> torch.Tensor:
    """A tensor of one element, as `fill_` makes it."""
    if not isinstance(number, (int, float, np.integer, np.floating)):
        raise Unsupported
    try:
        return torch.empty(1, dtype=dtype, device="cpu").fill_(number)  # type: ignore[arg-type]
    except (RuntimeError, OverflowError):
        raise Unsupported from None


def integers(values: tuple[object, ...]) -> tuple[int, ...]:
    """Sizes or axes, given one by one or as one sequence."""
    if len(values) == 1 and isinstance(values[0], (tuple, list)):
        values = tuple(values[0])
    return tuple(map(operator.index, values))  # type: ignore[arg-type]


def axis_of(dim: SupportsIndex, rank: int) -> int:
    axis = operator.index(dim)
    if not -rank <= axis < rank:
        raise Unsupported
    return axis % rank


def axes_of(dims: tuple[object, ...], rank: int) -> list[int]:
    axes = [axis_of(dim, rank) for dim in integers(dims)]
    if len(set(axes)) < len(axes):
        raise Unsupported
    return axes
