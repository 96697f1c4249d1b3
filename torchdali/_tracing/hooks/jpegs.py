"""What the hooks on every library's decoder do with a JPEG before they defer it."""

import functools
import io
import math
import os
import stat

import numpy as np
from PIL import ExifTags, Image

from torchdali._runtime.codecs import screen_jpeg
from torchdali._tracing.hooks import patching
from torchdali._tracing.proxies.files import File, has_spare_descriptors
from torchdali._tracing.reasons import LARGE_JPEGS, ODD_JPEGS, LeftToLibrary
from torchdali._tracing.tracer import Tracer

SIGNATURE = b"\xff\xd8\xff"
TINY_WIDTH, TINY_HEIGHT = 32, 16
# For a smaller file, a look at the signature costs more than it saves.
READ_UNSEEN_BYTES = 256 << 10
# Once a batch holds this much, files that were there before the epoch are read a second time by
# the engine. Otherwise batches of large photos would fill the memory while they wait.
_MOST_HELD_BYTES = 128 << 20
_FRAMES, _TABLES, _START_OF_SCAN, _APP1, _ADOBE = (0xC0, 0xC1), 0xDB, 0xDA, 0xE1, 0xEE
_SPARE_TABLE = 3
_ZEROS = bytes([0xFF, _TABLES, 0, 67, _SPARE_TABLE]) + bytes(64)
_YCBCR_IDS = b"\x01\x02\x03", b"\x00\x01\x02"


def read_file(
    path: str | bytes, signatures: tuple[bytes, ...] = (SIGNATURE,)
) -> tuple[bytes, os.stat_result | None]:
    """A file's bytes and status. A file that cannot be read gives no bytes.

    If it begins with none of the signatures, only its start may be given.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return b"", None
    try:
        status = os.fstat(descriptor)
        size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            return b"", None
        if size > READ_UNSEEN_BYTES and (start := os.pread(descriptor, 3, 0)) not in signatures:
            return start, None
        return os.read(descriptor, size), status
    except OSError:
        return b"", None
    finally:
        os.close(descriptor)


def checked_header(
    data: bytes, tracer: Tracer, most_pixels: float = math.inf
) -> tuple[int, int, int]:
    """The width, height and channels, for another library than Pillow. Raises LeftToLibrary."""
    if (header := screen_jpeg(data)) is None:
        raise LeftToLibrary(ODD_JPEGS)
    # Pillow would refuse a larger one, if it came to decode it.
    for limit in tracer.engine_pixel_limit, Image.MAX_IMAGE_PIXELS, most_pixels:
        if limit is not None and header[0] * header[1] > limit:
            raise LeftToLibrary(LARGE_JPEGS)
    tracer.notice_replacements()
    if replaced := patching.replaced_in_pillow():
        raise left_because_of(replaced)
    return header


def left_because_of(replaced: str) -> LeftToLibrary:
    return LeftToLibrary(f"JPEG files, for which {replaced} is replaced,")


def count_deferred(file: File, status: os.stat_result | None, tracer: Tracer) -> None:
    is_old = status is not None and status.st_ctime_ns < tracer.started_ns
    is_full = tracer.held_bytes > _MOST_HELD_BYTES
    if not (is_full and is_old and has_spare_descriptors() and file.release()):
        tracer.held_bytes += file.size
    tracer.has_deferred = True
    tracer.tally.deferred += 1


@functools.cache
def tiny_jpeg(channels: int, orientation: int | None = None) -> bytes:
    """A JPEG for probes, whose corners have the levels 0, 64, 128 and 192."""
    levels = np.arange(0, 256, 64, dtype=np.uint8).reshape(2, 2)
    image = Image.fromarray(levels.repeat(TINY_HEIGHT // 2, 0).repeat(TINY_WIDTH // 2, 1))
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    metadata = exif.tobytes() if orientation else b""
    image.convert("L" if channels == 1 else "RGB").save(file, "JPEG", exif=metadata)
    return file.getvalue()


def tiny_jpeg_like(data: bytes, channels: int) -> bytes | None:
    """A tiny JPEG with this one's segments that may hold an orientation, or None if it has none."""
    segments, at = [], 2
    while at + 3 < len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        end = at + 1 if data[at + 1] == 0xFF else at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == _APP1:
            segments.append(data[at:end])
        at = end
    if data[at : at + 2] != bytes((0xFF, _START_OF_SCAN)):  # There is junk among them.
        raise LeftToLibrary(ODD_JPEGS)
    tiny = tiny_jpeg(channels)
    return b"".join((tiny[:2], *segments, tiny[2:])) if segments else None


def without_colour(data: bytes) -> bytes | None:
    """For a sequential JPEG of three planes. None unless they are plainly Y, Cb and Cr.

    libjpeg's grey of a colour file is its Y plane, which the RGB pixels do not determine. With a
    quantization table of zeros for its other planes, the file decodes to three copies of Y.
    """
    at, frame = 2, None
    while at + 3 < len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == 0xFF or (data[at + 1] == _ADOBE and data[at + 15 : at + 16] != b"\x01"):
            return None
        frame = at if data[at + 1] in _FRAMES else frame
        at = end
    # Each plane has its id, its sampling and its table. The one scan must hold all three.
    if frame is None or data[at : at + 5] != bytes([0xFF, _START_OF_SCAN, 0, 12, 3]):
        return None
    planes = bytearray(data[frame + 10 : frame + 19])
    if bytes(planes[::3]) not in _YCBCR_IDS or planes[2] == _SPARE_TABLE:
        return None
    planes[5] = planes[8] = _SPARE_TABLE
    return b"".join((data[: frame + 10], planes, data[frame + 19 : at], _ZEROS, data[at:]))
