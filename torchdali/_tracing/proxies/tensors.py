"""Tensors whose values are yet to be made. One that needs them turns into a real tensor."""

import copy
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torchvision import tv_tensors

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes, has_custom_modes
from torchdali._tracing.proxies.proxy_type import Disguise
from torchdali._tracing.proxies.tape import Taped, map_arguments
from torchdali._tracing.proxies.values import Picture, Stack
from torchdali._tracing.tracer import note_forcing

# Each returns NotImplemented for a call that needs real values. Filled by tensor_ops.
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
handlers: dict[Any, list[Handler]] = {}

# Held to record an operation, and to change a stand-in. Pillow decodes without it.
lock = threading.RLock()
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

_NO_MEMORY = (
    "this call takes the memory of an image tensor whose values torchdali has not made yet. Give "
    "it `tensor.data` in place of `tensor`, or give the loader route='stock'."
)


def _tensor_functions(*names: str) -> set[object]:
    """The methods and property getters of those names, as __torch_function__ is given them."""
    members: list[Any] = [getattr(torch.Tensor, n) for n in names if hasattr(torch.Tensor, n)]
    return {member if callable(member) else member.__get__ for member in members}


# What a stand-in answers for itself, having the real tensor's shape, strides and dtype.
_DESCRIBING = {torch.is_floating_point, torch.numel} | _tensor_functions(
    *("dim", "size", "numel", "nelement", "ndimension", "__len__", "is_floating_point"),
    *("device", "layout", "requires_grad", "is_cpu", "is_cuda", "is_nested", "is_sparse"),
    *("element_size", "itemsize", "nbytes"),
)
_DESCRIBING_STRIDES = _tensor_functions("stride", "is_contiguous")


class Cell:
    """Stands for a tensor's memory: aliases share it, and writing in place changes its value."""

    __slots__ = ("value",)

    def __init__(self, value: Picture | Stack | Taped | torch.Tensor) -> None:
        self.value = value

    def is_real(self) -> bool:
        value = self.value
        if type(value) is Picture:
            return False
        if type(value) is Taped and value.tape.real is not None:
            self.value = value.realise()
        return isinstance(self.value, torch.Tensor)

    def realise(self) -> torch.Tensor:
        """Another thread may write in place meanwhile, or make the values first."""
        while True:
            with lock:
                value = self.value
                if isinstance(value, torch.Tensor):
                    return value
                if isinstance(value, Taped):  # No entry may be added while it plays.
                    with default_modes():
                        self.value = value.realise()
                    continue
            with default_modes():
                real = value.realise()
            with lock:
                if self.value is value:
                    self.value = real


class _TensorDisguise(Disguise, type(torch.Tensor)):  # type: ignore[misc]
    pass


