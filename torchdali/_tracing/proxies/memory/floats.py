"""Pictures whose recordings hold float32 values, because floats were resized, warped or recoloured.

No table can follow such a picture. Arithmetic on it becomes steps, which the engine runs on each
value.
"""

import functools
from collections.abc import Hashable, Sequence

import torch
from PIL import Image

from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.schema import Node
from torchdali._program.torch_operations import STEP, FloatType
from torchdali._program.types import Axis, PadMode
from torchdali._tracing.proxies.media import OnTensor, as_tensor
from torchdali._tracing.proxies.memory.float_steps import DISCONTINUOUS, Steps, run_steps, steps_of
from torchdali._tracing.proxies.memory.tables import Operation, Table, byte_table
from torchdali._tracing.proxies.recording import Call, Recording

_MOST_REMEMBERED = 64
_TYPES = {
    torch.float16: FloatType.FLOAT16,
    torch.bfloat16: FloatType.BFLOAT16,
    torch.float32: FloatType.FLOAT32,
    torch.float64: FloatType.FLOAT64,
}
_TURNS = {
    Image.Transpose.FLIP_LEFT_RIGHT: (ops.flip(Axis.X), (OnTensor(torch.flip), [2])),
    Image.Transpose.FLIP_TOP_BOTTOM: (ops.flip(Axis.Y), (OnTensor(torch.flip), [1])),
    Image.Transpose.TRANSPOSE: (ops.swap_axes(), (OnTensor(torch.transpose), 1, 2)),
}


class FloatTable(Table):
    """Takes the table's place, and only casts. It has no `values`."""

    holds_floats = True
    is_identity = False

    def __init__(self, channels: int, dtype: torch.dtype, is_exact: bool) -> None:
        self.channels = channels
        self.dtype = dtype
        self.is_exact = is_exact  # Whether the values are the library's to the last bit.
        self._changes: dict[Hashable, tuple[Node, Call, Table] | None] = {}

    def equals(self, other: Table) -> bool:
        return False

    def select(self, channels: Sequence[int]) -> Table:
        return float_table(len(channels), self.dtype, self.is_exact)

    def replay(self, recording: Recording) -> torch.Tensor:
        return as_tensor(recording.replay()).to(self.dtype)

    def conversion(self, dtype: torch.dtype, is_grey: bool) -> Node:
        """The node that stores the values as the output's elements."""
        return torch_ops.convert_floats(_TYPES[dtype], is_grey)

    def advance(
        self, recording: Recording, operation: Operation, key: Hashable
    ) -> tuple[Recording, Table] | None:
        """The recording and the table after the operation. It is remembered under the key."""
        if key not in self._changes:
            if len(self._changes) > _MOST_REMEMBERED:  # The arguments may be random.
                self._changes.clear()
            self._changes[key] = self._find_change(operation)
        if (change := self._changes[key]) is None:
            return None
        node, call, table = change
        changed = recording.then(node, call) if node else recording
        return None if changed is None else (changed, table)

    def _find_change(self, operation: Operation) -> tuple[Node, Call, Table] | None:
        if (found := steps_of(operation, self.channels, self.dtype)) is None:
            return None
        steps, dtype = found
        rounds = dtype == torch.uint8 or any(kind in DISCONTINUOUS for kind, _ in steps)
        if rounds and not self.is_exact:  # A last bit could become a whole level.
            return None
        data = b"".join(STEP.pack(kind, *(operands * 3)[:3]) for kind, operands in steps)
        if dtype == torch.uint8:
            call = OnTensor(_to_bytes), steps
            return torch_ops.to_bytes(data), call, byte_table(self.channels)
        node = torch_ops.calculate(data) if data else b""
        return node, (OnTensor(run_steps), steps), float_table(self.channels, dtype, self.is_exact)


def _to_bytes(image: torch.Tensor, steps: Steps) -> torch.Tensor:
    return run_steps(image, steps).to(torch.uint8)


@functools.cache
def float_table(channels: int, dtype: torch.dtype, is_exact: bool) -> FloatTable:
    return FloatTable(channels, dtype, is_exact)


def looked_up(recording: Recording, table: Table) -> Recording | None:
    """A recording of floats, from one of bytes and a float32 table."""
    node = torch_ops.look_up_floats(table.data * (3 // table.channels))
    return recording.then(node, (OnTensor(table.look_up),))


def _crop(image: torch.Tensor, left: int, top: int, width: int, height: int) -> torch.Tensor:
    return image[:, top : top + height, left : left + width]


def _shuffle(image: torch.Tensor, channels: list[int]) -> torch.Tensor:
    return image[channels]


def _pad(image: torch.Tensor, margins: Sequence[int], fill: Sequence[float]) -> torch.Tensor:
    planes = zip(image, fill, strict=False)
    return torch.stack([torch.constant_pad_nd(plane, margins, level) for plane, level in planes])


def padded(
    recording: Recording, sides: tuple[int, int, int, int], fill: Sequence[float]
) -> Recording | None:
    """The sides are left, top, right and bottom, none negative. The fill has three levels."""
    (left, top, right, bottom), (width, height) = sides, recording.size
    node = torch_ops.pad_floats(*sides, PadMode.CONSTANT, fill)
    call = OnTensor(_pad), (left, right, top, bottom), fill
    return recording.then(node, call, (left + width + right, top + height + bottom))


def cropped(recording: Recording, left: int, top: int, width: int, height: int) -> Recording | None:
    box = left, top, width, height
    return recording.then(ops.crop(*box), (OnTensor(_crop), *box), (width, height))


def turned(recording: Recording, method: Image.Transpose) -> Recording | None:
    swaps = method == Image.Transpose.TRANSPOSE
    return recording.then(*_TURNS[method], recording.size[::-1] if swaps else None)


def shuffled(recording: Recording, channels: list[int]) -> Recording | None:
    node = b"" if recording.mode == "L" else ops.shuffle_channels(*(channels * 3)[:3])
    mode = "L" if len(channels) == 1 else "RGB"
    return recording.then(node, (OnTensor(_shuffle), channels), mode=mode)
