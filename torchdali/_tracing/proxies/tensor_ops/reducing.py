"""Sums, means and extremes. The device makes them, so that arithmetic with them needs no pixels."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence

import torch

from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.values import Approximate, Computed, Part, Value
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.tensor_ops.arithmetic import computed, divide
from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    Unsupported,
    axes_of,
    functions_named,
    gives_tv_image,
    handles,
    new_tensor,
    register,
    required,
)
from torchdali._tracing.proxies.tensor_ops.changing import call_method, is_exact, possible_values
from torchdali._tracing.proxies.tensor_ops.picking import operand_of
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse
from torchdali._tracing.proxies.tensors import cell_of, part_of
from torchdali._tracing.tracer import allows_inexact

_ADDING = "sum", "mean", "std", "var"
_MOST_ADDED_IN_TURN = 3


class Extreme(Computed):
    """One of the values of its first argument."""

    __slots__ = ()


def _add_in_turn(tensor: torch.Tensor, axis: int, keepdim: bool, name: str) -> torch.Tensor:
    total = functools.reduce(
        operator.add, tensor.split(1, axis) if keepdim else tensor.unbind(axis)
    )
    return divide(total, tensor.shape[axis]) if name == "mean" else total


@functools.cache
def _adds_in_turn() -> bool:
    """Whether torch's sum over a short axis is that, in any layout."""
    with default_modes():
        planes = (torch.arange(3 * 9 * 67, dtype=torch.float32) * 37 % 251 / 255).view(3, 9, 67)
        return all(
            torch.equal(_add_in_turn(image, 0, False, name), call_method(image, name, 0))
            for image in (planes, planes.view(9, 67, 3).permute(2, 0, 1), planes[:, :, ::2])
            for name in ("sum", "mean")
        )


def _axes_of(window: Window, dim: object) -> list[int]:
    rank = len(window.shape)
    axes = list(range(rank)) if dim is None else axes_of((dim,), rank)
    if not axes or not window.numel:
        raise Unsupported
    return axes


def _reduced(
    name: str, input: object, dim: object, keepdim: object, options: Kwargs
) -> torch.Tensor:
    value, window = required(part_of(input))
    axes, dtype = _axes_of(window, dim), value.dtype
    is_narrow = dtype.is_floating_point and dtype.itemsize < 4
    if type(keepdim) is not bool or is_narrow or dtype.is_complex:
        raise Unsupported
    if name in ("std", "var") and max(window.shape[axis] for axis in axes) < 2:
        raise Unsupported  # torch warns of it.
    options = {"dim": axes, "keepdim": keepdim, **options}
    key = name, repr(options)
    outcome = required(rehearse(key, lambda x: call_method(x, name, **options), [(window, dtype)]))
    sizes = [1 if axis in axes else size for axis, size in enumerate(window.shape)]
    shape = tuple(size for axis, size in enumerate(sizes) if keepdim or axis not in axes)
    target = required(outcome.window(shape, window))
    is_rounded = name in _ADDING and outcome.dtype.is_floating_point
    is_short = len(axes) == 1 and 1 < window.shape[axes[0]] <= _MOST_ADDED_IN_TURN
    if is_rounded and is_short and name in ("sum", "mean") and _adds_in_turn():
        arguments = operand_of(input), axes[0], keepdim, name
        return new_tensor(Computed(target, dtype, _add_in_turn, arguments, {}), target, input)
    if is_rounded and not allows_inexact(f"torch's {name} of floats"):
        raise Unsupported
    kind = Approximate if is_rounded else Extreme if name in ("amin", "amax") else Computed
    result = kind(target, outcome.dtype, call_method, (operand_of(input), name), options)
    result.measured = weakref.ref(required(cell_of(input)))
    return new_tensor(result, target, input)


def _reduce(
    name: str, input: object, dim: object = None, keepdim: object = False, **aliases: object
) -> torch.Tensor:
    """torch takes numpy's names for the arguments too."""
    if aliases.keys() - {"axis", "keepdims"} or ("axis" in aliases and dim is not None):
        raise Unsupported
    return _reduced(name, input, aliases.get("axis", dim), aliases.get("keepdims", keepdim), {})


def _spread(
    name: str,
    input: object,
    dim: object = None,
    unbiased: object = True,
    keepdim: object = False,
    *,
    correction: object = None,
) -> torch.Tensor:
    if type(dim) is bool:
        dim, unbiased = None, dim
    if type(unbiased) is not bool or correction not in (None, 0, 1):
        raise Unsupported
    lost = int(unbiased) if correction is None else correction
    return _reduced(name, input, dim, keepdim, {"correction": lost})


def _extreme(name: str, input: object, dim: object = None, keepdim: object = False) -> object:
    if isinstance(dim, torch.Tensor):
        return new_tensor(*computed(getattr(torch, f"{name}imum"), input, dim), input, dim)
    if dim is None and keepdim is False:
        return _reduced(f"a{name}", input, None, False, {})
    if type(dim) is not int or not is_exact(required(part_of(input)).value):
        raise Unsupported
    values = _reduced(f"a{name}", input, dim, keepdim, {})
    part = required(part_of(values))
    if gives_tv_image(input) or part.window != dense(part.window.shape):
        raise Unsupported
    # Each device gives the first place that has the value.
    arguments = operand_of(input), f"arg{name}", dim, keepdim
    places = new_tensor(Computed(part.window, torch.int64, call_method, arguments, {}), part.window)
    return getattr(torch.return_types, name)((values, places))


def _truth(name: str, input: object, *args: object, **kwargs: object) -> object:
    """A table often tells the answer, as for `isnan(image).any()`."""
    value, window = required(part_of(input))
    if args or kwargs or value.dtype != torch.bool or not window.numel or gives_tv_image(input):
        return _reduce(name, input, *args, **kwargs)
    values = possible_values(value)
    known = None if values is None else if_all_alike(values)
    return _reduce(name, input) if known is None else known


def if_all_alike(answers: torch.Tensor | Array) -> object:
    """The one answer that all are, as its library gives it, or else None."""
    return answers.any() if answers.any() == answers.all() else None


def candidates_for(value: Value) -> torch.Tensor | None:
    """All the values that an extreme of images may have, if tables tell that."""
    source = value.args[0] if type(value) is Extreme else None
    return possible_values(source.value) if type(source) is Part else None


def _compare_extreme(function: Function, args: Args, kwargs: Kwargs) -> object:
    """For checks of a range, such as `image.max() <= 1`."""
    part = part_of(args[0]) if len(args) == 2 and type(args[1]) in (int, float) else None
    if part is None or part.window.shape or kwargs or gives_tv_image(args[0]):
        return NotImplemented
    if (values := candidates_for(part.value)) is None:
        return NotImplemented
    known = if_all_alike(function(values, args[1]))  # type: ignore[arg-type]
    return NotImplemented if known is None else known


_RULES: Sequence[tuple[Callable[..., object], Sequence[str]]] = (
    (_reduce, ("sum", "mean", "amin", "amax")),
    (_spread, ("std", "var")),
    (_extreme, ("min", "max")),
    (_truth, ("any", "all")),
)
for _rule, _names in _RULES:
    for _name in _names:
        handles(_name)(functools.partial(_rule, _name))
_COMPARISONS = (form.format(name) for name in ("lt", "le", "gt", "ge") for form in ("{}", "__{}__"))
register(_compare_extreme, functions_named(*_COMPARISONS), is_first=True)
