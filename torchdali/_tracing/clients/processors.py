"""Hugging Face's image processors. Their own code runs, and only it may hold an array's stand-in.

The short cuts do without the library's code, so they are taken only where none of it is replaced.
"""

import functools
import threading
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from torchdali._compat.frameworks.hugging_face import IN_TORCHVISION, IN_TRANSFORMERS, replaced_in
from torchdali._compat.modes import default_device, has_custom_modes
from torchdali._tracing.arrays.images import array_of_picture
from torchdali._tracing.arrays.scopes import array_scope, confine, may_make_arrays
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.proxies.images import DeferredImage, recording_of
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.proxies.tensors import stand_in
from torchdali._tracing.tracer import state

_Function = Callable[..., object]
BACKENDS = "transformers.image_processing_backends"
_IN_CONVERSION = frozenset([IN_TRANSFORMERS, "convert_to_rgb"])
_LEAST_SIDE = 5  # The library may take a shorter one for the channels.


class _Running(threading.local):
    untouched: object = None  # The processor at work, if nothing that it calls is replaced.


running = _Running()


@intercepts("transformers.image_processing_utils", "BaseImageProcessor.preprocess")
def _preprocess(original: _Function, self: object, /, *args: object, **kwargs: object) -> object:
    if state.tracer is None or state.tracer.is_paused or has_custom_modes():
        return original(self, *args, **kwargs)
    replaced, outer = replaced_in(self), running.untouched
    running.untouched = None if replaced else self
    try:
        # The user's code must get real arrays.
        if _gives_tensors_of_arrays(self, kwargs) and replaced <= {IN_TORCHVISION}:
            with array_scope():
                return confine(original(self, *args, **kwargs))
        return original(self, *args, **kwargs)
    finally:
        running.untouched = outer


def _gives_tensors_of_arrays(processor: object, options: dict[str, object]) -> bool:
    """Pillow's back end works on arrays throughout."""
    wanted = options.get("return_tensors", getattr(processor, "return_tensors", None))
    return getattr(processor, "backend", None) == "pil" and wanted == "pt"


_conversions: dict[tuple[type, str, bool], tuple[str, bool] | None] = {}


def _converted(
    original: _Function, processor: object, image: object, options: dict[str, object]
) -> Picture | None:
    """Some versions would parse the file's header, to look for a transparent colour."""
    if running.untouched is not processor or default_device() is not None:
        return None
    recording, own = recording_of(image, "convert"), getattr(image, "__dict__", {})
    if recording is None or min(recording.size) < _LEAST_SIDE:
        return None
    if "transparency" in (own.get("info") or own.get("_inherited_info") or ()):
        return None
    if options.get("device") is not None or options.get("input_data_format") is not None:
        return None
    key = type(processor), recording.mode, bool(options.get("do_convert_rgb"))
    if key not in _conversions:
        convert = functools.partial(original, processor, do_convert_rgb=key[2])
        _conversions[key] = _rehearse_conversion(convert, recording.mode)
    if (found := _conversions[key]) is None:
        return None
    mode, is_interleaved = found
    if mode != recording.mode and (recording := pictures.shuffled(recording, (0, 0, 0))) is None:
        return None
    return pictures.picture_of(recording, is_interleaved)


def _rehearse_conversion(convert: _Function, mode: str) -> tuple[str, bool] | None:
    """The result's mode, and whether its channels are last in memory. Versions differ in both."""
    width, height = 7, _LEAST_SIDE
    image = Image.frombytes(mode, (width, height), bytes(range(width * height * len(mode))))
    result = torch.as_tensor(convert(image), device="cpu")
    pixels = torch.as_tensor(np.array(image.convert("RGB")), device="cpu").permute(2, 0, 1)
    mode = "RGB" if len(result) == 3 else mode
    if result.dtype != torch.uint8 or not torch.equal(result, pixels[: len(mode)]):
        return None
    layouts = {(width * height, width, 1): False, (1, width * len(mode), len(mode)): True}
    is_interleaved = layouts.get(result.stride())  # type: ignore[arg-type]
    return None if is_interleaved is None else (mode, is_interleaved)


@intercepts(BACKENDS, "TorchvisionBackend.process_image")
def _to_tensor(
    original: _Function, self: object, /, image: object, *args: object, **kwargs: object
) -> object:
    if not isinstance(image, DeferredImage):
        return original(self, image, *args, **kwargs)
    if not args and (picture := _converted(original, self, image, kwargs)):
        return stand_in(Cell(picture))
    if not _IN_CONVERSION.isdisjoint(replaced_in(self)):
        return original(self, image, *args, **kwargs)
    with array_scope():
        return confine(original(self, image, *args, **kwargs))


@intercepts(BACKENDS, "PilBackend.process_image")
def _to_array(
    original: _Function, self: object, /, image: object, *args: object, **kwargs: object
) -> object:
    picture = not args and may_make_arrays() and _converted(original, self, image, kwargs)
    if picture and picture.is_interleaved and picture.table.channels == 3:
        return array_of_picture(picture).transpose(2, 0, 1)
    return original(self, image, *args, **kwargs)
