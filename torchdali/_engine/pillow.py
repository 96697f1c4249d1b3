"""The slow path: Pillow decodes what our decoder does not, and is the judge of damaged files."""

import io
import os
import stat
import struct
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from torchdali._engine.sources import Source
from torchdali._engine.whole_files import read_whole

_Result = TypeVar("_Result")
_Conversion = Callable[[Image.Image], Image.Image]
_UPRIGHT_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def as_rgb(image: Image.Image) -> Image.Image:
    return image.convert("RGB")


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation that is left to apply."""
    # Without the first check, Pillow would decode a PNG to look for EXIF data behind the pixels.
    if "exif" not in image.info or image.format == "TIFF":  # Pillow turns a TIFF by itself.
        return 1
    exif = Image.Exif()  # getexif() would also look at XMP data, which our decoder does not.
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # The pixels may be sound all the same.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def with_pillow(source: Source, work: Callable[[Image.Image], _Result]) -> _Result:
    """Works on the opened image. Every error names the source."""
    encoded = read_file(source) if isinstance(source, str) else source.data.tobytes()
    if not encoded:
        raise UnidentifiedImageError(f"cannot decode {source}: the file is empty")
    try:
        return work(Image.open(io.BytesIO(encoded)))
    except UnidentifiedImageError:
        raise UnidentifiedImageError(
            f"cannot decode {source}: Pillow cannot identify it as an image"
        ) from None
    except Exception as error:
        raise _same_kind(error, f"cannot decode {source}: {error}") from error


def decode_with_pillow(
    source: Source,
    to_rgb: _Conversion = as_rgb,
    upright: bool = False,
    has_room: Callable[[int], bool] = lambda _: True,
) -> torch.Tensor:
    """Returns RGBX pixels of shape [H, W, 4] or, if there is no room for that many, [H, W, 0]."""

    def decode(image: Image.Image) -> torch.Tensor:
        orientation = orientation_of(image) if upright else 1
        if image.width * image.height >= 2**31:
            raise ValueError("it has 2^31 pixels or more")
        if not has_room(image.width * image.height):
            sizes = image.size if orientation >= 5 else image.size[::-1]
            return torch.from_numpy(np.empty((*sizes, 0), np.uint8))
        image = to_rgb(image)
        if orientation != 1:
            image = image.transpose(Image.Transpose[_UPRIGHT_TURNS[orientation]])
        # One copy, without the GIL, where tobytes would make three.
        pixels = np.empty((image.height, image.width, 4), np.uint8)
        window = Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1)
        window.im.paste(image.im, (0, 0, *image.size))
        return torch.from_numpy(pixels)

    return with_pillow(source, decode)


def most_pixels_allowed() -> int:
    """Pillow refuses larger images."""
    limit = Image.MAX_IMAGE_PIXELS
    return 2**62 if limit is None else int(min(2 * limit, 2**62))


def warn_of_large_images(sources: Sequence[Source], sizes: NDArray[np.int64], largest: int) -> None:
    """Gives the warning that Pillow would have given."""
    limit = Image.MAX_IMAGE_PIXELS
    if limit is None or largest <= limit:
        return
    areas = sizes[:, 0] * sizes[:, 1]
    for index in (areas > limit).nonzero()[0].tolist():
        warnings.warn(
            f"{sources[index]} has {areas[index]} pixels, more than "
            f"PIL.Image.MAX_IMAGE_PIXELS ({limit})",
            Image.DecompressionBombWarning,
            stacklevel=1,
        )


def read_file(path: str) -> bytes:
    mode = os.stat(path).st_mode
    # Reading a pipe or a device might never end. For a folder, open() has the better error.
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise OSError(f"cannot decode {path}: not a regular file")
    with open(path, "rb") as file:
        try:
            return read_whole(file)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None


def _same_kind(error: Exception, message: str) -> Exception:
    """Keeps the type, so that handlers written for the stock loader still match."""
    try:
        return type(error)(message)
    except TypeError:
        return OSError(message)
