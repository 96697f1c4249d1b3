"""Tensors whose values are yet to be made. One that needs them turns into a real tensor."""

import copy
import operator
import threading
import weakref
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
import torch
from torchvision import tv_tensors

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes, has_custom_modes
from torchdali._compat.vision_names import returns_tv_tensors
from torchdali._tracing.proxies import lending
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.values import Assembly, Part
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.proxy_type import ProxyType
from torchdali._tracing.tracer import note_forcing

# Each returns NotImplemented for a call that needs real values. Filled by tensor_ops.
Handler = Callable[[Callable[..., object], tuple[object, ...], dict[str, object]], object]
handlers: dict[object, list[Handler]] = {}
with_output: list[Handler] = []  # For those calls, when they have an `out`.

_NO_MEMORY = (
    "this call takes the memory of an image tensor whose values torchdali has not made yet. Give "
    "it `tensor.data` in place of `tensor`, or give the loader route='stock'."
)


def _tensor_functions(*names: str) -> set[object]:
    """The methods and property getters of those names, as __torch_function__ is given them."""
    members = [getattr(torch.Tensor, n) for n in names if hasattr(torch.Tensor, n)]
    return {member if callable(member) else member.__get__ for member in members}


# What a stand-in answers for itself, having the real tensor's shape, strides and dtype.
_DESCRIBING = {torch.is_floating_point, torch.is_complex, torch.numel} | _tensor_functions(
    *("dim", "size", "numel", "nelement", "ndimension", "__len__", "is_floating_point"),
    *("device", "layout", "requires_grad", "is_cpu", "is_cuda", "is_nested", "is_sparse"),
    *("element_size", "itemsize", "nbytes", "stride", "is_contiguous", "storage_offset"),
    *("is_quantized", "is_complex", "is_signed", "is_conj", "is_neg", "is_sparse_csr", "is_meta"),
    *("is_mps", "is_xpu", "is_xla", "is_mkldnn", "get_device", "is_leaf", "grad", "grad_fn"),
    *("names", "retains_grad"),
)
_KEEPING_THE_CLASS = _tensor_functions("clone", "to", "detach", "requires_grad_")
_OWN_ENTRIES = "_cell", "_window"


def _also_for_arrays(method: Callable[..., object], function: object) -> Callable[..., Any]:
    """torch leaves an operator with an array to numpy, which would ask for the values."""

    def apply(self: torch.Tensor, other: object) -> object:
        if type(other) is np.ndarray and not has_custom_modes():
            with lock:
                for handler in handlers.get(function, ()):
                    if (result := handler(function, (self, other), {})) is not NotImplemented:  # type: ignore[arg-type]
                        return result
        return method(self, other)

    return apply


class _TensorProxyType(ProxyType, type(torch.Tensor)):  # type: ignore[misc]
    pass


