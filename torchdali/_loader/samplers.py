"""Finds the samplers behind a loader, and the objects that they are made of."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from types import FunctionType, MethodType, ModuleType
from typing import NamedTuple

import torch
from torch.utils import data
from torch.utils.data import DataLoader

_MOST_PARTS = 64
_DEEPEST_PART = 4
_NOT_PARTS = (type, ModuleType, FunctionType, MethodType, DataLoader, torch.nn.Module, torch.Tensor)
_DRAW_AT_THE_START = (
    data.BatchSampler,
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
    list,
    tuple,
    range,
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
            if id(part) in seen or not hasattr(part, "__dict__"):
                continue
            seen.add(id(part))
            found[path] = part
            if depth < _DEEPEST_PART:
                inner = (item for item in members_of(path, part) if _is_part(item[1]))
                queue.extend((name, member, depth + 1) for name, member in inner)
        return found

    def draw_only_at_the_start(self) -> bool:
        """Whether all are torch's own, and depend on nothing that changes within an epoch."""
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


def members_of(path: str, part: object) -> Iterator[tuple[str, object]]:
    """An object's attributes, and the items of those that are short lists or dictionaries."""
    for name, value in vars(part).items():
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
    if isinstance(value, (*_NOT_PARTS, data.Dataset)) or hasattr(type(value), "__getitem__"):
        return False
    return hasattr(type(value), "__dict__") and not type(value).__module__.startswith(
        ("random", "numpy.", "logging")
    )


def _draws_only_at_the_start(sampler: object) -> bool:
    if type(sampler) is data.RandomSampler:
        # Without a generator it seeds a private one.
        once = not sampler.replacement and sampler.num_samples == len(sampler.data_source)
        return sampler.generator is None or once
    return type(sampler) in _DRAW_AT_THE_START
