"""Takes the place of NVDEC's operators on the host, so that the pool can be tested without a GPU.

Like NVDEC, it is given only a bitstream with stamps.
"""

import contextlib
from types import SimpleNamespace

import av
import numpy as np
import torch

from torchdali._engine.video import decoders, nvdec
from torchdali._engine.video.nvdec_pool import NvdecPool
from torchdali._program.types import VideoCodec


class Operators:
    def __init__(self):
        self.made = self.reconfigured = 0
        self.meddle = lambda frames: frames  # None stands for damage.

    def create_nvdec(self, device, codec, *room):
        self.made += 1
        return SimpleNamespace(codec=VideoCodec(codec).name.lower(), room=room, size=None)

    def destroy_nvdec(self, decoder):
        decoder.codec = None

    def decode_on_nvdec(self, decoder, bitstream, packets, awaited, frames, stream):
        size = frames.shape[2], frames.shape[1] // 3 * 2
        assert size[0] <= decoder.room[0] and size[1] <= decoder.room[1]
        self.reconfigured += decoder.size not in (None, size)
        decoder.size = size
        if (decoded := _decode(decoder.codec, bitstream, packets)) is not None:
            decoded = self.meddle(decoded)
        if decoded is None:
            return "a picture is damaged"
        # It deals the stamps out in order, so a lost frame gives the later ones the wrong stamps.
        shown = dict(zip(sorted(packets[:, 1].tolist()), decoded, strict=False))
        for stamp, place in awaited.tolist():
            if stamp not in shown:
                return "it gave other frames than FFmpeg would"
            if place >= 0:
                frames[place] = _as_nv12(shown[stamp])
        return ""


def _decode(codec, bitstream, packets):
    context = av.CodecContext.create(codec, "r")
    context.thread_count, context.options = 1, {"err_detect": "explode"}
    parts = [av.Packet(part.numpy().tobytes()) for part in bitstream.split(packets[:, 0].tolist())]
    try:
        frames = [frame for packet in [*parts, None] for frame in context.decode(packet)]
    except av.FFmpegError:
        return None
    return None if any(frame.is_corrupt for frame in frames) else frames


def _as_nv12(frame):
    luma, chroma = np.split(frame.to_ndarray(), [frame.height])
    pairs = chroma.reshape(2, -1).T.reshape(-1, frame.width)
    return torch.from_numpy(np.concatenate([luma, pairs]))


def install(monkeypatch):
    """Engines on the CPU then have a pool."""
    operators, stream = Operators(), SimpleNamespace(cuda_stream=0, wait_stream=id, allocation=None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device, priority: stream)
    pool = NvdecPool(torch.device("cpu"))
    monkeypatch.setattr(decoders, "pool_on", lambda device: pool)
    monkeypatch.setattr(nvdec, "ops", lambda: operators)
    monkeypatch.setattr(nvdec, "streams_on", lambda device: stream)
    monkeypatch.setattr(nvdec, "on_stream", contextlib.nullcontext)
    monkeypatch.setattr(nvdec, "wait_for", id)
    monkeypatch.setattr(nvdec, "adopt_thread", id)
    return operators
