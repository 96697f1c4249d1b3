"""Layouts: how the images of a batch are arranged in tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

# For each image: its address, its element size, and its Arrangement.
Destinations = NDArray[np.int64]


class Arrangement(IntEnum):
    PLANAR = 0
    INTERLEAVED = 1
    GREY = 2  # The first channel alone.


class UnequalSizes(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


class Layout(Protocol):
    def allocate(self, sizes: NDArray[np.int64], device: torch.device) -> tuple[Any, Destinations]:
        """Makes room for images of the given widths and heights."""


@dataclass(frozen=True)
class Stacked:
    """One tensor of shape [N, 3, H, W]."""

    dtype: torch.dtype
    memory_format: torch.memory_format = torch.contiguous_format
    pin_memory: bool = False

    def allocate(
        self, sizes: NDArray[np.int64], device: torch.device
    ) -> tuple[torch.Tensor, Destinations]:
        differs = sizes != sizes[0]
        if differs.any():
            raise UnequalSizes(int(differs.any(axis=1).argmax()))
        width, height = sizes[0].tolist()
        shape = (len(sizes), 3, height, width)
        channels_last = self.memory_format == torch.channels_last
        return Block(shape, self.dtype, channels_last).allocate(device, self.pin_memory)


@dataclass(frozen=True)
class Block:
    """A tensor of shape [..., 1 or 3, H, W], of whose images the engine makes all or some."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    channels_last: bool = False
    places: Sequence[int] | None = None  # Those that it makes.

    def allocate(self, device: torch.device, pin_memory: bool) -> tuple[torch.Tensor, Destinations]:
        images = torch.empty(
            self.shape,
            dtype=self.dtype,
            device=device,
            memory_format=torch.channels_last if self.channels_last else torch.contiguous_format,
            pin_memory=pin_memory,
        )
        channels, height, width = self.shape[-3:]
        start, image_bytes = images.data_ptr(), channels * height * width * self.dtype.itemsize
        addresses = np.arange(start, start + images.nbytes, image_bytes)
        if self.places is not None:
            addresses = addresses[self.places]
        arrangement = Arrangement.GREY if channels == 1 else Arrangement(self.channels_last)
        destinations = np.empty((len(addresses), 3), np.int64)
        destinations[:, 0] = addresses
        destinations[:, 1:] = self.dtype.itemsize, arrangement
        return images, destinations


@dataclass(frozen=True)
class Blocks:
    """A list of tensors whose shapes are known beforehand. They take the rows in turn."""

    blocks: Sequence[Block]
    sizes: NDArray[np.int64]  # What each row must come to.
    pin_memory: bool = False

    def allocate(
        self, sizes: NDArray[np.int64], device: torch.device
    ) -> tuple[list[torch.Tensor], Destinations]:
        if not np.array_equal(sizes, self.sizes):
            raise OSError("an image file changed its size while it was being loaded")
        tensors, destinations = zip(
            *(block.allocate(device, self.pin_memory) for block in self.blocks), strict=True
        )
        return list(tensors), np.concatenate(destinations)


class EndToEnd:
    """One flat tensor, for images of any sizes that are known beforehand."""

    def __init__(
        self, sizes: NDArray[np.int64], dtype: torch.dtype, arrangement: Arrangement
    ) -> None:
        counts = sizes[:, 0] * sizes[:, 1] * (1 if arrangement == Arrangement.GREY else 3)
        ends = counts.cumsum()
        self._sizes, self._dtype = sizes.tobytes(), dtype
        self._count, self._varies = int(ends[-1]), bool(np.count_nonzero(counts != counts[0]))
        self._offsets = np.empty((len(sizes), 3), np.int64)
        self._offsets[:, 0] = (ends - counts) * dtype.itemsize
        self._offsets[:, 1:] = dtype.itemsize, arrangement

    def allocate(
        self, sizes: NDArray[np.int64], device: torch.device
    ) -> tuple[torch.Tensor, Destinations]:
        if sizes.tobytes() != self._sizes:
            raise OSError("an image's size is not the one that its header gives")
        data = empty_in_steps(self._count, self._dtype, device, self._varies)
        destinations = self._offsets.copy()
        destinations[:, 0] += data.data_ptr()
        return data, destinations


def empty_in_steps(
    count: int, dtype: torch.dtype, device: torch.device, varies: bool
) -> torch.Tensor:
    """Sizes that vary are rounded up, or torch would cache a block for each new record size."""
    if not varies or device.type == "cpu":
        return torch.empty(count, dtype=dtype, device=device)
    step = 1 << max(count.bit_length() - 3, 0)
    return torch.empty(-(-count // step) * step, dtype=dtype, device=device)[:count]


class SeparateBytes:
    """A list of uint8 tensors of shape [H, W, 3]."""

    def allocate(
        self, sizes: NDArray[np.int64], device: torch.device
    ) -> tuple[list[torch.Tensor], Destinations]:
        images = [
            torch.empty((height, width, 3), dtype=torch.uint8, device=device)
            for width, height in sizes.tolist()
        ]
        destinations = [(image.data_ptr(), 1, Arrangement.INTERLEAVED) for image in images]
        return images, np.array(destinations, np.int64)
