"""Compares our arithmetic with that of the OpenCV in use, which depends on its build and the CPU.

A probe runs when its case is first met, in the process that meets it. In the main process it would
start OpenCV's threads before the workers fork, which may hang them.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from torchdali._compat.modes import default_modes
from torchdali._program.schema import Node
from torchdali._runtime.native import run_program

Bytes = NDArray[np.uint8]
Function = Callable[..., Bytes]  # One of OpenCV's own.
SIZE = 97, 61

_Probe = TypeVar("_Probe", bound=Callable[..., object])


def _switches() -> Hashable:
    """A program may change these at any time."""
    cv2 = sys.modules["cv2"]
    return cv2.useOptimized(), cv2.ipp.useIPP(), cv2.ipp.useIPP_NotExact()


def remembered(probe: _Probe) -> _Probe:
    """The answer is None if OpenCV refuses the case."""

    @functools.cache
    def answer(switches: Hashable, *arguments: Hashable) -> object:
        try:
            with default_modes():
                return probe(*arguments)
        except sys.modules["cv2"].error:
            return None

    return cast(_Probe, lambda *arguments: answer(_switches(), *arguments))


@functools.cache
def noise(channels: int, size: tuple[int, int] = SIZE) -> Bytes:
    shape = (size[1], size[0], 3)[: 2 + (channels > 1)]
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def difference(image: Bytes, nodes: Node, expected: Bytes) -> int:
    """The most by which our result is off."""
    ours = run_program(image, nodes, (expected.shape[1], expected.shape[0]))
    return int(np.abs(ours.astype(np.int16) - np.atleast_3d(expected)).max())
