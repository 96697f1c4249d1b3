"""The tensors and lists of tensors that a pipeline returns.

Storage has an order: that of the host, where it is complete, or that of a CUDA stream, which may
still be writing it. Whoever reads it in another order first waits for an event.
"""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
from numpy.typing import NDArray
from typing_extensions import Self

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import DALIDataType, to_dali_type, torch_type
from torchdali._dali.data.foreign import batch_of, tensor_of
from torchdali._dali.execution import printing
from torchdali._runtime.streams import as_stream, on_stream

HOST = "host"
_Sample = TypeVar("_Sample", bound="_Tensor")


class _Storage:
    _stream: torch.cuda.Stream | None = None
    _layout: str

    def _memory(self) -> torch.Tensor:
        raise NotImplementedError

    @property
    def dtype(self) -> DALIDataType:
        """The type of the elements."""
        return to_dali_type(self._memory().dtype)

    @property
    def stream(self) -> torch.cuda.Stream | None:
        """The stream in whose order the storage is, or None for the host's."""
        return self._stream

    def set_order(self, order: object) -> None:
        """Moves the storage to the order of a CUDA stream, or of ``"host"``."""
        if order is None:
            raise ValueError("the order must be a CUDA stream or 'host', and cannot be empty")
        memory = self._memory()
        stream = None if isinstance(order, str) and order == HOST else order
        if stream is not None:
            stream = as_stream(stream, memory.device if memory.is_cuda else torch.device("cuda"))
            if memory.is_cuda:
                memory.record_stream(stream)
        self._make_wait(stream)
        self._stream = stream

    def _make_wait(self, stream: torch.cuda.Stream | None) -> None:
        if self._stream is not None and self._stream != stream:
            written = self._stream.record_event()
            written.synchronize() if stream is None else stream.wait_event(written)

    def _join_current_stream(self) -> None:
        memory = self._memory()
        stream = torch.cuda.current_stream(memory.device) if memory.is_cuda else None
        self._make_wait(stream)
        if stream is not None:
            memory.record_stream(stream)

    def _sharing_order(self, view: _Sample) -> _Sample:
        view._stream = self._stream
        return view

    def layout(self) -> str:
        """A letter for each axis, or nothing."""
        return self._layout

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._memory().data_ptr()

    def copy_to_external(
        self,
        ptr: Any,
        cuda_stream: object = None,
        non_blocking: bool = False,
        use_copy_kernel: bool = False,
    ) -> None:
        """Copies the elements to an address on the same device."""
        memory, address = self._memory(), getattr(ptr, "value", ptr)
        if memory.numel() == 0:
            return
        if not address:
            raise ValueError("ptr is a null pointer")
        if memory.is_cpu:
            self._make_wait(None)
            ctypes.memmove(address, memory.data_ptr(), memory.nbytes)
            return
        device = memory.device
        stream = (
            torch.cuda.current_stream(device)
            if cuda_stream is None
            else as_stream(cuda_stream, device)
        )
        with on_stream(stream):
            self._join_current_stream()
            target = torch.as_tensor(_Foreign(address, memory.nbytes), device=device)
            target.copy_(memory.reshape(-1).view(torch.uint8))
        if not non_blocking:
            stream.synchronize()


class _Foreign:
    def __init__(self, address: int, size: int) -> None:
        shape, data = (size,), (address, False)
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": "|u1",
            "data": data,
            "version": 2,
        }


