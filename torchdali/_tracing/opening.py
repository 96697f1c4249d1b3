"""Image.open, which gives a deferred image for a file that the engine can take.

The file is read at once, since its handle may close, and a scratch file may be gone, before the
engine's turn. Every other file is Pillow's from the start, so its errors arise where the dataset
expects them.
"""

import io
import os
import stat
from typing import Any

from PIL import Image, JpegImagePlugin

from torchdali._engine.native import screen_jpeg
from torchdali._engine.whole_files import read_whole
from torchdali._tracing.error_notes import name_the_file
from torchdali._tracing.images import DeferredJpeg
from torchdali._tracing.patching import intercepts
from torchdali._tracing.reasons import ODD_JPEGS
from torchdali._tracing.recording import File, Recording
from torchdali._tracing.tracer import Tracer, state

_SIGNATURE = b"\xff\xd8\xff"
# For a smaller file, a look at the signature costs more than it saves.
_READ_UNSEEN_BYTES = 256 << 10
# Once a batch holds this much, files that were there before the epoch are read a second time by
# the engine. Otherwise batches of large photos would fill the memory while they wait.
_MOST_HELD_BYTES = 128 << 20


@intercepts("PIL.Image", "open")
def _open(original: Any, fp: Any, mode: Any = "r", formats: Any = None) -> Any:
    tracer = state.tracer
    if tracer is None:
        return original(fp, mode, formats)
    try:
        return _open_traced(original, fp, mode, formats, tracer)
    except Exception as error:
        name_the_file(error, fp)
        raise


def _open_traced(original: Any, fp: Any, mode: Any, formats: Any, tracer: Tracer) -> Any:
    wants_jpeg = formats is None or (isinstance(formats, (list, tuple)) and "JPEG" in formats)
    image = None
    if mode == "r" and wants_jpeg and Image.OPEN["JPEG"][0] is JpegImagePlugin.jpeg_factory:
        if isinstance(fp, (str, bytes, os.PathLike)):
            image = _open_path(os.fspath(fp), tracer)
        elif not isinstance(fp, io.TextIOBase):
            fp = _rewound(fp)
            image = _open_stream(fp, tracer)
    if image is None:
        image = original(fp, mode, formats)
        _count_undeferred(image, tracer)
    tracer.tally.opened += 1
    return image


def _open_path(path: str | bytes, tracer: Tracer) -> Any:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(descriptor)
        size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            return None
        if size > _READ_UNSEEN_BYTES and os.pread(descriptor, 3, 0) != _SIGNATURE:
            return None
        data = os.read(descriptor, size)
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return _defer(data, os.fsdecode(path), path, tracer, status)


def _rewound(stream: Any) -> Any:
    try:
        stream.seek(0)
    except (AttributeError, io.UnsupportedOperation):
        return io.BytesIO(stream.read())
    return stream


def _open_stream(stream: Any, tracer: Tracer) -> Any:
    if stream.read(3) != _SIGNATURE:
        return None
    on_disk = type(stream) is io.BufferedReader and type(stream.raw) is io.FileIO
    status = os.fstat(stream.fileno()) if on_disk else None
    if status:
        data = read_whole(stream, status.st_size)
    else:
        stream.seek(0)
        data = bytes(stream.read())
    if not isinstance(name := getattr(stream, "name", None), str):
        return _defer(data, "an image in memory", "", tracer, None)
    return _defer(data, name, "", tracer, status)


def _defer(
    data: bytes, name: str, filename: str | bytes, tracer: Tracer, status: os.stat_result | None
) -> Any:
    header = screen_jpeg(data)
    if header is None:
        return None
    width, height, channels = header
    Image._decompression_bomb_check((width, height))
    if tracer.held_bytes > _MOST_HELD_BYTES and status and status.st_ctime_ns < tracer.started_ns:
        file = File(None, os.path.abspath(name), tracer.tally)
    else:
        file = File(data, name, tracer.tally)
        tracer.held_bytes += len(data)
    tracer.has_deferred = True
    image = DeferredJpeg.of(Recording(file, (width, height), "L" if channels == 1 else "RGB"))
    image.filename = filename
    return image


def _count_undeferred(image: Image.Image, tracer: Tracer) -> None:
    if image.format != "JPEG" and len(image.getbands()) == 1:
        tracer.masks[id(image)] = str(image.format)
        tracer.tally.undeferred[f"{image.format} masks"] += 1
        return
    tracer.masks.pop(id(image), None)
    is_jpeg = image.format in ("JPEG", "MPO")
    tracer.tally.undeferred[ODD_JPEGS if is_jpeg else f"{image.format} files"] += 1
    tracer.tally.pillow_decoded += 1


@intercepts("PIL.Image", "Image.convert")
def _convert(original: Any, self: Any, mode: Any = None, *args: Any, **kwargs: Any) -> Any:
    """A one-channel file that is made RGB was a picture, and no mask."""
    tracer = state.tracer
    if tracer and mode == "RGB" and self.format and (format := tracer.masks.pop(id(self), None)):
        tracer.tally.undeferred[f"{format} masks"] -= 1
        tracer.tally.undeferred[f"{format} files"] += 1
        tracer.tally.pillow_decoded += 1
    return original(self, mode, *args, **kwargs)
