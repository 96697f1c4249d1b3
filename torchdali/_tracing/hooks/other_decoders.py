"""PNG and WebP files that a dataset gives to torchvision, torchcodec or OpenCV.

Our codecs decode such a file at once, and leave it to the library if it is damaged. What the
library would make of it is learned from a tiny file of noise, of the same kind and with the same
metadata. RGB pixels are then deferred, and a mask's are real.
"""

import enum
import functools
import io
import struct
import zlib
from collections.abc import Callable, Hashable

import numpy as np
from PIL import Image

from torchdali._runtime import codecs
from torchdali._runtime.codecs import PNG_CHANNELS, PNG_SIGNATURE
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.pillow.other_files import has_room
from torchdali._tracing.proxies.carried import CarriedFile
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.tracer import Tracer

# The library's decoder, with the caller's arguments. It gives [H, W, C], [H, W], or None.
Decode = Callable[[bytes], Array | None]
_Chunks = tuple[tuple[bytes, bytes], ...]

SIGNATURES = PNG_SIGNATURE[:3], b"RIF"
_FORMATS = {b"\x89PN": "PNG", b"RIF": "WEBP", b"II*": "TIFF", b"MM\0": "TIFF", b"GIF": "GIF"}
_TINY = 19, 11
_CHUNK = struct.Struct(">I4s")
# libpng and OpenCV refuse more.
_LONGEST_SIDE, _LARGEST_CHUNK = 1_000_000, 8_000_000
_MOST_KNOWN = 1024
_MOST_KNOWN_BYTES = 16 << 10  # Of one file's metadata.


class _Form(enum.Enum):
    RGB = enum.auto()
    BGR = enum.auto()
    STORED = enum.auto()  # One channel, of 8 or 16 bits.


_known: dict[Hashable, _Form | None] = {}


def format_of(data: bytes) -> str:
    return _FORMATS.get(data[:3], "other")


def decoded_like(
    decode: Decode, key: Hashable, data: bytes, tracer: Tracer
) -> Recording | Array | None:
    """What a library's decoder would make of a PNG or a WebP.

    None leaves the file to the library. `key` stands for the decoder and its arguments.
    """
    if not data.startswith(SIGNATURES) or (header := codecs.peek(data)) is None:
        return None
    size, is_png = header[:2], data.startswith(PNG_SIGNATURE)
    kind = _png_kind(data, size) if is_png else _webp_kind(data, header[2])
    form = None if kind is None else _form_for(decode, key, kind)
    if form is _Form.STORED:
        return _stored(data, size)
    tracer.notice_replacements()
    if form is None or patching.replaced_in_pillow() or not has_room(size, tracer):
        return None
    file = CarriedFile(size, f"a {format_of(data)} file")
    image = file.recording()
    recording = pictures.shuffled(image, (2, 1, 0)) if form is _Form.BGR else image
    if recording is None or codecs.decode(data, size, file.pixels) is None:
        return None
    file.count_as_deferred()
    tracer.has_deferred = True
    return recording


def _stored(data: bytes, size: Size) -> Array | None:
    if not data.startswith(PNG_SIGNATURE) or data[24] < 8 or PNG_CHANNELS[data[25]] != 1:
        return None
    rows = codecs.read_png(data, size)
    return rows if rows is None or data[24] == 8 else rows.view(">u2").astype(np.uint16)


def _webp_kind(data: bytes, channels: int) -> bytes | None:
    """Only a file without alpha or metadata has one."""
    return data[12:16] if channels == 3 and data[12:16] in (b"VP8 ", b"VP8L") else None


def _png_kind(data: bytes, size: Size) -> _Chunks | None:
    """Its chunks, without its size, palette and rows."""
    chunks, at = [(b"IHDR", data[24:29])], 33
    row_bytes = -(-size[0] * data[24] * PNG_CHANNELS[data[25]] // 8)
    while chunks[-1][0] != b"IEND":
        length, name = _CHUNK.unpack_from(data, at)
        if length > _LARGEST_CHUNK:
            return None
        if name != b"IDAT":
            chunks.append((name, b"" if name == b"PLTE" else data[at + 8 : at + 8 + length]))
        elif chunks[-1][0] != name:
            chunks.append((name, b""))
            # libpng holds a stream to the window that it declares, and Pillow does not.
            if 256 << (data[at + 8] >> 4) < min(size[1] * (1 + row_bytes), 32 << 10):
                return None
        at += 12 + length
    is_interlaced = data[28]
    return None if is_interlaced or max(size) > _LONGEST_SIDE else tuple(chunks)


def _form_for(decode: Decode, key: Hashable, kind: _Chunks | bytes) -> _Form | None:
    try:
        return _known[key, kind]
    except TypeError:  # An argument cannot be hashed.
        return None
    except KeyError:
        tiny = _tiny_webp(kind) if isinstance(kind, bytes) else _tiny_png(kind)
    form = _form_of(decode(tiny), tiny)
    if len(_known) == _MOST_KNOWN:
        _known.clear()
    if len(tiny) <= _MOST_KNOWN_BYTES:
        _known[key, kind] = form
    return form


def _form_of(theirs: Array | None, tiny: bytes) -> _Form | None:
    ours: dict[_Form, Array | None] = {_Form.STORED: _stored(tiny, _TINY)}
    if (pixels := codecs.decode(tiny, _TINY)) is not None:
        ours |= {_Form.RGB: pixels[..., :3], _Form.BGR: pixels[..., 2::-1]}
    for form, array in ours.items():
        is_alike = theirs is not None and array is not None and theirs.dtype == array.dtype
        if is_alike and np.array_equal(theirs, array):  # type: ignore[arg-type]
            return form
    return None


@functools.cache
def _noise() -> bytes:
    return np.random.default_rng(0).bytes(8 * _TINY[0] * _TINY[1])


@functools.cache
def _tiny_webp(kind: bytes) -> bytes:
    file = io.BytesIO()
    Image.frombytes("RGB", _TINY, _noise()).save(file, "WEBP", lossless=kind == b"VP8L")
    return file.getvalue()


def _tiny_png(kind: _Chunks) -> bytes:
    layout = kind[0][1]
    depth, colour_type = layout[:2]
    size = -(-_TINY[0] * depth * PNG_CHANNELS[colour_type] // 8)
    lines = b"".join(b"\0" + _noise()[row * size : (row + 1) * size] for row in range(_TINY[1]))
    own = {
        b"IHDR": struct.pack(">II", *_TINY) + layout,
        b"PLTE": _noise()[: 3 << min(depth, 8)],
        b"IDAT": zlib.compress(lines, 0),
    }
    parts = [PNG_SIGNATURE]
    for name, payload in kind:
        payload = own.get(name, payload)
        check = zlib.crc32(name + payload).to_bytes(4, "big")
        parts += _CHUNK.pack(len(payload), name), payload, check
    return b"".join(parts)
