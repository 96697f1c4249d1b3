"""Short cuts through the steps that Hugging Face's back ends share, for untouched processors.

Each call on a stand-in costs about as much as the library's own Python, so these make fewer.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Protocol

import torch

from torchdali._compat.frameworks.hugging_face import ALL_STEPS
from torchdali._compat.modes import default_device
from torchdali._tracing.arrays.computing.pointwise import pointwise as on_array
from torchdali._tracing.arrays.images import array_of_picture, images_of
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.clients.processors import BACKENDS, running
from torchdali._tracing.clients.validation import MayChange, frozen
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.hooks.pillow import geometry
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.reading import read_one
from torchdali._tracing.proxies.memory.values import Picture, Stack
from torchdali._tracing.proxies.tensor_ops import pointwise as on_tensor
from torchdali._tracing.proxies.tensors import DeferredTensor, part_of, stand_in

_Function = Callable[..., object]
_CHANNELS_FIRST = "channels_first"
_ARITHMETIC = "do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"
_OPTIONS = {
    *("do_resize", "size", "resample", "do_center_crop", "crop_size", "do_pad", "return_tensors"),
    *_ARITHMETIC,
}


class _Backend(Protocol):
    resize: _Function
    center_crop: _Function
    rescale_and_normalize: Callable[..., torch.Tensor]


def _inherits(kind: type, *methods: str) -> bool:
    return all(getattr(kind, name).__module__ == BACKENDS for name in methods)


@functools.cache
def _as_one_call(original: _Function, kind: type) -> _Function | None:
    """None if the class has arithmetic of its own. The back end's reads no attribute."""
    is_plain = _inherits(kind, "rescale", "normalize")
    return functools.partial(original, object.__new__(kind)) if is_plain else None


@intercepts(BACKENDS, "TorchvisionBackend.rescale_and_normalize")
def _rescale_and_normalize(
    original: _Function, self: object, /, *args: object, **kwargs: object
) -> object:
    kind: type = type(self)
    if running.untouched is self and (function := _as_one_call(original, kind)):
        with lock:
            if (result := on_tensor(function, args, kwargs)) is not NotImplemented:
                return result
    return original(self, *args, **kwargs)


@functools.cache
def _has_usual_steps(original: FunctionType, kind: type) -> bool:
    methods = {name for name in original.__code__.co_names if callable(getattr(kind, name, None))}
    is_usual = methods == {"resize", "center_crop", "rescale_and_normalize", "pad"}
    return is_usual and _inherits(kind, *methods, "rescale", "normalize")


@intercepts(BACKENDS, f"TorchvisionBackend.{ALL_STEPS}")
def _all_steps(
    original: FunctionType, self: _Backend, /, *args: object, **kwargs: object
) -> object:
    """Those of ViT, CLIP and their kin, without sorting the images into groups and back."""
    is_usual = running.untouched is self and len(args) == 1 and _gives_one_batch(kwargs)
    is_usual = is_usual and _has_usual_steps(original, type(self))
    if not is_usual or (batch := _batch_of(self, args[0], kwargs)) is None:
        return original(self, *args, **kwargs)
    return original.__globals__["BatchFeature"]({"pixel_values": batch})


def _gives_one_batch(options: dict[str, object]) -> bool:
    is_known = options.keys() >= _OPTIONS
    return is_known and options["return_tensors"] == "pt" and not options["do_pad"]


def _batch_of(
    processor: _Backend, images: object, options: dict[str, object]
) -> torch.Tensor | None:
    if type(images) is not list or not all(map(_are_bytes, images)) or default_device() is not None:
        return None
    arithmetic = [options[name] for name in _ARITHMETIC]
    try:
        key = ALL_STEPS, torch.get_default_dtype(), frozen(arithmetic)
    except MayChange:
        return None

    def finish(levels: torch.Tensor) -> torch.Tensor:
        return processor.rescale_and_normalize(levels.clone(), *arithmetic)

    finished: list[Picture] = []
    for image in images:
        if options["do_resize"]:
            image = processor.resize(image, options["size"], options["resample"])
        if options["do_center_crop"]:
            image = processor.center_crop(image, options["crop_size"])
        picture = (part := part_of(image)) and read_one(*part)
        if (picture := picture and picture.after(finish, key)) is None:
            return None
        finished.append(picture)
    if len({picture.shape for picture in finished}) != 1:
        return None
    return stand_in(Cell(Stack(finished, (len(finished), *finished[0].shape), finished[0].dtype)))


def _are_bytes(image: object) -> bool:
    part = part_of(image) if type(image) is DeferredTensor else None
    return part is not None and len(part.window.shape) == 3 and part.value.dtype is torch.uint8


def _planes_in(array: object) -> Picture | None:
    """For a stand-in of shape [C, H, W], within an untouched processor."""
    found = running.untouched is not None and images_of(array)
    is_one = found and found.axes == (0, 1, 2) and type(found.images[0]) is Picture
    return found.images[0] if is_one else None  # type: ignore[union-attr,return-value]


@intercepts(BACKENDS, "PilBackend.rescale")
@intercepts(BACKENDS, "PilBackend.normalize")
def _change_values(
    original: _Function, self: object, /, image: object, *args: object, **kwargs: object
) -> object:
    def change(array: object) -> object:
        return original(self, array, *args, **kwargs)

    if type(image) is DeferredArray and _planes_in(image):
        try:
            key = original, frozen(args), frozen(kwargs)
        except MayChange:
            return change(image)
        if (result := on_array(change, [image], key)) is not None:
            return result
    return change(image)


@intercepts("transformers.image_transforms", "resize")
def _resize_array(original: _Function, image: object, *args: object, **kwargs: object) -> object:
    """For the call that Pillow's back end makes."""
    formats = kwargs.get("data_format"), kwargs.get("input_data_format")
    is_usual = len(kwargs) == 5 and not args and formats == (_CHANNELS_FIRST, _CHANNELS_FIRST)
    picture = is_usual and patching.may_record("resize") and _planes_in(image)
    size, resample = kwargs.get("size"), kwargs.get("resample")
    if picture and picture.table.channels == 3 and type(size) is tuple and resample is not None:
        before = kwargs.get("reducing_gap", 0) is None and pictures.as_recording(picture)
        if after := before and geometry.resize(before, size[::-1], resample):
            return array_of_picture(pictures.picture_of(after, True)).transpose(2, 0, 1)
    return original(image, *args, **kwargs)
