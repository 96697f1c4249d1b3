"""Powers, logarithms and their kin.

torch's vector code and its code for a tensor's last few elements may differ in the last bit. A
table is exact if the two agree on it, or if only the vector code runs. The device does the rest.
"""

import functools

import torch

from torchdali._compat.modes import default_modes
from torchdali._program.programs import bytes_of
from torchdali._tracing.proxies.memory.tables import Operation
from torchdali._tracing.proxies.memory.values import Approximate, Derived, Part, Picture
from torchdali._tracing.proxies.memory.writing import write
from torchdali._tracing.proxies.tensor_ops.arithmetic import computed
from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    Unsupported,
    as_returned,
    functions_named,
    new_tensor,
    register,
    required,
)
from torchdali._tracing.proxies.tensor_ops.changing import call_method
from torchdali._tracing.proxies.tensor_ops.pointwise import pointwise
from torchdali._tracing.proxies.tensors import part_of, view_of
from torchdali._tracing.tracer import allows_inexact

_NAMES = (
    *("pow", "sqrt", "rsqrt", "reciprocal", "exp", "expm1", "log", "log1p", "log2", "log10"),
    *("tanh", "sigmoid", "sin", "cos"),
)
_LONGEST_STEP = 64  # The elements that torch's vector loops take at a time.


def _gives_one_table(part: Part, run: Operation) -> bool:
    value, window = part
    if isinstance(value, Derived):
        return False
    pictures = [image for image in value.images if type(image) is Picture]
    if len(pictures) < len(value.images):
        return False
    if any(picture.patches or picture.table.holds_floats for picture in pictures):
        return False
    if window.numel % _LONGEST_STEP == 0 and window.is_dense() and torch.get_num_threads() == 1:
        return True
    return all(_is_alike_anywhere(table.values, run) for table in {each.table for each in pictures})


def _is_alike_anywhere(values: torch.Tensor, run: Operation) -> bool:
    with default_modes():
        apart = torch.stack([values, values], -1)[..., 0]  # Gaps rule out the vector code.
        try:
            return bytes_of(run(values.clone())) == bytes_of(run(apart))
        except RuntimeError:  # The real call will raise it.
            return False


def _on_device(name: str, tensor: object, numbers: Args) -> Part:
    dtype = required(part_of(tensor)).value.dtype
    if dtype not in (torch.float32, torch.float64):
        raise Unsupported
    if (name, numbers) == ("pow", (2,)):
        return computed(torch.mul, tensor, tensor)
    result = computed(getattr(torch, name), tensor, *numbers, kind=Approximate)
    if not allows_inexact(f"torch's {name}"):
        raise Unsupported
    return result


def _apply(name: str, in_place: bool, function: Function, args: Args, kwargs: Kwargs) -> object:
    if kwargs or not args or (part := part_of(tensor := args[0])) is None:
        return NotImplemented
    numbers = tuple(float(each) if isinstance(each, float) else each for each in args[1:])
    if not all(type(each) in (int, float) for each in numbers):
        return NotImplemented
    if _gives_one_table(part, lambda values: call_method(values, name, *numbers)):
        return pointwise(function, (tensor, *numbers), {})
    try:
        result = _on_device(name, tensor, numbers)
    except Unsupported:
        return NotImplemented
    if not in_place:
        return new_tensor(*result, tensor)
    return as_returned(tensor) if write(*required(view_of(tensor)), result) else NotImplemented


for _name in _NAMES:
    register(functools.partial(_apply, _name, False), functions_named(_name, f"__{_name}__"))
    register(functools.partial(_apply, _name, True), functions_named(f"{_name}_", f"__i{_name}__"))
