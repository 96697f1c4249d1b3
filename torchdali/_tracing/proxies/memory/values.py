"""What the memory of a deferred tensor may hold. Each value is a flat memory, and is never changed.

The engine makes pictures and stacks. torch makes the other values from those, on the same device.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import torch

from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.memory.floats import FloatTable
from torchdali._tracing.proxies.memory.tables import Operation, Table
from torchdali._tracing.proxies.memory.windows import Shape, Window, channels_last, dense
from torchdali._tracing.proxies.recording import Recording

Rect = tuple[int, int, int, int]  # Left, top, width, height.

_serials = itertools.count()


@functools.lru_cache(1024)
def image_window(shape: Shape, is_interleaved: bool) -> Window:
    return channels_last(shape) if is_interleaved else dense(shape)


def _empty(window: Window, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(window.shape, window.strides, dtype=dtype, device="cpu")


class Patch(NamedTuple):
    rect: Rect
    values: torch.Tensor  # [C, height, width], or [C, 1, 1].


class Picture(NamedTuple):
    """One image. It has one channel if its recording's mode is "L", and otherwise three."""

    recording: Recording
    table: Table
    patches: tuple[Patch, ...] = ()
    is_interleaved: bool = False  # Its channels are last in memory. A stack ignores this.

    @property
    def shape(self) -> Shape:
        width, height = self.recording.size
        return self.table.channels, height, width

    @property
    def dtype(self) -> torch.dtype:
        return self.table.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def window(self) -> Window:
        """All of it, as [C, H, W]."""
        return image_window(self.shape, self.is_interleaved)

    @property
    def images(self) -> Sequence["Picture"]:
        return (self,)

    def files(self) -> set[File]:
        return set(self.recording.files())

    def after(self, operation: Operation, key: Hashable) -> "Picture | None":
        if type(self.table) is FloatTable:
            if (advanced := self.table.advance(self.recording, operation, key)) is None:
                return None
            return self._replace(recording=advanced[0]).with_table(advanced[1], operation)
        table = self.table.after(operation, key)
        return None if table is None else self.with_table(table, operation)

    def with_table(self, table: Table, on_patch: Operation) -> "Picture":
        patches = self.patches and tuple(Patch(rect, on_patch(each)) for rect, each in self.patches)
        return Picture(self.recording, table, patches, self.is_interleaved)

    def realise(self) -> torch.Tensor:
        tensor, window = self.table.replay(self.recording), self.window
        storage = tensor.untyped_storage()
        owns_memory = storage.resizable() and storage.nbytes() == tensor.nbytes
        if not owns_memory or tensor.stride() != window.strides:
            tensor = _empty(window, self.dtype).copy_(tensor)
        for (left, top, width, height), values in self.patches:
            tensor[:, top : top + height, left : left + width] = values
        return tensor


AnyImage: TypeAlias = Picture | torch.Tensor  # A real one is [C, H, W], and is never written to.


class Stack(NamedTuple):
    """Images of one size, as [..., C, H, W]. Real ones among them do not force the rest."""

    images: Sequence[AnyImage]
    shape: Shape
    dtype: torch.dtype
    is_interleaved: bool = False

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def window(self) -> Window:
        return image_window(self.shape, self.is_interleaved)

    def files(self) -> set[File]:
        pictures = (each for each in self.images if type(each) is Picture)
        return {file for picture in pictures for file in picture.recording.files()}

    def realise(self) -> torch.Tensor:
        tensor = _empty(self.window, self.dtype)
        for place, image in zip(tensor.view(-1, *self.shape[-3:]), self.images, strict=True):
            if isinstance(image, Picture):
                image = image._replace(is_interleaved=self.is_interleaved).realise()
            place.copy_(image)
        return tensor


class Part(NamedTuple):
    """What a window shows of a value."""

    value: "Value"
    window: Window


class Piece(NamedTuple):
    """A write through a window without negative strides. A real source is broadcast to it."""

    window: Window
    source: Part | torch.Tensor


class Derived:
    """A value that torch makes. Made in the order of their serials, they can reuse memory."""

    __slots__ = ("dtype", "numel", "serial")
    is_exact = True  # Whether this step gives the library's bits on every device.

    def __init__(self, numel: int, dtype: torch.dtype) -> None:
        self.numel = numel
        self.dtype = dtype
        self.serial = next(_serials)

    def inputs(self) -> Iterator["Value"]:
        raise NotImplementedError

    def files(self) -> set[File]:
        return {file for leaf in ancestry([self])[0] for file in leaf.files()}


class Assembly(Derived):
    """A copy of `base`, over which pieces are written in turn.

    A real base has one element, which fills the memory. Without a base the pieces cover all of it.
    """

    __slots__ = ("base", "pieces")

    def __init__(
        self,
        numel: int,
        dtype: torch.dtype,
        base: "Value | torch.Tensor | None",
        pieces: Sequence[Piece] = (),
    ) -> None:
        super().__init__(numel, dtype)
        self.base = base
        self.pieces = pieces

    def inputs(self) -> Iterator["Value"]:
        if self.base is not None and not isinstance(self.base, torch.Tensor):
            yield self.base
        for _, source in self.pieces:
            if type(source) is Part:
                yield source.value


class Computed(Derived):
    """The result of a call that changes no argument, laid out as `window` says.

    The function must give the same bits on every device, and be one that pickle can name.
    """

    __slots__ = ("args", "default_dtype", "function", "kwargs", "measured", "window")

    def __init__(
        self,
        window: Window,
        dtype: torch.dtype,
        function: Callable[..., torch.Tensor],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> None:
        super().__init__(window.numel, dtype)
        self.window = window
        self.function = function
        self.args = args  # Only these may be parts or real tensors.
        self.kwargs = kwargs
        self.default_dtype = torch.get_default_dtype()
        # For a reduction, a weak reference to the cell of its image.
        self.measured: Callable[[], object] | None = None

    def inputs(self) -> Iterator["Value"]:
        return (each.value for each in self.args if type(each) is Part)


class Approximate(Computed):
    """The same, for a function whose last bits depend on the device or on the threads."""

    __slots__ = ()
    is_exact = False


Value: TypeAlias = Picture | Stack | Derived


def ancestry(values: Iterable[Value]) -> tuple[list[Picture | Stack], list[Derived]]:
    """All that the values are made of, and they themselves. Each comes after its inputs."""
    leaves: dict[int, Picture | Stack] = {}
    derived: dict[int, Derived] = {}
    waiting = list(values)
    for value in waiting:
        if not isinstance(value, Derived):
            leaves[id(value)] = value
        elif value.serial not in derived:
            derived[value.serial] = value
            waiting += value.inputs()
    return list(leaves.values()), [derived[serial] for serial in sorted(derived)]
