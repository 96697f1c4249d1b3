"""A cheaper form of timm's choice of RandAugment's operations, which makes the very same draws."""

import functools
import types
from collections.abc import Callable
from typing import Protocol

import numpy as np

from torchdali._tracing.hooks.patching import intercepts
from torchdali._tracing.hooks.timm.probe import have_same_outcome
from torchdali._tracing.tracer import state


class _RandAugment(Protocol):
    ops: list[Callable[[object], object]]
    num_layers: int
    choice_weights: object


_Call = Callable[[_RandAugment, object], object]


def _augment(self: _RandAugment, img: object) -> object:
    count = len(self.ops)
    for number in [np.random.randint(count) for _ in range(self.num_layers)]:
        img = self.ops[number](img)
    return img


def _outcome(augment: _Call) -> list[object]:
    """The operations draw too, to show in which order that happens."""

    def note(number: int, so_far: object) -> object:
        return so_far, number, np.random.rand()

    results = []
    for count, layers in ((1, 2), (15, 2), (16, 3), (300, 1)):
        ops = [functools.partial(note, number) for number in range(count)]
        trial = types.SimpleNamespace(ops=ops, num_layers=layers, choice_weights=None)
        results += [augment(trial, None) for _ in range(4)]
    return results


@functools.cache
def _agrees(original: _Call) -> bool:
    return have_same_outcome(_outcome, _augment, original)


@intercepts("timm.data.auto_augment", "RandAugment.__call__")
def _rand_augment(original: _Call, self: _RandAugment, img: object) -> object:
    is_numpys = np.random.choice is np.random.mtrand.choice  # The user may have replaced it.
    is_plain = state.tracer and self.choice_weights is None and is_numpys
    is_valid = type(self.ops) is list and self.ops and type(self.num_layers) is int
    if is_plain and is_valid and self.num_layers >= 0 and _agrees(original):
        return _augment(self, img)
    return original(self, img)
