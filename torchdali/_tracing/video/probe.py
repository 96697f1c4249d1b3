"""Finds out whether a library's frames are ours, by giving both a tiny video of the same kind.

A library may have another FFmpeg than PyAV's, and converts colours with options of its own.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from torchdali._engine.video.clips import Clip
from torchdali._engine.video.reading import read_clip
from torchdali._io.video.encoding import encode
from torchdali._io.video.index import Colours, Flag, VideoIndex
from torchdali._io.video.indexing import index_video
from torchdali._io.video.library import av
from torchdali._tracing.reasons import LeftToLibrary
from torchdali._tracing.video.contents import in_memory
from torchdali._tracing.video.libraries import Library
from torchdali._tracing.video.videos import CONTAINERS, ENCODE_AGAIN

# Every decoder of these must give the same planes.
_EXACT_CODECS = "h264", "hevc", "vp9", "av1"
_COLUMNS_AT_ONCE = 32  # The most that a converter may take, before it deals with a row's rest.
_LEAST_WIDTH = 256  # decord fails on some widths under 100.
_LEAST_CORRECTED_GAP = 8  # Between key frames. Nearer ones may both be passed over.


def check_kind(library: Library, index: VideoIndex, length: int) -> None:
    """Raises LeftToLibrary unless its frames are numbered and converted as ours are."""
    format = index.format
    if format.codec not in _EXACT_CODECS:
        raise LeftToLibrary(f"versions of FFmpeg may differ on {format.codec}; {ENCODE_AGAIN}")
    if index.was_decoded or length != len(index) or not np.diff(index.timestamps).all():
        raise LeftToLibrary(f"it may number the file's frames in its own way; {ENCODE_AGAIN}")
    keys = index.flags[_keys(index)]
    if format.codec == "h264" and not (keys & int(Flag.RESETS)).all():
        raise LeftToLibrary(f"it may start from key frames that are not whole; {ENCODE_AGAIN}")
    size = _LEAST_WIDTH + format.width % _COLUMNS_AT_ONCE, 32 + format.height % 2
    kind = index.container, format.pixel_format, format.colours, format.rotation, size
    if not _converts_alike(Library(library.name), format.codec in ("h264", "hevc"), *kind):
        odd = " of an odd size" if (format.width | format.height) % 2 else ""
        turned = " with a rotation" if format.rotation else ""
        raise LeftToLibrary(f"its pixels for {format.pixel_format}{odd}{turned} may not be PyAV's")


def check_seeks_to_keys(index: VideoIndex) -> None:
    """Raises LeftToLibrary if a seek may miss.

    For a library that seeks by a key frame's time, where FFmpeg may land on a later one.
    """
    if _has_open_gops(index) and _has_hidden_frames(index):
        raise LeftToLibrary("its seeks may miss in a file with open GOPs and hidden frames")
    gaps = np.diff(_keys(index))
    if _has_uneven_delay(index) and (gaps <= index.format.reorder_depth + 1).any():
        raise LeftToLibrary("its seeks may miss in a file with B-frames and uneven times")


def check_corrected_seeks(index: VideoIndex, least_gap: float = _LEAST_CORRECTED_GAP) -> None:
    """Raises LeftToLibrary if a seek may miss.

    For a library that seeks forwards by a key frame's time, and tries again after a miss.
    """
    if _has_open_gops(index) or _has_hidden_frames(index):
        raise LeftToLibrary("its seeks may miss in a file with open GOPs or hidden frames")
    if index.container == "matroska" and index.timestamps[0]:
        raise LeftToLibrary("its seeks may miss in a Matroska file that starts late")
    if _has_uneven_delay(index) and (np.diff(_keys(index)) < least_gap).any():
        raise LeftToLibrary("its seeks may miss in a file with B-frames and uneven times")


def check_blind_seeks(index: VideoIndex) -> None:
    """Raises LeftToLibrary if a seek may miss.

    For a library that seeks by any frame's time, where FFmpeg may land after that frame.
    """
    check_corrected_seeks(index, math.inf)


def _keys(index: VideoIndex) -> NDArray[np.intp]:
    return np.flatnonzero(index.flags & int(Flag.KEY))


def _has_open_gops(index: VideoIndex) -> bool:
    return bool((index.ranks[_keys(index)] != _keys(index)).any())


def _has_hidden_frames(index: VideoIndex) -> bool:
    return len(index.ranks) != len(index)


def _has_uneven_delay(index: VideoIndex) -> bool:
    """An MP4 file is searched by times of decoding, with one delay for all frames or with none."""
    is_reordered = index.container == "mov" and index.format.reorder_depth > 0
    return is_reordered and bool(index.timestamps[0] or has_variable_rate(index))


def has_variable_rate(index: VideoIndex) -> bool:
    return bool(np.diff(index.timestamps, 2).any())


def noise_frames(
    count: int, size: tuple[int, int], pixel_format: str = "yuv420p"
) -> Iterator["av.VideoFrame"]:
    random = np.random.default_rng(0)
    for _ in range(count):
        frame = av.VideoFrame(*size, pixel_format)
        bits = frame.format.components[0].bits
        dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
        for plane in frame.planes:
            values = random.integers(0, 1 << bits, plane.buffer_size // dtype.itemsize, dtype)
            plane.update(values.tobytes())
        yield frame


@functools.cache
def _converts_alike(
    library: Library,
    is_like_h264: bool,
    container: str,
    pixel_format: str,
    colours: Colours,
    rotation: int,
    size: tuple[int, int],
) -> bool:
    """Of the two encoders, only H.264's has yuvj420p, and only VP9's takes odd sizes."""
    is_even = "444" in pixel_format or not (size[0] | size[1]) % 2
    codec = "h264" if is_like_h264 and is_even else "vp9"
    try:
        frames = noise_frames(2, size, pixel_format)  # decord refuses a Matroska file with one.
        data = encode(frames, codec, CONTAINERS[container], colours=colours, rotation=rotation)
        format = index_video(source := in_memory(data)).format
        if (format.pixel_format, format.rotation) != (pixel_format, rotation):
            return False
        return np.array_equal(library.open(data)([0]), read_clip(Clip(source, [0])))
    except Exception:  # There is no such encoder, or the library refuses what it has made.
        return False
