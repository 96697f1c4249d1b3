"""The decoders that a dataset may ask for frames, called without our hooks."""

import contextlib
import importlib
import io
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._compat.modes import default_modes
from torchdali._engine.video.clips import Clip
from torchdali._engine.video.reading import read_clip
from torchdali._tracing.hooks.counting import DECORD, PYAV, TORCHCODEC
from torchdali._tracing.video.contents import in_memory

# Gives the frames of those numbers, as [T, H, W, 3].
Reader = Callable[[Sequence[int]], NDArray[np.uint8]]


class _Own(threading.local):
    is_calling = False


own = _Own()


@contextlib.contextmanager
def own_calls() -> Iterator[None]:
    """Within it, the libraries neither defer frames nor count them."""
    outer, own.is_calling = own.is_calling, True
    try:
        with default_modes():
            yield
    finally:
        own.is_calling = outer


class Library(NamedTuple):
    """A decoder with its settings. It can be pickled."""

    name: str
    stream: int | None = None
    seek_mode: str = "exact"

    def open(self, source: str | bytes, name: str = "") -> Reader:
        with own_calls():
            decode = _OPENERS[self.name](self, source, name)

        def read(frames: Sequence[int]) -> NDArray[np.uint8]:
            with own_calls():
                return decode(frames)

        return read


def _open_torchcodec(library: Library, source: str | bytes, name: str) -> Reader:
    decoder = importlib.import_module("torchcodec.decoders").VideoDecoder(
        source, stream_index=library.stream, dimension_order="NHWC", device="cpu"
    )
    return lambda frames: decoder.get_frames_at(list(frames)).data.numpy()


def _open_decord(library: Library, source: str | bytes, name: str) -> Reader:
    uri = source if isinstance(source, str) else io.BytesIO(source)
    reader = importlib.import_module("decord").VideoReader(uri, num_threads=1)

    def read(frames: Sequence[int]) -> NDArray[np.uint8]:
        batch = reader.get_batch(list(frames))  # Its class depends on the user's bridge.
        return batch.numpy() if isinstance(batch, torch.Tensor) else batch.asnumpy()

    return read


def _open_pyav(library: Library, source: str | bytes, name: str) -> Reader:
    video = source if isinstance(source, str) else in_memory(source, name)
    return lambda frames: read_clip(Clip(video, frames, library.stream))


_OPENERS = {TORCHCODEC: _open_torchcodec, DECORD: _open_decord, PYAV: _open_pyav}
