"""Switches torchvision's Gaussian blur off, so that all the steps around it compare exactly."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torchvision.transforms as v1
from torchvision.transforms import v2

# The owner, the function's name, and the image's place among its arguments.
_BLURS = (
    (v1.functional, "gaussian_blur", 0),
    (v2.functional, "gaussian_blur", 0),
    (v2.GaussianBlur, "transform", 1),
)


@contextlib.contextmanager
def without_blur() -> Iterator[None]:
    """For this thread and the processes that it forks. The transforms still make their draws."""
    with contextlib.ExitStack() as undo:
        _switch_off(undo)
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
