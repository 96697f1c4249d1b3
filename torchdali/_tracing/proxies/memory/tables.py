"""What tensor operations make of each byte value. The user's own call computes it, once."""

import functools
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from torchdali._compat.modes import default_device, default_modes
from torchdali._program.programs import bytes_of, pack_table
from torchdali._tracing.proxies.media import as_tensor
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.tracer import current_tracer

# Makes a new [C, H, W] tensor from another. It treats all pixels alike, and each channel by itself.
Operation = Callable[[torch.Tensor], torch.Tensor]

_MOST_REMEMBERED = 64
_ALL_BYTES = bytes(range(256))
_NUMBERS = frozenset([float, int])
_PLAIN_ARGUMENTS = (
    int,
    float,
    bool,
    str,
    type(None),
    torch.dtype,
    torch.device,
    torch.memory_format,
    type(torch.FloatTensor),
)


class Table:
    """A lookup table for each channel.

    `values` is what has become of a 16x16 image of all byte values, as [C, 16, 16].
    """

    # A FloatTable, which has no values, may differ in these.
    holds_floats = False
    is_exact = True

    def __init__(self, values: torch.Tensor) -> None:
        self.values = values
        self.dtype = values.dtype
        self.channels = values.shape[0]
        # Whether the conversion that made it gives images with their channels last in memory.
        self.is_interleaved = values.stride() == (1, 16 * self.channels, self.channels)
        self._outcomes: dict[Hashable, Table | None] = {}
        self._packed: dict[torch.dtype, bytes] = {}

    @functools.cached_property
    def data(self) -> bytes:
        return bytes_of(self.values)

    @functools.cached_property
    def is_identity(self) -> bool:
        return self.dtype == torch.uint8 and self.data == _ALL_BYTES * self.channels

    def equals(self, other: "Table") -> bool:
        if other.holds_floats:
            return False
        return self is other or (self.dtype == other.dtype and self.data == other.data)

    def after(self, operation: Operation, key: Hashable) -> "Table | None":
        """The answer is remembered under the key."""
        try:
            return self._outcomes[key]
        except KeyError:
            if len(self._outcomes) > _MOST_REMEMBERED:  # The arguments may be random.
                self._outcomes.clear()
        return self._outcomes.setdefault(key, self._work_out(operation))

    def _work_out(self, operation: Operation) -> "Table | None":
        try:
            with default_modes():
                values = operation(self.values)
        except Exception:  # The real call will raise it.
            return None
        is_usable = values.is_cpu and not values.requires_grad and values.element_size() <= 8
        return Table(values) if is_usable and values.shape[1:] == (16, 16) else None

    def select(self, channels: Sequence[int]) -> "Table":
        table = self.after(lambda values: values[list(channels)], ("select", *channels))
        assert table is not None
        return table

    def replay(self, recording: Recording) -> torch.Tensor:
        """A [C, H, W] tensor, in any layout."""
        planes = _bytes_of(recording)
        return planes.clone() if self.is_identity else self.look_up(planes)

    def look_up(self, planes: torch.Tensor) -> torch.Tensor:
        """Applies the table to bytes of shape [C, H, W]."""
        _, height, width = planes.shape
        indices = planes.to(torch.int32, memory_format=torch.contiguous_format).flatten(1)
        made = torch.empty((self.channels, height, width), dtype=self.dtype, device="cpu")
        for row, index, plane in zip(self.values.flatten(1), indices, made.flatten(1), strict=True):
            torch.index_select(row.contiguous(), 0, index, out=plane)
        return made

    def packed(self, dtype: torch.dtype) -> bytes:
        if dtype not in self._packed:
            self._packed[dtype] = pack_table(self.values.to(dtype).expand(3, -1, -1))
        return self._packed[dtype]


def _bytes_of(recording: Recording) -> torch.Tensor:
    """Tensors that differ only in their tables, forced in turn, share a replay."""
    tracer = current_tracer()
    if tracer is not None and (last := tracer.last_replayed) is not None and last[0] is recording:
        return last[1]
    planes = as_tensor(recording.replay())
    if tracer is not None:
        tracer.last_replayed = recording, planes
    return planes


@functools.cache
def byte_table(channels: int) -> Table:
    """The one that changes nothing."""
    with default_modes():
        return Table(torch.arange(256, dtype=torch.uint8).view(16, 16).repeat(channels, 1, 1))


_first_tables: dict[Hashable, Table | None] = {}


def first_table(convert: Callable[[Image.Image], torch.Tensor], mode: str) -> Table | None:
    """The table of a conversion from Pillow, or None if the default device is not the host."""
    key = convert, mode, torch.get_default_dtype(), default_device()
    if key not in _first_tables:
        ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).convert(mode)
        values = convert(ramp)
        _first_tables[key] = Table(values) if values.is_cpu else None
    return _first_tables[key]


class VariesByPixel(Exception):
    pass


def is_constant(tensor: torch.Tensor) -> bool:
    """Whether a copy of a real tensor's values is all that an operation needs of it."""
    # A stand-in's class is equal to the real one, but not identical with it.
    kind = type(tensor)
    if kind is not torch.Tensor and kind is not tv_tensors.Image:
        return False
    is_special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
    return tensor.is_cpu and tensor.layout == torch.strided and not is_special


def key_of(argument: object) -> object:
    """Raises VariesByPixel for anything but one value, or one for each channel."""
    kind = type(argument)
    if kind in _PLAIN_ARGUMENTS:
        # The two zeros are equal, but give different products.
        return (kind, argument) if argument or kind is not float else repr(argument)
    if type(argument) is tuple or type(argument) is list:
        kinds = tuple(map(type, argument))
        if _NUMBERS.issuperset(kinds):
            return kinds, *argument
        return tuple(map(key_of, argument))
    if isinstance(argument, np.number):
        return kind, argument
    if type(argument) is np.ndarray or (type(argument) is torch.Tensor and is_constant(argument)):
        shape = tuple(argument.shape)
        if sum(size - 1 for size in shape) in (0, 2) and 2 not in shape and 0 not in shape:
            return kind, argument.dtype, shape, *argument.flatten().tolist()
    raise VariesByPixel
