"""Layouts: how the images of a batch are arranged in tensors."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

# For each image: its address, its element size, and whether its channels come last.
Destinations = NDArray[np.int64]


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
        images = torch.empty(
            (len(sizes), 3, height, width),
            dtype=self.dtype,
            device=device,
            memory_format=self.memory_format,
            pin_memory=self.pin_memory,
        )
        start, image_bytes = images.data_ptr(), 3 * height * width * self.dtype.itemsize
        destinations = np.empty((len(sizes), 3), np.int64)
        destinations[:, 0] = np.arange(start, start + len(sizes) * image_bytes, image_bytes)
        destinations[:, 1:] = self.dtype.itemsize, self.memory_format == torch.channels_last
        return images, destinations


class SeparateBytes:
    """A list of uint8 tensors of shape [H, W, 3]."""

    def allocate(
        self, sizes: NDArray[np.int64], device: torch.device
    ) -> tuple[list[torch.Tensor], Destinations]:
        images = [
            torch.empty((height, width, 3), dtype=torch.uint8, device=device)
            for width, height in sizes.tolist()
        ]
        return images, np.array([(image.data_ptr(), 1, True) for image in images], np.int64)