class _Tensor(_Storage):
    _is_gpu: bool

    def __init__(self, data: object, layout: str | None = None, *, stream: object = None) -> None:
        is_capsule = type(data).__name__ == "PyCapsule"
        self._tensor = (
            torch.utils.dlpack.from_dlpack(data) if is_capsule else tensor_of(data)
        ).contiguous()
        self._source_info = ""
        self.set_layout(layout)
        _check_device(self)
        if stream is not None or self._tensor.is_cuda:
            self._stream = _order_of(stream, self._tensor.device)

    @classmethod
    def _of(
        cls: type[_Sample], tensor: torch.Tensor, layout: str, source_info: str = ""
    ) -> _Sample:
        self = object.__new__(cls)
        self._tensor, self._layout, self._source_info = tensor, layout, source_info
        return self

    def _memory(self) -> torch.Tensor:
        return self._tensor

    def _in_order_of_current_stream(self) -> torch.Tensor:
        self._join_current_stream()
        return self._tensor

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}, shape={self.shape()}, layout={self._layout!r})"

    def __str__(self) -> str:
        return format_tensor(self)

    def get_property(self, key: str) -> str | None:
        """Its "layout" or "source_info", or None if it has no such thing."""
        return {"layout": self._layout, "source_info": self.source_info()}.get(key) or None

    def shape(self) -> list[int]:
        """The extent of each axis."""
        return list(self._tensor.shape)

    def ndim(self) -> int:
        """The number of axes."""
        return self._tensor.ndim

    def set_layout(self, layout: str | None) -> None:
        """Names the axes."""
        if layout and len(layout) != self._tensor.ndim:
            raise ValueError(f"the layout {layout!r} does not fit {self._tensor.ndim}-D data")
        self._layout = layout or ""

    def source_info(self) -> str:
        """The name of the file that it came from, if any."""
        return str.__str__(self._source_info)

    def squeeze(self, dim: int | None = None) -> bool:
        """Removes axes of extent one, in place, and returns whether there were any."""
        shape = self._tensor.shape
        chosen = range(len(shape)) if dim is None else [range(len(shape))[dim]]
        kept = [axis for axis in range(len(shape)) if axis not in chosen or shape[axis] != 1]
        self._tensor = self._tensor.view([shape[axis] for axis in kept])
        self._layout = self._layout and "".join(self._layout[axis] for axis in kept)
        return len(kept) < len(shape)

    def reinterpret(self, new_type: DALIDataType) -> None:
        """Reads the same bytes as another type of the same size."""
        self._tensor = _reinterpreted(self._tensor, new_type)

    def as_cpu(self) -> "TensorCPU":
        """Itself, or a copy on the host."""
        if isinstance(self, TensorCPU):
            return self
        tensor = self._in_order_of_current_stream().cpu()
        return TensorCPU._of(tensor, self._layout, self._source_info)

    def __dlpack__(self, **options: Any) -> object:
        return self._in_order_of_current_stream().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()


class TensorCPU(_Tensor):
    """One sample in host memory. numpy and torch read it without a copy."""

    _is_gpu = False

    @property
    def __array_interface__(self) -> dict[str, object]:
        return self._in_order_of_current_stream().numpy().__array_interface__


class TensorGPU(_Tensor):
    """One sample on a GPU. torch and CuPy read it without a copy."""

    _is_gpu = True

    @property
    def __cuda_array_interface__(self) -> Any:
        self._make_wait(None)  # The reader's stream is unknown.
        return self._in_order_of_current_stream().__cuda_array_interface__

    def device_id(self) -> int:
        """The index of its GPU."""
        return self._tensor.device.index


class _TensorList(_Storage, Generic[_Sample]):
    _sample: type[_Sample]
    _is_gpu: bool

    def __init__(self, data: object, layout: str | None = None, *, stream: object = None) -> None:
        if isinstance(data, (list, tuple)) or hasattr(data, "_batch"):
            self._batch = batch_of(data, layout)
        else:
            self._batch = Batch.of_dense(tensor_of(data), layout or "")
        self._layout = self._batch.layout
        _check_device(self)
        if stream is not None or self._batch.device.type == "cuda":
            self._stream = _order_of(stream, self._batch.device)

    @classmethod
    def _of(cls, batch: Batch) -> Self:
        self = object.__new__(cls)
        self._batch, self._layout = batch, batch.layout
        return self

    def _memory(self) -> torch.Tensor:
        return self._batch.data

    def _in_order_of_current_stream(self) -> Batch:
        self._join_current_stream()
        return self._batch

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self)} samples of {self.dtype}, layout={self._layout!r})"
        )

    def __str__(self) -> str:
        return format_batch(self)

    @classmethod
    def broadcast(cls, tensor: _Tensor, count: int, /) -> Self:
        """A batch of so many copies of one sample."""
        return cls([tensor] * count)

    @classmethod
    def from_dlpack_list(
        cls,
        list_of_objects: Sequence[object],
        layout: str | None = None,
        stream: object = None,
        contiguous: bool = False,
    ) -> Self:
        """A copy of some tensors or DLPack capsules. It is always contiguous."""
        return cls(
            list(map(torch.utils.dlpack.from_dlpack, list_of_objects)), layout, stream=stream
        )

    def reset(self) -> None:
        """Lets go of all samples."""
        self._batch = Batch(self._batch.data.new_empty(0), self._batch.shapes[:0, :0])
        self._layout = ""

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: int) -> _Sample:
        batch, row = self._batch, range(len(self))[index]
        start, shape = int(batch.offsets[row]), batch.shapes[row]
        tensor = batch.data[start : start + int(shape.prod())].view(shape.tolist())
        name = batch.source_info[row] if batch.source_info else ""
        return self._sharing_order(self._sample._of(tensor, self._layout, name))

    def __iter__(self) -> Iterator[_Sample]:
        return map(self.__getitem__, range(len(self)))

    def shape(self) -> list[tuple[int, ...]]:
        """Each sample's shape."""
        return list(map(tuple, self._batch.shapes.tolist()))

    def ndim(self) -> int:
        """The number of each sample's axes."""
        return self._batch.ndim

    def set_layout(self, layout: str | None) -> None:
        """Names the axes."""
        self._batch = self._batch.reshaped(self._batch.shapes, layout or "")
        self._layout = self._batch.layout

    def reinterpret(self, new_type: DALIDataType) -> None:
        """Reads the same bytes as another type of the same size."""
        self._batch = self._batch.holding(_reinterpreted(self._batch.data, new_type))

    def is_dense_tensor(self) -> bool:
        """Whether all samples have one shape."""
        return self._batch.is_dense

    def as_tensor(self) -> _Sample:
        """A view with the samples along a new first axis. They must have one shape."""
        layout = self._layout and "N" + self._layout
        return self._sharing_order(self._sample._of(self._batch.dense(), layout))

    def as_reshaped_tensor(self, shape: Sequence[int]) -> _Sample:
        """A view of all elements in another shape."""
        return self._sharing_order(self._sample._of(self._batch.data.view(list(shape)), ""))

    def as_cpu(self) -> "TensorListCPU":
        """Itself, or a copy on the host."""
        if isinstance(self, TensorListCPU):
            return self
        return TensorListCPU._of(self._in_order_of_current_stream().to(torch.device("cpu")))


