"""Pillow's functions that make a blank image, or combine two images."""

from collections.abc import Callable

from PIL import Image

from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.hooks.pillow import colours, combining
from torchdali._tracing.proxies.canvases import blank_of, new_canvas, repaint
from torchdali._tracing.proxies.graphs import MOST_JOINS, Graph
from torchdali._tracing.proxies.images import DeferredImage, derive, overwrite, recording_of
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.reasons import because_of, with_arguments
from torchdali._tracing.tracer import state

_Maker = Callable[..., Image.Image]


@intercepts("PIL.Image", "new")
def _new(original: _Maker, mode: object, size: object, color: object = 0) -> Image.Image:
    blank = state.tracer and patching.may_record() and combining.blank(mode, size, color)
    return new_canvas(blank) if blank else original(mode, size, color)


@intercepts("PIL.Image", "Image.copy")
def _copy(original: _Maker, self: Image.Image) -> Image.Image:
    if (blank := blank_of(self)) is None or self.info or self.palette:
        return original(self)
    return new_canvas(blank)


def _input(image: object) -> Recording | None:
    """A deferred image, or one that needs no file."""
    if isinstance(image, DeferredImage) or not isinstance(image, Image.Image):
        return recording_of(image)
    return blank_of(image) or combining.blank_like(image)


def _cause(call: str, first: Recording | None, second: Recording | None) -> str:
    if first is None or second is None:
        return f"{call} with an image that has pixels"
    if sum(len(each.joins) for each in (first, second) if isinstance(each, Graph)) >= MOST_JOINS:
        return f"{call} more than {MOST_JOINS} times for one image"
    return with_arguments(call)


@intercepts("PIL.Image", "blend")
def _blend(original: _Maker, im1: Image.Image, im2: Image.Image, alpha: float) -> Image.Image:
    if not (recording_of(im1) or recording_of(im2)):
        return original(im1, im2, alpha)
    first, second = _input(im1), _input(im2)
    if first and second:
        blended = colours.enhance(first, second, original, alpha)
        blended = blended or combining.blend(first, second, original, alpha)
        image: Image.Image | None = derive(im1, blended)
        if image:
            return image
    with because_of(_cause("Image.blend", first, second)):
        return original(im1, im2, alpha)


@intercepts("PIL.Image", "Image.paste")
def _paste(
    original: Callable[..., None],
    self: Image.Image,
    im: object,
    box: object = None,
    mask: object = None,
) -> None:
    blank, is_deferred = blank_of(self), isinstance(self, DeferredImage)
    if not (blank or is_deferred or isinstance(im, DeferredImage)) or not patching.may_record():
        return original(self, im, box, mask)
    if mask is not None or isinstance(box, Image.Image):
        with because_of(with_arguments("Image.paste", mask=...)):
            return original(self, im, box, mask)
    before = piece = recording_of(self) if is_deferred else blank
    after = None
    if before and not isinstance(im, Image.Image):
        place = combining.place_of(box, None)
        after = place and combining.paste_colour(before, im, original, place)
    elif before and im is not self:  # What overlapping gives depends on Pillow's version.
        piece = _input(im) if is_deferred else recording_of(im) or blank_of(im)
        if piece and (place := combining.place_of(box, piece.size)):
            after = combining.paste(before, piece, original, place)
    if before and after and (repaint if blank else overwrite)(self, before, after):
        return None
    with because_of(_cause("Image.paste", before, piece)):
        return original(self, im, box, mask)
