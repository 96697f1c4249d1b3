"""Pixels that a worker has decoded or made, as the file of a deferred image.

They travel to the engine as they are, in the layout of csrc/codecs/raw/codec.h.
"""

import struct
from collections.abc import Collection
from typing import cast

import numpy as np
import torch
from PIL import Image

from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.tracer import current_tracer, note_cause

NAME = "pixels that a worker has made"  # Such files do not count as accelerated.
MOST_BYTES = 256 << 20  # Of decoded files in one process, at a time.
_HEADER = struct.Struct("=8sii")
_SIGNATURE = b"\x89PIXELS\n"


class CarriedFile(File):
    """Whoever makes one fills its `pixels`, of shape [H, W, 4], which then never change."""

    __slots__ = ("_uncounted", "mode", "pixels")
    _living_bytes = 0

    def __init__(self, size: Size, name: str = NAME, mode: str = "RGB") -> None:
        data = np.empty(_HEADER.size + 4 * size[0] * size[1], np.uint8)
        _HEADER.pack_into(data.data, 0, _SIGNATURE, *size)
        super().__init__(cast(bytes, data.data), name)
        self.pixels = data[_HEADER.size :].reshape(size[1], size[0], 4)
        self.mode = mode
        self._uncounted: list[None] = []  # Its crops share this.
        CarriedFile._living_bytes += self.size

    def __del__(self) -> None:
        type(self)._living_bytes -= getattr(self, "size", 0)

    @staticmethod
    def has_room(size: Size) -> bool:
        return CarriedFile._living_bytes + 4 * size[0] * size[1] <= MOST_BYTES

    def recording(self) -> Recording:
        return Recording(self, (self.pixels.shape[1], self.pixels.shape[0]), self.mode)

    def open(self) -> Image.Image:  # type: ignore[override]
        size = self.pixels.shape[1], self.pixels.shape[0]
        image = Image.frombytes("RGB", size, self.pixels, "raw", "RGBX")
        return image if self.mode == "RGB" else image.convert(self.mode)

    def count_as_deferred(self) -> None:
        """Counts the first pixels that are carried for a file that the dataset has opened."""
        self._uncounted.append(None)
        if (tracer := current_tracer()) is not None:
            tracer.tally.deferred += 1

    def count_decode(self) -> None:
        """Counts the file as forced. Nothing is decoded, but deferring it was in vain."""
        if self._uncounted and (tracer := current_tracer()) is not None:
            self._uncounted.clear()
            tracer.tally.forced_files += 1


def carried(pixels: torch.Tensor) -> Recording:
    """A recording that carries bytes of shape [C, H, W], with one channel or three."""
    channels, height, width = pixels.shape
    file = CarriedFile((width, height), mode="L" if channels == 1 else "RGB")
    file.pixels[..., :3] = pixels.numpy().transpose(1, 2, 0)
    return file.recording()


def note_keeping(cause: str, files: Collection[File]) -> None:
    """Reports a kept image that is made real, unless its files were decoded already."""
    decoded = [file for file in files if isinstance(file, CarriedFile)]
    if not decoded or len(decoded) < len(files):
        note_cause(cause)
    for file in decoded:
        file._uncounted.clear()


def cropped(image: Recording, box: object) -> Recording | None:
    """A crop of carried pixels is made at once, so that the rest need not wait and travel."""
    whole = image.file
    if type(whole) is not CarriedFile or image.parent is not None or type(box) is not tuple:
        return None
    if len(box) != 4 or not all(type(side) is int for side in box):
        return None
    left, top, right, bottom = box
    size = right - left, bottom - top
    is_inside = 0 <= left < right <= image.size[0] and 0 <= top < bottom <= image.size[1]
    is_allowed = size[0] * size[1] <= (Image.MAX_IMAGE_PIXELS or MOST_BYTES)
    if not (is_inside and is_allowed and size != image.size and whole.has_room(size)):
        return None
    part = CarriedFile(size, whole.name, whole.mode)
    part.pixels[...], part._uncounted = whole.pixels[top:bottom, left:right], whole._uncounted
    return part.recording()
