"""Functions of torch, torchvision and timm that make tensors of images, and batches of tensors."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image
from torch.utils.data import get_worker_info

from torchdali._compat import modules
from torchdali._compat.modes import has_custom_modes, has_modes
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.proxies import lending
from torchdali._tracing.proxies.images import DeferredImage, recording_of
from torchdali._tracing.proxies.images import stand_in as image_stand_in
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.pictures import as_recording
from torchdali._tracing.proxies.memory.reading import read_one
from torchdali._tracing.proxies.memory.tables import first_table
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.proxies.tensor_ops import pointwise, stack
from torchdali._tracing.proxies.tensors import (
    DeferredTensor,
    DeferredTvImage,
    DeferredTvVideo,
    part_of,
    realise,
    stand_in,
    view_of,
)

_V1 = "torchvision.transforms.functional"


@intercepts(_V1, "to_tensor")
@intercepts(_V1, "pil_to_tensor")
def _to_tensor(original: Callable[..., torch.Tensor], pic: object) -> torch.Tensor:
    recording = recording_of(pic)
    if recording is None or has_custom_modes():
        return original(pic)
    table = first_table(original, recording.mode)
    if table is None:
        return original(pic)
    return stand_in(Cell(Picture(recording, table, (), table.is_interleaved)))


def _as_bytes(values: torch.Tensor) -> torch.Tensor:
    """numpy's cast, which torchvision uses, wraps around where torch's may not."""
    with np.errstate(invalid="ignore"):
        return torch.from_numpy((values.numpy() * 255).astype(np.uint8))


@intercepts(_V1, "to_pil_image")
def _to_pil_image(
    original: Callable[..., Image.Image], pic: object, mode: object = None
) -> Image.Image:
    with lock:
        part, picture = part_of(pic), None
        if part and len(part.window.shape) in (2, 3) and patching.may_record():
            window = part.window if len(part.window.shape) == 3 else part.window.unsqueezed(0)
            picture = read_one(part.value, window)
        if picture and picture.table.holds_floats:
            picture = picture.after(lambda values: values.mul(255).byte(), "to_pil_image")
        elif picture and picture.dtype.is_floating_point:
            picture = picture.after(_as_bytes, "to_pil_image")
        recording = picture and as_recording(picture)
    if recording is None or mode not in (None, recording.mode) or has_custom_modes():
        return original(pic, mode)
    image: Image.Image = image_stand_in(DeferredImage, recording)
    vars(image)["_inherited_info"] = {}
    if recording.mode == "L" and (view := view_of(pic)):
        cell, window = view
        if cell.value.dtype == torch.uint8 and window.is_contiguous():
            lending.lend(cell, image, lambda: original(cell.real_view(window), mode))
    return image


# These would work without hooks, a tensor operation at a time.
@intercepts(_V1, "normalize")
@intercepts(_V1, "convert_image_dtype")
@intercepts(modules.V2_MISC, "normalize_image")
@intercepts(modules.V2_MISC, "to_dtype_image")
def _in_one_step(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    if has_custom_modes() or (args and type(args[0]) is DeferredTvVideo):
        return original(*args, **kwargs)
    with lock:
        result = pointwise(original, args, kwargs)
    return original(*args, **kwargs) if result is NotImplemented else result


@intercepts(modules.TV_TENSOR, "TVTensor._to_tensor")
def _data_of_tv_tensor(
    original: Callable[..., torch.Tensor],
    data: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = None,
) -> torch.Tensor:
    """Without options it returns its input, by way of two slow calls."""
    is_plain = dtype is None and device is None and requires_grad is None
    if is_plain and type(data) is DeferredTensor and view_of(data) and not has_modes():
        return data
    return original(data, dtype, device, requires_grad)


@intercepts("torchvision.tv_tensors", "wrap")
def _wrap(
    original: Callable[..., torch.Tensor], wrappee: torch.Tensor, *, like: object, **kwargs: object
) -> object:
    """A real tensor must not be cast to the stand-in's class."""
    if type(like) is DeferredTvImage or type(like) is DeferredTvVideo:
        return wrappee.as_subclass(like._stands_in_for)
    return original(wrappee, like=like, **kwargs)


@intercepts("torch.nn.parameter", "Parameter.__new__")
def _parameter(
    original: Callable[..., torch.Tensor],
    cls: type,
    data: object = None,
    requires_grad: bool = True,
) -> torch.Tensor:
    """Makes the tensor real first, since Parameter asks for the exact class."""
    real = realise(data, "torch's Parameter") if isinstance(data, DeferredTensor) else data
    return original(cls, real, requires_grad)


@intercepts(modules.TORCH_COLLATE, "collate_tensor_fn")
def _collate_tensors(
    original: Callable[..., torch.Tensor], batch: Sequence[torch.Tensor], **kwargs: object
) -> torch.Tensor:
    if not any(isinstance(tensor, DeferredTensor) for tensor in batch):
        return original(batch, **kwargs)
    # In a worker the original stacks into a tensor like the first, which matters where they differ.
    if all(isinstance(each, torch.Tensor) and each.dtype == batch[0].dtype for each in batch):
        stacked = torch.stack(list(batch))
        return stacked.contiguous() if stacked.ndim > 4 and get_worker_info() else stacked
    return original([realise(each, "torch's stack") for each in batch], **kwargs)


@intercepts("timm.data.loader", "fast_collate")
def _fast_collate(
    original: Callable[..., tuple[object, object]], batch: Sequence[Sequence[object]]
) -> tuple[object, object]:
    """timm's own code deals with the labels, given images of no size."""
    if not all(isinstance(sample, tuple) for sample in batch):
        return original(batch)
    has_views = isinstance(batch[0][0], tuple)
    given = (sample[0] if has_views else (sample[0],) for sample in batch)
    views = [view for view in given if isinstance(view, tuple)]
    if len(views) < len(batch) or len(set(map(len, views))) > 1:
        return original(batch)
    with lock:
        images = stack([image for same_view in zip(*views, strict=True) for image in same_view])
    if images is NotImplemented or images.dtype != torch.uint8:
        return original(batch)
    nothing = torch.empty(0, dtype=torch.uint8, device="cpu")
    placeholder = (nothing,) * len(views[0]) if has_views else nothing
    return images, original([(placeholder, *sample[1:]) for sample in batch])[1]
