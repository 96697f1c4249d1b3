"""A GPU's video decoders, which are kept since making one takes as long as decoding a clip."""

import functools
import itertools
import threading
import time
from collections.abc import Hashable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._engine.video.colours import bytes_of
from torchdali._engine.video.nvdec import Nvdec, NvdecFailure, why_no_driver
from torchdali._io.video.excerpts import Excerpt
from torchdali._io.video.index import VideoFormat
from torchdali._io.video.library import av

# Two for each of the seven engines of the largest GPUs, as one leaves its engine idle at times.
DECODERS = 14
UNTRIED = "the first of each kind is compared with NVDEC's"
_MOST_VERDICTS = 1 << 14
_STALE_SECONDS = 1.0


class NvdecPool:
    """NVDEC gets a kind of stream only after it has given FFmpeg's planes for one clip of it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._freed = threading.Condition()
        # torch has few streams to deal out, so new decoders must not go on taking them.
        self._streams = itertools.cycle(
            [torch.cuda.Stream(device, priority=-1) for _ in range(DECODERS)]
        )
        self._idle: dict[Nvdec, float] = {}  # Since when, in that order.
        self._busy: set[Nvdec] = set()
        self._obstacles: dict[Hashable, str | None] = {}  # By kind.

    @property
    def size(self) -> int:
        return len(self._idle) + len(self._busy)

    def obstacle_to(self, excerpt: Excerpt) -> str | None:
        return self._obstacles.get(_kind_of(excerpt), UNTRIED)

    def is_untried(self, excerpt: Excerpt) -> bool:
        """False as soon as a trial is under way."""
        return _kind_of(excerpt) not in self._obstacles

    def try_out(self, excerpt: Excerpt, expected: "Mapping[int, av.VideoFrame]") -> None:
        """Compares NVDEC's frames with the host's, unless that is done or under way."""
        kind = _kind_of(excerpt)
        with self._freed:
            if kind in self._obstacles:
                return
            if len(self._obstacles) >= _MOST_VERDICTS:
                self._obstacles.clear()
            self._obstacles[kind] = UNTRIED
        try:
            found = self.decode(excerpt).cpu().numpy()
        except NvdecFailure as failure:
            self._obstacles[kind] = f"NVDEC refuses them: {failure}"
        except BaseException:
            self._obstacles.pop(kind, None)
            raise
        else:
            frames = (_as_nv12(expected[rank]) for rank in sorted(expected))
            is_exact = all(map(np.array_equal, found, frames))
            self._obstacles[kind] = None if is_exact else "NVDEC gives other pixels for them"

    def decode(self, excerpt: Excerpt) -> torch.Tensor:
        """As `Nvdec.decode`. A decoder that fails is not used again."""
        decoder, frames = self._take(excerpt.format), None
        try:
            frames = decoder.decode(excerpt)
            return frames
        finally:
            with self._freed:
                self._busy.remove(decoder)
                if frames is not None:
                    self._idle[decoder] = time.monotonic()
                self._freed.notify_all()

    def _take(self, format: VideoFormat) -> Nvdec:
        """At best one that need not be reconfigured."""
        with self._freed:
            self._freed.wait_for(lambda: self._can_serve(format))
            old = None  # It closes outside the lock, as that takes long.
            if fitting := [decoder for decoder in reversed(self._idle) if decoder.can_take(format)]:
                taken = max(fitting, key=lambda own: own.format.coded_size == format.coded_size)
                del self._idle[taken]
            else:
                if self.size >= DECODERS:
                    del self._idle[old := next(iter(self._idle))]
                taken = Nvdec(self._device, next(self._streams), format)
            self._busy.add(taken)
        del old
        return taken

    def _can_serve(self, format: VideoFormat) -> bool:
        """A clip rather waits for a busy decoder than replaces one that is still in demand. With a
        mix of codecs, most of the time would else go into making decoders."""
        if self.size < DECODERS or any(decoder.can_take(format) for decoder in self._idle):
            return True
        if not self._idle:
            return False
        is_stale = time.monotonic() - min(self._idle.values()) > _STALE_SECONDS
        return is_stale or not any(decoder.can_take(format) for decoder in self._busy)


@functools.cache
def pool_on(device: torch.device) -> NvdecPool | str:
    """The same for all loaders and epochs. Or why there is none."""
    if device.type != "cuda":
        return "the loader's device is the CPU"
    return why_no_driver() or NvdecPool(device)


def _kind_of(excerpt: Excerpt) -> Hashable:
    format = excerpt.format
    return format.codec, format.width, format.height, excerpt.parameter_sets


def _as_nv12(frame: "av.VideoFrame") -> NDArray[np.uint8]:
    luma, *chroma = (
        bytes_of(plane).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes
    )
    return np.concatenate([luma, np.stack(chroma, 2).reshape(-1, frame.width)])
