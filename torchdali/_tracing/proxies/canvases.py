"""What Image.new gives: an image that waits to see whether a deferred one is pasted into it.

Any other use fills it, which is only the work that Image.new had put off, and so is not reported.
"""

from typing import TYPE_CHECKING, SupportsIndex

from PIL import Image

from torchdali._tracing.proxies.images import (
    STRUCTURE,
    DeferredImage,
    ImageProxyType,
    set_class,
    set_recording,
)
from torchdali._tracing.proxies.recording import Recording

_PIXELS = "im", "_im"  # Pillow 11 renamed it.


def fill(image: Image.Image) -> None:
    """Does nothing to an image that is no canvas."""
    own = vars(image)
    if (blank := own.get("_blank")) is None:
        return
    with blank.file.lock:
        if (blank := own.get("_blank")) is not None:
            real = vars(blank.realise())
            own.update((name, real[name]) for name in _PIXELS if name in real)
            set_class(image, Image.Image)
            del own["_blank"]


class Canvas(Image.Image, metaclass=ImageProxyType):
    """A blank image that is not filled yet. Its `_blank` is a recording that reads no file."""

    _stands_in_for: type = Image.Image
    __class__ = Image.Image  # type: ignore[assignment]

    def __new__(cls) -> Image.Image:  # type: ignore[misc]
        """For `type(image)()`."""
        return Image.Image()

    if not TYPE_CHECKING:
        im = property(lambda self: fill(self) or self.im)
        _im = property(lambda self: fill(self) or self._im)

    def __setattr__(self, name: str, value: object) -> None:
        if name in STRUCTURE:
            fill(self)
        object.__setattr__(self, name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        fill(self)
        return self.__reduce_ex__(protocol)


Canvas.__name__ = "Image"


def new_canvas(blank: Recording) -> Image.Image:
    image = Image.Image()
    own = vars(image)
    for name in _PIXELS:
        own.pop(name, None)
    own.update(_blank=blank, _size=blank.size, _mode=blank.mode)
    set_class(image, Canvas)
    return image


def blank_of(image: object) -> Recording | None:
    return vars(image).get("_blank") if type(image) is Canvas else None


def repaint(canvas: Image.Image, before: Recording, after: Recording) -> bool:
    """Gives a canvas a new recording. It becomes a deferred image if that shows a file.

    Returns False if another thread has changed it first.
    """
    own = vars(canvas)
    with before.file.lock:
        if own.get("_blank") is not before:
            return False
        if after.files():
            set_recording(canvas, after)
            set_class(canvas, DeferredImage)
            del own["_blank"]
        else:
            own["_blank"] = after
    return True
