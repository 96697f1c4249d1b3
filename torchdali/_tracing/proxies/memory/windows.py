"""Which elements of a flat memory a tensor or an array shows. All is counted in elements.

Axes of size one get the strides that torch would give them.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Shape = tuple[int, ...]


class Window(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def is_contiguous(self) -> bool:
        step = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size > 1 and stride != step:
                return False
            step *= size
        return True

    def is_dense(self) -> bool:
        """Whether it is contiguous in some order of its axes."""
        return self.permuted(self.order()).is_contiguous()

    def may_overlap(self) -> bool:
        """Whether two of its elements may lie in one place."""
        reach = 1
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride < reach:
                return True
            reach += stride * (size - 1)
        return False

    def order(self) -> list[int]:
        """The axes, from the outermost in memory to the innermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    def span(self) -> range:
        """The range from the first place in memory that it shows to the last."""
        low = high = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += stride * (size - 1)
            else:
                high += stride * (size - 1)
        return range(low, high + 1)

    def permuted(self, axes: Iterable[int | None]) -> "Window":
        """Reorders the axes.

        None adds an axis of size one. An axis that is left out stays at its first index.
        """
        shape, strides = [], []
        for axis in axes:
            shape.append(1 if axis is None else self.shape[axis])
            strides.append(1 if axis is None else self.strides[axis])
        return Window(tuple(shape), tuple(strides), self.offset)

    def unsqueezed(self, axis: int) -> "Window":
        shape, strides, offset = self
        axis %= len(shape) + 1
        stride = shape[axis] * strides[axis] if axis < len(shape) else 1
        return Window(
            (*shape[:axis], 1, *shape[axis:]), (*strides[:axis], stride, *strides[axis:]), offset
        )

    def narrowed(self, axis: int, start: int, size: int, step: int = 1) -> "Window":
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = size, step * strides[axis]
        return Window(tuple(shape), tuple(strides), offset)

    def flipped(self, axes: Iterable[int]) -> "Window":
        window = self
        for axis in axes:
            window = window.narrowed(axis, self.shape[axis] - 1, self.shape[axis], -1)
        return window

    def backward_axes(self) -> list[int]:
        return [axis for axis, stride in enumerate(self.strides) if stride < 0]

    def expanded(self, shape: Sequence[int]) -> "Window | None":
        """Broadcast to that shape."""
        if shape == self.shape:
            return self
        if len(shape) < len(self.shape):
            return None
        strides: list[int] = []
        for axis in range(-1, -len(shape) - 1, -1):
            if -axis > len(self.shape):
                inner = shape[axis + 1] * strides[-1] if strides else 0
                size, stride = 1, inner
            else:
                size, stride = self.shape[axis], self.strides[axis]
            if size != shape[axis] and (size != 1 or shape[axis] < 0):
                return None
            strides.append(stride if size == shape[axis] else 0)
        return Window(tuple(shape), tuple(strides[::-1]), self.offset)

    def indexed(self, key: object) -> "Window | None":
        """Applies a key of ints within range, slices, None and one ellipsis, or returns None."""
        parts = key if type(key) is tuple else (key,)
        sizes, steps, offset = self
        shape: list[int] = []
        strides: list[int] = []
        axis, rank, has_ellipsis = 0, len(sizes), False
        for part in parts:
            if part is None:
                shape.append(1)
                strides.append(sizes[axis] * steps[axis] if axis < rank else 1)
            elif part is ...:
                end = axis + rank - sum(each is not None and each is not ... for each in parts)
                if has_ellipsis or end < axis:
                    return None
                shape += sizes[axis:end]
                strides += steps[axis:end]
                axis, has_ellipsis = end, True
            elif axis >= rank:
                return None
            elif type(part) is slice:
                try:
                    start, stop, step = part.indices(sizes[axis])
                except (TypeError, ValueError):
                    return None
                shape.append(len(range(start, stop, step)))
                strides.append(step * steps[axis])
                offset += max(start, 0) * steps[axis]
                axis += 1
            elif type(part) is int and -sizes[axis] <= part < sizes[axis]:
                offset += part % sizes[axis] * steps[axis]
                axis += 1
            else:
                return None
        return Window((*shape, *sizes[axis:]), (*strides, *steps[axis:]), offset)

    def reshaped(self, shape: Shape) -> "Window | None":
        """The window in another shape.

        None if that needs a copy. The shape must have as many elements, and at least one.
        """
        strides = _strides_for(shape, self.shape, self.strides)
        return None if strides is None else Window(shape, strides, self.offset)


