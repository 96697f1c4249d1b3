"""Finds where two batches first differ."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from torchdali._loader.compile.refusal import class_name

_ARRAYS = (torch.Tensor, np.ndarray)


class Part(NamedTuple):
    """A container or a value in a batch."""

    path: str
    kind: type
    value: object = None  # A copy, on the host.
    keys: tuple[object, ...] | None = None  # A container's.


class Difference(NamedTuple):
    what: str
    path: str | None = None
    sample: int | None = None
    largest: float | None = None
    share: float = 1.0  # Of the values at that path.
    scale: float = 1.0  # The largest size of the floats that differ, and at least one.


def take_apart(
    item: object,
    convert: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor,
    path: str = "batch",
    within: tuple[int, ...] = (),
) -> Iterator[Part]:
    """Containers come before their contents. Values are copied, as datasets may reuse buffers."""
    children: dict[object, object]
    if isinstance(item, torch.Tensor):
        plain = convert(item.detach().as_subclass(torch.Tensor).to("cpu", copy=True))
        yield Part(path, type(item), plain if plain.layout == torch.strided else plain.to_dense())
        return
    if isinstance(item, Image.Image):
        yield Part(f"{path}.mode", type(item), item.mode)
        yield Part(path, type(item), np.array(item))
        return
    if isinstance(item, np.ndarray):
        yield Part(
            path, type(item), item.tolist() if item.dtype.kind not in "biufc" else item.copy()
        )
        return
    if id(item) in within:
        return
    if isinstance(item, Mapping):
        children, form = dict(item), "{}[{!r}]"
    elif isinstance(item, Sequence) and not isinstance(item, (str, bytes, bytearray)):
        children, form = dict(enumerate(item)), "{}[{}]"
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        children = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        form = "{}.{}"
    elif type(item).__eq__ is object.__eq__ and hasattr(item, "__dict__") and not callable(item):
        children, form = dict(vars(item).items()), "{}.{}"
    else:
        yield Part(path, type(item), item)
        return
    yield Part(path, type(item), keys=tuple(children))
    for key, child in children.items():
        yield from take_apart(child, convert, form.format(path, key), (*within, id(item)))


def first_difference(
    ours: Sequence[Part], theirs: Sequence[Part], samples: int | None, unknown: Sequence[int] = ()
) -> Difference | None:
    """Where two batches first differ, or None.

    `samples` is the size of the batch. The values of the `unknown` samples are not compared.
    """
    lists = set()  # The paths of those that have an item for each sample.
    for part, expected in zip(ours, theirs, strict=False):
        if expected.keys is not None and samples and expected.keys == tuple(range(samples)):
            lists.add(expected.path)
        head, _, tail = part.path.rpartition("[")
        item = int(tail[:-1]) if head in lists and tail[:-1].isdigit() else None
        is_array = isinstance(expected.value, _ARRAYS)
        if item in unknown and not is_array and expected.keys is None:
            continue
        if difference := _compare(part, expected, samples, unknown):
            # A batch of two samples is often a list of two fields too.
            is_field = head == "batch" and (is_array or expected.keys is not None)
            if difference.sample is None and not is_field:
                difference = difference._replace(sample=item)
            return difference._replace(path=part.path)
    return None


def _compare(
    part: Part, expected: Part, samples: int | None, unknown: Sequence[int]
) -> Difference | None:
    if part.kind is not expected.kind:
        return _unequal("the type", class_name(part.kind), class_name(expected.kind))
    if part.keys is not None and expected.keys is not None:
        if len(part.keys) != len(expected.keys):
            return _unequal("the length", len(part.keys), len(expected.keys))
        if part.keys != expected.keys:
            return _unequal("the list of keys", list(part.keys), list(expected.keys))
        return None
    ours, theirs = part.value, expected.value
    if isinstance(ours, _ARRAYS) and isinstance(theirs, _ARRAYS):
        if ours.dtype != theirs.dtype:
            return _unequal("the dtype", ours.dtype, theirs.dtype)
        if ours.shape != theirs.shape:
            return _unequal("the shape", list(ours.shape), list(theirs.shape))
        return _compare_values(_as_array(ours), _as_array(theirs), samples, unknown)
    if isinstance(ours, (float, np.floating)) and math.isnan(ours) and theirs != theirs:
        return None
    if type(ours).__eq__ is object.__eq__ or np.all(ours == theirs):  # The first has no value.
        return None
    return _unequal("the value", repr(ours), repr(theirs))


def _unequal(what: str, ours: object, theirs: object) -> Difference:
    return Difference(f"{what} is {ours}, not {theirs}")


def _as_array(values: torch.Tensor | np.ndarray) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    narrow = values.is_floating_point() and values.element_size() < 4  # numpy lacks bfloat16.
    return (values.float() if narrow else values).numpy(force=True)


def _compare_values(
    ours: np.ndarray, theirs: np.ndarray, samples: int | None, unknown: Sequence[int]
) -> Difference | None:
    unequal = np.asarray((ours != theirs) & ((ours == ours) | (theirs == theirs)))
    by_sample = ours.ndim > 0 and len(ours) == samples
    if by_sample:
        unequal[list(unknown)] = False
    count = int(unequal.sum())
    if not count:
        return None
    wide = np.result_type(ours.dtype, np.float64)
    largest = float(np.abs(ours[unequal].astype(wide) - theirs[unequal].astype(wide)).max())
    return Difference(
        f"{count:,} of {unequal.size:,} values differ, by up to {largest:.6g}",
        sample=int(unequal.reshape(len(ours), -1).any(1).argmax()) if by_sample else None,
        largest=largest,
        share=count / unequal.size,
        scale=max(1.0, float(np.abs(theirs[unequal]).max())) if theirs.dtype.kind == "f" else 1.0,
    )
