"""Records blank images, and Pillow's ways to combine two. None means that Pillow must do it."""

import operator
from collections.abc import Callable, Sequence

from PIL import Image

from torchdali._program import operations as ops
from torchdali._program.schema import colour
from torchdali._program.types import PadMode
from torchdali._tracing.hooks.pillow import colours, geometry
from torchdali._tracing.proxies.graphs import Graph, join
from torchdali._tracing.proxies.recording import Recording, Size

_Paste = Callable[[Image.Image, object, Sequence[int]], None]


def blank(mode: object, size: object, fill: object) -> Recording | None:
    if not isinstance(mode, str) or mode not in ("RGB", "L") or not isinstance(size, (tuple, list)):
        return None
    checked, levels = geometry.size_of(size), geometry.colour_of(mode, fill)
    if checked is None or levels is None:
        return None
    call = geometry.new_image, mode, checked, fill
    return Graph(None, None, ops.blank(*checked, colour(levels)), call, checked, mode)


def blank_like(image: Image.Image) -> Recording | None:
    """A blank recording for a real image of one colour, or None.

    The test is quick, as Pillow stops at the second colour that it meets.
    """
    if type(image) is not Image.Image or image.mode not in ("RGB", "L"):
        return None
    counts = image.getcolors(1)
    return blank(image.mode, image.size, counts[0][1]) if counts else None


def blend(
    first: Recording, second: Recording, original: Callable[..., Image.Image], alpha: float
) -> Recording | None:
    if (first.size, first.mode) != (second.size, second.mode) or not colours.is_finite(alpha):
        return None
    return join(first, second, ops.blend(alpha), (original, alpha))


def place_of(box: object, size: Size | None) -> tuple[int, ...] | None:
    """The four edges that `paste` makes of its box, for an image of that size or for a colour."""
    box = (0, 0) if box is None else box
    # Pillow extends a list of two in place.
    if not (isinstance(box, tuple) or (isinstance(box, list) and len(box) == 4)):
        return None
    try:
        edges = tuple(map(operator.index, box))
    except TypeError:
        return None
    if size is not None and len(edges) in (2, 4):
        whole = (*edges[:2], edges[0] + size[0], edges[1] + size[1])
        edges = whole if edges in (whole, whole[:2]) else ()
    return edges if len(edges) == 4 and max(map(abs, edges)) < ops.LONGEST_SIDE else None


def paste(
    canvas: Recording, piece: Recording, original: _Paste, place: Sequence[int]
) -> Recording | None:
    if (converted := colours.convert(piece, canvas.mode)) is None:
        return None
    left, top, right, bottom = place
    if canvas.parent is None and not canvas.files():  # Padding is cheaper, and needs no graph.
        _, mode, (width, height), fill = canvas.call
        sides, levels = (left, top, width - right, height - bottom), geometry.colour_of(mode, fill)
        call = _pasted_on_blank, canvas, original, place
        if levels and (
            padded := geometry.reframe(converted, sides, PadMode.CONSTANT, levels, call)
        ):
            return padded
    return join(canvas, converted, ops.paste(left, top), (original, place), in_place=True)


def _pasted_on_blank(
    piece: Image.Image, canvas: Recording, original: _Paste, place: Sequence[int]
) -> Image.Image:
    image = canvas.realise()
    original(image, piece, place)
    return image


def paste_colour(
    canvas: Recording, fill: object, original: _Paste, place: Sequence[int]
) -> Recording | None:
    if fill is None or geometry.colour_of(canvas.mode, fill) is None:
        return None
    left, top = max(place[0], 0), max(place[1], 0)
    right, bottom = min(place[2], canvas.size[0]), min(place[3], canvas.size[1])
    if left >= right or top >= bottom:
        return canvas
    piece = blank(canvas.mode, (right - left, bottom - top), fill)
    call = original, (left, top, right, bottom)
    return piece and join(canvas, piece, ops.paste(left, top), call, in_place=True)
