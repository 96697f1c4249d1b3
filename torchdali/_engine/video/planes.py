"""A clip's decoded frames, on the device of the engine that is to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._engine.video.clips import Clip
from torchdali._engine.video.colours import (
    PLANAR_420,
    Conversion,
    bytes_of,
    convert_with_ffmpeg,
    exact_conversion,
    planar_record,
    retag,
)
from torchdali._io.video.excerpts import Excerpt
from torchdali._io.video.files import blaming
from torchdali._io.video.index import Colours
from torchdali._io.video.library import av
from torchdali._program.types import VideoFrame
from torchdali._runtime.memory import empty_in_steps
from torchdali._runtime.streams import on_stream, streams_on, wait_for

_ADDRESSES = slice(VideoFrame._fields.index("first"), VideoFrame._fields.index("third") + 1)


@dataclass(frozen=True)
class Planes:
    records: NDArray[np.int64]  # A VideoFrame for each frame of the clip.
    memory: object  # What they point into.
    decoder: str  # For the report: who decoded them, and why.
    was_short: bool = False  # Whether workers would have decoded them faster.

    @property
    def nbytes(self) -> int:
        """Roughly."""
        first = VideoFrame(*self.records[0].tolist())
        return len(self.records) * first.width * first.height * 3 // (2 if first.gain else 1)


class _Frame(NamedTuple):
    """One on the host, whose record counts each address from the start of a buffer."""

    buffers: Sequence[NDArray[np.uint8]]  # For each channel. They may be one and the same.
    record: VideoFrame


def turns_of(clip: Clip, excerpt: Excerpt) -> int:
    return excerpt.format.quarter_turns * clip.upright


def conversion_of(
    clip: Clip, pixel_format: str, colours: Colours, width: int, height: int
) -> Conversion | None:
    """None if our kernels cannot work from such planes."""
    if clip.as_ycbcr:
        return Conversion() if pixel_format in PLANAR_420 else None
    return exact_conversion(pixel_format, clip.colours or colours, width, height)


def pack(clip: Clip, excerpt: Excerpt, decoded: "Mapping[int, av.VideoFrame]") -> NDArray[np.uint8]:
    """The clip's records, and then its planes. Addresses count from the start of it all."""
    turns = turns_of(clip, excerpt)
    with blaming(excerpt.name):
        frames = {rank: _describe(clip, frame, turns) for rank, frame in decoded.items()}
    buffers = {id(buffer): buffer for frame in frames.values() for buffer in frame.buffers}
    in_order = [frames[rank] for rank in excerpt.ranks]
    records = np.array([frame.record for frame in in_order], np.int64)
    sizes = map(len, buffers.values())
    starts = dict(zip(buffers, accumulate(sizes, initial=records.nbytes), strict=False))
    records[:, _ADDRESSES] += [[starts[id(own)] for own in each.buffers] for each in in_order]
    return np.concatenate([records.reshape(-1).view(np.uint8), *buffers.values()])


def planes_of_packed(
    packed: NDArray[np.uint8], count: int, device: torch.device, decoder: str
) -> Planes:
    """`count` is the number of frames. They are complete on return. See Note [Streams]."""
    records = np.frombuffer(packed, np.int64, count * len(VideoFrame._fields)).reshape(count, -1)
    records, memory = records.copy(), torch.from_numpy(packed)
    if device.type == "cuda":
        with on_stream(stream := streams_on(device).allocation):
            room = empty_in_steps(len(memory), torch.uint8, device, varies=True)
            memory = room.copy_(memory, non_blocking=True)
        wait_for(stream)
    records[:, _ADDRESSES] += memory.data_ptr()
    return Planes(records, memory, decoder)


def planes_of_nv12(clip: Clip, excerpt: Excerpt, frames: torch.Tensor) -> Planes:
    """`frames` has each wanted frame once, in the order of display."""
    format = excerpt.format
    width, height = format.size(upright=False)
    conversion = conversion_of(clip, format.pixel_format, format.colours, width, height)
    assert conversion is not None
    layout = 0, width * height, width * height + 1, width, 1, width, 2, 1
    record = VideoFrame(width, height, turns_of(clip, excerpt), *layout, *conversion)
    records = np.tile(np.array(record, np.int64), (len(excerpt.ranks), 1))
    places = np.unique(excerpt.ranks, return_inverse=True)[1]
    records[:, _ADDRESSES] += frames.data_ptr() + frames.stride(0) * places[:, None]
    return Planes(records, frames, "NVDEC")


def _describe(clip: Clip, frame: "av.VideoFrame", turns: int) -> _Frame:
    width, height = frame.width, frame.height
    colours = Colours(frame.colorspace, frame.color_range)
    conversion = conversion_of(clip, frame.format.name, colours, width, height)
    if conversion is not None and _has_plain_planes(frame):
        planes = list(map(bytes_of, frame.planes))
        return _Frame(planes, planar_record(frame, [0, 0, 0], conversion, turns))
    pixels = convert_with_ffmpeg(
        retag(frame, clip.colours), "yuv444p" if clip.as_ycbcr else "rgb24"
    )
    apart, stride, step = (width * height, width, 1) if clip.as_ycbcr else (1, 3 * width, 3)
    layout = 0, apart, 2 * apart, stride, step, stride, step, 0
    return _Frame(
        [pixels.reshape(-1)] * 3, VideoFrame(width, height, turns, *layout, *Conversion())
    )


def _has_plain_planes(frame: "av.VideoFrame") -> bool:
    """FFmpeg converts the two fields of an interlaced frame apart."""
    luma, second, third = (plane.line_size for plane in frame.planes)
    return luma > 0 and second == third > 0 and not frame.interlaced_frame
