"""Loads the native library."""

import ctypes
import functools
import importlib.metadata
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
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


@functools.cache
def _screen() -> Any:
    ops()
    function = ctypes.CDLL(str(_find_library())).torchdali_screen_jpeg
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return function


def screen_jpeg(file: bytes) -> tuple[int, int, int] | None:
    """The width, height and channels of a file that our decoder takes, and Pillow would accept."""
    fields = _screen()(file, len(file))
    return (fields & 0xFFFF, fields >> 16 & 0xFFFF, fields >> 32) if fields else None


def random_windows(sizes: Any, steps: Any) -> Any:
    """The x, y, width and height that RANDOM_WINDOW steps choose, for these heights and widths."""
    windows = np.empty((len(sizes), 4), np.int32)
    ops().random_windows(*map(torch.from_numpy, (np.ascontiguousarray(sizes), steps, windows)))
    return windows.astype(np.int64)


class EventKind(IntEnum):
    NEEDS_STAGING = 0
    NEEDS_PILLOW = 1
    PLANNED = 2
    DONE = 3
    FAILED = 4


class Event(NamedTuple):
    """Why a job has stopped; csrc/batch/engine.h has the protocol."""

    ticket: int
    kind: int
    staging_bytes: int
    largest_source_pixels: int
    output_pixels: int
    failed_row: int
    least_scratch: int
    full_scratch: int
    pinned: int


def poll(engine: int, milliseconds: int) -> list[Event]:
    fields, count = ops().poll(engine, milliseconds), len(Event._fields)
    return [Event(*fields[start : start + count]) for start in range(0, len(fields), count)]


@functools.cache
def require_kernels(device: torch.device) -> None:
    if ops().has_cuda():
        problem = ops().check_device(device.index)
    else:
        problem = (
            "torchdali was built without CUDA, but this machine has a GPU. Install the CUDA "
            "toolkit (12.4 or later), put nvcc on PATH or set CUDA_HOME, and reinstall torchdali."
        )
    if problem:
        raise RuntimeError(f"{problem} To load on the CPU, pass device='cpu'.")
