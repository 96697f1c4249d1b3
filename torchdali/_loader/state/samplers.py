"""Finds the samplers behind a loader, and the objects that they are made of."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import DataLoader

from torchdali._datasets.sampler import BlockSampler, SequentialBlockSampler

_MOST_PARTS = 64
_DEEPEST_PART = 4
_NOT_PARTS = (type, ModuleType, FunctionType, MethodType, DataLoader, torch.nn.Module, torch.Tensor)
# A path's slots are caches, and a generator's state is read by other means.
_PACKAGES_WITHOUT_PARTS = ("random", "numpy", "logging", "pathlib", "weakref")
_DRAW_AT_THE_START = (
    data.BatchSampler,
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
    BlockSampler,
    SequentialBlockSampler,
    list,
    tuple,
    range,
    np.ndarray,
    torch.Tensor,
)


class Samplers(NamedTuple):
    """What decides a loader's order. Persistent workers may hold this, but not their loader."""

    chain: list[Iterable[object]]  # The sampler that the loader iterates, and those that it wraps.
    generator: torch.Generator | None
    is_batched: bool

    @classmethod
    def of(cls, loader: DataLoader[object]) -> "Samplers":
        return cls(samplers_of(loader), loader.generator, loader._auto_collation)

    def parts(self) -> dict[str, object]:
        """The samplers and their helper objects, by a path that is the same in every run."""
        found: dict[str, object] = {}
        seen: set[int] = set()
        queue = deque[tuple[str, object, int]](
            (f"sampler {depth}", sampler, 0) for depth, sampler in enumerate(self.chain)
        )
        while queue and len(found) < _MOST_PARTS:
            path, part, depth = queue.popleft()
            if id(part) in seen or not (hasattr(part, "__dict__") or _slots(part)):
                continue
            seen.add(id(part))
            found[path] = part
            if depth < _DEEPEST_PART:
                inner = (item for item in members_of(path, part) if _is_part(item[1]))
                queue.extend((name, member, depth + 1) for name, member in inner)
        return found

    def draw_only_at_the_start(self) -> bool:
        """Whether all are torch's or ours, and depend on nothing that changes within an epoch."""
        return all(map(_draws_only_at_the_start, self.chain))


def samplers_of(loader: DataLoader[object]) -> list[Iterable[object]]:
    """The sampler that the loader iterates, and those that it wraps."""
    found = [loader._index_sampler]
    for sampler in found:
        for name in ("batch_sampler", "sampler"):
            inner = getattr(sampler, name, None)
            if inner is not None and all(inner is not known for known in found):
                found.append(inner)
    return found


def length_of(source: object) -> int | None:
    try:
        return len(source) if isinstance(source, Sized) else None
    except (TypeError, NotImplementedError):  # A batch sampler asks a sampler that has no length.
        return None


def attributes_of(part: object) -> dict[str, object]:
    """A copy of `vars`, with the slots too."""
    found = dict(getattr(part, "__dict__", ()))
    for name, slot in _slots(part).items():
        with contextlib.suppress(AttributeError):  # It is empty.
            found[name] = slot.__get__(part)
    return found


def set_attribute(part: object, name: str, value: object) -> None:
    """Passes over any `__setattr__`, such as a frozen class's."""
    if (slot := _slots(part).get(name)) is not None:
        slot.__set__(part, value)
    else:
        getattr(part, "__dict__", {})[name] = value


def _slots(part: object) -> dict[str, MemberDescriptorType]:
    kind: type = type(part)
    return _slots_of_class(kind)


@functools.lru_cache(maxsize=256)
def _slots_of_class(kind: type) -> dict[str, MemberDescriptorType]:
    members = (vars(base).items() for base in kind.__mro__ if "__slots__" in vars(base))
    found = itertools.chain.from_iterable(members)
    return {name: slot for name, slot in found if isinstance(slot, MemberDescriptorType)}


def members_of(path: str, part: object) -> Iterator[tuple[str, object]]:
    """An object's attributes, and the items of those that are short lists or dictionaries."""
    for name, value in attributes_of(part).items():
        if name.startswith("__"):  # Lightning's notes on how it was built.
            continue
        yield f"{path}.{name}", value
        if isinstance(value, list | tuple | dict) and len(value) <= _MOST_PARTS:
            items = value.values() if isinstance(value, dict) else value
            yield from zip(
                map(f"{path}.{name}[{{}}]".format, itertools.count()), items, strict=False
            )


def _is_part(value: object) -> bool:
    """Datasets are left out: their state is not the order's."""
    kind = type(value)
    if issubclass(kind, (*_NOT_PARTS, data.Dataset)) or hasattr(kind, "__getitem__"):
        return False
    return str(kind.__module__).partition(".")[0] not in _PACKAGES_WITHOUT_PARTS


def _draws_only_at_the_start(sampler: object) -> bool:
    if type(sampler) is data.RandomSampler:
        # Without a generator it seeds a private one.
        once = not sampler.replacement and sampler.num_samples == len(sampler.data_source)
        return sampler.generator is None or once
    return type(sampler) in _DRAW_AT_THE_START
