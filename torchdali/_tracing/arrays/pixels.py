"""What the recorders of OpenCV's functions need of an array's stand-in."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from torchdali._tracing.arrays.computing import pointwise as tables
from torchdali._tracing.arrays.images import array_of_picture, known_picture, picture_in
from torchdali._tracing.arrays.recorders.arithmetic import store
from torchdali._tracing.arrays.recorders.layouts import copied
from torchdali._tracing.arrays.recorders.slices import sliced
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.recording import Recording


class Planes(NamedTuple):
    recording: Recording
    order: Sequence[int]  # The recording's channel for each of the array's.


def recording_of(array: object) -> Recording | None:
    """The recording behind deferred bytes of shape [H, W], [H, W, 1] or [H, W, 3], or None."""
    picture = picture_in(array)
    return picture and pictures.as_recording(picture)


def planes_of(array: object) -> Planes | None:
    """As `recording_of`, for work that treats all channels alike: BGR then costs no stage."""
    if (recording := recording_of(array)) is None:
        return None
    if recording.mode == "L":
        return Planes(recording, (0,))
    source, order = pictures.before_shuffle(recording)
    if source.mode == "L" or len(set(order)) < 3:
        return Planes(recording, (0, 1, 2))
    return Planes(source, tuple(order))


def array_of(
    recording: Recording | None, order: Sequence[int] | None = None, dst: object = None
) -> object:
    """A contiguous stand-in, of shape [H, W] or [H, W, 3]. NotImplemented without a recording."""
    if recording is not None and order is not None and recording.mode != "L":
        recording = pictures.shuffled(recording, order)
    if recording is None:
        return NotImplemented
    return deliver(array_of_picture(pictures.picture_of(recording, True)), dst)


def pointwise(
    function: Callable[[Array], object], array: object, key: Hashable = None, dst: object = None
) -> object:
    """The function must treat all pixels alike, and each channel by itself."""
    if picture_in(array) is None:
        return NotImplemented
    assert type(array) is DeferredArray
    if array.shape[2:] == (1,):  # OpenCV's results have no such axis.
        array = array[..., 0]
    result = tables.pointwise(function, [array], key)
    return NotImplemented if result is None else deliver(copied(result, "C", True), dst)


def copy_of_slice(array: DeferredArray, key: object, dst: object) -> object:
    """As `deliver(array[key].copy(), dst)`, for slices. NotImplemented unless it is quick."""
    whole = known_picture(array)
    part = None if whole is None else sliced(whole, key)
    return NotImplemented if part is None else deliver(array_of_picture(part), dst)


def deliver(result: object, dst: object) -> object:
    """OpenCV writes into a `dst` of the result's shape and dtype, and gives that."""
    if dst is None or type(result) is not DeferredArray:
        return result
    if type(dst) is not DeferredArray or dst.shape != result.shape:
        return NotImplemented
    # It refuses any but rows that lie in order, each without gaps.
    row = dst._ghost[0]
    is_usable = row.flags.c_contiguous and dst.strides[0] >= row.nbytes
    return store(result, dst) if is_usable else NotImplemented
