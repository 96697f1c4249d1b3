"""ultralytics' data sets, which keep each image for a few batches to use it in later mosaics."""

import os
from collections.abc import Callable

from torchdali._tracing.arrays.stand_in import DeferredArray, files_of
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.tracer import state


@intercepts("ultralytics.utils.patches", "imread", Purpose.WATCHING)
def _imread(
    original: Callable[..., object], filename: object, *args: object, **kwargs: object
) -> object:
    """It decodes from memory. With the path, a large file need not stay there."""
    image = original(filename, *args, **kwargs)
    if type(image) is DeferredArray and state.tracer is not None:
        for file in files_of(image):
            file.is_piece = True
            try:
                status = os.stat(path := str(filename))
            except OSError:
                continue
            if status.st_ctime_ns < state.tracer.started_ns and status.st_size == file.size:
                file.locate(path, status)
    return image
