"""One of the GPU's video decoders."""

import ctypes
import math

import numpy as np
import torch

from torchdali._engine.video.colours import PLANAR_420
from torchdali._io.video.excerpts import Excerpt, Run
from torchdali._io.video.index import VideoFormat
from torchdali._io.video.nal_units import with_start_codes
from torchdali._program.types import AwaitedFrame, VideoCodec, VideoPacket
from torchdali._runtime.finalizers import when_dropped
from torchdali._runtime.memory import empty_in_steps
from torchdali._runtime.native import ops
from torchdali._runtime.streams import adopt_thread, on_stream, streams_on, wait_for

# The least width and height, and the most of either. MPEG-4 is missing since its pixels differ.
_SIZES = {"h264": (48, 4096), "hevc": (144, 8192), "vp9": (128, 8192)}
_ROOMS = 640, 1280, 1920  # Squares, so that a decoder serves upright frames too.
_FIRST_STAMP = 1 << 40  # That of rank zero, far above any that NVDEC makes up.


class NvdecFailure(Exception):
    """The decoder is in an unknown state. The file may be sound."""


def why_not_nvdec(format: VideoFormat) -> str | None:
    """None if NVDEC is worth a try. It needs no GPU."""
    if format.codec not in _SIZES:
        return f"NVDEC is not used for {format.codec}"
    if format.pixel_format not in PLANAR_420:
        return f"only FFmpeg converts {format.pixel_format} exactly"
    least, most = _SIZES[format.codec]
    if not least <= min(size := format.size()) <= max(size) <= most:
        return f"NVDEC takes {format.codec} only from {least} to {most} pixels a side"
    if format.width % 2 or format.height % 2:
        return "their width or height is odd"
    if format.is_interlaced:
        return "they are interlaced"
    return None if format.is_steady else "their settings change within a file"


def why_no_driver() -> str | None:
    """None if the driver's video library can be loaded."""
    try:
        ctypes.CDLL("libnvcuvid.so.1")
    except OSError:
        return (
            "the driver's libnvcuvid.so.1 is missing; install the driver's video libraries or, in "
            "a container, add video to NVIDIA_DRIVER_CAPABILITIES"
        )
    return None


class Nvdec:
    """One thread at a time uses it. It is made for frames like those of the format."""

    def __init__(
        self, device: torch.device, stream: torch.cuda.Stream, format: VideoFormat
    ) -> None:
        self.format = format  # The latest.
        self._device, self._stream, self._room = device, stream, _room_for(format)
        codec = VideoCodec[format.codec.upper()]
        self._handle: int = ops().create_nvdec(device.index, codec, *self._room)
        when_dropped(self, ops().destroy_nvdec, self._handle)

    def can_take(self, format: VideoFormat) -> bool:
        fits = all(map(int.__le__, format.coded_size, self._room))
        return fits and format.codec == self.format.codec

    def decode(self, excerpt: Excerpt) -> torch.Tensor:
        """NV12 of shape [N, H * 3 / 2, W], complete on return. It has each wanted frame once, in
        the order of display."""
        adopt_thread(self._device)
        self.format = excerpt.format
        width, height = excerpt.format.size(upright=False)
        places = {rank: place for place, rank in enumerate(sorted(set(excerpt.ranks)))}
        shape = len(places), height * 3 // 2, width
        allocation = streams_on(self._device).allocation  # See Note [Streams].
        with on_stream(allocation):
            frames = empty_in_steps(math.prod(shape), torch.uint8, self._device, varies=True)
        frames = frames.view(shape)
        self._stream.wait_stream(allocation)
        try:
            for run in excerpt.runs:
                self._decode_run(run, places, frames)
        finally:
            wait_for(self._stream)
        if places:
            raise NvdecFailure("a frame is missing")
        return frames

    def _decode_run(self, run: Run, places: dict[int, int], frames: torch.Tensor) -> None:
        """Takes the ranks that it has decoded out of `places`."""
        parts = _bitstream(self.format, run)
        pairs = zip(parts, run.ranks, strict=True)
        packets = [VideoPacket(len(part), _FIRST_STAMP + rank) for part, rank in pairs]
        # If it lost a frame, the others might get the wrong stamps, and none would get the last.
        ranks = sorted({max(run.ranks), *(places.keys() & run.ranks)})
        awaited = [AwaitedFrame(_FIRST_STAMP + rank, places.pop(rank, -1)) for rank in ranks]
        bitstream = np.frombuffer(bytearray().join(parts), np.uint8)
        given = map(torch.from_numpy, (bitstream, np.array(packets), np.array(awaited)))
        if failure := ops().decode_on_nvdec(self._handle, *given, frames, self._stream.cuda_stream):
            raise NvdecFailure(failure)


def _room_for(format: VideoFormat) -> tuple[int, int]:
    """The largest width and height that a decoder is made for."""
    width, height = (-(-side // 64) * 64 for side in format.coded_size)
    return next(((side, side) for side in _ROOMS if side >= max(width, height)), (width, height))


def _bitstream(format: VideoFormat, run: Run) -> list[bytes]:
    """The packets as NVDEC takes them."""
    if (syntax := format.syntax) is None:
        return run.packets
    parts = list(map(syntax.to_start_codes, run.packets))
    parts[0] = with_start_codes(syntax.headers_in(format.extradata)) + parts[0]
    return parts
