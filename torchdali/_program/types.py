"""The enums and records that cross between Python and the native library."""

import errno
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
    TORCH = 2  # Only `torch_resize` follows it.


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


@native_enum
class ReadStatus(IntEnum):
    """What came of a read from a store."""

    OK = 0
    # No error, and no bytes: the file is too large for the buffer, or does not tell its size.
    UNSTAGED = 1
    MISSING = 2  # There is no such file, or none that this user may read.
    DAMAGED = 3  # This file cannot be read, though others can.
    RESOURCE = 4  # The process has run out of something.
    TRANSIENT = 5  # The store has failed, and may recover.


# Any other error of the system is transient.
ERRNOS = {
    ReadStatus.MISSING: (
        errno.EACCES,
        errno.EISDIR,
        errno.ELOOP,
        errno.ENAMETOOLONG,
        errno.ENOENT,
        errno.ENOTDIR,
        errno.EPERM,
    ),
    ReadStatus.DAMAGED: (
        errno.EBADMSG,
        errno.EFBIG,
        errno.EINVAL,
        errno.EIO,
        errno.EOVERFLOW,
        errno.EUCLEAN,
    ),
    ReadStatus.RESOURCE: (errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC),
}


@native_enum
class TaskKind(IntEnum):
    """An array kernel. array_tasks.py has the layout of its tasks."""

    REMAP = 0
    FILTER = 1
    MIX = 2
    WARP = 3
    RESAMPLE = 4
    FRAME = 5
    LOUDNESS = 6
    NONSILENCE = 7
    IMAGE = 8


@native_enum
class VideoCodec(IntEnum):
    """Those that NVDEC is used for."""

    H264 = 0
    HEVC = 1
    VP9 = 2


@native_enum
class ElementType(IntEnum):
    """What an image task reads."""

    UINT8 = 0
    UINT16 = 1
    INT16 = 2
    FLOAT32 = 3


@native_enum
class Border(IntEnum):
    """What an array kernel finds beyond the ends of an axis."""

    FILL = 0
    CLAMP = 1
    REFLECT_101 = 2
    REFLECT_1001 = 3
    WRAP = 4


@native_enum
class RecordFormat(IntEnum):
    TFRECORD = 0
    RECORDIO = 1
    WEBDATASET = 2


@native_enum
class Framing(IntEnum):
    """What surrounds the bytes of a Piece, and is checked as they are read."""

    WHOLE_FILE = 0  # It is no piece.
    BARE = 1
    TAR = 2
    LENGTH = 3  # Four bytes, as in Parquet's plain encoding.
    TFRECORD = 4
    RECORDIO = 5
    SNAPPY = 6  # Elements of a Snappy stream that refer to none before them.


@native_enum
class ListType(IntEnum):
    """What a record holds for an output. 1 to 3 are the numbers of tf.train.Feature's lists."""

    UNTYPED = 0
    STRING = 1
    FLOAT32 = 2
    INT64 = 3
    ABSENT = 4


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


@native_record
class Size(NamedTuple):
    width: int
    height: int


@native_record
class Range(NamedTuple):
    """Part of a file or of a buffer, in bytes."""

    offset: int
    size: int


@native_record
class SourceExtent(NamedTuple):
    """A source that is in memory."""

    address: int
    size: int
    width: int  # Zero for a file. Otherwise it is pixels, on the engine's device.


@native_record
class Piece(NamedTuple):
    """An image or a field that lies within a shard."""

    framing: int
    offset: int  # Of its record in the file.
    size: int
    start: int  # Of its own bytes in the record, once that is unpacked.
    length: int
    # What the file must still have.
    file_size: int
    modified: int
    address: int  # Of the record, if that is in memory. Otherwise zero.


@native_record
class VideoFrame(NamedTuple):
    """A decoded frame on the engine's device: luma and chroma, or else red, green and blue."""

    width: int  # Before it is turned.
    height: int
    quarter_turns: int  # Anticlockwise.
    # The address of each channel's first byte.
    first: int
    second: int
    third: int
    # The bytes from one row to the next, and from one column to the next.
    first_stride: int
    first_step: int
    other_stride: int
    other_step: int
    other_shift: int  # One if the second and third channel have half the width and height.
    # The conversion to RGB, in units of 2^-13. Without a gain, the channels are copied.
    black: int
    gain: int
    red_from_v: int
    green_from_u: int
    green_from_v: int
    blue_from_u: int


@native_record
class Event(NamedTuple):
    """A job has stopped."""

    ticket: int
    kind: int
    staging_bytes: int
    largest_source_pixels: int
    output_pixels: int
    failed_row: int  # Negative if no row is to blame.
    # The bytes that a run on the GPU needs: scratch for a group at a time, and for all at once.
    least_scratch: int
    full_scratch: int
    pinned: int


@native_record
class PillowSource(NamedTuple):
    """A source for which a job has stopped with NEEDS_PILLOW."""

    source: int
    group: int  # Negative before planning.
    status: int  # The ReadStatus of its file. After an error there is nothing to decode.
    error_number: int


@native_record
class ReadResult(NamedTuple):
    """Where a file has been put in a buffer, or why it has not."""

    offset: int
    size: int
    status: int
    error_number: int


@native_record
class ImageHeader(NamedTuple):
    """All zeros for a file that only Pillow can judge."""

    height: int
    width: int
    channels: int
    orientation: int  # EXIF's.


@native_record
class Stamp(NamedTuple):
    """Tells one version of a file from another."""

    size: int
    inode: int
    modified: int


@native_record
class BoxPlace(NamedTuple):
    """Where a box of an array starts, in its file and in memory."""

    # The Stamp that the file must still have.
    size: int
    inode: int
    modified: int
    swaps_bytes: int
    offset: int
    address: int
    element_size: int


@native_record
class BoxAxis(NamedTuple):
    """Strides are in bytes."""

    size: int
    file_stride: int
    output_stride: int


@native_record
class VideoPacket(NamedTuple):
    size: int
    stamp: int  # That of the frame which it gives.


@native_record
class AwaitedFrame(NamedTuple):
    stamp: int
    place: int  # Among the frames that are kept, or -1 if it only has to appear.


@native_record
class PastedRegion(NamedTuple):
    """A part of one image, and its place in another. Columns count elements, not pixels."""

    address: int  # Of its first element.
    pitch: int
    x: int
    y: int
    width: int
    height: int


@native_record
class TarMember(NamedTuple):
    sample: int  # Counted from zero.
    extension: int  # Its place among the listing's extensions.
    name: int  # Its offset in the listing's names.


@native_record
class RecordField(NamedTuple):
    """One output of one record."""

    offset: int  # Of a payload in the batch's memory.
    size: int
    type: int  # A ListType.
    length: int  # Of the list.
