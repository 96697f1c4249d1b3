"""Real pixels that are part of a deferred image, as a PNG's are in a mosaic of JPEGs.

They travel to the engine as a PNG without compression, which is quick to write and to read.
"""

import io
import struct
import zlib

import numpy as np
import torch
from PIL import Image, PngImagePlugin

from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.recording import Recording

NAME = "pixels that a worker has made"
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2}  # By the number of channels.


class _CarriedFile(File):
    __slots__ = ()

    def open(self) -> Image.Image:  # type: ignore[override]
        return PngImagePlugin.PngImageFile(io.BytesIO(self.hold()))

    def count_decode(self) -> None:
        """The image that they came from has been counted."""


def _chunk(kind: bytes, data: bytes) -> tuple[bytes, ...]:
    check = zlib.crc32(data, zlib.crc32(kind))
    return struct.pack(">I", len(data)), kind, data, struct.pack(">I", check)


def carried(pixels: torch.Tensor) -> Recording:
    """For bytes of shape [C, H, W], with one channel or three."""
    channels, height, width = pixels.shape
    rows = np.zeros((height, 1 + width * channels), np.uint8)  # Each starts with "no filter".
    rows[:, 1:] = pixels.numpy().transpose(1, 2, 0).reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(rows.data, 0))
    file = _CarriedFile(b"".join((_SIGNATURE, *chunks, *_chunk(b"IEND", b""))), NAME)
    return Recording(file, (width, height), "L" if channels == 1 else "RGB")