class DeferredTensor(torch.Tensor, metaclass=_TensorDisguise):  # type: ignore[metaclass]
    """It has no memory at all, so that no route around these methods can read wrong values.

    Its shape and strides never change: a call that changes them finds it a real tensor already.
    Another thread may make it real, and take its cell, at any time that the lock is not held.
    """

    _stands_in_for: type = torch.Tensor
    _cell: Cell

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """For `type(tensor)(data)`."""
        return cls._stands_in_for(*args, **kwargs)

    @property
    def shape(self) -> Any:  # type: ignore[override]
        cell = self.__dict__.get("_cell")
        return torch.Size(cell.value.shape) if cell else realise(self).shape

    @property
    def ndim(self) -> int:  # type: ignore[override]
        cell = self.__dict__.get("_cell")
        return len(cell.value.shape) if cell else realise(self).ndim

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        cell = self.__dict__.get("_cell")
        return cell.value.dtype if cell else realise(self).dtype

    def as_subclass(self, cls: Any) -> Any:
        cell = self.__dict__.get("_cell")
        as_tv_image = cls == tv_tensors.Image
        if (as_tv_image or cls == torch.Tensor) and cell and not cell.is_real():
            return stand_in(cell, as_tv_image)
        return realise(self, "Tensor.as_subclass").as_subclass(getattr(cls, "_stands_in_for", cls))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        with lock:
            if (cell := cell_of(self)) and not cell.is_real():
                if type(self) is DeferredTvImage:
                    return self.clone()
                if not (type(cell.value) is Taped and cell.value.is_view):
                    if id(cell) not in memo:  # Aliases that are copied together stay aliases.
                        clone = self.clone()
                        memo[id(cell)] = cell_of(clone) or Cell(clone)
                    copied = memo[id(self)] = stand_in(memo[id(cell)])
                    vars(copied).update(copy.deepcopy(attributes_of(self), memo))
                    return copied
        return realise(self, "copy.deepcopy").__deepcopy__(memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return realise(self, "pickle").__reduce_ex__(protocol)

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return repr(realise(self, "repr"))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "out" in kwargs and kwargs["out"] is None:
            kwargs = {name: value for name, value in kwargs.items() if name != "out"}
        with lock:
            if func in handlers and "out" not in kwargs and not has_custom_modes():
                for handler in handlers[func]:
                    if (result := handler(func, args, kwargs)) is not NotImplemented:
                        return result
            elif args and _describes(func, args[0]):
                with torch_names.without_subclass_functions():
                    return func(*args, **kwargs)
        return _call_for_real(func, args, kwargs, realise)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        # torch's native code is holding the stand-ins, so they cannot change now.
        return _call_for_real(func, args, kwargs or {}, _values_of)


class DeferredTvImage(DeferredTensor, tv_tensors.Image):  # type: ignore[misc]
    _stands_in_for = tv_tensors.Image


class _Made(threading.local):
    """Where each thread lists the stand-ins that it makes. Those without a list share one."""

    stand_ins: list["weakref.ref[DeferredTensor]"] = []  # noqa: RUF012


made = _Made()
made_by_other_threads = _Made.stand_ins

_make_wrapper: Callable[..., DeferredTensor] = torch_names.make_wrapper_subclass
_ON_HOST = torch.strided, torch.device("cpu")


def stand_in(cell: Cell, as_tv_image: bool = False) -> Any:
    value = cell.value
    kind: Any = DeferredTvImage if as_tv_image else DeferredTensor
    # By position, which is quicker: the offset and the memory format are left out.
    tensor = _make_wrapper(kind, value.shape, value.stride(), None, None, value.dtype, *_ON_HOST)
    torch_names.guard_memory(tensor, _NO_MEMORY)
    tensor._cell = cell
    made.stand_ins.append(weakref.ref(tensor))
    return tensor


def cell_of(item: object) -> Cell | None:
    return item.__dict__.get("_cell") if isinstance(item, DeferredTensor) else None


def attributes_of(tensor: torch.Tensor) -> dict[str, object]:
    """Those that the user has set."""
    return {name: value for name, value in vars(tensor).items() if name != "_cell"}


def realise(tensor: torch.Tensor, operation: str | None = None) -> torch.Tensor:
    """Turns a stand-in into a real tensor, which keeps its identity and its attributes.

    If torch does not allow that now, the stand-in stays, and the real tensor is another object.
    """
    values = _values_of(tensor, operation)
    with lock, default_modes(keeps_inference=True):
        if not isinstance(tensor, DeferredTensor):
            return tensor
        cls = tensor._stands_in_for
        with torch_names.without_subclass_functions():
            is_held = tensor._use_count() > 1  # type: ignore[attr-defined]
        if is_held or torch_names.swap_tensor_values is None:
            return values.as_subclass(cls)
        # torch.utils.swap_tensors does the same, but refuses a tensor with weak references.
        torch_names.swap_tensor_values(tensor, values.detach())
        tensor.__class__ = cls
        vars(tensor).pop("_cell", None)
        return tensor


def _values_of(tensor: torch.Tensor, operation: str | None = None) -> torch.Tensor:
    with lock:
        if not isinstance(tensor, DeferredTensor):
            return tensor
        cell = cell_of(tensor)
        if cell is None:  # It is from `real.as_subclass(type(stand_in))`, and has the memory.
            with torch_names.without_subclass_functions(), torch_names.without_dispatch():
                return tensor.detach()
        if operation is not None and not cell.is_real():
            note_forcing(operation)
    return cell.realise()


def _describes(function: object, tensor: object) -> bool:
    if (cell := cell_of(tensor)) is None or cell.is_real():
        return False
    knows_strides = type(cell.value) is not Taped or cell.value.tape.knows_strides
    return function in _DESCRIBING or (knows_strides and function in _DESCRIBING_STRIDES)


def _call_for_real(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    make_real: Callable[[torch.Tensor, str], torch.Tensor],
) -> Any:
    name = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__", "__delete__"):
        name = getattr(function.__self__, "__name__", name)

    def real(item: Any) -> Any:
        return make_real(item, f"torch's {name}") if isinstance(item, DeferredTensor) else item

    args, kwargs = map_arguments((args, kwargs), real)
    return function(*args, **kwargs)
