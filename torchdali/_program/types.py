"""The enums and records that cross between Python and the native library."""

from enum import IntEnum
from typing import NamedTuple

from torchdali._program.schema import native_enum, native_record


@native_enum
class Axis(IntEnum):
    X = 0
    Y = 1


@native_enum
class Rule(IntEnum):
    """Whose arithmetic a resize or a warp follows."""

    PILLOW = 0
    DALI = 1


@native_enum
class Filter(IntEnum):
    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    LANCZOS = 3
    BOX = 4
    HAMMING = 5


@native_enum
class PadMode(IntEnum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


@native_enum
class Fit(IntEnum):
    """How DALI fits an image to a wanted size."""

    STRETCH = 0
    NOT_SMALLER = 1
    NOT_LARGER = 2


@native_enum
class PassOrder(IntEnum):
    """When Pillow resamples the vertical axis first."""

    NEVER = 0
    IF_VERY_TALL = 1  # From Pillow 12.2.
    IF_ROWS_SHRINK = 2  # From Pillow 13.0.


@native_enum
class Arrangement(IntEnum):
    """How an output's channels lie in memory."""

    PLANAR = 0
    INTERLEAVED = 1
    GREY = 2  # The first channel alone.


@native_enum
class EventKind(IntEnum):
    """Why a job has stopped. csrc/engine/engine.h has the protocol."""

    NEEDS_STAGING = 0
    NEEDS_PILLOW = 1
    PLANNED = 2
    DONE = 3
    FAILED = 4


@native_record
class Row(NamedTuple):
    """One output image of a recipe."""

    source: int  # The image that its program starts with; negative for none.
    offset: int  # Of its program, in bytes.
    size: int


@native_record
class Destination(NamedTuple):
    """Where one output image goes."""

    address: int
    element_size: int
    arrangement: int
