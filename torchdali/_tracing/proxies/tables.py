"""What a tensor operation makes of each byte value. The user's own call computes it, once."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from torchdali._compat.modes import default_device, default_dtype
from torchdali._program.programs import pack_table

_MOST_REMEMBERED = 64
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
)


class Operation(NamedTuple):
    """A call that treats every pixel alike, on a tensor of a given class and rank."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    on_tv_image: bool
    rank: int
    default_dtype: torch.dtype

    def run(self, image: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """Works on a copy of a [C, H, W] tensor. Returns that copy, and the result."""
        copy = image.clone()
        if self.rank > 3:
            copy = copy.contiguous().view(*[1] * (self.rank - 3), *image.shape)
        given = copy.as_subclass(tv_tensors.Image) if self.on_tv_image else copy
        with default_dtype(self.default_dtype):
            return given, self.function(given, *self.args, **self.kwargs)

    def apply(self, image: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.run(image)[1].as_subclass(torch.Tensor)
        return result.view(result.shape[-3:]) if self.rank > 3 else result


class Outcome(NamedTuple):
    table: "Table"
    in_place: bool  # The result shares the input's memory.
    is_input: bool  # It is the very object.
    is_tv_image: bool
    changes_layout: bool


class Table:
    """`values` is what has become of a 16x16 image of all byte values, strides included."""

    def __init__(
        self, values: torch.Tensor, convert: Callable[..., Any], operations: tuple[Operation, ...]
    ) -> None:
        self.values = values
        self.dtype = values.dtype
        self.channels = values.shape[0]
        self.is_interleaved = values.stride() == (1, 16 * self.channels, self.channels)
        self._convert = convert
        self._operations = operations
        self._outcomes: dict[Hashable, Outcome | None] = {}
        self._packed: dict[torch.dtype, bytes] = {}

    def after(self, operation: Operation, key: Hashable) -> Outcome | None:
        try:
            return self._outcomes[key]
        except KeyError:
            if len(self._outcomes) > _MOST_REMEMBERED:  # The arguments may be random.
                self._outcomes.clear()
        return self._outcomes.setdefault(key, self._work_out(operation))

    def _work_out(self, operation: Operation) -> Outcome | None:
        try:
            given, result = operation.run(self.values)
            in_place = result.data_ptr() == given.data_ptr()
        except Exception:  # The real call will raise it.
            return None
        shape = (1,) * (operation.rank - 3) + self.values.shape
        if result.shape != shape or not result.is_cpu or result.requires_grad:
            return None
        if result.element_size() > 8 or (operation.rank > 3 and result.stride(-1) != 1):
            return None
        # The caller may go on to change its lists and tensors.
        args, kwargs = _snapshot(operation.args), _snapshot(operation.kwargs)
        operations = (*self._operations, operation._replace(args=args, kwargs=kwargs))
        values = result.as_subclass(torch.Tensor).view(self.values.shape)
        table = Table(values, self._convert, operations)
        if not (table.is_interleaved or values.is_contiguous()):
            return None
        is_tv_image = isinstance(result, tv_tensors.Image)
        changes_layout = result.is_contiguous() != given.is_contiguous()
        return Outcome(table, in_place, result is given, is_tv_image, changes_layout)

    def replay(self, image: Image.Image) -> torch.Tensor:
        tensor: torch.Tensor = self._convert(image)
        for operation in self._operations:
            tensor = operation.apply(tensor)
        return tensor

    def packed(self, dtype: torch.dtype) -> bytes:
        if dtype not in self._packed:
            self._packed[dtype] = pack_table(self.values.to(dtype).expand(3, -1, -1))
        return self._packed[dtype]


_first_tables: dict[Hashable, Table | None] = {}


def first_table(convert: Callable[[Image.Image], torch.Tensor], mode: str) -> Table | None:
    """None if the default device takes the tensor off the host."""
    dtype = torch.get_default_dtype()
    key = convert, mode, dtype, default_device()
    if key not in _first_tables:
        ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).convert(mode)
        values = convert(ramp)
        replay = default_dtype(dtype)(convert)
        _first_tables[key] = Table(values, replay, ()) if values.is_cpu else None
    return _first_tables[key]


class VariesByPixel(Exception):
    pass


def is_constant(tensor: torch.Tensor) -> bool:
    """Whether a copy of a real tensor's values is all that an operation needs of it."""
    ordinary = type(tensor) in (torch.Tensor, tv_tensors.Image) and tensor.layout == torch.strided
    return ordinary and tensor.is_cpu and not (tensor.requires_grad or tensor.is_nested)


def key_of(argument: Any) -> Any:
    """Raises VariesByPixel for anything but one value, or one for each channel."""
    kind = type(argument)
    if kind is tuple or kind is list:
        kinds = tuple(map(type, argument))
        if _NUMBERS.issuperset(kinds):
            return kinds, *argument
        return tuple(map(key_of, argument))
    if kind in _PLAIN_ARGUMENTS or isinstance(argument, np.number):
        return kind, argument
    if kind is np.ndarray or (kind is torch.Tensor and is_constant(argument)):
        shape = tuple(argument.shape)
        if shape[-2:] in ((), (1,), (1, 1)) or shape == (3,):
            return kind, argument.dtype, shape, *argument.flatten().tolist()
    raise VariesByPixel


def _snapshot(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _snapshot(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(_snapshot, value))
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if isinstance(value, torch.Tensor) else value
