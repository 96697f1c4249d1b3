"""What a kernel does to one image, as nodes for the engine and as a call to replay."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeGuard

import torch

from torchdali._program.schema import Node
from torchdali._program.torch_operations import Api
from torchdali._tracing.proxies.media import OnTensor
from torchdali._tracing.proxies.recording import Recording, Size

Function = Callable[..., torch.Tensor]
MOST_PIXELS = 2**26


class Operand(NamedTuple):
    """All that a planner may know of the call's image."""

    function: Function  # The library's own.
    api: Api
    size: Size
    channels: int
    is_floats: bool  # float32, and otherwise uint8.
    is_interleaved: bool = False  # Its channels are last in memory.
    is_exact: bool = True  # Whether its values are the library's to the last bit.
    is_dense: bool = True
    is_alone: bool = True  # It is not one of several in a batch.


class Change(NamedTuple):
    """`function(image, *arguments)` gives what the nodes give."""

    nodes: Node
    arguments: tuple[object, ...]
    # Arguments that take the same way through the function, and suit any image of at least 5 by 5
    # pixels. With them it is probed, and the layout of its result is learnt. See layouts.py for
    # the sizes that they may ask for.
    rehearsal: tuple[Hashable, ...]
    size: Size | None = None
    channels: int | None = None
    inexact: str | None = None  # The operation's name in the report, if it is not exact.
    # Bytes hide most differences in rounding, so such a change is probed on floats as well.
    rounds: bool = False


# Takes an operand and the call's other arguments. None leaves the call to the library.
Planner = Callable[..., Change | None]


def call_in_layout(
    image: torch.Tensor, function: Function, is_interleaved: bool, arguments: tuple[object, ...]
) -> torch.Tensor:
    """A last bit may depend on the layout, which a replay does not keep."""
    if is_interleaved:
        return function(image.permute(1, 2, 0).contiguous().permute(2, 0, 1), *arguments)
    return function(image.contiguous(), *arguments)


_REPLAY = OnTensor(call_in_layout)


def recorded(recording: Recording, image: Operand, change: Change) -> Recording | None:
    mode = None if change.channels is None else "L" if change.channels == 1 else "RGB"
    call = _REPLAY, image.function, image.is_interleaved, change.arguments
    return recording.then(change.nodes, call, change.size, mode)


def is_number(value: object) -> TypeGuard[float]:
    """Whether it is a moderate int or float of Python's. torch treats other kinds differently."""
    return (type(value) is int or isinstance(value, float)) and abs(value) < 1e30
