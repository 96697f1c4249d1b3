"""What samplers remember besides their generators: counters, lists, and their `state_dict`."""

import contextlib
import itertools
import numbers
import operator
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import TypedDict

import numpy as np
import torch

from torchdali._loader.state.plain_data import NotPlain, from_plain, to_plain
from torchdali._loader.state.randomness import all_generators
from torchdali._loader.state.samplers import Samplers, attributes_of, set_attribute

_SCALARS = (type(None), bool, int, float, str, np.number, np.bool_)
_GLIMPSED_ITEMS = 16


class SamplerState(TypedDict):
    """This is stored. Its keys are paths from `Samplers.parts`, or those with an attribute."""

    scalars: dict[str, object]
    containers: dict[str, object]
    state_dicts: dict[str, object]
    changing: list[str]  # The attributes that the samplers themselves were seen to change.
    lost: list[str]  # What should be here but could not be stored, each as a phrase.


def empty_state() -> SamplerState:
    return SamplerState(scalars={}, containers={}, state_dicts={}, changing=[], lost=[])


def attributes(parts: Mapping[str, object]) -> dict[str, object]:
    return {
        f"{path}.{name}": value
        for path, part in parts.items()
        for name, value in attributes_of(part).items()
        if not name.startswith("__")
    }


def is_scalar(value: object) -> bool:
    return isinstance(value, _SCALARS)


def glimpse(value: object, depth: int = 2) -> object:
    """A cheap summary that changes when a container is shuffled, filled or emptied."""
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:_GLIMPSED_ITEMS].tobytes()
    if isinstance(value, torch.Tensor):
        return id(value), None if value.is_inference() else value._version
    if depth and isinstance(value, list | tuple | deque | set | dict):
        items = value.values() if isinstance(value, dict) else value
        first = itertools.islice(items, _GLIMPSED_ITEMS)
        return len(value), tuple(glimpse(item, depth - 1) for item in first)
    return repr(value) if is_scalar(value) else id(value)


def capture(samplers: Samplers, changing: Collection[str], with_containers: bool) -> SamplerState:
    """Containers are slow to copy, so they are left out where a replay will rebuild them."""
    state, parts = empty_state(), samplers.parts()
    state["changing"] = sorted(changing)
    described = [path for path, part in parts.items() if _has_state_dict(part)]
    for path in described:
        try:
            state["state_dicts"][path] = to_plain(parts[path].state_dict())  # type: ignore[attr-defined]
        except Exception as error:  # A run that never resumes must not fail for it.
            state["lost"].append(f"{type(parts[path]).__name__}.state_dict() ({error!r})")
    generators = set(map(id, all_generators(samplers).values())) if changing else ()
    for key, value in attributes(parts).items():
        path, name = key.rsplit(".", 1)
        if is_scalar(value):
            with contextlib.suppress(NotPlain):  # Such as a complex number.
                state["scalars"][key] = to_plain(str(value) if isinstance(value, str) else value)
        elif key in changing and path not in state["state_dicts"] and id(value) not in generators:
            with contextlib.suppress(NotPlain):
                if with_containers:
                    state["containers"][key] = to_plain(value)
            if key not in state["containers"]:
                state["lost"].append(f"{type(parts[path]).__name__}.{name}")
    innermost = samplers.chain[-1]
    if isinstance(innermost, Iterator) and not _has_state_dict(innermost):
        state["lost"].append(f"the position of its {type(innermost).__name__}")
    return state


def restore(samplers: Samplers, state: SamplerState) -> None:
    parts, wanted = samplers.parts(), set(state["changing"])
    before = attributes(parts)
    for path, stored in state["state_dicts"].items():
        if _has_state_dict(part := parts.get(path)):
            part.load_state_dict(from_plain(stored))  # type: ignore[attr-defined]
    # Loading may also arm a skip to the stored position, which would skip samples twice. The
    # scalars that it touched therefore get the values that they really had.
    wanted |= {key for key, value in attributes(parts).items() if before.get(key) is not value}
    for key, stored in {**state["scalars"], **state["containers"]}.items():
        path, name = key.rsplit(".", 1)
        if key in wanted and path in parts:
            set_attribute(parts[path], name, from_plain(stored))


def epoch_counters(state: SamplerState) -> SamplerState:
    """The part of one rank's state that holds for all. Without it, their shards would overlap."""
    counters = empty_state()
    for key, value in state["scalars"].items():
        if key in state["changing"] and "epoch" in key.rsplit(".", 1)[1] and type(value) is int:
            counters["scalars"][key] = value
            counters["changing"].append(key)
    return counters


def is_permutation(value: object, old: object) -> bool:
    """Whether two flat runs of integers have one length and one sum."""
    if type(value) is not type(old) or not isinstance(value, list | np.ndarray | torch.Tensor):
        return False
    if isinstance(value, list):
        assert isinstance(old, list)
        is_flat = len(value) == len(old) and set(map(type, itertools.chain(value, old))) == {int}
        return is_flat and sum(value) == sum(old)
    assert isinstance(old, np.ndarray | torch.Tensor)
    is_flat = value.ndim == 1 and value.shape == old.shape
    are_integers = "int" in str(value.dtype) and value.dtype == old.dtype
    return is_flat and are_integers and int(value.sum()) == int(old.sum())


def held_iterators(samplers: Samplers) -> dict[str, object]:
    """The attributes that are Python's own iterators, whose places cannot be stored."""
    return {
        key: value
        for key, value in attributes(samplers.parts()).items()
        if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")
    }


def _has_state_dict(part: object) -> bool:
    methods = ("__iter__", "state_dict", "load_state_dict")
    return all(callable(getattr(type(part), name, None)) for name in methods)


def epochs(samplers: Samplers) -> dict[int, int]:
    """What `set_epoch` has set, by the sampler's place in the chain."""
    found = {}
    for depth, sampler in enumerate(samplers.chain):
        if hasattr(sampler, "set_epoch"):
            values = (getattr(sampler, name, None) for name in ("epoch", "_epoch", "current_epoch"))
            for value in values:
                if isinstance(value, numbers.Integral):
                    found[depth] = operator.index(value)
                    break
    return found


@contextlib.contextmanager
def at_epochs(samplers: Samplers, wanted: Mapping[int, int], undo: bool = True) -> Iterator[None]:
    """Sets the samplers' epochs. Without `undo`, one that moves on by itself stays there."""
    before = epochs(samplers)
    for depth in before.keys() & wanted.keys():
        samplers.chain[depth].set_epoch(wanted[depth])  # type: ignore[attr-defined]
    try:
        yield
    finally:
        after = epochs(samplers)
        for depth in before.keys() & wanted.keys():
            if undo or after.get(depth) == wanted[depth]:
                samplers.chain[depth].set_epoch(before[depth])  # type: ignore[attr-defined]
