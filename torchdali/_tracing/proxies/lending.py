"""Pillow's grey image of a contiguous array or tensor shares its memory, and shows later writes."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from torchdali._tracing.proxies.recording import Recording


class _Loan(NamedTuple):
    image: "weakref.ref[Image.Image]"
    recording: Recording
    cell: object
    make_real: Callable[[], Image.Image]


_loans: dict[int, _Loan] = {}  # By the id of the image.


def lend(cell: object, image: Image.Image, make_real: Callable[[], Image.Image]) -> None:
    """Notes that an image shares a cell's memory.

    `make_real` gives Pillow's own image over the real memory.
    """
    key = id(image)
    reference = weakref.ref(image, lambda _: _loans.pop(key, None))
    _loans[key] = _Loan(reference, vars(image)["_recording"], cell, make_real)


def _borrowers(cell: object) -> list[Image.Image]:
    """An image that was changed in place has memory of its own."""
    lent = [(loan.image(), loan.recording) for loan in list(_loans.values()) if loan.cell is cell]
    return [image for image, given in lent if image and vars(image).get("_recording") is given]


def is_lent(cell: object) -> bool:
    return bool(_loans and _borrowers(cell))


def recall(cell: object) -> None:
    """Makes the images over the memory real. Call it before that can change, without the lock."""
    for image in _borrowers(cell) if _loans else ():
        if become_real := getattr(image, "become_real", None):
            become_real()


def over_lent_memory(image: Image.Image, recording: Recording) -> Image.Image | None:
    """The real image, for a stand-in that shares its memory. That ends the loan."""
    loan = _loans.pop(id(image), None)
    return loan.make_real() if loan is not None and loan.recording is recording else None
