"""A file and what has been done to it: as steps for the engine, and as calls for Pillow."""

from typing import Any

from PIL import Image

from torchdali._program.schema import Node, operation_of
from torchdali._tracing.files import File

__all__ = ["Call", "File", "Recording", "Size", "distrusted"]

Size = tuple[int, int]
Call = tuple[Any, ...]  # A function, and its arguments after the image.

# The operations that do not give the installed Pillow's pixels.
distrusted: set[str] = set()


class Recording:
    """Never changed, so that copies and views of an image share what they have in common."""

    __slots__ = ("call", "file", "mode", "parent", "size", "steps")

    def __init__(
        self,
        file: File,
        size: Size,
        mode: str,
        steps: Node = b"",
        parent: "Recording | None" = None,
        call: Call = (),
    ) -> None:
        self.file = file
        self.size = size
        self.mode = mode  # "RGB", or "L", for which the engine keeps three equal channels.
        self.steps = steps
        self.parent = parent
        self.call = call

    def then(
        self, step: Node, call: Call, size: Size | None = None, mode: str | None = None
    ) -> "Recording | None":
        """`call` must make a new image."""
        if distrusted and step and operation_of(step).name in distrusted:
            return None
        steps = self.steps + step
        return Recording(self.file, size or self.size, mode or self.mode, steps, self, call)

    def realise(self) -> Image.Image:
        """A new image, made by Pillow."""
        calls, recording = [], self
        while recording.parent is not None:
            calls.append(recording.call)
            recording = recording.parent
        image = self.file.decoded()
        for function, *arguments in reversed(calls or [(Image.Image.copy,)]):
            image = function(image, *arguments)
        self.file.realise_kept_images()
        return image
