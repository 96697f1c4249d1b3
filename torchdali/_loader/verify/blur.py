"""Switches torchvision's Gaussian blur off, so that all the steps around it compare exactly."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torchvision.transforms as v1
from torchvision.transforms import v2

from torchdali._loader.compile.transforms import Chain

# The owner, the function's name, and the image's place among its arguments.
_BLURS = (
    (v1.functional, "gaussian_blur", 0),
    (v2.functional, "gaussian_blur", 0),
    (v2.GaussianBlur, "transform", 1),
)


@contextlib.contextmanager
def without_blur() -> Iterator[None]:
    """Turns blurs off in this thread and its forks. The transforms still make their draws."""
    with contextlib.ExitStack() as undo:
        _switch_off(undo)
        yield


@contextlib.contextmanager
def narrowed_blurs(chains: Iterable[Chain]) -> Iterator[None]:
    """Gives each blur a kernel of one pixel, which is exact.

    The compiled route needs this, as it takes no replaced function.
    """
    items = (item for chain in chains for item in chain.items)
    with contextlib.ExitStack() as undo:
        for blur in (
            item for item in items if isinstance(item, (v1.GaussianBlur, v2.GaussianBlur))
        ):
            undo.callback(setattr, blur, "kernel_size", blur.kernel_size)
            blur.kernel_size = 1, 1
        yield


@dataclass(frozen=True)
class WorkerWithoutBlur:
    """A worker_init_fn, since spawned workers inherit nothing."""

    worker_init_fn: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        _switch_off(contextlib.ExitStack())
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)


def _switch_off(undo: contextlib.ExitStack) -> None:
    for owner, name, place in _BLURS:
        blur = getattr(owner, name)
        undo.callback(setattr, owner, name, blur)
        setattr(owner, name, _passing_through(blur, place, threading.get_ident()))


def _passing_through(blur: Callable[..., object], place: int, thread: int) -> Callable[..., object]:
    @functools.wraps(blur)
    def call(*args: object, **kwargs: object) -> object:
        is_off = threading.get_ident() == thread and len(args) > place
        return args[place] if is_off else blur(*args, **kwargs)

    return call
