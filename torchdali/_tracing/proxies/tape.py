"""Operations on whole batches, such as MixUp's, written down in a worker and played on the device.

Only those that give the same bits on every device are taken. Played in order on real tensors, they
keep the meaning of views and of writing in place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from torchdali._compat.modes import default_dtype
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.values import Picture, Stack

_ARITHMETIC = [
    form.format(name)
    for name in ("add", "sub", "mul")
    for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")
]
_REARRANGING = [
    *("roll", "flip", "clone", "contiguous", "cat", "stack", "__getitem__", "__setitem__"),
    *("permute", "transpose", "view", "reshape", "flatten", "unsqueeze", "squeeze"),
    *("to", "float", "half", "bfloat16"),
]
OPERATIONS = _ARITHMETIC + _REARRANGING
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"{owner.__name__}.{name}": getattr(owner, name)
    for owner in (torch, torch.Tensor)
    for name in OPERATIONS
    if callable(getattr(owner, name, None))
}
_NAMES = {function: name for name, function in _FUNCTIONS.items()}


@dataclass(frozen=True)
class Ref:
    """The value that an entry of the tape gives."""

    entry: int


class Entry(NamedTuple):
    function: str | None  # None for an input.
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] | None = None
    default_dtype: torch.dtype = torch.float32


def map_arguments(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: map_arguments(item, convert) for name, item in value.items()}
    if isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
        items = [map_arguments(item, convert) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return convert(value)


def _call(entry: Entry, values: Sequence[Any], place: Callable[[torch.Tensor], Any]) -> Any:
    def look_up(item: Any) -> Any:
        if isinstance(item, Ref):
            return values[item.entry]
        return place(item) if isinstance(item, torch.Tensor) else item

    args, kwargs = map_arguments((entry.args, entry.kwargs), look_up)
    with default_dtype(entry.default_dtype):
        return _FUNCTIONS[str(entry.function)](*args, **kwargs)


def play(entries: Sequence[Entry], inputs: Sequence[torch.Tensor]) -> list[Any]:
    values: list[Any] = []
    unused = iter(inputs)
    for entry in entries:
        if entry.function is None:
            values.append(next(unused))
        else:
            values.append(_call(entry, values, lambda constant: constant.to(inputs[0].device)))
    return values


class Tape:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.inputs: list[Picture | Stack] = []
        self.shapes: list[Any] = []  # Meta tensors.
        self.real: list[Any] | None = None  # Once any value is forced, all are.
        self.owners: set[int] = set()  # The ids of the meta tensors that are no views.
        # A meta tensor may get other strides than the real one from operands that have odd ones.
        self.knows_strides = True

    def add_input(self, value: Picture | Stack) -> Ref:
        self.inputs.append(value)
        meta = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        self.owners.add(id(meta))
        return self._add(Entry(None), meta)

    def add_call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Ref | None:
        """The arguments have references in the place of deferred tensors."""
        args, kwargs = map_arguments((args, kwargs), _kept)
        entry = Entry(_NAMES[function], args, kwargs, torch.get_default_dtype())
        try:
            result = _call(entry, self.shapes, lambda constant: constant.to("meta"))
        except Exception:  # The real call will raise it.
            return None
        if result is NotImplemented:
            return None
        if _writes(function.__name__) and self._reads_what_it_writes(entry):
            return None
        # Devices round 16-bit arithmetic at different points.
        if function.__name__ in _ARITHMETIC and result.dtype in (torch.float16, torch.bfloat16):
            return None
        if result is not None:
            self._note_memory(entry, result)
        return self._add(entry, result)

    def _note_memory(self, entry: Entry, result: torch.Tensor) -> None:
        leaves: list[object] = []
        map_arguments((entry.args, entry.kwargs), leaves.append)
        operands = [self.shapes[leaf.entry] if type(leaf) is Ref else leaf for leaf in leaves]
        tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
        if all(result.untyped_storage() is not tensor.untyped_storage() for tensor in tensors):
            self.owners.add(id(result))
            self.knows_strides &= all(tensor.is_contiguous() for tensor in tensors)

    def _reads_what_it_writes(self, entry: Entry) -> bool:
        """torch refuses some such calls, and what the others give depends on the device."""
        target, *others = entry.args
        written = self.shapes[target.entry]
        if entry.function == "Tensor.__setitem__":
            index = others[0]
            written = written if isinstance(index, torch.Tensor) else written[index]
        sources = [each for each in (*others, *(entry.kwargs or {}).values()) if type(each) is Ref]
        return any(_overlap_partly(written, self.shapes[source.entry]) for source in sources)

    def _add(self, entry: Entry, shape: Any) -> Ref:
        self.entries.append(entry)
        self.shapes.append(shape)
        return Ref(len(self.entries) - 1)

    def realise(self) -> list[Any]:
        if self.real is None:
            self.real = play(self.entries, [value.realise() for value in self.inputs])
        return self.real


class Taped(NamedTuple):
    tape: Tape
    ref: Ref

    @property
    def shape(self) -> Any:
        return self.tape.shapes[self.ref.entry].shape

    @property
    def dtype(self) -> Any:
        return self.tape.shapes[self.ref.entry].dtype

    @property
    def is_view(self) -> bool:
        return id(self.tape.shapes[self.ref.entry]) not in self.tape.owners

    def stride(self) -> tuple[int, ...]:
        return tuple(self.tape.shapes[self.ref.entry].stride())

    def files(self) -> set[File]:
        return {file for value in self.tape.inputs for file in value.files()}

    def realise(self) -> Any:
        return self.tape.realise()[self.ref.entry]


def _overlap_partly(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.untyped_storage() is not second.untyped_storage():
        return False
    places = [(t.storage_offset(), t.shape, t.stride()) for t in (first, second)]
    if first.dtype != second.dtype or places[0] == places[1]:
        return first.dtype != second.dtype
    # numpy works on the addresses alone, and reads nothing.
    origin, as_strided = np.empty(1, np.uint8), np.lib.stride_tricks.as_strided
    one, other = (
        as_strided(as_strided(origin, (int(offset) + 1,), (1,))[offset:], shape, strides)
        for offset, shape, strides in places
    )
    return np.shares_memory(one, other)


def _writes(name: str) -> bool:
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    return in_place or name == "__setitem__"


def _kept(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return argument.detach().as_subclass(torch.Tensor).clone()
    if isinstance(argument, np.ndarray):
        return argument.copy()
    if isinstance(argument, slice):  # Its bounds may be tensors.
        bounds = argument.start, argument.stop, argument.step
        return slice(*(bound if bound is None else bound.__index__() for bound in bounds))
    return argument


def takes(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], first_is_ours: bool
) -> bool:
    if function not in _NAMES or "alpha" in kwargs:
        return False
    name = function.__name__
    if name == "to":
        return all(
            isinstance(item, (torch.dtype, torch.memory_format))
            for item in (*args[1:], *kwargs.values())
        )
    if name in ("__getitem__", "__setitem__"):
        return first_is_ours and args[0].ndim > 0 and _is_safe_index(args[1], len(args[0]))
    return (first_is_ours or not _writes(name)) and (name not in _ARITHMETIC or len(args) <= 2)


def _is_safe_index(index: Any, length: int) -> bool:
    """A meta tensor does not check indices, and a bad one on the GPU would end the process."""
    if type(index) is torch.Tensor:
        whole = index.dtype == torch.int64 and index.is_cpu
        return whole and bool(((index >= -length) & (index < length)).all())
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)
