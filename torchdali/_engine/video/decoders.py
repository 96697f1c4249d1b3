"""The threads that decode an engine's clips, and how they share them between NVDEC and the host."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator

import torch

from torchdali._engine.processes import DecodingProcesses, HasRoom, Pixels
from torchdali._engine.video.clips import Clip, is_short
from torchdali._engine.video.host import decode_on_host
from torchdali._engine.video.nvdec import NvdecFailure, why_not_nvdec
from torchdali._engine.video.nvdec_pool import DECODERS, UNTRIED, NvdecPool, pool_on
from torchdali._engine.video.planes import (
    Planes,
    conversion_of,
    pack,
    planes_of_nv12,
    planes_of_packed,
)
from torchdali._io.video.excerpts import Excerpt
from torchdali._runtime.streams import adopt_thread
from torchdali._runtime.threads import Task, Threads

# The threads that feed NVDEC keep about so many cores busy.
_CORES_FOR_NVDEC = 3
_LEAST_DEPTH = 3
# A batch waits for its slowest clip, which may take several times as long as the average.
_CLIPS_PER_THREAD = 6
_MOST_QUEUED_BYTES = 2 << 30
# With no more threads than these, the GIL costs less than sending frames between processes.
_MOST_THREADS_WITHOUT_PROCESSES = 2


class ClipDecoders:
    """It loads no library and starts no thread before the first clip."""

    def __init__(self, device: torch.device, threads: int) -> None:
        self._device, self._host_threads = device, threads

    @functools.cached_property
    def _scheduler(self) -> "_Scheduler":
        return _Scheduler(self._device, self._host_threads)

    @functools.cached_property
    def _threads(self) -> Threads:
        return Threads(self.width, "torchdali-video")

    @property
    def width(self) -> int:
        """How many clips may be under way."""
        return self._scheduler.width

    def depth(self, clips: int, nbytes: int | None = None) -> int:
        """How many batches to queue, if each has so many clips, whose planes take so much."""
        if nbytes is None:
            return _LEAST_DEPTH
        wanted = 2 + -(-_CLIPS_PER_THREAD * self.width // clips)
        return max(min(wanted, _MOST_QUEUED_BYTES // nbytes), _LEAST_DEPTH)

    def start_processes_if_needed(self) -> None:
        """Call it now and then, in the user's thread."""
        self._scheduler.processes.start_if_needed()

    def submit(self, clip: Clip) -> Task[Planes]:
        return self._threads.submit(self._scheduler.decode, clip)


class _Scheduler:
    """A clip goes to NVDEC if a decoder is free, and otherwise to whichever side is free first."""

    def __init__(self, device: torch.device, threads: int) -> None:
        self._device, self._pool = device, pool_on(device)
        self.processes = DecodingProcesses(threads, "PyAV", patience=1)
        self._freed = threading.Condition()
        self._on_nvdec = self._on_host = 0
        self._most_on_host = threads
        self._most_beside_nvdec = max(threads - _CORES_FOR_NVDEC, 0)
        has_pool = isinstance(self._pool, NvdecPool)
        self.width = max(DECODERS + self._most_beside_nvdec, threads) if has_pool else threads

    def decode(self, clip: Clip) -> Planes:
        if self._device.type == "cuda":
            adopt_thread(self._device)
        if clip.packed is not None:
            decoder = "the workers, as they are so short"
            return planes_of_packed(clip.packed, len(clip), self._device, decoder)

        def decode(excerpt: Excerpt) -> Planes:
            was_short = is_short(excerpt, self._most_on_host)
            return dataclasses.replace(self._decode(clip, excerpt), was_short=was_short)

        return clip.decode_with(decode, self.processes.call)

    def _decode(self, clip: Clip, excerpt: Excerpt) -> Planes:
        pool, obstacle = self._pool, self._obstacle(clip, excerpt)
        with self._turn(obstacle is None) as on_nvdec:
            if on_nvdec:
                assert isinstance(pool, NvdecPool)
                try:
                    return planes_of_nv12(clip, excerpt, pool.decode(excerpt))
                except NvdecFailure as failure:  # FFmpeg decides whether the file is damaged.
                    obstacle = f"NVDEC failed: {failure}"
            how = dataclasses.replace(clip, source=excerpt, frames=(), index=None)
            if obstacle == UNTRIED and isinstance(pool, NvdecPool) and pool.is_untried(excerpt):
                frames = decode_on_host(excerpt)
                pool.try_out(excerpt, frames)
                packed = pack(clip, excerpt, frames)
            elif self._most_on_host <= _MOST_THREADS_WITHOUT_PROCESSES:
                packed = _decode_and_pack(excerpt, how)
            else:
                packed = self.processes.run(_decode_and_pack, excerpt, how, has_room=bool)
        decoder = f"the host, as {obstacle}" if obstacle else "the host, beside NVDEC"
        return planes_of_packed(packed.reshape(-1), len(excerpt.ranks), self._device, decoder)

    def _obstacle(self, clip: Clip, excerpt: Excerpt) -> str | None:
        if isinstance(self._pool, str):
            return self._pool
        format = excerpt.format
        if reason := why_not_nvdec(format):
            return reason
        if not all(run.resets for run in excerpt.runs):
            return "they start at a key frame of an open GOP"
        if conversion_of(clip, format.pixel_format, format.colours, *format.size(False)) is None:
            return "only FFmpeg converts their colours exactly"
        return self._pool.obstacle_to(excerpt)

    @contextlib.contextmanager
    def _turn(self, suits_nvdec: bool) -> Iterator[bool]:
        """Waits for one, and tells whether it is NVDEC's."""
        most_on_host = self._most_beside_nvdec if suits_nvdec else self._most_on_host

        def is_nvdec_free() -> bool:
            return suits_nvdec and self._on_nvdec < DECODERS

        with self._freed:
            self._freed.wait_for(lambda: is_nvdec_free() or self._on_host < most_on_host)
            on_nvdec = is_nvdec_free()
            self._on_nvdec += on_nvdec
            self._on_host += not on_nvdec
        try:
            yield on_nvdec
        finally:
            with self._freed:
                self._on_nvdec -= on_nvdec
                self._on_host -= not on_nvdec
                self._freed.notify_all()


def _decode_and_pack(excerpt: Excerpt, clip: Clip, _: HasRoom = bool) -> Pixels:
    return pack(clip, excerpt, decode_on_host(excerpt)).reshape(1, 1, -1)