class TensorListCPU(_TensorList[TensorCPU]):
    """A batch in host memory."""

    _sample, _is_gpu = TensorCPU, False

    def at(self, index: int) -> NDArray[Any]:
        """A sample, as a numpy array that shares its memory."""
        return self[index]._in_order_of_current_stream().numpy()

    def as_array(self) -> NDArray[Any]:
        """A copy as one numpy array. The samples must have one shape."""
        return self._in_order_of_current_stream().numpy().copy()


class TensorListGPU(_TensorList[TensorGPU]):
    """A batch on a GPU."""

    _sample, _is_gpu = TensorGPU, True

    def at(self, index: int) -> TensorGPU:
        """A sample, as a :class:`TensorGPU`."""
        return self[index]

    def device_id(self) -> int:
        """The index of its GPU."""
        return self._batch.device.index


TensorList = TensorListCPU | TensorListGPU


def _facts(storage: _Tensor | _TensorList[_Sample]) -> dict[str, object]:
    device = "gpu" if storage._is_gpu else "cpu"
    return {"dtype": storage.dtype, "layout": f'"{storage.layout()}"', "device": f'"{device}"'}


def format_tensor(obj: _Tensor, show_data: bool = True) -> str:
    """What `print` shows of a tensor: its values, shortened if they are many, and its shape."""
    values = printing.values_of(obj._in_order_of_current_stream()) if show_data else None
    return printing.describe(type(obj).__name__, values, **_facts(obj), shape=tuple(obj.shape()))


def format_batch(obj: _TensorList[_Sample], show_data: bool = True, indent: str = "") -> str:
    """The same for a batch. `indent` comes before each line but the first."""
    values = printing.samples_of(obj._in_order_of_current_stream().samples()) if show_data else None
    sizes = {"num_samples": len(obj), "shape": printing.shapes_of(obj.shape())}
    text = printing.describe(type(obj).__name__, values, **_facts(obj), **sizes)
    return text.replace("\n", "\n" + indent)


def tensor_list(batch: Batch, device: str) -> TensorList:
    return (TensorListCPU if device == "cpu" else TensorListGPU)._of(batch)


def _check_device(storage: "_Tensor | _TensorList[_Sample]") -> None:
    if storage._memory().is_cuda != storage._is_gpu:
        raise TypeError(f"{type(storage).__name__} cannot hold data on {storage._memory().device}")


def _order_of(stream: object, device: torch.device) -> torch.cuda.Stream:
    """Data that comes from torch may still be in the making on its current stream."""
    device = device if device.type == "cuda" else torch.device("cuda")
    return torch.cuda.current_stream(device) if stream is None else as_stream(stream, device)


def _reinterpreted(tensor: torch.Tensor, new_type: DALIDataType) -> torch.Tensor:
    if torch_type(new_type).itemsize != tensor.element_size():
        raise ValueError(f"{new_type} has another size than {to_dali_type(tensor.dtype)}")
    return tensor.view(torch_type(new_type))
