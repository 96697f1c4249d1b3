"""The work that torch does for derived values, written down in a worker and played on the device.

A tape numbers its memories: first its inputs, which are the engine's, and then one for each entry.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import torch

from torchdali._compat.modes import default_dtype
from torchdali._program.programs import bytes_of
from torchdali._tracing.proxies.memory.values import (
    Assembly,
    Computed,
    Part,
    Picture,
    Stack,
    Value,
    ancestry,
)
from torchdali._tracing.proxies.memory.windows import Shape, Window

_MOST_INLINE_BYTES = 64 << 10  # For a tensor, torch passes a descriptor between the processes.
_ALIGNMENT = 16


class _Read(NamedTuple):
    memory: int
    shape: Shape
    strides: Shape
    offset: int


class _Constant(NamedTuple):
    start: int  # In the tape's constants.
    stop: int
    dtype: torch.dtype
    shape: Shape


class _Constants:
    """Real tensors, end to end. They then take one descriptor, and one copy to the device."""

    def __init__(self) -> None:
        self._places: dict[int, tuple[torch.Tensor, _Constant]] = {}  # By id.
        self._size = 0

    def place_of(self, tensor: torch.Tensor) -> _Constant:
        if id(tensor) not in self._places:
            start, self._size = (
                self._size,
                self._size + -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT,
            )
            place = _Constant(start, start + tensor.nbytes, tensor.dtype, tuple(tensor.shape))
            self._places[id(tensor)] = tensor, place
        return self._places[id(tensor)][1]

    def packed(self) -> torch.Tensor | bytes:
        if not self._size:
            return b""
        memory = torch.empty(self._size, dtype=torch.uint8, device="cpu")
        for tensor, place in self._places.values():
            _constant_in(memory, place).copy_(tensor)
        return memory if self._size > _MOST_INLINE_BYTES else bytes_of(memory)


def _constant_in(memory: torch.Tensor, place: _Constant) -> torch.Tensor:
    return memory[place.start : place.stop].view(place.dtype).view(place.shape)


class _Assemble(NamedTuple):
    numel: int
    dtype: torch.dtype
    base: int | None
    fill: complex | None
    # The shape, strides and offset that are written to, and what is written there.
    pieces: Sequence[tuple[Shape, Shape, int, object]]


class _Call(NamedTuple):
    function: Callable[..., torch.Tensor]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    default_dtype: torch.dtype
    strides: Shape


class Tape(NamedTuple):
    entries: Sequence[_Assemble | _Call] = ()
    last_uses: Sequence[Sequence[int]] = ()  # For each entry, the memories that no later one reads.
    outputs: Sequence[int] = ()
    constants: torch.Tensor | bytes = b""


class Pool(NamedTuple):
    """Pictures of one dtype that are only read, end to end in one memory."""

    pictures: list[Picture]

    def realise(self) -> torch.Tensor:
        flat = [each.realise().as_strided((each.numel,), (1,)) for each in self.pictures]
        return flat[0] if len(flat) == 1 else torch.cat(flat)


Input = Picture | Stack | Pool


def _place_inputs(
    leaves: Sequence[Picture | Stack], own_memory: Collection[int]
) -> tuple[list[Input], dict[int, int], dict[int, int]]:
    """The inputs, and by each leaf's id the number of its memory and its offset there."""
    inputs: list[Input] = []
    numbers: dict[int, int] = {}
    offsets: dict[int, int] = {}
    pools: dict[torch.dtype, list[Picture]] = {}
    for leaf in leaves:
        if isinstance(leaf, Picture) and id(leaf) not in own_memory:
            pools.setdefault(leaf.dtype, []).append(leaf)
        else:
            numbers[id(leaf)] = len(inputs)
            inputs.append(leaf)
    for pictures in pools.values():
        offset = 0
        for picture in pictures:
            numbers[id(picture)], offsets[id(picture)] = len(inputs), offset
            offset += picture.numel
        inputs.append(Pool(pictures))
    return inputs, numbers, offsets


