"""Takes in arrays of other libraries."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import to_dali_type

# Finding a type's name takes longer than all else that a sample needs.
_check_type = functools.lru_cache(64)(to_dali_type)


def tensor_of(value: Any) -> torch.Tensor:
    """Shares the memory where it can."""
    if isinstance(value, torch.Tensor):
        tensor = value.detach()
    elif isinstance(getattr(value, "_tensor", None), torch.Tensor):
        tensor = value._in_order_of_current_stream()
    elif hasattr(value, "__cuda_array_interface__"):
        tensor = torch.as_tensor(value)
    elif isinstance(value, (bytes, bytearray)):
        tensor = tensor_of(np.frombuffer(value, np.uint8))
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        tensor = torch.utils.dlpack.from_dlpack(value)
    else:
        array = np.asarray(value)
        _check_type(array.dtype)
        if (
            not array.dtype.isnative
            or min(array.strides, default=0) < 0
            or not array.flags.writeable
        ):
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        tensor = torch.from_numpy(array)
    _check_type(tensor.dtype)
    return tensor


def _shared_layout(samples: Sequence[object]) -> str:
    """The layout of those samples that are our tensors, and have one."""
    layouts = {getattr(sample, "_layout", None) or "" for sample in samples} - {""}
    if len(layouts) > 1:
        raise ValueError(f"a batch's samples must have one layout, got {sorted(layouts)}")
    return layouts.pop() if layouts else ""


def batch_of(value: Any, layout: str | None = None) -> Batch:
    """A copy of a list of samples, or of an array whose first axis counts them."""
    if isinstance(getattr(value, "_batch", None), Batch):
        own: Batch = value._in_order_of_current_stream()
        return own.passing_info_to(Batch(own.data.clone(), own.shapes, layout or own.layout))
    if isinstance(value, (list, tuple)):
        if not value:
            raise ValueError("a batch must have at least one sample")
        batch = Batch.of_samples(list(map(tensor_of, value)), layout or _shared_layout(value))
        if any(names := [getattr(sample, "_source_info", "") for sample in value]):
            batch.source_info = names
        return batch
    tensor = tensor_of(value)
    if tensor.ndim == 0 or len(tensor) == 0:
        raise ValueError(f"a batch must have at least one sample, got the shape {[*tensor.shape]}")
    return Batch.of_dense(tensor.clone(memory_format=torch.contiguous_format), layout or "")
