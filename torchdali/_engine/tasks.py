"""The layouts of the tasks that a Crew runs."""

from enum import IntEnum
from typing import Any

import numpy as np

# The structs of csrc/array/tasks.h.
MOST_AXES = 8
_NUMBERS = [("input", "i8"), ("output", "i8"), ("reads_floats", "i4"), ("writes_floats", "i4")]
_GRID: list[Any] = [*_NUMBERS, ("extents", "i4", 3)]


def _ints(*names: str) -> list[Any]:
    return [(name, "i4") for name in names]


_AXIS = _ints("size", "start", "step", "input_size", "input_stride", "output_stride", "fill_stride")
REMAP = np.dtype(
    [
        *[(name, "i8") for name in ("input", "output", "fill")],
        *_ints("element_size", "axis_count", "border", "unused"),
        ("axes", _AXIS, MOST_AXES),
    ]
)
FILTER = np.dtype(
    [
        *_GRID,
        *_ints("input_size", "taps", "weight_stride", "border", "unused"),
        *[(name, "i8") for name in ("weights", "firsts")],
    ]
)
MIX = np.dtype(
    [*_GRID, *_ints("input_channels", "output_channels", "unused"), ("matrix", "f4", (3, 4))]
)
WARP = np.dtype(
    [
        *_GRID,
        ("input_extents", "i4", 3),
        *_ints("channels", "interpolates", "border"),
        ("fill", "f4"),
        ("matrix", "f4", (3, 4)),
    ]
)

# The structs of csrc/array/signal_tasks.h.
SINC_PHASES = 32
_SIGNAL: list[Any] = [("input", "i8"), ("output", "i8"), ("extents", "i4", 3), ("length", "i4")]
RESAMPLE = np.dtype(
    [
        *_SIGNAL,
        *_ints("reads_shorts", "channels", "taps", "unused"),
        *[("step", "f8"), ("weights", "i8")],
    ]
)
FRAME = np.dtype([*_SIGNAL, *_ints("start", "step", "window_length", "border"), ("window", "i8")])
LOUDNESS = np.dtype([*_SIGNAL, *_ints("window_length", "block_length", "sums_doubles", "unused")])
NONSILENCE = np.dtype(
    [("loudness", LOUDNESS), *_SIGNAL[1:3], ("unused", "i4"), ("share", "f4"), ("reference", "f4")]
)
KINDS = [REMAP, FILTER, MIX, WARP, RESAMPLE, FRAME, LOUDNESS, NONSILENCE]


class Border(IntEnum):
    FILL = 0
    CLAMP = 1
    REFLECT_101 = 2
    REFLECT_1001 = 3
    WRAP = 4
