"""Tensors whose values are yet to be made. One that needs them passes every call to a real one."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision import tv_tensors

from torchdali._tracing.disguise import Disguise
from torchdali._tracing.tape import Taped, map_arguments
from torchdali._tracing.tracer import note_forcing
from torchdali._tracing.values import Picture, Stack

# Each returns NotImplemented for a call that needs real values. Filled by tensor_ops.
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
handlers: dict[Any, list[Handler]] = {}

_METHODS = "dim", "size", "numel", "nelement", "ndimension", "__len__", "is_floating_point"
_PROPERTIES = "device", "layout", "requires_grad", "is_cpu", "is_cuda", "is_nested", "is_sparse"
_DESCRIBING = {
    *(getattr(torch.Tensor, name) for name in _METHODS),
    *(getattr(torch.Tensor, name).__get__ for name in _PROPERTIES),
    *(torch.is_floating_point, torch.numel),
}


class Cell:
    """Stands for a tensor's memory: aliases share it, and writing in place changes its value."""

    __slots__ = ("value",)

    def __init__(self, value: Picture | Stack | Taped | torch.Tensor) -> None:
        self.value = value

    def is_real(self) -> bool:
        value = self.value
        if type(value) is Taped and value.tape.real is not None:
            self.value = value.realise()
        return isinstance(self.value, torch.Tensor)


class _TensorDisguise(Disguise, type(torch.Tensor)):  # type: ignore[misc]
    pass


class DeferredTensor(torch.Tensor, metaclass=_TensorDisguise):  # type: ignore[metaclass]
    """It has no memory at all, so that no route around these methods can read wrong values."""

    _stands_in_for: type = torch.Tensor
    _cell: Cell

    @property
    def shape(self) -> Any:  # type: ignore[override]
        return torch.Size(self._cell.value.shape)

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self._cell.value.shape)

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        return self._cell.value.dtype

    def realise(self, operation: str) -> Any:
        cell = self._cell
        if not cell.is_real():
            note_forcing(operation)
            cell.value = cell.value.realise()  # type: ignore[union-attr]
        if self._stands_in_for is torch.Tensor:
            return cell.value
        return cell.value.as_subclass(self._stands_in_for)  # type: ignore[union-attr]

    def as_subclass(self, cls: Any) -> Any:
        if (cls == torch.Tensor or cls == tv_tensors.Image) and not self._cell.is_real():
            return stand_in(self._cell, cls == tv_tensors.Image)
        return self.realise("Tensor.as_subclass").as_subclass(getattr(cls, "_stands_in_for", cls))

    def __deepcopy__(self, memo: Any) -> Any:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.realise("pickle").__reduce_ex__(protocol)

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return repr(self.realise("repr"))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for handler in handlers.get(func, ()):
            if (result := handler(func, args, kwargs)) is not NotImplemented:
                return result
        if func in _DESCRIBING and not args[0]._cell.is_real():
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        return call_for_real(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return call_for_real(func, args, kwargs or {})


class DeferredTvImage(DeferredTensor, tv_tensors.Image):  # type: ignore[misc]
    _stands_in_for = tv_tensors.Image


def stand_in(cell: Cell, as_tv_image: bool = False) -> Any:
    value = cell.value
    kind: Any = DeferredTvImage if as_tv_image else DeferredTensor
    tensor = kind._make_wrapper_subclass(kind, value.shape, dtype=value.dtype, device="cpu")
    tensor._cell = cell
    return tensor


def call_for_real(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__"):
        name = function.__self__.__name__

    def real(item: Any) -> Any:
        return item.realise(f"torch's {name}") if isinstance(item, DeferredTensor) else item

    args, kwargs = map_arguments((args, kwargs), real)
    return function(*args, **kwargs)
