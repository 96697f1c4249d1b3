"""Pillow's limit on an image's pixels, which our decoders honour too."""

import contextlib
import threading
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from torchdali._io.sources import Source


class _Limit(threading.local):
    is_lifted = False


_limit = _Limit()


@contextlib.contextmanager
def without_pixel_limit() -> Iterator[None]:
    """Lifts the limit for this thread's calls of the engine, as a probe image must always pass."""
    before, _limit.is_lifted = _limit.is_lifted, True
    try:
        yield
    finally:
        _limit.is_lifted = before


def most_pixels_allowed() -> int:
    """Pillow refuses larger images."""
    limit = None if _limit.is_lifted else Image.MAX_IMAGE_PIXELS
    return 2**62 if limit is None else int(min(2 * limit, 2**62))


def warn_of_large_images(sources: Sequence[Source], sizes: NDArray[np.int64], largest: int) -> None:
    """Gives the warning that Pillow would have given."""
    limit = None if _limit.is_lifted else Image.MAX_IMAGE_PIXELS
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
