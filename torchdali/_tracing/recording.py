"""A file and what has been done to it: as steps for the engine, and as calls for Pillow."""

import io
from typing import Any

from PIL import Image, JpegImagePlugin

from torchdali._engine.steps import Step, kind_of
from torchdali._engine.whole_files import read_whole
from torchdali._tracing.tracer import Tally, state

Size = tuple[int, int]
Call = tuple[Any, ...]  # A function, and its arguments after the image.

# The kinds of step that do not give the installed Pillow's pixels.
distrusted: set[bytes] = set()


class File:
    """A JPEG that our decoder takes. Without data, its name is a path that can be read again."""

    __slots__ = ("_counted", "_decoded", "_opened_in", "data", "name")

    def __init__(self, data: bytes | None, name: str, opened_in: Tally) -> None:
        self.data = data
        self.name = name
        self._opened_in = opened_in
        self._counted = False
        self._decoded: Image.Image | None = None

    def open(self) -> Image.Image:
        """Pillow's own image, not yet loaded."""
        data = self.data
        if data is None:
            with open(self.name, "rb") as file:
                data = read_whole(file)
        return JpegImagePlugin.jpeg_factory(io.BytesIO(data), "")

    def count_decode(self) -> None:
        if state.tracer is not None and not self._counted:
            self._counted = True
            state.tracer.tally.pillow_decoded += 1

    def decoded(self) -> Image.Image:
        """The caller must not change it."""
        tracer = state.tracer
        if self._decoded is not None:
            return self._decoded
        if tracer is not None and tracer.last_decoded[0] is self:
            return tracer.last_decoded[1]  # type: ignore[no-any-return]
        self.count_decode()
        image = self.open()
        image.load()
        if tracer is not None and tracer.tally is self._opened_in:
            tracer.last_decoded = self, image
        else:  # The dataset keeps this image, and the stock loader would decode it once.
            self._decoded = image
        return image


class Recording:
    """Never changed, so that copies and views of an image share what they have in common."""

    __slots__ = ("call", "file", "mode", "parent", "size", "steps")

    def __init__(
        self,
        file: File,
        size: Size,
        mode: str,
        steps: Step = b"",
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
        self, step: Step, call: Call, size: Size | None = None, mode: str | None = None
    ) -> "Recording | None":
        """`call` must make a new image."""
        if distrusted and kind_of(step) in distrusted:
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
        return image
