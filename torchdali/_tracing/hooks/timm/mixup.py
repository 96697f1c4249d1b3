"""timm's FastCollateMixup. Its own code runs, so the draws, the boxes and the labels are its own.

It gets light objects in place of the images, which take just the calls that it is known to make.
After any other, it runs again from the same random state, on the tensors themselves.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from torchdali._compat.modes import has_modes
from torchdali._program import operations as ops
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.media import OnTensor
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.reading import laid_out, read
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import AnyImage, Picture, Rect
from torchdali._tracing.proxies.memory.windows import dense
from torchdali._tracing.proxies.tensors import cell_of, part_of, stand_in
from torchdali._tracing.tracer import note_cause

_Batch = Sequence[Sequence[object]]
_Collate = Callable[..., tuple[torch.Tensor, torch.Tensor]]
_METHODS = "_mix_elem_collate", "_mix_pair_collate", "_mix_batch_collate"
_ADDING = torch.Tensor.__iadd__, torch.Tensor.add_


def _mixed(first: torch.Tensor, second: torch.Tensor, *weights: float) -> torch.Tensor:
    return (first.float() * weights[0] + second.float() * weights[1]).round().byte()


def _real(image: AnyImage) -> torch.Tensor:
    if isinstance(image, torch.Tensor):
        return image
    note_cause("timm's FastCollateMixup with an image that has pixels")
    return image.realise()


class _Sum:
    """A sum of multiples of images, in floats."""

    def __init__(self, sample: "_Sample", terms: list[tuple[AnyImage, float | None]]) -> None:
        self._sample, self._terms, self._is_rounded = sample, terms, False

    def __mul__(self, weight: float) -> "_Sum":
        ((image, earlier),) = self._terms
        if earlier is not None or self._is_rounded or not 0 <= weight <= 1:
            raise TypeError
        return _Sum(self._sample, [(image, float(weight))])

    def __add__(self, other: "_Sum") -> "_Sum":
        if self._is_rounded or other._is_rounded:
            raise TypeError
        return _Sum(self._sample, self._terms + other._terms)

    @classmethod
    def __torch_function__(
        cls, function: object, types: object, args: tuple["_Sum"], kwargs: dict[str, object]
    ) -> "_Sum":
        if function is not torch.round or len(args) > 1 or kwargs != {"out": args[0]}:
            raise TypeError
        args[0]._is_rounded = True
        return args[0]

    def byte(self) -> "_Sample":
        (first, one), (second, other) = self._terms
        if one is None or other is None or one + other > 1.001 or not self._is_rounded:
            raise TypeError
        if isinstance(first, Picture) and isinstance(second, Picture):
            left, right = pictures.as_recording(first), pictures.as_recording(second)
            call = OnTensor(_mixed), one, other
            if left and right and (both := join(left, right, ops.mix_rounded(one, other), call)):
                return self._sample.showing(pictures.picture_of(both))
        return self._sample.showing(_mixed(_real(first), _real(second), one, other))


class _Box(NamedTuple):
    image: AnyImage
    rect: Rect

    def clone(self) -> "_Box":
        return self


class _Sample:
    """Takes an image's place in timm's code.

    It has no channels, so timm's output takes no memory. What is added to that is noted.
    """

    def __init__(self, image: AnyImage, shape: Sequence[int], outputs: dict[int, AnyImage]) -> None:
        self.image, self.shape, self._outputs = image, shape, outputs

    def showing(self, image: AnyImage) -> "_Sample":
        return _Sample(image, self.shape, self._outputs)

    def clone(self) -> "_Sample":
        return self.showing(self.image)

    def byte(self) -> "_Sample":
        return self

    def float(self) -> _Sum:
        return _Sum(self, [(self.image, None)])

    def __getitem__(self, key: tuple[slice, slice, slice]) -> _Box:
        planes, rows, columns = key
        down, across = range(self.shape[1])[rows], range(self.shape[2])[columns]
        if planes != slice(None) or (down.step, across.step) != (1, 1):
            raise TypeError
        return _Box(self.image, (across.start, down.start, len(across), len(down)))

    def __setitem__(self, key: tuple[slice, slice, slice], box: _Box) -> None:
        source, (left, top, width, height) = box
        if self[key].rect != box.rect:
            raise TypeError
        if not width * height:
            return
        piece: AnyImage | None
        if isinstance(source, Picture):
            piece = pictures.crop(source, left, top, width, height)
        else:
            piece = source[key]
        pasted: AnyImage | None = None
        if isinstance(self.image, Picture) and piece is not None:
            pasted = pictures.pasted(self.image, piece, left, top)
        if pasted is None:
            pasted = _real(self.image).clone()
            pasted[key] = _real(source)[key]
        self.image = pasted

    @classmethod
    def __torch_function__(
        cls,
        function: object,
        types: object,
        args: tuple[torch.Tensor, "_Sample"],
        kwargs: object = None,
    ) -> torch.Tensor:
        output, sample = args
        place = int(output.storage_offset()) // output.stride(0)
        if function not in _ADDING or kwargs or place in sample._outputs:
            raise TypeError
        sample._outputs[place] = sample.image
        return output


def _image_of(tensor: object) -> AnyImage | None:
    if (part := part_of(tensor)) and (images := read(*part)):
        return images[0] if len(images) == 1 else None
    return tensor.clone() if type(tensor) is torch.Tensor and is_constant(tensor) else None


def _images_of(tensors: Sequence[object]) -> list[AnyImage] | None:
    """They must be bytes of one shape. Some modes write to them, so none may be another's alias."""
    if not any(map(cell_of, tensors)):
        return None
    images, memories = [], set[object]()
    for tensor in tensors:
        if not isinstance(tensor, torch.Tensor) or (image := _image_of(tensor)) is None:
            return None
        if tensor.ndim != 3 or image.dtype != torch.uint8:
            return None
        images.append(image)
        memories.add(cell_of(tensor) or tensor.untyped_storage().data_ptr())
    shapes = {tuple(image.shape) for image in images}
    return images if len(shapes) == 1 and len(memories) == len(images) else None


