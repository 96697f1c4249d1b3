"""timm's AugMix, which by default sums its chains with numpy. Its other mode needs only `blend`."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from torchdali._compat.originals import has_original
from torchdali._program import operations as ops
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.hooks.timm.probe import have_same_outcome
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.images import derive, recording_of
from torchdali._tracing.proxies.media import Array, OnArray
from torchdali._tracing.proxies.recording import Recording

_Floats = NDArray[np.float32]


class _AugMix(Protocol):
    ops: Sequence[Callable[[Image.Image], Image.Image]]
    depth: int


_Mix = Callable[[_AugMix, Image.Image, _Floats, float], Image.Image]


def _weigh(image: Image.Image | Array, weight: np.float32) -> _Floats:
    return weight * np.asarray(image, dtype=np.float32)


def _add_weighted(total: _Floats, image: Array, weight: np.float32) -> _Floats:
    return total + _weigh(image, weight)


def _truncate(total: _Floats) -> NDArray[np.uint8]:
    return total.clip(0, 255).astype(np.uint8)


def weighted_sum(parts: Sequence[Recording], weights: _Floats) -> Recording | None:
    """Records the weighted sum of images of one size and mode."""
    total = parts[0].then(ops.weigh(weights[0]), (OnArray(_weigh), weights[0]))
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        call = OnArray(_add_weighted), weight
        total = total and join(total, part, ops.add_weighted(weight), call)
    return total and total.then(ops.truncate(), (OnArray(_truncate),))


def _mix(augmix: _AugMix, image: Image.Image, weights: _Floats, share: float) -> Image.Image:
    """Makes timm's draws, in its order."""
    results = []
    for _ in weights:
        depth = augmix.depth if augmix.depth > 0 else np.random.randint(1, 4)
        result = image
        for operation in np.random.choice(augmix.ops, depth, replace=True):  # type: ignore[arg-type]
            result = operation(result)
        results.append(result.copy())  # A later chain may write in place.
    alike = [each for each in results if (each.size, each.mode) == (image.size, image.mode)]
    parts = list(filter(None, map(recording_of, alike)))
    if len(parts) == len(weights) and (recorded := weighted_sum(parts, weights)):
        return Image.blend(image, derive(image, recorded, keeps_info=False), share)
    total = np.zeros_like(image, dtype=np.float32)
    for result, weight in zip(results, weights, strict=True):
        total += _weigh(result, weight)
    return Image.blend(image, Image.fromarray(_truncate(total)), share)


@functools.cache
def _agrees(original: _Mix) -> bool:
    """Whether the installed timm gives the same pixels, and leaves the generator the same."""
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    turns = [functools.partial(Image.Image.transpose, method=turn) for turn in Image.Transpose]
    weights = np.array([0.2, 0.5, 0.4], np.float32)

    def outcome(mix: _Mix) -> list[object]:
        settings = (types.SimpleNamespace(ops=turns, depth=depth) for depth in (-1, -1, 2))
        return [*(mix(each, image, weights, 0.7).tobytes() for each in settings), np.random.rand()]

    return have_same_outcome(outcome, original, _mix)


@intercepts("timm.data.auto_augment", "AugMixAugment._apply_basic")
def _apply_basic(
    original: _Mix, self: _AugMix, img: Image.Image, mixing_weights: _Floats, m: float
) -> Image.Image:
    is_usual = getattr(mixing_weights, "dtype", None) == np.float32 and len(mixing_weights) > 0
    # The probe would call a user's replacements, and the sum would pass one by.
    is_stock = has_original(Image, "fromarray") and has_original(Image, "blend")
    records = is_usual and is_stock and recording_of(img) and _agrees(original)
    return (_mix if records else original)(self, img, mixing_weights, m)
