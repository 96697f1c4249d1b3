"""Reaches the tensors inside a batch of any shape."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch

_SIMPLE = {str, int, float}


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
    if convert_movable and callable(getattr(type(batch), "to", None)):
        return convert_movable(batch)

    # Not a function that calls itself: that is a cycle, and would keep the converters' owner alive.
    def visit(item: Any) -> Any:
        return map_tensors(item, convert, convert_movable)

    if isinstance(batch, MutableMapping):
        rebuilt = copy.copy(batch)
        rebuilt.update({key: visit(value) for key, value in batch.items()})
        return rebuilt
    if isinstance(batch, Mapping):
        return {key: visit(value) for key, value in batch.items()}
    if isinstance(batch, tuple) and hasattr(batch, "_fields"):
        return type(batch)(*map(visit, batch))
    if type(batch) in (list, tuple):
        return batch if set(map(type, batch)) <= _SIMPLE else type(batch)(map(visit, batch))
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        record = copy.copy(batch)
        for field in dataclasses.fields(batch):
            object.__setattr__(record, field.name, visit(getattr(batch, field.name)))
        return record
    return batch
