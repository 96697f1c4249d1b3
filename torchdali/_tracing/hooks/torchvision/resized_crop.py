"""A short cut through v1's `resized_crop`, whose checks cost more than recording its two steps."""

import operator
import types
from collections.abc import Sequence

from PIL import Image
from torchvision.transforms import InterpolationMode, functional

from torchdali._compat.user_patches import is_original
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies.images import DeferredImage

_OUTER = "crop", "resize", "get_dimensions", "_compute_resized_output_size"
_INNER = "crop", "resize", "get_dimensions", "_is_pil_image"


class _Bypassed:
    """The functions that the short cut passes by. A user may replace one at any moment."""

    def __init__(self) -> None:
        self._outer, self._inner = operator.itemgetter(*_OUTER), operator.itemgetter(*_INNER)
        self._code = operator.attrgetter("__code__")
        self._last: tuple[list[types.CodeType], bool] = ([], False)

    def are_original(self) -> bool:
        try:
            functions = self._outer(vars(functional)) + self._inner(vars(functional.F_pil))
            codes = [*map(self._code, functions)]
        except (KeyError, AttributeError, TypeError):
            return False
        last_codes, answer = self._last
        if codes != last_codes:
            answer = all(map(is_original, functions, _OUTER + _INNER))
            self._last = codes, answer
        return answer


_bypassed = _Bypassed()


@intercepts(functional.__name__, "resized_crop", Purpose.WATCHING)
def _resized_crop(original: types.FunctionType, *args: object, **kwargs: object) -> object:
    """For the call that RandomResizedCrop makes."""
    if len(args) == 7 and kwargs == {"antialias": True} and isinstance(args[0], DeferredImage):
        return _crop_and_resize(*args) or original(*args, **kwargs)  # type: ignore[arg-type]
    return original(*args, **kwargs)


def _crop_and_resize(
    image: Image.Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sequence[int],
    interpolation: InterpolationMode,
) -> Image.Image | None:
    is_usual = type(size) in (tuple, list) and len(size) == 2
    if not (is_usual and type(interpolation) is InterpolationMode and _bypassed.are_original()):
        return None
    part = image.crop((left, top, left + width, top + height))
    wanted = size[1], size[0]
    if part.size == wanted:
        return part
    return part.resize(wanted, functional.pil_modes_mapping[interpolation])
