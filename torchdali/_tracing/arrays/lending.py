"""Pillow's grey image of a contiguous array shares its memory, and so shows later writes to it."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from torchdali._tracing.proxies import images
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.recording import Recording


class _Loan(NamedTuple):
    image: "weakref.ref[Image.Image]"
    recording: Recording
    cell: Cell
    make_real: Callable[[], Image.Image]


_loans: dict[int, _Loan] = {}  # By the id of the image.


def lend(cell: Cell, image: Image.Image, make_real: Callable[[], Image.Image]) -> None:
    """`make_real` gives Pillow's own image over the real array."""
    key = id(image)
    reference = weakref.ref(image, lambda _: _loans.pop(key, None))
    _loans[key] = _Loan(reference, vars(image)["_recording"], cell, make_real)


def recall(cell: Cell) -> None:
    """Call it before the memory can change. An image that was changed in place has its own."""
    for key, loan in list(_loans.items()) if _loans else ():
        if loan.cell is not cell or _loans.pop(key, None) is None:
            continue
        image = loan.image()
        if image is not None and vars(image).get("_recording") is loan.recording:
            real = loan.make_real()
            images.become_real(image)
            image.im, image.readonly = real.im, real.readonly