class DeferredTensor(torch.Tensor, metaclass=_TensorProxyType):  # type: ignore[metaclass]
    """It has no memory at all, so that no route around these methods can read wrong values.

    Another thread may make it real, and take its cell, at any time that the lock is not held.
    """

    _stands_in_for: type = torch.Tensor
    _cell: Cell
    _window: Window

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        """For `type(tensor)(data)`."""
        return cls._stands_in_for(*args, **kwargs)

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        window = self.__dict__.get("_window")
        return torch.Size(window.shape) if window else realise(self).shape

    @property
    def ndim(self) -> int:  # type: ignore[override]
        window = self.__dict__.get("_window")
        return len(window.shape) if window else realise(self).ndim

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        cell = self.__dict__.get("_cell")
        return cell.value.dtype if cell else realise(self).dtype

    def as_subclass(self, cls: Any) -> Any:
        as_tv_image = cls == tv_tensors.Image
        if (as_tv_image or cls == torch.Tensor) and (view := view_of(self)):
            return stand_in(view[0], as_tv_image, view[1])
        if cls == tv_tensors.Video and (view := view_of(self)):
            video = stand_in(view[0], False, view[1])
            video.__class__ = DeferredTvVideo
            return video
        return realise(self, "Tensor.as_subclass").as_subclass(getattr(cls, "_stands_in_for", cls))

    __add__ = _also_for_arrays(torch.Tensor.__add__, operator.add)
    __sub__ = _also_for_arrays(torch.Tensor.__sub__, operator.sub)
    __mul__ = _also_for_arrays(torch.Tensor.__mul__, operator.mul)
    __truediv__ = _also_for_arrays(torch.Tensor.__truediv__, operator.truediv)

    def __copy__(self) -> torch.Tensor:
        with lock:
            if view_of(self) is not None:
                alias: torch.Tensor = self.as_subclass(self._stands_in_for)
                vars(alias).update(attributes_of(self))
                return alias
        real: torch.Tensor = realise(self)
        return copy.copy(real)

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        with lock:
            if (view := view_of(self)) is not None:
                if type(self) is not DeferredTensor:
                    return self.clone()
                cell, window = view
                if id(cell) not in memo:  # Aliases that are copied together stay aliases.
                    memo[id(cell)] = cell, Cell(cell.value)
                copied = memo[id(self)] = stand_in(memo[id(cell)][1], False, window)
                vars(copied).update(copy.deepcopy(attributes_of(self), memo))
                return copied
        return realise(self, "copy.deepcopy").__deepcopy__(memo)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return realise(self, "pickle").__reduce_ex__(protocol)

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        return repr(realise(self, "repr"))

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if "out" in kwargs and kwargs["out"] is None:
            kwargs = {name: value for name, value in kwargs.items() if name != "out"}
        if not args and "input" in kwargs:
            kwargs = dict(kwargs)
            args = (kwargs.pop("input"),)
        with lock:
            if func in handlers and not has_custom_modes():
                for handler in with_output if "out" in kwargs else handlers[func]:
                    if (result := handler(func, args, kwargs)) is not NotImplemented:
                        return result
            elif func in _DESCRIBING and args and view_of(args[0]):
                with torch_names.without_subclass_functions():
                    return func(*args, **kwargs)
        return _call_for_real(func, args, kwargs, realise)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        with lock:
            for handler in () if has_custom_modes() else handlers.get(func, ()):
                if (result := handler(func, args, kwargs or {})) is not NotImplemented:
                    return result
        # torch's native code is holding the stand-ins, so they cannot change now.
        return _call_for_real(func, args, kwargs or {}, _values_of)


class DeferredTvImage(DeferredTensor, tv_tensors.Image):  # type: ignore[misc]
    _stands_in_for = tv_tensors.Image


class DeferredTvVideo(DeferredTensor, tv_tensors.Video):  # type: ignore[misc]
    """The handlers take it for a plain tensor, so the class of their results is set here."""

    _stands_in_for = tv_tensors.Video

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if returns_tv_tensors() and func not in _DESCRIBING:
            return _call_for_real(func, args, kwargs or {}, realise)
        result = super().__torch_function__(func, types, args, kwargs)
        if not isinstance(result, DeferredTensor):
            return result
        if func in _KEEPING_THE_CLASS and args and isinstance(args[0], tv_tensors.Video):
            return result if result is args[0] else result.as_subclass(tv_tensors.Video)
        return result.as_subclass(torch.Tensor) if type(result) is cls else result


class _Made(threading.local):
    """Where each thread lists the stand-ins that it makes. Those without a list share one."""

    stand_ins: list["weakref.ref[DeferredTensor]"] = []  # noqa: RUF012


made = _Made()
made_by_other_threads = _Made.stand_ins

_make_wrapper: Callable[..., DeferredTensor] = torch_names.make_wrapper_subclass
_ON_HOST = torch.strided, torch.device("cpu")


def stand_in(cell: Cell, as_tv_image: bool = False, window: Window | None = None) -> torch.Tensor:
    """The window is by default the value's own. It must have no negative strides."""
    value = cell.value
    if window is None:
        window = dense((value.numel,)) if isinstance(value, Assembly) else value.window  # type: ignore[union-attr]
    kind = DeferredTvImage if as_tv_image else DeferredTensor
    # By position, which is quicker: the memory format is left out.
    tensor = _make_wrapper(kind, *window, None, value.dtype, *_ON_HOST)
    torch_names.guard_memory(tensor, _NO_MEMORY)
    tensor._cell, tensor._window = cell, window
    made.stand_ins.append(weakref.ref(tensor))
    return tensor