def record(values: Sequence[Value]) -> tuple[list[Input], Tape]:
    """The inputs, and a tape that gives each of the values a memory of its own."""
    leaves, derived = ancestry(values)
    bases = [value.base for value in derived if isinstance(value, Assembly)]
    inputs, numbers, offsets = _place_inputs(leaves, set(map(id, [*bases, *values])))
    numbers |= {id(value): number for number, value in enumerate(derived, len(inputs))}

    constants = _Constants()

    def refer(item: object) -> object:
        if type(item) is Part:
            (shape, strides, offset), key = item.window, id(item.value)
            return _Read(numbers[key], shape, strides, offset + offsets.get(key, 0))
        return constants.place_of(item) if isinstance(item, torch.Tensor) and item.numel() else item

    def source_of(item: Part | torch.Tensor) -> object:
        return item.item() if isinstance(item, torch.Tensor) and item.numel() == 1 else refer(item)

    entries: list[_Assemble | _Call] = []
    last_readers: dict[int, int] = {}
    for value in derived:
        for each in value.inputs():
            last_readers[numbers[id(each)]] = len(entries)
        if isinstance(value, Assembly):
            fill = value.base.item() if isinstance(value.base, torch.Tensor) else None
            pieces = [(*window, source_of(source)) for window, source in value.pieces]
            base = numbers.get(id(value.base))
            entries.append(_Assemble(value.numel, value.dtype, base, fill, pieces))
        else:
            assert isinstance(value, Computed)
            args, strides = list(map(refer, value.args)), value.window.strides
            entries.append(_Call(value.function, args, value.kwargs, value.default_dtype, strides))
    outputs: dict[int, None] = {}
    for output in values:
        number = numbers[id(output)]
        if number in outputs:
            entries.append(_Assemble(output.numel, output.dtype, number, None, ()))
            number = len(inputs) + len(entries) - 1
        outputs[number] = None
    last_uses: list[list[int]] = [[] for _ in entries]
    for number, reader in last_readers.items():
        if number not in outputs:
            last_uses[reader].append(number)
    return inputs, Tape(entries, last_uses, list(outputs), constants.packed())


def play(tape: Tape, inputs: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """Each input and output is dense, and fills its memory. The inputs may be overwritten."""
    memories, constants = dict(enumerate(inputs)), tape.constants
    if isinstance(constants, bytes) and constants:
        constants = torch.frombuffer(bytearray(constants), dtype=torch.uint8)
    if isinstance(constants, torch.Tensor):
        constants = constants.to(device)

    def look_up(item: object) -> object:
        if type(item) is _Read:
            return shown(memories[item.memory], Window(*item[1:]))
        if type(item) is _Constant and isinstance(constants, torch.Tensor):
            return _constant_in(constants, item)
        return item.to(device) if isinstance(item, torch.Tensor) else item

    for number, entry in enumerate(tape.entries):
        finished = tape.last_uses[number]
        if type(entry) is _Assemble:
            if entry.base is not None:
                memory = memories[entry.base]
                memory = memory if entry.base in finished else memory.clone()
            else:
                memory = torch.empty(entry.numel, dtype=entry.dtype, device=device)
                if entry.fill is not None:
                    memory.fill_(entry.fill)
            _write(memory, entry, look_up)
        else:
            assert type(entry) is _Call
            with default_dtype(entry.default_dtype):
                memory = entry.function(*map(look_up, entry.args), **entry.kwargs)
            if memory.stride() != entry.strides:  # Devices may choose different layouts.
                memory = memory.new_empty_strided(memory.shape, entry.strides).copy_(memory)
        memories[len(inputs) + number] = memory
        for each in finished:
            del memories[each]
    return [memories[number] for number in tape.outputs]


def _write(memory: torch.Tensor, entry: _Assemble, look_up: Callable[[object], object]) -> None:
    sources = []
    for *_, item in entry.pieces:
        source = look_up(item)
        if type(item) is _Read and item.memory == entry.base and isinstance(source, torch.Tensor):
            source = source.clone()  # The base may be the very memory that is written to.
        sources.append(source)
    for (shape, strides, offset, _), source in zip(entry.pieces, sources, strict=True):
        place = memory.as_strided(shape, strides, offset)
        if isinstance(source, torch.Tensor):
            place.copy_(source)
        else:
            place.fill_(source)  # type: ignore[call-overload]


def shown(memory: torch.Tensor, window: Window) -> torch.Tensor:
    """A view. torch has no negative strides, so those give a copy."""
    if min(window.strides, default=0) >= 0:
        return memory.as_strided(*window)
    axes = window.backward_axes()
    return memory.as_strided(*window.flipped(axes)).flip(axes)


def realise(value: Value) -> tuple[torch.Tensor, dict[int, torch.Tensor]]:
    """Its flat memory, made on the host from only the images that it needs.

    With it come, by their ids, the memories of single pictures that were only read.
    """
    inputs, tape = record([value])
    memories = [each.realise() for each in inputs]
    (memory,) = play(tape, memories, torch.device("cpu"))
    pools = [
        (each, made) for each, made in zip(inputs, memories, strict=True) if type(each) is Pool
    ]
    read = {id(pool.pictures[0]): made for pool, made in pools if len(pool.pictures) == 1}
    return memory.as_strided((value.numel,), (1,), 0), read
