"""Counts the samples in what a dataset has batched by itself."""

from collections.abc import Mapping

import numpy as np
import torch


def samples_in(item: object) -> int:
    """An item is a batch if its fields have one length, and it is no single image."""
    if isinstance(item, Mapping):
        fields = list(item.values())
    else:
        fields = list(item) if isinstance(item, list | tuple) else [item]
    shapes = list(map(_shape, fields))
    if isinstance(item, list) and len(item) > 1 and all(isinstance(f, tuple | dict) for f in item):
        return len(item)  # A list of samples.
    lengths = {shape[0] if shape else None for shape in shapes}
    if len(lengths) != 1 or (length := lengths.pop()) is None:
        return 1
    ranks = set(map(len, shapes))
    return length if max(ranks) >= 4 or (len(fields) > 1 and 1 in ranks and 3 not in ranks) else 1


def _shape(field: object) -> tuple[int, ...]:
    if isinstance(field, torch.Tensor | np.ndarray) and not getattr(field, "is_nested", False):
        return tuple(field.shape)
    return (len(field),) if isinstance(field, list | tuple) else ()
