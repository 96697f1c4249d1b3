"""Images of which Pillow would lose bits or channels: TIFF, JPEG 2000, 16-bit PNG and PPM.

Their headers are read here, so that only the files that need it ask for the `images` extra.
"""

import contextlib
import importlib.util
import io
import itertools
import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from torchdali._io.pixel_limit import most_pixels_allowed

Levels = NDArray[np.generic]  # [height, width, channels]

INSTALL = "run: pip install 'torchdali[images]'"

_Tag = ExifTags.Base
_BIG_ENDIAN_BIGTIFF = b"MM\0+"
_TIFF_MARKS = b"II*\0", b"MM\0*", b"II+\0", _BIG_ENDIAN_BIGTIFF
_TIFF_RGB, _TIFF_PALETTE, _TIFF_CMYK = 2, 3, 5
_TIFF_UNSIGNED, _TIFF_SIGNED = 1, 2
_DAMAGE = struct.error, LookupError, TypeError, ValueError, OverflowError, StopIteration
_CODESTREAM = b"\xff\x4f\xff\x51"
_PNG_CHANNELS = {2: 3, 4: 2, 6: 4}  # By colour type. Pillow keeps the 16 bits of plain grey.
_PPM = re.compile(rb"P([36])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,10})" * 3 + rb"\s")


class Header(NamedTuple):
    format: str
    height: int
    width: int
    channels: int
    bits: int
    has_alpha: bool = False  # Whether the last of two or four channels is opacity.
    orientation: int = 1
    pillow_gives_rgb: bool = False  # In 8 bits, and to within one level.
    is_premultiplied: bool = False


def header_of(encoded: bytes) -> Header | None:
    """The header of an image in one of these formats.

    None for all other files, and for damaged headers, which Pillow then judges.
    """
    try:
        if encoded.startswith(_TIFF_MARKS):
            return _tiff_header(encoded)
        if encoded.startswith((_CODESTREAM, b"\0\0\0\x0cjP  ")):
            return _jpeg2000_header(encoded)
        if encoded.startswith(b"\x89PNG"):
            return _png_header(encoded)
        return _ppm_header(encoded)
    except _DAMAGE:
        return None


def _tiff_pages(encoded: bytes) -> Iterator[TiffImagePlugin.ImageFileDirectory_v2]:
    """Each page's tags. They may form a loop."""
    # Pillow knows BigTIFF only by its little-endian mark, but takes the byte order apart.
    start = b"II+\0" + encoded[4:16] if b"+" in encoded[2:4] else encoded[:8]
    file, at = io.BytesIO(encoded), None
    while at != 0:
        tags = TiffImagePlugin.ImageFileDirectory_v2(start, encoded[:2])
        file.seek(at := at or tags.next)
        tags.next = 0
        tags.load(file)
        yield tags
        at = tags.next


def has_further_pages(encoded: bytes) -> bool:
    """Whether a TIFF goes on with a page of the same size, so not with a preview or a mask."""
    if not encoded.startswith(_TIFF_MARKS):
        return False
    form = _Tag.ImageWidth, _Tag.ImageLength, _Tag.PhotometricInterpretation
    with contextlib.suppress(*_DAMAGE):
        first, second = itertools.islice(_tiff_pages(encoded), 2)
        return all(first.get(tag) == second.get(tag) for tag in form)
    return False


def _tiff_header(encoded: bytes) -> Header | None:
    tags = next(_tiff_pages(encoded))
    (bits,), (kind,) = (set(tags.get(tag, [1])) for tag in (_Tag.BitsPerSample, _Tag.SampleFormat))
    channels, extras = int(tags.get(_Tag.SamplesPerPixel, 1)), tags.get(_Tag.ExtraSamples, ())
    colours = tags.get(_Tag.PhotometricInterpretation, 0)
    is_unsigned = kind == _TIFF_UNSIGNED
    has_alpha = channels == (4 if colours == _TIFF_RGB else 2) and extras != (0,)
    if colours == _TIFF_PALETTE and channels == 1:
        # Most palettes hold 8 bits in 16, shifted or scaled.
        is_plain = all(v % 256 in (0, v >> 8) for v in tags[_Tag.ColorMap])
        channels, bits, pillow_gives_rgb = 3, 16, True
    elif colours == _TIFF_CMYK and channels >= 4 and is_unsigned:
        is_plain, pillow_gives_rgb = (bits, channels) == (8, 4), bits in (8, 16) and channels <= 6
        channels, has_alpha = max(channels - 1, 4), channels == 4 or extras in ((1,), (2,))
    elif colours == _TIFF_RGB:
        # Pillow divides by an associated alpha, as which many programs mark any fourth band.
        is_plain = (channels == 3 or has_alpha) and extras != (1,) and bits == 8 and is_unsigned
        pillow_gives_rgb = is_unsigned and bits in (8, 16) and channels <= 6
    elif colours < _TIFF_RGB:
        depths = (1, 2, 4, 8, 16) if channels == 1 else (8,) * (channels == 2 and extras == (2,))
        is_plain, pillow_gives_rgb = is_unsigned and bits in depths, False
        # Pillow swaps the bytes of a big-endian int32 once too often.
        is_plain |= (channels, bits, kind, tags.prefix) == (1, 32, _TIFF_SIGNED, b"II")
    else:  # YCbCr, Lab and others.
        return None
    pillow_opens = not encoded.startswith(_BIG_ENDIAN_BIGTIFF)
    if is_plain and pillow_opens:
        return None
    orientation = tags.get(_Tag.Orientation, 1)
    orientation = orientation if orientation in range(1, 9) else 1
    is_simple = pillow_opens and orientation == 1 and tags.get(_Tag.PlanarConfiguration) != 2
    size = int(tags[_Tag.ImageLength]), int(tags[_Tag.ImageWidth])
    header = Header("TIFF", *size, channels, int(bits), has_alpha, orientation)
    return header._replace(
        pillow_gives_rgb=pillow_gives_rgb and is_simple, is_premultiplied=extras[:1] == (1,)
    )


