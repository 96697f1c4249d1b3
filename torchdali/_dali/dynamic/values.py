"""Tensor and Batch: the values of dynamic mode. Each stands for an output of a call.

Calls run late, so what they read must never change. A value whose memory the user can write is
*shared*, and each call takes a copy of it.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, overload

import numpy as np
import torch
from typing_extensions import Self

from torchdali._dali.data import batch as data_batch
from torchdali._dali.data.enums import to_dali_type, torch_type
from torchdali._dali.dynamic import devices, dtypes, intake
from torchdali._dali.dynamic.calls import call_of, copied_node, data_node
from torchdali._dali.dynamic.contexts import EvalContext
from torchdali._dali.dynamic.devices import Device
from torchdali._dali.dynamic.devices import DeviceLike as DeviceLike
from torchdali._dali.dynamic.dtypes import DType
from torchdali._dali.dynamic.invoking import batch_of_node, broadcast, invoke, labels_to_upload
from torchdali._dali.execution.pipeline import positive_integer
from torchdali._dali.execution.printing import values_of
from torchdali._dali.execution.tensors import TensorCPU, TensorGPU, TensorListCPU, TensorListGPU
from torchdali._dali.graph import nodes
from torchdali._dali.graph.errors import blame, users_line
from torchdali._dali.graph.nodes import DataNode
from torchdali._dali.graph.scalars import ScalarConstant
from torchdali._io.blocking_pool import upload
from torchdali._runtime.streams import hand_over

_Kind = TypeVar("_Kind", bound="Value")
_Data = data_batch.Batch
_TorchTensor = torch.Tensor  # Within the classes, `torch` is a method.


def _binary(function: str, reflected: bool = False) -> Callable[["Value", object], "Value"]:
    def method(self: "Value", other: object) -> "Value":
        if other is None or isinstance(other, (str, DataNode)):
            return NotImplemented  # type: ignore[no-any-return]
        return arithmetic(function, other, self) if reflected else arithmetic(function, self, other)

    return method


class Value:
    """What tensors and batches have in common."""

    __array_ufunc__ = None  # Makes numpy leave `array + value` to us.
    _node: DataNode
    _is_shared = False

    @classmethod
    def _of(cls, node: DataNode, is_shared: bool = False) -> Self:
        """A value for a node, without the conversions of `__init__`."""
        self = object.__new__(cls)
        self._node, self._is_shared = node, is_shared
        return self

    @property
    def _gpu(self) -> torch.device | None:
        return None if self._node.device == "cpu" else call_of(self._node._op).gpu

    def _as_input(self) -> DataNode:
        """The node that a call reads. That of a shared value is a copy."""
        if not self._is_shared:
            return self._node
        return intake.node_of(batch_of_node(self._node), copies=True, gpu=self._gpu)

    def _described(self) -> _Data:
        """The shapes, type and layout, without making the data if that can be avoided."""
        return batch_of_node(self._node, makes_data=False)

    def _in_order_of_current_stream(self) -> _Data:
        """The data, for reading at once."""
        data = batch_of_node(self._node)
        hand_over(data.device, data.data)
        return data

    def _exported(self, copies: bool = False) -> _Data:
        """The data, in memory that the user may write to."""
        if (gpu := self._gpu) and (labels := labels_to_upload(self._node)):
            # On torch's current stream, where nothing has to wait for the copy.
            data = labels.holding(upload(labels.data.clone(), gpu))
            if not copies:
                self._node, self._is_shared = copied_node(data, gpu), True
        elif copies:
            data = self._in_order_of_current_stream()
            data = data.holding(data.data.clone())
        else:
            data, call = self._in_order_of_current_stream(), call_of(self._node._op)
            if not self._is_shared:
                # A plain batch, as a subclass may have kept its elements in another form too.
                is_needed = call.readers or call.is_view or call.origin
                data = data.holding(data.data.clone() if is_needed else data.data)
                self._node, self._is_shared = data_node(data, self._gpu), True
        if data.device.type == "cuda" and (chosen := EvalContext.current()._chosen_stream()):
            data.data.record_stream(chosen._stream)
            chosen._stream.wait_stream(torch.cuda.current_stream(data.device))
        return data

    def _applied(self, name: str, gpu: torch.device | None = None, **given: object) -> Self:
        """The result of calling an operator on it."""
        node = self._as_input()
        samples = call_of(node._op).samples
        return self._of(invoke(lambda: nodes.call(name, node, **given), samples, gpu))

    def _converted(self, dtype: object, device: DeviceLike | None, layout: str | None) -> Self:
        value = self if device is None else self.to_device(device)
        if dtype is not None and value._described().dtype != torch_type(dtypes.type_id(dtype)):
            value = value._applied("cast", dtype=dtypes.type_id(dtype))
        if layout is not None and layout != (value.layout or ""):
            data = batch_of_node(value._node)
            value = value._view(type(value), data.reshaped(data.shapes, layout))
        return value

    def _view(self, kind: type[_Kind], data: _Data) -> _Kind:
        """A value over some of the same memory."""
        call_of(self._node._op).is_view = True
        return kind._of(data_node(data, self._gpu, is_view=True), self._is_shared)

    def _become(self, other: "Value", copies: bool) -> None:
        """Takes over another value's node, for `__init__`."""
        if other._is_shared and not copies:
            self._node, self._is_shared = other._node, True
        elif other._is_shared:
            self._node = other._as_input()
        else:  # Neither may now write to the memory that both have.
            self._node = other._node
            call_of(self._node._op).is_view = True

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return DType.from_type_id(to_dali_type(self._described().dtype))

    @property
    def layout(self) -> str | None:
        """A letter for each axis of a sample, or None."""
        return self._described().layout or None

    @property
    def ndim(self) -> int:
        """The number of a sample's axes."""
        return self._described().ndim

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return Device.CPU if (gpu := self._gpu) is None else Device("gpu", gpu.index or 0)

    def evaluate(self) -> Self:
        """Runs the calls that it needs, waits for them, and returns it."""
        batch_of_node(self._node)
        return self

    def to_device(self, device: DeviceLike, force_copy: bool = False) -> Self:
        """The same data on a device."""
        target = devices.device(device)
        if target == self.device and not force_copy:
            return self
        node, gpu = self._as_input(), devices.gpu_of(target)
        if gpu is None and node.device == "gpu":
            return self._of(invoke(node.cpu, call_of(node._op).samples))
        return self._of(node)._applied("copy", gpu, device=target.device_type)

    def cpu(self) -> Self:
        """The same data on the host."""
        return self.to_device(Device.CPU)

    def gpu(self, index: int | None = None) -> Self:
        """The same data on a GPU; by default, the current one."""
        return self.to_device(Device("gpu", index))

    def _subscripted(self, index: object) -> "Value":
        items = list(index) if isinstance(index, tuple) else [index]
        if any(item is None for item in items):
            raise TypeError(f"None is no subscript (at {users_line()}); use expand_dims")
        if (place := next((k for k, item in enumerate(items) if item is ...), None)) is not None:
            gap = 0 if place == len(items) - 1 else self.ndim - len(items) + 1
            items[place : place + 1] = [slice(None)] * gap
        parts = [(i.start, i.stop, i.step) if isinstance(i, slice) else (i,) for i in items]
        kind, samples = kind_of_result([self, *(part for own in parts for part in own)])

        def write() -> DataNode:
            spread = [[as_node(part, samples) for part in own] for own in parts]
            subscripts = tuple(slice(*own) if len(own) > 1 else own[0] for own in spread)
            return broadcast(self._as_input(), samples)[subscripts]

        result = invoke(write, samples)
        return self if result is self._node else kind._of(result)

    def _text(self, shape: object) -> str:
        data = self.cpu()._in_order_of_current_stream()
        values = ",\n".join(map(values_of, data.samples())).replace("\n", "\n    ")
        facts = f"dtype={self.dtype}, layout={self.layout!r}, device='{self.device}', {shape=}"
        return f"{type(self).__name__}(\n    {values},\n    {facts})"

    def __neg__(self) -> "Value":
        return arithmetic("negative", self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> "Value":
        return arithmetic("abs", self)

    def __invert__(self) -> "Value":
        return arithmetic("~", self)

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __hash__ = object.__hash__


class Tensor(Value):
    """One sample. :func:`tensor` and :func:`as_tensor` are the usual ways to make one.

    In place of `data`, it may be given a `batch` and an `index_in_batch`, or another call's result.
    """

    def __init__(
        self,
        data: object = None,
        dtype: object = None,
        device: DeviceLike | None = None,
        layout: str | None = None,
        batch: "Batch | None" = None,
        index_in_batch: int | None = None,
        invocation_result: "Tensor | None" = None,
        copy: bool = False,
    ) -> None:
        if batch is not None and index_in_batch is not None:
            data = batch.tensors[index_in_batch]
        source = _tensor_from(invocation_result if data is None else data, dtype)
        self._become(source._converted(dtype, device, layout), copy)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return tuple(self._described().shapes[0].tolist())

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.bytes

    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
        return self.size * self.itemsize

    def item(self) -> bool | int | float:
        """The only element."""
        if self.size != 1:
            raise ValueError(f"the tensor must have one element, and has the shape {self.shape}")
        return self._in_order_of_current_stream().data.item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __getitem__(self, index: object) -> Value:
        result = self._subscripted(index)
        if call_of(self._node._op).is_made and self._gpu is None:
            result._described()  # An IndexError comes at once, where that costs little.
        return result

    def __iter__(self) -> Iterator[Value]:
        if not self.shape:
            raise TypeError("a scalar cannot be iterated")
        return iter(as_batch(self)) if self.shape[0] else iter(())

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if self._gpu is not None:
            raise TypeError("numpy cannot read a tensor on the GPU; use .cpu() first")
        return np.asarray(self.torch(copy=bool(copy)).numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self._gpu is None or self._gpu.type != "cuda":
            raise AttributeError("a tensor on the host has no __cuda_array_interface__")
        exported = self.torch()
        torch.cuda.current_stream(self._gpu).synchronize()  # The reader's stream is unknown.
        return dict(exported.__cuda_array_interface__)

    def __dlpack__(self, **options: object) -> object:
        return self.torch().__dlpack__(**options)  # type: ignore[arg-type]

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.torch().__dlpack_device__()

    def __repr__(self) -> str:
        return self._text(self.shape)

    def torch(self, copy: bool = False) -> _TorchTensor:
        """The data as a torch tensor, ready on torch's current stream."""
        return self._exported(copy).dense()[0]


class Batch(Value):
    """Samples of one type and rank. :func:`batch` and :func:`as_batch` are the usual makers."""

    def __init__(
        self,
        tensors: object = None,
        dtype: object = None,
        device: DeviceLike | None = None,
        layout: str | None = None,
        invocation_result: "Batch | None" = None,
        copy: bool = False,
    ) -> None:
        source = _batch_from(invocation_result if tensors is None else tensors, dtype)
        self._become(source._converted(dtype, device, layout), copy)

    @staticmethod
    def broadcast(
        sample: object, batch_size: int, device: DeviceLike | None = None, dtype: object = None
    ) -> "Batch":
        """A batch that repeats one sample."""
        node, samples = tensor(sample, dtype, device)._node, checked_batch_size(batch_size)
        return Batch._of(invoke(lambda: broadcast(node, samples), samples))

    @property
    def batch_size(self) -> int:
        """The number of samples."""
        return call_of(self._node._op).samples

    @property
    def shape(self) -> list[tuple[int, ...]]:
        """Each sample's shape."""
        return list(map(tuple, self._described().shapes.tolist()))

    @property
    def tensors(self) -> "Samples":
        """The samples, as a sequence."""
        return Samples(self, range(self.batch_size))

    @property
    def slice(self) -> "Slicer":
        """Takes a subscript, and applies it to each sample."""
        return Slicer(self)

    @property
    def _batch(self) -> _Data:
        """Lets a pipeline's sources take it as they take a TensorList."""
        return batch_of_node(self._node)

    def select(self, sample_range: object) -> Value:
        """One sample for an integer, and a batch of samples for a slice or a list."""
        chosen = self.tensors[sample_range]  # type: ignore[call-overload]
        return chosen if isinstance(chosen, Tensor) else as_batch(chosen)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.tensors)

    def __repr__(self) -> str:
        return self._text(self.shape)

    def _dense(self, pad: bool) -> "Batch":
        """The batch with samples of one shape. Raises if that needs padding, unless `pad`."""
        # Asking for the shapes alone would read the files, and would start no guess.
        if (labels_to_upload(self._node) or batch_of_node(self._node)).is_dense:
            return self
        if not pad:
            first, other = list(dict.fromkeys(self.shape))[:2]
            raise ValueError(
                f"the samples must have one shape, but have {first} and {other}; pass pad=True"
            )
        return self._applied("pad")

    def torch(self, copy: bool | None = None, pad: bool = False) -> _TorchTensor:
        """The samples along a new first axis, ready on torch's current stream.

        With `pad`, zeros make up for unequal shapes. ``copy=False`` refuses that.
        """
        if pad and copy is False and not batch_of_node(self._node).is_dense:
            raise ValueError("samples of unequal shapes cannot be padded with copy=False")
        return self._dense(pad)._exported(bool(copy)).dense()


class Samples(Sequence[Tensor]):
    """Some samples of a batch."""

    def __init__(self, batch: Batch, rows: Sequence[int]) -> None:
        self._whole, self._rows = batch, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Tensor: ...

    @overload
    def __getitem__(self, index: slice | list[int]) -> "Samples": ...

    def __getitem__(self, index: int | slice | Iterable[int]) -> "Tensor | Samples":
        if isinstance(index, slice):
            return Samples(self._whole, self._rows[index])
        if isinstance(index, Tensor):
            index = np.asarray(index.cpu())
        if isinstance(index, Iterable) and np.ndim(index):  # type: ignore[arg-type]
            return Samples(self._whole, [self._row(place) for place in index])
        row, data = self._row(index), batch_of_node(self._whole._node)
        start, shapes = int(data.offsets[row]), data.shapes[row : row + 1]
        sample = _Data(data.data[start : start + int(data.sizes[row])], shapes, data.layout)
        sample.source_info = data.source_info and [data.source_info[row]]
        return self._whole._view(Tensor, sample)

    def _row(self, index: object) -> int:
        if not -len(self) <= (place := operator.index(index)) < len(self):  # type: ignore[arg-type]
            raise IndexError(f"there is no sample {place} among {len(self)}")
        return self._rows[place]


class Slicer:
    """What `Batch.slice` gives: it applies a subscript to each sample."""

    def __init__(self, batch: Batch) -> None:
        self._whole = batch

    def __getitem__(self, index: object) -> Value:
        return self._whole._subscripted(index)


def checked_batch_size(batch_size: object) -> int:
    return positive_integer("batch_size", batch_size)


def kind_of_result(
    operands: Iterable[object], batch_size: int | None = None
) -> tuple[type[Tensor] | type[Batch], int]:
    """A call gives batches if it takes one or is given a batch size, and otherwise tensors."""
    sizes = {operand.batch_size for operand in operands if isinstance(operand, Batch)}
    if batch_size is not None:
        sizes.add(checked_batch_size(batch_size))
    if len(sizes) > 1:
        raise ValueError(f"the batch sizes {sorted(sizes)} differ")
    return (Batch, sizes.pop()) if sizes else (Tensor, 1)


def as_node(operand: object, samples: int) -> object:
    """Within `invoke`, a value's node with that many samples. Anything else stays as it is."""
    return broadcast(operand._as_input(), samples) if isinstance(operand, Value) else operand


def as_value(data: object) -> Value:
    """An operator's input. Only a Batch or a TensorList is a batch."""
    if isinstance(data, Value):
        return data
    return as_batch(data) if isinstance(data, (TensorListCPU, TensorListGPU)) else as_tensor(data)


def arithmetic(function: str, *operands: object) -> Value:
    """Applies one of Python's operators or a function of `math` to values and constants."""
    is_constant = (int, float, np.generic, ScalarConstant)
    try:
        values = [item if isinstance(item, is_constant) else as_value(item) for item in operands]
        kind, samples = kind_of_result(values)
    except (TypeError, ValueError) as error:
        blame(error, "arithmetic", users_line())
        raise
    return kind._of(
        invoke(lambda: nodes.arithmetic(function, *(as_node(v, samples) for v in values)), samples)
    )


def _wanted_type(dtype: object) -> torch.dtype | None:
    return None if dtype is None else torch_type(dtypes.type_id(dtype))


def _stacked(samples: Batch, pad: bool) -> Tensor:
    """A batch as one tensor, whose first axis counts the samples."""
    dense = samples._dense(pad)
    data = batch_of_node(dense._node)
    return dense._view(
        Tensor, _Data.of_dense(data.dense()[None], data.layout and "N" + data.layout)
    )


def _tensor_from(data: object, dtype: object) -> Tensor:
    if isinstance(data, Tensor):
        return data
    if isinstance(data, (Batch, TensorListCPU, TensorListGPU)):
        return _stacked(as_batch(data), pad=False)
    if isinstance(data, (list, tuple, Samples)) and isinstance(
        data[0] if isinstance(data, Samples) else intake.first_leaf(data), (Tensor, torch.Tensor)
    ):
        return _stacked(as_batch(data, dtype, layout=""), pad=False)
    layout = data.layout() if isinstance(data, (TensorCPU, TensorGPU)) else ""
    sample = _Data.of_dense(intake.array_of(data, _wanted_type(dtype))[None], layout)
    return Tensor._of(intake.node_of(sample, copies=False), is_shared=True)


def _batch_from(data: object, dtype: object) -> Batch:
    if isinstance(data, Batch):
        return data
    if isinstance(data, (TensorListCPU, TensorListGPU)):
        return Batch._of(intake.node_of(data._in_order_of_current_stream(), False), is_shared=True)
    is_array = hasattr(data, "shape") or hasattr(data, "__dlpack__")
    if is_array or not isinstance(data, Iterable):
        whole = _tensor_from(data, dtype)
        rows = batch_of_node(whole._node).dense()[0]
        if rows.ndim == 0 or len(rows) == 0:
            raise ValueError(f"a batch must have at least one sample, got the shape {whole.shape}")
        return whole._view(Batch, _Data.of_dense(rows, (whole.layout or "")[1:]))
    items, wanted = list(data), _wanted_type(dtype)
    if all(isinstance(item, (np.ndarray, np.generic, torch.Tensor, int, float)) for item in items):
        # Plain arrays and numbers are stacked at once, without a call for each.
        joined = intake.stacked([intake.array_of(item, wanted) for item in items], "")
        return Batch._of(copied_node(joined, joined.device if joined.data.is_cuda else None))
    tensors = [_tensor_from(item, dtype)._converted(dtype, None, None) for item in items]
    parts = [item._in_order_of_current_stream() for item in tensors]
    if len(layouts := {part.layout for part in parts} - {""}) > 1:
        raise ValueError(f"a batch's samples must have one layout, got {sorted(layouts)}")
    joined = intake.stacked([part.dense()[0] for part in parts], "".join(layouts))
    if all(part.source_info for part in parts):
        joined.source_info = [name for part in parts for name in part.source_info or ()]
    return Batch._of(copied_node(joined, tensors[0]._gpu))


def tensor(
    data: object,
    dtype: object = None,
    device: DeviceLike | None = None,
    layout: str | None = None,
    pad: bool = False,
) -> Tensor:
    """A copy of an array or of numbers. A batch is stacked, and `pad` evens its shapes out."""
    data = _stacked(data, pad) if isinstance(data, Batch) else data
    return Tensor(data, dtype, device, layout, copy=True)


def as_tensor(
    data: object,
    dtype: object = None,
    device: DeviceLike | None = None,
    layout: str | None = None,
    pad: bool = False,
) -> Tensor:
    """As :func:`tensor`, but it shares an array's memory where it can."""
    data = _stacked(data, pad) if isinstance(data, Batch) else data
    return _tensor_from(data, dtype)._converted(dtype, device, layout)


def batch(
    tensors: object,
    dtype: object = None,
    device: DeviceLike | None = None,
    layout: str | None = None,
) -> Batch:
    """A copy of a list of samples, or of an array whose first axis counts them."""
    return Batch(tensors, dtype, device, layout, copy=True)


def as_batch(
    tensors: object,
    dtype: object = None,
    device: DeviceLike | None = None,
    layout: str | None = None,
) -> Batch:
    """As :func:`batch`, but it shares an array's memory where it can."""
    return _batch_from(tensors, dtype)._converted(dtype, device, layout)
