"""Replays recorded calls with the library that was asked to make them: Pillow, torch or numpy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[np.generic]
# A tensor is [C, H, W]. An array is [H, W, C], or [H, W] for one channel.
Pixels = Image.Image | torch.Tensor | Array


class OnTensor(NamedTuple):
    """A recorded function that takes and gives tensors. It must not change them."""

    function: Callable[..., torch.Tensor]


class OnArray(NamedTuple):
    """A recorded function that takes and gives arrays. It must not change them."""

    function: Callable[..., Array]


def as_array(pixels: Pixels) -> Array:
    if isinstance(pixels, torch.Tensor):
        return (pixels[0] if len(pixels) == 1 else pixels.permute(1, 2, 0)).numpy()
    return pixels if isinstance(pixels, np.ndarray) else np.array(pixels)


def as_tensor(pixels: Pixels) -> torch.Tensor:
    if isinstance(pixels, torch.Tensor):
        return pixels
    array = as_array(pixels)
    if min(array.strides) < 0 or not array.flags.writeable:  # torch takes neither.
        array = array.copy()
    tensor = torch.from_numpy(array)
    return tensor[None] if tensor.ndim == 2 else tensor.permute(2, 0, 1)


def as_image(pixels: Pixels) -> Image.Image:
    if isinstance(pixels, Image.Image):
        return pixels
    array = as_array(pixels)
    # Unlike fromarray, this never gives a read-only image over the array's memory.
    return Image.frombytes("L" if array.ndim == 2 else "RGB", array.shape[1::-1], array.tobytes())


def replay_call(
    function: Callable[..., Image.Image] | OnTensor | OnArray,
    inputs: tuple[Pixels, ...],
    arguments: list[object],
) -> Pixels:
    """Makes one recorded call. A function that is not wrapped takes Pillow's images."""
    if isinstance(function, OnTensor):
        return function.function(*map(as_tensor, inputs), *arguments)
    if isinstance(function, OnArray):
        return function.function(*map(as_array, inputs), *arguments)
    return function(*map(as_image, inputs), *arguments)