def _jpeg2000_header(encoded: bytes) -> Header | None:
    at = 0
    while not encoded.startswith(_CODESTREAM, at):  # Past the boxes that come before it.
        size, name = struct.unpack_from(">I4s", encoded, at)
        if name == b"jp2c":
            at += 16 if size == 1 else 8
        elif size >= 8:
            at += size
        else:
            return None
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", encoded, at + 8)
    bits, is_signed = (depth & 127) + 1, depth >= 128
    if not is_signed and ((channels <= 4 and bits <= 8) or (channels, bits) == (1, 16)):
        return None
    size, is_grey = (bottom - top, right - left), channels == 1 and not is_signed and bits < 16
    return Header("JPEG 2000", *size, channels, bits, channels in (2, 4), 1, is_grey)


def _png_header(encoded: bytes) -> Header | None:
    width, height, bits, colours = struct.unpack_from(">IIBB", encoded, 16)
    if bits != 16 or (channels := _PNG_CHANNELS.get(colours)) is None:
        return None
    return Header("PNG", height, width, channels, bits, channels != 3, pillow_gives_rgb=True)


def _ppm_header(encoded: bytes) -> Header | None:
    found = _PPM.match(encoded)
    if found is None or not 255 < int(found[4]) < 65536:
        return None
    return Header("PPM", int(found[3]), int(found[2]), 3, 16)


def has_libraries() -> bool:
    return all(map(importlib.util.find_spec, ("tifffile", "imagecodecs")))


def decode(encoded: bytes, header: Header, fills_type: bool) -> Levels:
    """The first image, as it is stored. With `fills_type`, integers are shifted up to do so."""
    shape, most = (header.height, header.width, header.channels), most_pixels_allowed()
    if min(shape) < 1 or shape[0] * shape[1] * max(shape[2], 4) > 4 * most:
        raise ValueError(
            f"it declares the shape {shape}, and may have 1 to {most} pixels of 4 channels; see "
            "PIL.Image.MAX_IMAGE_PIXELS"
        )
    if header.format == "PPM":
        return _decode_ppm(encoded, shape)
    if header.format == "JPEG 2000" and header.pillow_gives_rgb:  # Grey, which Pillow shifts up.
        grey = np.array(Image.open(io.BytesIO(encoded)))[..., None]
        levels: Levels = grey >> (8 * grey.itemsize - header.bits)
    elif not has_libraries():
        raise ImportError(
            f"it is a {header.format} image of {header.channels} x {header.bits} bits a pixel, "
            f"which Pillow cannot keep; {INSTALL}"
        )
    elif header.format == "TIFF":
        levels = _decode_tiff(encoded)
    else:
        levels = _decode_other(encoded, header)
    if levels.shape != shape or levels.dtype.kind not in "iuf":
        raise ValueError(f"it holds {levels.dtype} of shape {levels.shape}, not an image {shape}")
    spare_bits = (8 * levels.itemsize - header.bits) * fills_type
    return np.left_shift(levels, spare_bits) if spare_bits and levels.dtype.kind != "f" else levels


def _decode_tiff(encoded: bytes) -> Levels:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(encoded)) as file:
        page = file.pages.first
        # tifffile would fill what is missing with zeros.
        ends = [at + size for at, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
        if len(ends) < math.prod(page.chunked) or max(ends) > len(encoded):
            raise OSError("the file is cut off, or lacks some of its strips or tiles")
        if page.imagedepth > 1:
            raise ValueError("it holds a volume")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        levels: Levels = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        if page.photometric == _TIFF_PALETTE:
            levels = np.asarray(page.colormap).T[levels[..., 0].astype(np.intp)]
    if page.photometric == _TIFF_CMYK:
        return _from_inks(levels, 2**page.bitspersample - 1)
    return levels


def _from_inks(inks: Levels, full: int) -> Levels:
    """RGB, and then the further channels or, as in DALI, an opaque alpha."""
    light = full - inks[..., :4].astype(np.float64)
    rest = inks[..., 4:] if inks.shape[2] > 4 else np.full_like(inks[..., :1], full)
    colours: Levels = np.rint(light[..., :3] * light[..., 3:] / full).astype(inks.dtype)
    return np.dstack([colours, rest])


def _decode_other(encoded: bytes, header: Header) -> Levels:
    import imagecodecs

    if header.format == "PNG":  # A transparent colour would become a fourth channel.
        return imagecodecs.png_decode(encoded)[..., : header.channels]
    return np.atleast_3d(imagecodecs.jpeg2k_decode(encoded, planar=False, numthreads=1))


def _decode_ppm(encoded: bytes, shape: tuple[int, int, int]) -> Levels:
    found, count = _PPM.match(encoded), math.prod(shape)
    assert found is not None
    body = encoded[found.end() :]
    if found[1] == b"6":
        values = np.frombuffer(body, ">u2", min(count, len(body) // 2))
    else:
        values = np.array(re.sub(rb"#.*", b"", body).split()[:count]).astype(np.uint16)
    if len(values) < count:
        raise OSError("the file is cut off")
    scaled: NDArray[np.float64] = np.rint(values * (65535 / int(found[4]))).clip(0, 65535)
    return scaled.astype(np.uint16).reshape(shape)
