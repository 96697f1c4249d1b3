"""Functions of Pillow and torchvision that would read a deferred image's pixels."""

import functools
from typing import Any

from PIL import ImageOps

from torchdali._engine.steps import PadMode
from torchdali._tracing import colours, geometry
from torchdali._tracing.images import DeferredImage
from torchdali._tracing.patching import intercepts

_PIL_BACK_END = "torchvision.transforms._functional_pil"
_COPYING_PADS = {"edge": PadMode.EDGE, "reflect": PadMode.REFLECT, "symmetric": PadMode.SYMMETRIC}


def _start_enhancement(kind: type, original: Any, self: Any, image: Any) -> None:
    """An enhancer blends its image with a base, which is the enhancement by zero."""
    deferred = isinstance(image, DeferredImage)
    if deferred and (base := colours.enhance(image._recording, kind, 0.0)):
        self.image = image
        self.degenerate = image.derive(base, keeps_info=kind.__name__ in ("Color", "Sharpness"))
    else:
        original(self, image)


for _kind in colours.ENHANCEMENTS:
    intercepts("PIL.ImageEnhance", f"{_kind.__name__}.__init__")(
        functools.partial(_start_enhancement, _kind)
    )


@intercepts("PIL.Image", "blend")
def _blend(original: Any, im1: Any, im2: Any, alpha: Any) -> Any:
    if isinstance(im1, DeferredImage) and isinstance(im2, DeferredImage):
        base, image = im1._recording, im2._recording
        if base.parent is image and base.call[0] is colours.enhanced and base.call[2] == 0:
            recorded = im1.derive(colours.enhance(image, base.call[1], alpha))
            return recorded or original(im1, im2, alpha)
    return original(im1, im2, alpha)


@intercepts("PIL.ImageOps", "autocontrast")
def _autocontrast(original: Any, image: Any, cutoff: Any = 0, *args: Any, **kwargs: Any) -> Any:
    plain = isinstance(image, DeferredImage) and not args and not kwargs
    recorded = plain and image.derive(colours.autocontrast(image._recording, cutoff))
    return recorded or original(image, cutoff, *args, **kwargs)


@intercepts("PIL.ImageOps", "equalize")
def _equalize(original: Any, image: Any, mask: Any = None) -> Any:
    plain = isinstance(image, DeferredImage) and mask is None
    return (plain and image.derive(colours.equalize(image._recording))) or original(image, mask)


@intercepts("PIL.ImageOps", "expand")
def _expand(original: Any, image: Any, border: Any = 0, fill: Any = 0) -> Any:
    if isinstance(image, DeferredImage) and (
        isinstance(border, int) or (isinstance(border, tuple) and len(border) > 1)
    ):
        sides, colour = geometry.four_sides(border), geometry.colour_of(image.mode, fill)
        if sides and colour and fill is not None:
            call = (ImageOps.expand, border, fill)
            padded = geometry.reframe(image._recording, sides, PadMode.CONSTANT, colour, call)
            return image.derive(padded, keeps_info=False) or original(image, border, fill)
    return original(image, border, fill)


@intercepts("PIL.ImageOps", "exif_transpose")
def _exif_transpose(original: Any, image: Any, *, in_place: bool = False) -> Any:
    if not in_place or not isinstance(image, DeferredImage):
        return original(image, in_place=in_place)
    upright = original(image)  # It calls load().
    if not isinstance(upright, DeferredImage):
        return original(image, in_place=True)
    if upright._recording is not image._recording:
        image._recording, image._size = upright._recording, upright.size
        image.info, image._exif = upright.info, upright._exif
    return None


@intercepts(_PIL_BACK_END, "adjust_hue")
def _adjust_hue(original: Any, img: Any, hue_factor: Any) -> Any:
    recorded = isinstance(img, DeferredImage) and img.derive(
        colours.hue(img._recording, original, hue_factor), keeps_info=False
    )
    return recorded or original(img, hue_factor)


@intercepts(_PIL_BACK_END, "to_grayscale")
def _to_grayscale(original: Any, img: Any, num_output_channels: Any) -> Any:
    if isinstance(img, DeferredImage) and num_output_channels == 3:
        grey = img.convert("L").convert("RGB")
        grey.info = {}
        return grey
    return original(img, num_output_channels)


@intercepts(_PIL_BACK_END, "pad")
def _pad(
    original: Any, img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant"
) -> Any:
    if isinstance(img, DeferredImage) and isinstance(padding_mode, str):
        sides, mode = geometry.four_sides(padding), _COPYING_PADS.get(padding_mode)
        if sides and mode and (fill is None or isinstance(fill, (int, float, tuple, list))):
            call = (original, sides, 0, padding_mode)
            padded = geometry.reframe(img._recording, sides, mode, (0, 0, 0), call)
            return img.derive(padded, keeps_info=False) or original(img, *call[1:])
    return original(img, padding, fill, padding_mode)


@intercepts("torchvision.transforms.functional", "gaussian_blur")
def _gaussian_blur(original: Any, img: Any, kernel_size: Any, sigma: Any = None) -> Any:
    recorded = isinstance(img, DeferredImage) and img.derive(
        colours.gaussian_blur(img._recording, original, kernel_size, sigma), keeps_info=False
    )
    return recorded or original(img, kernel_size, sigma)


@intercepts("torchvision.transforms.v2.functional._misc", "_gaussian_blur_image_pil")
def _gaussian_blur_v2(original: Any, image: Any, kernel_size: Any, sigma: Any = None) -> Any:
    return _gaussian_blur(original, image, kernel_size, sigma)
