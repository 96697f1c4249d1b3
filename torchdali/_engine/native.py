"""Loads the native library, and owns its handles."""

import functools
import importlib.metadata
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_LIBRARY = "torchdali/_engine/libtorchdali.so"


def _find_library() -> Path:
    candidates = [Path(__file__).parents[2] / _LIBRARY]
    # After `pip install .`, a program run from the checkout imports the checkout's package.
    for installed in importlib.metadata.distributions(name="torchdali"):
        candidates.append(Path(str(installed.locate_file(_LIBRARY))))
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise ImportError(
        f"torchdali's native library is missing from {candidates[0]}. "
        "Build it with `pip install .` or `make build` in the checkout."
    )


@functools.cache
def ops() -> Any:
    """The operators of csrc/binding.cpp. They release the GIL."""
    torch.ops.load_library(str(_find_library()))
    return torch.ops.torchdali


def _destroy(destroy: Callable[[int], None], address: int, owner: int) -> None:
    # A forked child has a copy of the object, but none of its threads.
    if os.getpid() == owner:
        destroy(address)


class Handle:
    """A native object that lives as long as this one."""

    def __init__(self, address: int, destroy: Callable[[int], None]) -> None:
        self.address = address
        weakref.finalize(self, _destroy, destroy, address, os.getpid()).atexit = False


def create_pool(threads: int, device: torch.device) -> Handle:
    index = device.index if device.type == "cuda" else -1
    return Handle(ops().create_pool(threads, index), ops().destroy_pool)


def create_batch() -> Handle:
    return Handle(ops().create_batch(), ops().destroy_batch)
