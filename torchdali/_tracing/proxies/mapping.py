"""Lets a hook change each image of a stand-in of shape [..., C, H, W]."""

from collections.abc import Callable, Sequence

import torch

from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.reading import read, value_of
from torchdali._tracing.proxies.memory.values import AnyImage, Picture
from torchdali._tracing.proxies.memory.windows import Shape, Window, dense
from torchdali._tracing.proxies.tensors import part_of, stand_in


def pictures_of(tensor: object) -> Sequence[AnyImage] | None:
    part = part_of(tensor)
    return None if part is None else read(*part)


def tensor_of(
    images: Sequence[AnyImage], window: Window, as_tv_image: bool = False
) -> torch.Tensor:
    """The window is dense, and either planar or interleaved."""
    return stand_in(Cell(value_of(images, window)), as_tv_image, window)


def map_pictures(
    tensor: torch.Tensor,
    function: Callable[[Picture], Picture | None],
    on_real: Callable[[torch.Tensor], torch.Tensor] | None = None,
    layout: Callable[[Shape], Window] = dense,
    as_tv_image: bool = False,
) -> torch.Tensor | None:
    """`on_real` is for the real images of a stack, and must leave its argument as it is."""
    if (images := pictures_of(tensor)) is None:
        return None
    changed: list[AnyImage] = []
    for image in images:
        result = function(image) if isinstance(image, Picture) else on_real and on_real(image)
        if result is None:
            return None
        changed.append(result)
    return tensor_of(changed, layout((*tensor.shape[:-3], *changed[0].shape)), as_tv_image)
