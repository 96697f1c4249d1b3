"""Ways to hold a tensor in a batch: a function that packs it, and one that finds it again."""

import collections
import dataclasses
import functools
import types
from collections.abc import Mapping

import numpy as np
import torch

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: torch.Tensor


class Slotted:
    __slots__ = ("__value", "unset")

    def __init__(self, value):
        self.__value = value

    def get(self):
        return self.__value


class Box:
    def __init__(self, item):
        self.item = item


class Rebuilt:
    """Its constructor runs again when it is unpickled or copied, and looks at the tensor."""

    def __init__(self, value):
        self.value, self.count = value, value.shape[0]

    def __reduce__(self):
        return Rebuilt, (self.value,)


class OnlyTensors(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value.contiguous())


class AttributeDict(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


class ReadOnly(Mapping):
    def __init__(self, value):
        self._items = {"value": value}

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return 1


class NamedList(list):
    def __init__(self, name, value):
        super().__init__([value])
        self.name = name


class NamedTuple(tuple):
    pass


def named_tuple(value):
    batch = NamedTuple([value])
    batch.name = "name"
    return batch


def object_array(value):
    array = np.empty((2, 2), object)
    array[1, 0] = value
    return array


def cycle(value):
    batch = ([], value)
    batch[0].append({"whole": batch})
    return batch


def through_the_cycle(batch):
    assert batch[0][0]["whole"] is batch
    return batch[1]


def nest(wrap, depth):
    return lambda value: functools.reduce(lambda inner, _: wrap(inner), range(depth), value)


def unnest(unwrap):
    def find(batch):
        while not isinstance(batch, torch.Tensor):
            batch = unwrap(batch)
        return batch

    return find


def checked(fact, find):
    def check_and_find(batch):
        assert fact(batch)
        return find(batch)

    return check_and_find


def first(batch):
    return next(iter(batch))


def by_key(batch):
    return batch["value"]


# Those whose tensors move to the device on every route.
COLLECTIONS = {
    "named tuple": (lambda value: Pair(value, "text"), lambda batch: batch.first),
    "torch's named tuple": (
        lambda value: torch.return_types.sort([value, None]),
        lambda batch: batch.values,
    ),
    "frozen dataclass": (Frozen, lambda batch: batch.value),
    "checking dict": (lambda value: OnlyTensors(value=value), by_key),
    "ordered dict": (lambda value: collections.OrderedDict(b=1, value=value), by_key),
    "default dict": (
        lambda value: collections.defaultdict(list, value=value),
        checked(lambda batch: batch["new"] == [], by_key),
    ),
    "user dict": (lambda value: collections.UserDict(value=value), by_key),
    "chain map": (lambda value: collections.ChainMap({}, {"value": value}), by_key),
    "read-only mapping": (ReadOnly, by_key),
    "list subclass": (
        lambda value: NamedList("name", value),
        checked(lambda batch: batch.name == "name", first),
    ),
    "tuple subclass": (named_tuple, checked(lambda batch: batch.name == "name", first)),
    "deque": (
        lambda value: collections.deque([value], 3),
        checked(lambda batch: batch.maxlen == 3, first),
    ),
    "set": (lambda value: {value}, first),
    "frozen set": (lambda value: frozenset([value]), first),
    "object array": (object_array, lambda batch: batch[1, 0]),
    "cycle": (cycle, through_the_cycle),
    "100 lists deep": (nest(lambda item: [item], 100), unnest(first)),
}
UNPICKLABLE_COLLECTIONS = {
    "attribute dict": (
        lambda value: AttributeDict(value=value),
        checked(lambda batch: vars(batch) is batch, lambda batch: batch.value),
    ),
    "mapping proxy": (lambda value: types.MappingProxyType({"value": value}), by_key),
    "5,000 tuples deep": (nest(lambda item: (item,), 5000), unnest(first)),
}
OBJECTS = {
    "slots": (Slotted, Slotted.get),
    "namespace": (lambda value: types.SimpleNamespace(value=value), lambda batch: batch.value),
    "own reducer": (Rebuilt, lambda batch: batch.value),
    "20 objects deep": (nest(Box, 20), unnest(lambda box: box.item)),
}
# Those that cannot be copied with another tensor.
HIDING_PLACES = {
    "closure": (lambda value: lambda: value, lambda batch: batch()),
    "partial": (lambda value: functools.partial(first, [value]), lambda batch: batch()),
    "generator": (lambda value: (each for each in [value]), next),
    "key": (lambda value: {value: 1}, first),
}
