"""Converts values to and from data that `torch.load(weights_only=True)` accepts."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping

import numpy as np
import torch

_TAG = "torchdali type"
# Longer runs of integers are stored as one tensor, as the safe unpickler reads them slowly.
_MOST_LISTED_INTEGERS = 256
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, deque)}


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
    if isinstance(value, float):
        return float(value)
    if type(value) is torch.Tensor:
        return value.detach().clone()
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        data = torch.from_numpy(value.flatten().view(np.uint8))
        return {_TAG: "array", "dtype": value.dtype.str, "shape": value.shape, "data": data}
    if isinstance(value, Mapping):
        return _mapping_to_plain(value)
    if type(value) is set:
        return {_TAG: "set", "data": to_plain(list(value))}
    if type(value) is deque:
        return {_TAG: "deque", "data": to_plain(list(value)), "maxlen": value.maxlen}
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        if len(value) > _MOST_LISTED_INTEGERS and set(map(type, value)) == {int}:
            packed = np.array(value)
            if packed.dtype == np.int64:
                return {_TAG: type(value).__name__, "data": torch.from_numpy(packed)}
        return type(value)(map(to_plain, value))
    raise NotPlain(f"a {type(value).__name__} cannot be stored")


def _mapping_to_plain(value: Mapping[object, object]) -> object:
    """Stores a mapping with its class, since its owner's code needs that after a resume."""
    items = {to_plain(key): to_plain(item) for key, item in value.items()}
    if type(value) is dict:
        return items
    if type(value) in (Counter, OrderedDict):
        return {_TAG: type(value).__name__, "data": items}
    if type(value) is defaultdict:
        for name, factory in _FACTORIES.items():
            if value.default_factory is factory:
                return {_TAG: "defaultdict", "data": items, "factory": name}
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
    if value[_TAG] == "set":
        return set(from_plain(value["data"]))  # type: ignore[call-overload]
    if value[_TAG] == "deque":
        return deque(from_plain(value["data"]), value["maxlen"])  # type: ignore[call-overload]
    if value[_TAG] in ("Counter", "OrderedDict", "defaultdict"):
        items = {key: from_plain(item) for key, item in value["data"].items()}
        if value[_TAG] == "defaultdict":
            return defaultdict(_FACTORIES[value["factory"]], items)
        return Counter(items) if value[_TAG] == "Counter" else OrderedDict(items)
    data = value["data"].cpu()
    if value[_TAG] == "array":
        if (dtype := np.dtype(value["dtype"])).kind not in "biuf":
            raise ValueError(f"an array cannot have the dtype {dtype}")
        return data.numpy().view(dtype).reshape(value["shape"]).copy()
    return {"list": list, "tuple": tuple}[value[_TAG]](data.tolist())
