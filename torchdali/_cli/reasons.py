"""Says why a file that Pillow decodes was not one for our decoder."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from torchdali._io.blocking_pool import BlockingPool

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN, _APP1, _APP2 = 0xDA, 0xE1, 0xE2
_CODINGS = {
    0xC2: "progressive JPEG that is damaged, incomplete or unusual",
    0xC3: "lossless JPEG",
    0xC9: "arithmetic-coded JPEG",
    0xCA: "progressive, arithmetic-coded JPEG",
}
_METADATA = {(_APP1, b"Exif"): "EXIF", (_APP2, b"MPF\0"): "MPF"}


class Reasons:
    def __init__(self) -> None:
        self._pool = BlockingPool(1)

    def explain(self, image: Any, contents: bytes) -> str:
        if image.format == "PNG" and image.mode.startswith("I"):
            return "PNG of 16-bit grey"
        if name := {"PNG": "PNG", "WEBP": "WebP"}.get(image.format):
            return f"{name} that is animated, damaged or unusual"
        if image.format not in ("JPEG", "MPO"):
            return f"{image.format} file"
        if image.mode == "CMYK":
            return "CMYK JPEG"
        if not image.info.get("progressive") and self._takes_header(contents):
            return "damaged scan"
        segments = list(_segments(contents))
        for marker, start, _ in segments:
            if marker in _CODINGS:
                return _CODINGS[marker]
            if marker == _START_OF_SCAN and contents[start + 4] < image.layers:
                return "JPEG with a scan for each component"
        unnamed = bytearray(contents)  # Our decoder passes over segments that it does not know.
        for marker, start, end in segments:
            if kind := _METADATA.get((marker, contents[start + 4 : end][:4])):
                unnamed[start + 4] = 0
                if self._takes_header(unnamed):
                    return f"damaged or unusual {kind} data"
        return "damaged or unusual header, or too little data for its size"

    def _takes_header(self, contents: bytes | bytearray) -> bool:
        memory = torch.frombuffer(bytearray(contents), dtype=torch.uint8)
        return bool(self._pool.peek(memory, np.array([[0, len(contents)]], np.int64)).any())


def _segments(contents: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each, up to the first scan."""
    end, marker = 2, 0
    while marker != _START_OF_SCAN and (found := _SEGMENT.search(contents, end)):
        marker, end = found[1][0], found.start() + 2 + int.from_bytes(found[2], "big")
        yield marker, found.start(), end
