"""Gives torchvision and timm the engine's random numbers in place of their own.

The compiled programs draw in the libraries' order. So the libraries' unchanged code, run with these
numbers, must give the engine's pixels.
"""

import contextlib
import math
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from torchdali._program import torch_operations as torch_ops
from torchdali._program.torch_operations import Erasure
from torchdali._tracing.vision.probe import render

_Item = TypeVar("_Item")
_BITS = 2**64 - 1
_INCREMENT = 0x9E3779B97F4A7C15
# The modules that draw with Python's `random` or with numpy's.
_DRAWING_MODULES = (
    "torchvision.transforms.transforms",
    "timm.data.transforms",
    "timm.data.auto_augment",
    "timm.data.random_erasing",
)


class Draws:
    """One sample's random numbers, as csrc/program/ makes them. It has the methods of `random`."""

    def __init__(self, seed: int, position: int) -> None:
        self.state = _mix(_mix(seed) + position * _INCREMENT)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * (self._next() >> 11) * 2.0**-53

    def random(self) -> float:
        return self.uniform(0, 1)

    def randint(self, least: int, most: int) -> int:
        return least + self._next() % (most - least + 1)

    def gauss(self, mean: float, deviation: float) -> float:
        radius = math.sqrt(-2 * math.log(1 - self.random()))
        return mean + deviation * (radius * math.cos(self.uniform(0, math.tau)))

    def choice(self, items: Sequence[_Item]) -> _Item:
        return items[self.randint(0, len(items) - 1)]

    def choices(self, items: Sequence[_Item], weights: Sequence[float] | None) -> list[_Item]:
        return self.sample(items, 1, True, weights)

    def shuffle(self, items: MutableSequence[_Item]) -> None:
        items[:] = self.sample(items, len(items), False)

    def sample(
        self, items: Sequence[_Item], count: int, replace: bool, p: Sequence[float] | None = None
    ) -> list[_Item]:
        """Draws items as numpy's `choice` does."""
        weights, drawn = [1.0] * len(items) if p is None else list(map(float, p)), []
        for _ in range(count):
            rest = self.uniform(0, sum(weights))
            for index in (index for index, weight in enumerate(weights) if weight > 0):
                if (rest := rest - weights[index]) < 0:
                    break
            drawn.append(items[index])
            weights[index] *= replace
        return drawn

    def _next(self) -> int:
        self.state += _INCREMENT
        return _mix(self.state)


def _mix(bits: int) -> int:
    bits &= _BITS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
    return bits ^ bits >> 31


class _TorchDraws(TorchFunctionMode):
    """Each method takes the place of torch's function of that name."""

    def __init__(self, draws: Draws) -> None:
        super().__init__()
        self._draws = draws

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        name = getattr(func, "__name__", "_")
        ours = func if name.startswith("_") else getattr(self, name, func)
        return ours(*args, **(kwargs or {}))

    def rand(self, size: int | Sequence[int]) -> torch.Tensor:
        return _filled(size, torch.float32, lambda: int(self._draws.random() * 2**24) / 2**24)

    def randint(self, *args: Any, size: Sequence[int] | None = None, **_: object) -> torch.Tensor:
        bounds, size = (args[:-1], args[-1]) if size is None else (args, size)
        low, high = [0, *bounds][-2:]
        return _filled(size, torch.int64, lambda: self._draws.randint(low, high - 1))

    def randperm(self, count: int) -> torch.Tensor:
        return torch.tensor(self._draws.sample(range(count), count, False))

    def multinomial(self, weights: torch.Tensor, count: int) -> torch.Tensor:
        return torch.tensor(self._draws.sample(range(len(weights)), count, False, weights.tolist()))

    def uniform_(self, tensor: torch.Tensor, low: float, high: float) -> torch.Tensor:
        drawn = _filled(1, torch.float32, lambda: self._draws.uniform(float(low), float(high)))
        return tensor.copy_(drawn)

    def normal_(self, tensor: torch.Tensor) -> torch.Tensor:
        """The noise of an erased box, which the engine makes from one number."""
        key, (_, height, width) = self._draws.random(), tensor.shape
        if tensor.numel() == 0:
            return tensor
        nodes = torch_ops.look_up_floats(bytes(3 * 256 * 4))
        nodes += torch_ops.torch_erase(0, 0, width, height, Erasure.NOISE, (0, 0, 0), key)
        black = torch.zeros(tensor.shape, dtype=torch.uint8)
        return tensor.copy_(render(black, nodes, tensor.shape, torch.float32))


def _filled(
    size: int | Sequence[int], dtype: torch.dtype, draw: Callable[[], float]
) -> torch.Tensor:
    shape = (size,) if isinstance(size, int) else size
    return torch.tensor([draw() for _ in range(math.prod(shape))], dtype=dtype).view(shape)


class _Redirected:
    """Takes a module's place. Other threads still get the module's own functions."""

    def __init__(self, module: object, ours: object) -> None:
        self._module, self._ours, self._thread = module, ours, threading.get_ident()

    def __getattr__(self, name: str) -> object:
        is_ours = threading.get_ident() == self._thread and hasattr(self._ours, name)
        return getattr(self._ours if is_ours else self._module, name)


_lock = threading.RLock()


@contextlib.contextmanager
def drawing_from(draws: Draws) -> Iterator[None]:
    """Gives this thread these draws. torch has one thread meanwhile, as in a worker."""
    numpy = types.SimpleNamespace(random=types.SimpleNamespace(choice=draws.sample))
    with _lock, contextlib.ExitStack() as undo:
        for module in filter(None, map(sys.modules.get, _DRAWING_MODULES)):
            for name, ours in ("random", draws), ("np", numpy):
                if theirs := getattr(module, name, None):
                    undo.callback(setattr, module, name, theirs)
                    setattr(module, name, _Redirected(theirs, ours))
        if (threads := torch.get_num_threads()) > 1:
            undo.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        with _TorchDraws(draws):
            yield
