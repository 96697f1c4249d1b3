"""Learns the strides of a kernel's result, by running the kernel once on a small model.

Each axis of the model and of its result has a prime size of its own. So a stride of the result
shows which sizes it is the product of, and that holds for images of any size.
"""

import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torchvision import tv_tensors

from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.memory.windows import Shape, Window, channels_last
from torchdali._tracing.proxies.tensor_ops.rehearsal import with_sizes
from torchdali._tracing.vision.changes import Function

_IMAGE_SIZES = 5, 7  # A rehearsal may give 11, 13, 41 or 89 instead.
_BATCH_SIZES = 2, 17, 19


class Layout(NamedTuple):
    factors: tuple[tuple[int, ...], ...]  # For each stride, the axes whose sizes make it up.
    repeats_channel: bool  # The three channels are a view of one.
    is_interleaved: bool
    is_tv_image: bool

    def window(self, shape: Shape) -> Window:
        return _window(self, shape)


@functools.lru_cache(256)
def _window(layout: Layout, shape: Shape) -> Window:
    strides = [math.prod([shape[axis] for axis in axes]) for axes in layout.factors]
    if layout.repeats_channel:
        shape, strides[-3] = (*shape[:-3], 3, *shape[-2:]), 0
    return Window(shape, tuple(strides))


@functools.lru_cache(1024)
def layout_of(
    function: Function,
    rehearsal: tuple[Hashable, ...],
    model: Window,
    dtype: torch.dtype,
    on_tv_image: bool,
    returns_tv_images: bool,
) -> Layout | None:
    """The layout of a kernel's result, if that is new, and planar or interleaved.

    `model` comes from `model_of`.
    """
    *batch, channels, _, _ = model.shape
    if len(batch) > len(_BATCH_SIZES):
        return None
    sizes = [1 if size == 1 else prime for size, prime in zip(batch, _BATCH_SIZES, strict=False)]
    window = with_sizes(model.shape, model.strides, (*sizes, channels, *_IMAGE_SIZES))
    with default_modes():
        levels = (torch.arange(len(window.span())) * 37 % 251).to(torch.uint8)
        given = (levels if dtype == torch.uint8 else levels / 255).as_strided(*window)
        try:
            result = function(
                given.as_subclass(tv_tensors.Image) if on_tv_image else given, *rehearsal
            )
        except Exception:  # The real call will raise it.
            return None
        is_tv_image, result = type(result) is tv_tensors.Image, result.as_subclass(torch.Tensor)
        if result.data_ptr() == given.data_ptr() or result.ndim != given.ndim:
            return None
        shape, strides = list(result.shape), list(result.stride())
    if repeats_channel := shape[-3] == 3 and strides[-3] == 0:
        shape[-3] = strides[-3] = 1
    factors = tuple(
        tuple(axis for axis, size in enumerate(shape) if size > 1 and stride % size == 0)
        for stride in strides
    )
    made = Window(tuple(shape), tuple(strides))
    if _window(Layout(factors, False, False, False), made.shape) != made:
        return None
    is_planar = made.is_contiguous()
    if not (is_planar or made.permuted(channels_last(shape).order()).is_contiguous()):
        return None
    return Layout(factors, repeats_channel, not is_planar, is_tv_image)