@functools.lru_cache(1024)
def _strides_for(shape: Shape, old_shape: Shape, old_strides: Shape) -> Shape | None:
    """Each run of old axes that steps evenly through memory must be split into whole new ones."""
    runs: list[list[int]] = []  # The count of elements and their stride, innermost first.
    for size, stride in zip(old_shape[::-1], old_strides[::-1], strict=True):
        if runs and (size == 1 or stride == runs[-1][0] * runs[-1][1]):
            runs[-1][0] *= size
        else:
            runs.append([size, stride])
    waiting, strides = list(shape), []
    for count, stride in runs or [[1, 1]]:
        taken = 1
        while waiting and (taken < count or waiting[-1] == 1):
            strides.append(taken * stride)
            taken *= waiting.pop()
        if taken != count:
            return None
    return None if waiting else tuple(strides[::-1])


def dense(shape: Sequence[int], order: Sequence[int] | None = None) -> Window:
    """A window without gaps. `order` has the axes from the outermost in memory to the innermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis] or 1
    return Window(tuple(shape), tuple(strides))


def dense_like(window: Window) -> Window:
    return dense(window.shape, window.order())


def channels_last(shape: Sequence[int]) -> Window:
    """The dense window of shape [..., C, H, W] whose channels are innermost."""
    return dense(shape, (*range(len(shape) - 3), -2, -1, -3))


@functools.lru_cache(1024)
def through_copy(window: Window, copy: Window, source: Window) -> Window | None:
    """Where the elements of `window` came from, if the dense `copy` was copied from `source`.

    Axes are split where they run over several of the copy's, so only the order of elements is kept.
    """
    levels: list[list[int]] = []  # The size, and the stride in each memory, innermost first.
    for axis in copy.order()[::-1]:
        size, stride = copy.shape[axis], source.strides[axis]
        if levels and stride == levels[-1][0] * levels[-1][2]:
            levels[-1][0] *= size
        elif size > 1:
            levels.append([size, copy.strides[axis], stride])
    start = window.offset - copy.offset
    if not 0 <= start < copy.numel:
        return None
    reached = [start // step % size for size, step, _ in levels]
    offset = source.offset + sum(n * level[2] for n, level in zip(reached, levels, strict=True))
    shape: list[int] = []
    strides: list[int] = []
    for count, stride in zip(window.shape[::-1], window.strides[::-1], strict=True):
        if stride == 0 and count > 1:
            shape.append(count)
            strides.append(0)
            continue
        for number, (size, step, source_step) in enumerate(levels):
            if count == 1 or not step <= stride < step * size:
                continue
            leap = stride // step
            taken = count if reached[number] + leap * (count - 1) < size else size // leap
            reached[number] += leap * (taken - 1)
            if stride % step or count % taken or reached[number] >= size:
                return None
            shape.append(taken)
            strides.append(leap * source_step)
            count, stride = count // taken, stride * taken
        if count > 1:
            return None
    return Window(tuple(shape[::-1]), tuple(strides[::-1]), offset)


def within(window: Window, place: Window, source: Window) -> Window | None:
    """Where `window`'s elements came from, if it is a box within `place`, a copy of `source`."""
    axes = [axis for axis in place.order() if place.shape[axis] > 1]
    rest, starts = window.offset - place.offset, {}
    for axis in axes:
        starts[axis], rest = divmod(rest, place.strides[axis])
        if not 0 <= starts[axis] < place.shape[axis]:
            return None
    offset = source.offset + sum(start * source.strides[axis] for axis, start in starts.items())
    unused, strides = {place.strides[axis]: axis for axis in axes}, []
    for size, stride in zip(window.shape, window.strides, strict=True):
        if size == 1:
            strides.append(1)
            continue
        along, sign = unused.pop(abs(stride), None), 1 if stride > 0 else -1
        if along is None or not 0 <= starts[along] + sign * (size - 1) < place.shape[along]:
            return None
        strides.append(sign * source.strides[along])
    return None if rest else Window(window.shape, tuple(strides), offset)
