"""ImageDraw's filled rectangles, with which much code writes its cutout."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from torchdali._compat.originals import has_original
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.proxies.images import recording_of, set_class
from torchdali._tracing.proxies.proxy_type import ProxyType

_Plain = ImageDraw.ImageDraw
_FARTHEST = 1 << 20


def _box_of(xy: object) -> tuple[int, int, int, int] | None:
    """Pillow cuts off fractions, and counts both corners in."""
    if not isinstance(xy, (tuple, list)):
        return None
    are_points = len(xy) == 2 and all(type(each) is tuple and len(each) == 2 for each in xy)
    edges = [*xy[0], *xy[1]] if are_points else xy
    if len(edges) != 4 or not all(isinstance(each, (int, float)) for each in edges):
        return None
    left, top, right, bottom = edges
    if not (-_FARTHEST < left <= right < _FARTHEST and -_FARTHEST < top <= bottom < _FARTHEST):
        return None
    return int(left), int(top), int(right) + 1, int(bottom) + 1


def _is_colour(fill: object, mode: str) -> bool:
    if type(fill) is tuple:
        return len(fill) == len(mode) and all(type(n) is int and 0 <= n < 256 for n in fill)
    return type(fill) is str or (type(fill) is int and 0 <= fill < 256)


class _WaitingDraw(_Plain, metaclass=ProxyType):
    """An ImageDraw that records filled rectangles.

    Anything else turns it into Pillow's own, which needs the pixels.
    """

    _stands_in_for: type = _Plain
    __class__ = _Plain  # type: ignore[assignment]

    def _start(self) -> None:
        own = vars(self)
        for name, value in vars(_Plain(own.pop("_target"))).items():
            own.setdefault(name, value)
        set_class(self, _Plain)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            self._start()
            return getattr(self, name)

        def rectangle(
            self, xy: object, fill: object = None, outline: object = None, width: object = 1
        ) -> None:
            image, box = vars(self).get("_target"), _box_of(xy)
            if box and outline is None and recording_of(image) and _is_colour(fill, image.mode):
                return image.paste(fill, box)
            return _Plain.rectangle(self, xy, fill, outline, width)


@intercepts("PIL.ImageDraw", "Draw")
def _draw(original: Callable[..., object], im: Image.Image, mode: object = None) -> object:
    is_plain = mode is None and has_original(_Plain, "rectangle")
    if not (is_plain and recording_of(im) and patching.may_record()):
        return original(im, mode)
    draw = object.__new__(_WaitingDraw)
    vars(draw)["_target"] = im
    return draw
