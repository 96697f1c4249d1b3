"""Turns a store's failed read into the exception that opening the file in Python would raise."""

import copy
import os
from typing import NoReturn

from torchdali._program.types import ERRNOS, ReadStatus

_STATUSES = {number: status for status, numbers in ERRNOS.items() for number in numbers}
_ATTRIBUTE = "_torchdali_read_status"


def is_error(status: int) -> bool:
    return status not in (ReadStatus.OK, ReadStatus.UNSTAGED)


def raise_read_error(path: str, status: int, error_number: int) -> NoReturn:
    if error_number:
        error = OSError(error_number, os.strerror(error_number), path)  # It picks the subclass.
    else:
        error = OSError(f"cannot decode {path}: not a regular file")
    try:
        raise with_status(error, ReadStatus(status))
    finally:
        del error  # Its traceback holds this frame.


def raise_copy(error: Exception) -> NoReturn:
    """Raises a copy of an error that is kept with its batch.

    The error's own traceback would refer back to the batch, whose memory would then wait for the
    garbage collector.
    """
    raise copy.copy(error)


def with_status(error: OSError, status: ReadStatus) -> OSError:
    setattr(error, _ATTRIBUTE, status)
    return error


def status_of(error: BaseException) -> ReadStatus | None:
    """What the store said, if the error is a store's."""
    return getattr(error, _ATTRIBUTE, None)


def status_of_errno(number: int) -> ReadStatus:
    return _STATUSES.get(number, ReadStatus.TRANSIENT)
