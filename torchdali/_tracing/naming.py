"""Pillow's errors about a file's contents do not say which file it was."""

import os
from typing import Any

from torchdali._tracing.patching import intercepts
from torchdali._tracing.tracer import state


def name_the_file(error: Exception, file: Any) -> None:
    """The message keeps its beginning, and the error its type. `file` is a path or a stream."""
    paths = (str, bytes, os.PathLike)
    path = file if isinstance(file, paths) else getattr(file, "name", None)
    if not isinstance(path, paths) or list(map(type, error.args)) != [str]:
        return
    name = os.fsdecode(path)
    if name not in error.args[0]:
        error.args = (f"{error.args[0]} (in {name})",)


@intercepts("PIL.ImageFile", "ImageFile.load")
def _load(original: Any, self: Any) -> Any:
    file = getattr(self, "fp", None)  # A load that fails lets go of it.
    try:
        return original(self)
    except Exception as error:
        if state.tracer is not None:
            name_the_file(error, file)
        raise
