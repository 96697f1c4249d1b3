"""Devices and CUDA streams, as dynamic mode names them."""

import contextlib
import threading
from collections.abc import Iterator
from typing import ClassVar, Protocol, TypeVar

import torch

from torchdali._engine.devices import choose_device
from torchdali._runtime.native import require_kernels
from torchdali._runtime.streams import as_stream

_Item = TypeVar("_Item")
_DLPACK_TYPES = {1: "cpu", 2: "gpu"}


class Stack(list[_Item]):
    def leave(self, item: _Item) -> None:
        """Generators may leave in any order."""
        if places := [place for place, other in enumerate(self) if other is item]:
            del self[places[-1]]

    @contextlib.contextmanager
    def holding(self, item: _Item) -> Iterator[None]:
        """Ends without globals, as a generator may be closed by another thread or at exit."""
        self.append(item)
        try:
            yield
        finally:
            self.leave(item)


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.devices: Stack[Device] = Stack()
        self.stream: Stream | None = None


_chosen = _Chosen()


class _HasDevice(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


class Device:
    """The host or a GPU. Within ``with``, it is the GPU that ``device="gpu"`` means."""

    CPU: ClassVar["Device"]

    def __init__(self, name: str, device_id: int | None = None) -> None:
        kind, _, number = name.partition(":")
        if kind not in ("cpu", "gpu", "cuda") or not (number or "0").isdecimal():
            raise ValueError(f"a device is 'cpu', 'gpu' or 'gpu:N', got {name!r}")
        if number and device_id is not None:
            raise ValueError(f"the device {name!r} has its number already, and got {device_id}")
        self.device_type = "cpu" if kind == "cpu" else "gpu"
        self.device_id = int(number) if number else device_id
        if kind == "cpu" and self.device_id is not None:
            raise ValueError(f"the CPU has no number, got {self.device_id}")
        if self.device_id is None:
            self.device_id = Device.default_device_id(self.device_type)

    @staticmethod
    def current() -> "Device":
        """The device of the innermost ``with``, or else torch's current GPU, or else the CPU."""
        if _chosen.devices:
            return _chosen.devices[-1]
        return Device("gpu") if torch.cuda.is_available() else Device.CPU

    @staticmethod
    def default_device_id(device_type: str) -> int | None:
        """The number that a device of this type gets if it is given none."""
        if device_type == "cpu":
            return None
        for chosen in reversed(_chosen.devices):
            if chosen.device_id is not None:
                return chosen.device_id
        return torch_gpu(None).index or 0

    @staticmethod
    def type_from_dlpack(dev_type: int) -> str:
        """``"cpu"`` or ``"gpu"``, for a device type of DLPack."""
        if dev_type not in _DLPACK_TYPES:
            raise ValueError(f"DLPack's device type {dev_type} is neither the CPU nor CUDA")
        return _DLPACK_TYPES[dev_type]

    @staticmethod
    def from_dlpack(dlpack_device: _HasDevice) -> "Device":
        """The device of an array that supports DLPack."""
        kind, number = dlpack_device.__dlpack_device__()
        return Device.CPU if Device.type_from_dlpack(kind) == "cpu" else Device("gpu", number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.device_id == other.device_id

    def __hash__(self) -> int:
        return hash(self.device_id)

    def __str__(self) -> str:
        return "cpu" if self.device_id is None else f"gpu:{self.device_id}"

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"

    def __enter__(self) -> "Device":
        _chosen.devices.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _chosen.devices.leave(self)


Device.CPU = Device("cpu")
DeviceLike = Device | str | torch.device
_checked: dict[int, torch.device] = {}


def torch_gpu(number: int | None) -> torch.device:
    """torch's name for a GPU that has our kernels. Without a number, it is the current one."""
    if number in _checked:
        return _checked[number]
    gpu = choose_device("cuda" if number is None else number)
    if gpu.index not in _checked:
        require_kernels(gpu)
        _checked[gpu.index] = gpu
    return gpu


def using_gpu(number: int | None) -> contextlib.AbstractContextManager[None]:
    if number is None:
        return contextlib.nullcontext()
    return _chosen.devices.holding(Device("gpu", number))


def gpu_of(device: Device) -> torch.device | None:
    return None if device.device_id is None else torch_gpu(device.device_id)


def device(obj: DeviceLike, id: int | None = None) -> Device:
    """The device for a name such as ``"gpu:1"`` or ``"cuda"``, or for one of torch's."""
    if isinstance(obj, Device) and id is None:
        return obj
    if not isinstance(obj, (Device, str, torch.device)):
        raise TypeError(f"expected a device or its name, got {obj!r}")
    return Device(str(obj), id)


class Stream:
    """A CUDA stream: a new one, or one of torch or CuPy, or a raw handle."""

    create_new: ClassVar[object] = object()

    def __init__(self, *, stream: object = create_new, device_id: int | None = None) -> None:
        self._owner = stream  # The handle is valid only while this lives.
        if isinstance(stream, Stream):
            stream = stream._stream
        if isinstance(stream, torch.cuda.Stream):
            if device_id not in (None, stream.device_index):
                raise ValueError(f"the stream is on GPU {stream.device_index}, not {device_id}")
            self._stream: torch.cuda.Stream = stream
            return
        gpu = torch_gpu(Device("gpu", device_id).device_id)
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        is_new = stream is Stream.create_new
        self._stream = torch.cuda.Stream(gpu) if is_new else as_stream(stream, gpu)

    @property
    def handle(self) -> int:
        """CUDA's handle."""
        return int(self._stream.cuda_stream)

    @property
    def device_id(self) -> int:
        """The number of its GPU."""
        return int(self._stream.device_index)

    def synchronize(self) -> None:
        """Waits for the work that is queued on it."""
        self._stream.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._stream == other._stream

    def __hash__(self) -> int:
        return hash(self._stream)


def stream(*, stream: object = Stream.create_new, device_id: int | None = None) -> Stream | None:
    """Wraps or creates a stream. None stays None."""
    return None if stream is None else Stream(stream=stream, device_id=device_id)


_default_streams: dict[int, Stream] = {}


def set_default_stream(cuda_stream: object, /, device_id: int | None = None) -> None:
    """Sets a GPU's stream for all threads. None goes back to torch's current stream."""
    if cuda_stream is not None:
        chosen = Stream(stream=cuda_stream, device_id=device_id)
        _default_streams[chosen.device_id] = chosen
    elif _default_streams:
        _default_streams.pop(Device("gpu", device_id).device_id or 0, None)


def get_default_stream(device_id: int | None = None) -> Stream | None:
    """The stream that :func:`set_default_stream` has set for a GPU, if any."""
    if not _default_streams:
        return None
    return _default_streams.get(Device("gpu", device_id).device_id or 0)


def set_current_stream(cuda_stream: object, /) -> None:
    """Sets this thread's stream. None goes back to the default."""
    _chosen.stream = stream(stream=cuda_stream)


def get_current_stream() -> Stream | None:
    """This thread's stream, or else the default one, if either has been set."""
    return _chosen.stream or get_default_stream()
