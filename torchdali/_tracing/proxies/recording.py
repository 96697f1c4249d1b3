"""A file and what has been done to it: as steps for the engine, and as calls to replay."""

from collections.abc import Callable, Collection
from typing import Any

from PIL import Image

from torchdali._program.schema import Node, operation_of
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.media import Pixels, as_image, replay_call

Size = tuple[int, int]
Call = tuple[Any, ...]  # A function, and its arguments after the image.

# The operations that do not give the installed Pillow's pixels.
distrusted: set[str] = set()


def is_distrusted(step: Node) -> bool:
    return bool(distrusted and step) and operation_of(step).name in distrusted


class Recording:
    """A straight chain from one file; graphs.py has the others.

    It is never changed, so that copies and views of an image share what they have in common.
    """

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
        """Adds a step, or returns None if it has failed its probe. `call` must make a new image."""
        if distrusted and is_distrusted(step):
            return None
        steps = self.steps + step
        return Recording(self.file, size or self.size, mode or self.mode, steps, self, call)

    def files(self) -> Collection[File]:
        return (self.file,)

    def program(self, number_of: Callable[[File], int]) -> tuple[int, Node]:
        """The number of the file that it starts with, or -1, and its nodes."""
        return number_of(self.file), self.steps

    def realise(self, decoded: Image.Image | None = None) -> Image.Image:
        """A new image, made by the libraries. `decoded` spares it a decode of `file`."""
        image = as_image(self.replay(decoded))
        image.load()  # A replayed Image.new has no pixels until then.
        return image

    def replay(self, decoded: Image.Image | None = None) -> Pixels:
        """As `realise`, but it gives whatever the last call gives."""
        calls, recording = [], self
        while recording.parent is not None:
            calls.append(recording.call)
            recording = recording.parent
        pixels: Pixels = decoded or self.file.decoded()
        for function, *arguments in reversed(calls or [(Image.Image.copy,)]):
            pixels = replay_call(function, (pixels,), arguments)
        self.file.realise_kept_images()
        return pixels