def _is_as_shipped(mixup: object, original: _Collate) -> bool:
    methods = [getattr(mixup, name, None) for name in _METHODS]
    return all(getattr(each, "__globals__", None) is original.__globals__ for each in methods)


@intercepts("timm.data.mixup", "FastCollateMixup.__call__")
def _collate(
    original: _Collate, self: object, batch: _Batch, *rest: object, **named: object
) -> tuple[torch.Tensor, torch.Tensor]:
    is_plain = type(batch) is list and all(
        type(sample) in (tuple, list) and sample for sample in batch
    )
    if is_plain and _is_as_shipped(self, original) and not has_modes():
        with lock:
            if (result := _collate_images(original, self, batch)) is not None:
                return result
    return original(self, batch, *rest, **named)


def _collate_images(
    original: _Collate, mixup: object, batch: _Batch
) -> tuple[torch.Tensor, torch.Tensor] | None:
    tensors = [sample[0] for sample in batch]
    if (images := _images_of(tensors)) is None:
        return None
    shape, outputs = tuple(images[0].shape), dict[int, AnyImage]()
    samples = [_Sample(image, (0, *shape[1:]), outputs) for image in images]
    random_state = np.random.get_state()
    try:
        given = [(sample, *own[1:]) for sample, own in zip(samples, batch, strict=True)]
        output, target = original(mixup, given)
        mixed = [outputs[place] for place in range(len(output))]
    except Exception:  # If it is the batch's fault, the second run raises it too.
        np.random.set_state(random_state)
        return None
    for tensor, sample, before in zip(tensors, samples, images, strict=True):
        if (after := sample.image) is not before:
            assert isinstance(tensor, torch.Tensor)
            tensor.copy_(stand_in(Cell(after)) if isinstance(after, Picture) else after)
    return stand_in(Cell(laid_out(mixed, False)), False, dense((len(mixed), *shape))), target
