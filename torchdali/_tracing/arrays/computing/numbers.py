"""The stand-in for a number such as an image's mean, which only the caller's operators get."""

import operator
from collections.abc import Callable, Mapping

import numpy as np

from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.stand_in import DeferredArray, is_deferred, part_of, real_of
from torchdali._tracing.consumers import consumers_of_result
from torchdali._tracing.proxies.tensor_ops.reducing import candidates_for, if_all_alike
from torchdali._tracing.proxies.tensors import map_arguments

_OPERATORS = frozenset(["BINARY_OP", "COMPARE_OP"])
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide}
_FORCING = "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"


class DeferredNumber:
    """A deferred number, held as an array without axes. Its operators are added below."""

    __slots__ = ("array", "call")

    def __init__(self, array: DeferredArray, call: str) -> None:
        self.array = array
        self.call = call  # For the report.

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object
    ) -> object:
        return getattr(ufunc, method)(*map(_real, args), **kwargs)

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        return func(*map_arguments(args, _real), **(kwargs or {}))

    def __getattr__(self, name: str) -> object:
        return getattr(_real(self), name)


def goes_to_operators() -> bool:
    """Whether the result of the call under way may be a stand-in for a number."""
    return consumers_of_result() <= _OPERATORS


def _real(item: object) -> object:
    return real_of(item.array, item.call)[()] if type(item) is DeferredNumber else item


def unwrapped(item: object) -> object:
    if type(item) is not DeferredNumber:
        return item
    return item.array if is_deferred(item.array) else _real(item)


def _operator(name: str, is_reversed: bool) -> Callable[[DeferredNumber, object], object]:
    def apply(self: DeferredNumber, other: object) -> object:
        if type(other) is DeferredArray and not is_reversed:
            return NotImplemented  # The array's own operator takes it.
        operands = (other, self) if is_reversed else (self, other)
        is_number = type(other) in (int, float, DeferredNumber) or isinstance(other, np.number)
        if name in _ARITHMETIC and is_number and goes_to_operators():
            result = on_device.apply(_ARITHMETIC[name], list(map(unwrapped, operands)))
            if result is not None:
                return DeferredNumber(result, self.call)
        return getattr(operator, f"__{name}__")(*map(_real, operands))

    return apply


def _comparison(name: str) -> Callable[[DeferredNumber, object], object]:
    compare = getattr(operator, name)

    def apply(self: DeferredNumber, other: object) -> object:
        """A table often tells the answer, as for `image.max() <= 1`."""
        if type(other) is DeferredArray:
            return NotImplemented
        if type(other) in (int, float) and is_deferred(self.array):
            values = candidates_for(part_of(self.array).value)
            known = None if values is None else if_all_alike(compare(values.numpy(), other))
            if known is not None:
                return known
        return compare(_real(self), _real(other))

    return apply


def _conversion(function: Callable[..., object]) -> Callable[..., object]:
    return lambda self, *arguments: function(_real(self), *arguments)


for _name in (*_ARITHMETIC, *_FORCING):
    setattr(DeferredNumber, f"__{_name}__", _operator(_name, False))
    setattr(DeferredNumber, f"__r{_name}__", _operator(_name, True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(DeferredNumber, f"__{_name}__", _comparison(_name))
for _function in (bool, int, float, str, repr, format, hash, operator.index):
    setattr(DeferredNumber, f"__{_function.__name__}__", _conversion(_function))
