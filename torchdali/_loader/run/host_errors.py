"""Recognises a script that has failed because it expects its images on the host."""

import re
import sys
from typing import NoReturn

NOTE = (
    "torchdali: note: this script's images were delivered on the GPU, and the error suggests that "
    "it uses them on the host. `torchdali run --device cpu` leaves them there."
)
_ON_BOTH_DEVICES = re.compile(
    r"(on|be) the same device|device type tensor to numpy|from the 'CUDA' backend"
    r"|Input type \([^)]*cuda.*(weight|bias) type \((?![^)]*cuda)"
    r"|re-initialize CUDA|\b(cuda|gpu)\b.*\bcpu\b|\bcpu\b.*\b(cuda|gpu)\b",
    re.IGNORECASE,
)


def is_host_error(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, comes from using GPU images on the host."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if _ON_BOTH_DEVICES.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


class FailureWatch:
    """Tells, at exit, whether such an error ended the process.

    Hydra and torch.multiprocessing.spawn catch the error and call sys.exit, so that is watched too.
    """

    def __init__(self) -> None:
        self._at_exit: BaseException | None = None
        original = sys.exit

        def exit(status: str | int | None = None, /) -> NoReturn:
            self._at_exit = None if status in (None, 0) else sys.exc_info()[1]
            original(status)

        sys.exit = exit

    def saw_host_error(self) -> bool:
        uncaught = getattr(sys, "last_value", None) or sys.exc_info()[1]
        return is_host_error(self._at_exit) or is_host_error(uncaught)
