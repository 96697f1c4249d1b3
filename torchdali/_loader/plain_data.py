"""Converts values to and from data that `torch.load(weights_only=True)` accepts."""

from collections.abc import Mapping

import numpy as np
import torch

_TAG = "torchdali type"
# Longer runs of integers are stored as one tensor, as the safe unpickler reads them slowly.
_MOST_LISTED_INTEGERS = 256


class NotPlain(TypeError):
    """The value holds an object that a checkpoint cannot safely hold."""


def to_plain(value: object) -> object:
    """Returns a copy that shares nothing with the value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, float, str, bytes):
        return value
    if isinstance(value, int):
        return int(value)
    if type(value) is torch.Tensor:
        return value.detach().clone()
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        data = torch.from_numpy(value.flatten().view(np.uint8))
        return {_TAG: "array", "dtype": value.dtype.str, "shape": value.shape, "data": data}
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        if len(value) > _MOST_LISTED_INTEGERS and set(map(type, value)) == {int}:
            packed = np.array(value)
            if packed.dtype == np.int64:
                return {_TAG: type(value).__name__, "data": torch.from_numpy(packed)}
        return type(value)(map(to_plain, value))
    raise NotPlain(f"a {type(value).__name__} cannot be stored")


def from_plain(value: object) -> object:
    """Returns a copy that shares nothing with the value."""
    if isinstance(value, torch.Tensor):
        return value.to("cpu", copy=True)  # A checkpoint may have been mapped to a GPU.
    if isinstance(value, list | tuple):
        return type(value)(map(from_plain, value))
    if not isinstance(value, Mapping):
        return value
    if _TAG not in value:
        return {key: from_plain(item) for key, item in value.items()}
    data = value["data"].cpu()
    if value[_TAG] == "array":
        if (dtype := np.dtype(value["dtype"])).kind not in "biuf":
            raise ValueError(f"an array cannot have the dtype {dtype}")
        return data.numpy().view(dtype).reshape(value["shape"]).copy()
    return {"list": list, "tuple": tuple}[value[_TAG]](data.tolist())