def become_stand_in(tensor: torch.Tensor, cell: Cell, window: Window) -> None:
    """The reverse of `realise`, for a plain tensor that no native code holds."""
    assert torch_names.swap_tensor_values is not None
    spare = stand_in(cell, False, window)
    torch_names.swap_tensor_values(tensor, spare)
    vars(tensor).update(vars(spare))
    vars(spare).clear()
    tensor.__class__, spare.__class__ = DeferredTensor, torch.Tensor
    made.stand_ins.append(weakref.ref(tensor))  # type: ignore[arg-type]


def show_through(tensor: torch.Tensor, cell: Cell, window: Window) -> bool:
    """Changes a stand-in's shape in place. False if native code holds it."""
    with torch_names.without_subclass_functions():
        if torch_names.swap_tensor_values is None or torch_names.use_count(tensor) > 1:
            return False
    torch_names.swap_tensor_values(tensor, stand_in(cell, False, window))
    vars(tensor)["_window"] = window
    return True


def cell_of(item: object) -> Cell | None:
    return item.__dict__.get("_cell") if isinstance(item, DeferredTensor) else None


def view_of(item: object) -> tuple[Cell, Window] | None:
    """The cell and the window of a stand-in that is still deferred, and otherwise None."""
    if isinstance(item, DeferredTensor):
        own = item.__dict__
        cell, window = own.get("_cell"), own.get("_window")
        if cell and window and type(cell.value) is not torch.Tensor:
            return cell, window
    return None


def part_of(item: object) -> Part | None:
    """What a stand-in that is still deferred shows now, and otherwise None."""
    if isinstance(item, DeferredTensor):
        own = item.__dict__
        cell, window = own.get("_cell"), own.get("_window")
        if cell and window and type(value := cell.value) is not torch.Tensor:
            return Part(value, window)
    return None


def attributes_of(tensor: torch.Tensor) -> dict[str, object]:
    """Returns the attributes that the user has set."""
    return {name: value for name, value in vars(tensor).items() if name not in _OWN_ENTRIES}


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
            is_held = torch_names.use_count(tensor) > 1
        if is_held or torch_names.swap_tensor_values is None:
            return values.as_subclass(cls)
        # torch.utils.swap_tensors does the same, but refuses a tensor with weak references.
        torch_names.swap_tensor_values(tensor, values.detach())
        tensor.__class__ = cls
        for name in _OWN_ENTRIES:
            vars(tensor).pop(name, None)
        return tensor


def _values_of(tensor: torch.Tensor, operation: str | None = None) -> torch.Tensor:
    with lock:
        if not isinstance(tensor, DeferredTensor):
            return tensor
        cell = cell_of(tensor)
        if cell is None:  # It is from `real.as_subclass(type(stand_in))`, and has the memory.
            with torch_names.without_subclass_functions(), torch_names.without_dispatch():
                return tensor.detach()
        window, value = tensor._window, cell.value
        if not window.numel and not cell.is_real():
            return torch.empty_strided(*window[:2], dtype=value.dtype, device="cpu")
        if operation is not None and not isinstance(value, torch.Tensor) and value.files():
            note_forcing(operation)
    values = cell.real_view(window)
    lending.recall(cell)
    return values


def map_arguments(value: object, convert: Callable[[object], object]) -> Any:
    if isinstance(value, dict):
        return {name: map_arguments(item, convert) for name, item in value.items()}
    if isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
        items = [map_arguments(item, convert) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return convert(value)


def _call_for_real(
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    make_real: Callable[[torch.Tensor, str], torch.Tensor],
) -> object:
    name = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__", "__delete__"):
        name = getattr(getattr(function, "__self__", None), "__name__", name)

    def real(item: object) -> object:
        return make_real(item, f"torch's {name}") if isinstance(item, DeferredTensor) else item

    args, kwargs = map_arguments((args, kwargs), real)
    return function(*args, **kwargs)
