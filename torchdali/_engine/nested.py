"""Reaches the tensors inside a batch of any shape."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch


def map_tensors(
    batch: Any,
    convert: Callable[[torch.Tensor], torch.Tensor],
    convert_movable: Callable[[Any], Any] | None = None,
) -> Any:
    """Rebuilds the batch's containers around converted tensors.

    Objects with a `to` method, such as a PackedSequence, know best which of their parts may move,
    and go to `convert_movable` whole.
    """
    if isinstance(batch, torch.Tensor):
        return convert(batch)

    def visit(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return convert(item)
        if convert_movable and callable(getattr(type(item), "to", None)):
            return convert_movable(item)
        if isinstance(item, MutableMapping):
            rebuilt = copy.copy(item)
            rebuilt.update({key: visit(value) for key, value in item.items()})
            return rebuilt
        if isinstance(item, Mapping):
            return {key: visit(value) for key, value in item.items()}
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return type(item)(*map(visit, item))
        if type(item) in (list, tuple):
            return type(item)(map(visit, item))
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            record = copy.copy(item)
            for field in dataclasses.fields(item):
                object.__setattr__(record, field.name, visit(getattr(item, field.name)))
            return record
        return item

    return visit(batch)
