"""Crops, channels and pastes of pictures, as steps of their recordings. None means "cannot"."""

import functools
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import cast

import torch
from PIL import Image

from torchdali._compat.modes import default_modes
from torchdali._compat.originals import find_original
from torchdali._compat.python_functions import without_hooks
from torchdali._program import operations as ops
from torchdali._program.programs import bytes_of
from torchdali._program.schema import Node
from torchdali._tracing.hooks.pillow import combining, geometry
from torchdali._tracing.proxies.carried import carried
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.memory import floats
from torchdali._tracing.proxies.memory.tables import Table, byte_table
from torchdali._tracing.proxies.memory.values import AnyImage, Patch, Picture, Rect
from torchdali._tracing.proxies.memory.windows import Shape
from torchdali._tracing.proxies.recording import Call, Recording

_MODES = {1: "L", 3: "RGB"}
_AS_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_pillow_paste = cast(FunctionType, find_original("PIL.Image", "Image.paste") or Image.Image.paste)


def picture_of(recording: Recording, is_interleaved: bool = False) -> Picture:
    return Picture(recording, byte_table(len(recording.mode)), (), is_interleaved)


def as_recording(picture: Picture) -> Recording | None:
    """A picture of bytes as one recording, in which its table and its patches are steps."""
    if (plain := without_table(picture)) is None:
        return None
    recording: Recording | None = plain.recording
    for (left, top, width, height), values in plain.patches:
        box = left, top, left + width, top + height
        if recording is not None and values.shape[1:] == (1, 1):
            recording = combining.paste_colour(recording, _fill_of(bytes_of(values)), _paste, box)
        elif recording is not None and plain.recording.files():
            recording = combining.paste(recording, carried(values), _paste, box)
        else:
            return None
    return recording


def without_table(picture: Picture) -> Picture | None:
    recording, table = picture.recording, picture.table
    if table.is_identity:
        return picture
    if table.dtype != torch.uint8:
        return None
    if (colour := _blank_colour(picture)) is not None:
        changed = combining.blank(recording.mode, recording.size, _fill_of(bytes_of(colour)))
    else:
        step = ops.look_up(table.data * (3 // table.channels))
        changed = recording.then(step, (Image.Image.point, table.data))
    return (
        None
        if changed is None
        else picture._replace(recording=changed, table=byte_table(table.channels))
    )


# One colour.


def filled(shape: Shape, colour: torch.Tensor) -> Picture | None:
    """A picture of one colour, which has one value, or one for each channel."""
    channels, height, width = shape
    if channels not in _MODES or colour.element_size() not in _AS_INTEGERS:
        return None
    data = bytes_of(colour) * (channels // colour.numel())
    if colour.dtype == torch.uint8:
        recording = combining.blank(_MODES[channels], (width, height), _fill_of(data))
        return None if recording is None else picture_of(recording)
    recording = combining.blank(_MODES[channels], (width, height), 0)
    return None if recording is None else Picture(recording, _constant_table(data, colour.dtype))


def _fill_of(levels: bytes) -> int | tuple[int, ...]:
    return levels[0] if len(levels) == 1 else tuple(levels)


@functools.lru_cache(64)
def _constant_table(data: bytes, dtype: torch.dtype) -> Table:
    with default_modes():
        return Table(
            torch.frombuffer(bytearray(data), dtype=dtype).view(-1, 1, 1).repeat(1, 16, 16)
        )


def _blank_colour(picture: Picture) -> torch.Tensor | None:
    """That beneath its patches, as [C, 1, 1], if its recording is a blank image."""
    recording = picture.recording
    if recording.parent is not None or recording.files():
        return None
    levels = geometry.colour_of(recording.mode, recording.call[3]) or ()
    return _looked_up(picture.table, tuple(levels))


@functools.lru_cache(64)
def _looked_up(table: Table, levels: tuple[int, ...]) -> torch.Tensor:
    with default_modes():
        rows = zip(table.values.flatten(1), levels, strict=False)
        return torch.stack([row[level] for row, level in rows]).view(-1, 1, 1)


def colour_of(image: AnyImage) -> torch.Tensor | None:
    """The image's colour as [C, 1, 1], if it is plain to see that it has only one."""
    if isinstance(image, Picture):
        return None if image.patches else _blank_colour(image)
    if image.element_size() not in _AS_INTEGERS:
        return None
    bits = image.view(_AS_INTEGERS[image.element_size()])  # Unlike floats, these equal themselves.
    if bits.stride(1) or bits.stride(2):
        diagonal = bits.diagonal(0, 1, 2)
        if not torch.equal(diagonal[:, 1:], diagonal[:, :-1]):  # A photo is told quickly.
            return None
        if not torch.equal(bits.amin((1, 2)), bits.amax((1, 2))):
            return None
    return image[:, :1, :1].clone()


# Geometry.


def crop(picture: Picture, left: int, top: int, width: int, height: int) -> Picture | None:
    """The box must lie within the picture."""
    before = picture.recording
    if (width, height) == before.size:
        return picture
    if picture.table.holds_floats:
        recording = floats.cropped(before, left, top, width, height)
    elif before.parent is None and not before.files():
        recording = combining.blank(before.mode, (width, height), before.call[3])
    else:
        call = Image.Image.crop, (left, top, left + width, top + height)
        is_allowed = width * height <= (Image.MAX_IMAGE_PIXELS or width * height)
        step = ops.crop(left, top, width, height)
        source, order = before_shuffle(before)  # A shuffle goes last, where it has fewer pixels.
        recording = source.then(step, call, (width, height)) if is_allowed else None
        if recording is not None and source is not before:
            recording = shuffled(recording, order)
    patches = picture.patches and _moved(
        _within(picture.patches, (left, top, width, height)), -left, -top
    )
    return (
        None
        if recording is None
        else Picture(recording, picture.table, patches, picture.is_interleaved)
    )


def turned(picture: Picture, method: Image.Transpose) -> Picture | None:
    """The picture after a flip of one axis, or TRANSPOSE."""
    full_width, full_height = picture.recording.size
    patches = []
    for (left, top, width, height), values in picture.patches:
        if method == Image.Transpose.FLIP_LEFT_RIGHT:
            patches.append(Patch((full_width - left - width, top, width, height), values.flip(2)))
        elif method == Image.Transpose.FLIP_TOP_BOTTOM:
            patches.append(Patch((left, full_height - top - height, width, height), values.flip(1)))
        else:
            patches.append(Patch((top, left, height, width), values.transpose(1, 2)))
    source, order = before_shuffle(picture.recording)
    turn = floats.turned if picture.table.holds_floats else geometry.transpose
    recording = turn(source, method)
    if recording is not None and source is not picture.recording:
        recording = shuffled(recording, order)
    return (
        None
        if recording is None
        else Picture(recording, picture.table, tuple(patches), picture.is_interleaved)
    )


def _within(patches: Sequence[Patch], box: Rect) -> Iterator[Patch]:
    for (x, y, across, down), values in patches:
        left, right = max(x, box[0]), min(x + across, box[0] + box[2])
        top, bottom = max(y, box[1]), min(y + down, box[1] + box[3])
        if left < right and top < bottom:
            if values.shape[1:] != (1, 1):
                values = values[:, top - y : bottom - y, left - x : right - x]
            yield Patch((left, top, right - left, bottom - top), values)


def _moved(patches: Iterator[Patch] | Sequence[Patch], across: int, down: int) -> tuple[Patch, ...]:
    return tuple(Patch((x + across, y + down, w, h), values) for (x, y, w, h), values in patches)


# Channels.


def _shuffle(image: Image.Image, channels: Sequence[int]) -> Image.Image:
    planes = [image.getchannel(channel) for channel in channels]
    return planes[0] if len(planes) == 1 else Image.merge("RGB", planes)


def _take(first: Image.Image, second: Image.Image, taken: Sequence[bool]) -> Image.Image:
    return Image.merge("RGB", [(first, second)[each].getchannel(n) for n, each in enumerate(taken)])


def before_shuffle(recording: Recording) -> tuple[Recording, Sequence[int]]:
    if recording.parent is not None and recording.call[0] is _shuffle:
        return recording.parent, recording.call[1]
    return recording, range(len(recording.mode))


def shuffled(recording: Recording, channels: Sequence[int]) -> Recording | None:
    """One channel gives a grey image."""
    source, earlier = before_shuffle(recording)
    shuffle = _shuffle_for(source.mode, earlier, tuple(channels))
    return source if shuffle is None else source.then(*shuffle)


@functools.cache
def _shuffle_for(
    mode: str, earlier: Sequence[int], channels: tuple[int, ...]
) -> tuple[Node, Call, None, str] | None:
    """The arguments of `then`, for two shuffles in one. None if they cancel."""
    chosen = tuple(earlier[channel] for channel in channels)
    if chosen == (0, 1, 2)[: len(mode)]:
        return None
    step = b"" if mode == "L" else ops.shuffle_channels(*(chosen * 3)[:3])
    return step, (_shuffle, chosen), None, _MODES[len(chosen)]


def select(picture: Picture, channels: Sequence[int]) -> Picture | None:
    """One channel, or three."""
    channels = list(channels)
    if channels == list(range(picture.table.channels)):
        return picture
    if len(channels) not in _MODES:
        return None
    if (colour := colour_of(picture)) is not None:
        return filled((len(channels), *picture.shape[1:]), colour[channels])
    shuffle = floats.shuffled if picture.table.holds_floats else shuffled
    recording = shuffle(picture.recording, channels)
    patches = tuple(Patch(rect, values[channels]) for rect, values in picture.patches)
    table = picture.table.select(channels)
    return None if recording is None else Picture(recording, table, patches, picture.is_interleaved)


@functools.lru_cache(64)
def _joined(*tables: Table) -> Table:
    with default_modes():
        return Table(torch.cat([table.values for table in tables]))


def merged(planes: Sequence[Picture]) -> Picture | None:
    """Three grey pictures of one size and dtype, as the channels of one."""
    if any(plane.table.holds_floats for plane in planes):
        return None
    tables = []
    sources: dict[Recording, dict[int, int]] = {}  # The channels that each gives, by their places.
    for place, plane in enumerate(planes):
        if (colour := colour_of(plane)) is not None:
            tables.append(_constant_table(bytes_of(colour), plane.dtype))
            continue
        if plane.patches:
            if (flushed := as_recording(plane)) is None:
                return None
            plane = picture_of(flushed)
        source, (channel,) = before_shuffle(plane.recording)
        sources.setdefault(source, {})[place] = channel
        tables.append(plane.table)
    recording = None
    for source, given in (sources or {planes[0].recording: {}}).items():
        unused = range(3) if source.mode == "RGB" else (0, 0, 0)
        if (part := shuffled(source, [given.get(n, unused[n]) for n in range(3)])) is None:
            return None
        if recording is not None:
            taken = [place in given for place in range(3)]
            if (part := join(recording, part, ops.take_channels(*taken), (_take, taken))) is None:
                return None
        recording = part
    return None if recording is None else Picture(recording, _joined(*tables))


# Pasting.


def _paste(canvas: Image.Image, piece: object, box: Sequence[int]) -> None:
    without_hooks(_pillow_paste)(canvas, piece, box)


@functools.lru_cache(64)
def _levels_for(table: Table, colour: bytes) -> bytes | None:
    """The bytes for which the table has that colour."""
    size, levels = table.dtype.itemsize, []
    for channel in range(table.channels):
        entries = [
            table.data[n * size : (n + 1) * size] for n in range(256 * channel, 256 * channel + 256)
        ]
        if (wanted := colour[channel * size : (channel + 1) * size]) not in entries:
            return None
        levels.append(entries.index(wanted))
    return bytes(levels)


def _blank_under(canvas: Picture, colour: torch.Tensor, table: Table) -> Picture:
    """A blank picture with another table. A patch gives its colour if no byte does."""
    mode, size = canvas.recording.mode, canvas.recording.size
    levels = _levels_for(table, bytes_of(colour))
    if levels and (recording := combining.blank(mode, size, _fill_of(levels))):
        return canvas._replace(recording=recording, table=table)
    return canvas._replace(table=table, patches=(Patch((0, 0, *size), colour), *canvas.patches))


def pasted(canvas: Picture, piece: AnyImage, left: int, top: int) -> Picture | None:
    """The piece has the canvas's channels and dtype, and lies within it."""
    _, height, width = piece.shape
    rect, (full_width, full_height) = (left, top, width, height), canvas.recording.size
    if isinstance(piece, Picture) and (width, height) == (full_width, full_height):
        return piece._replace(is_interleaved=canvas.is_interleaved)
    if (colour := colour_of(piece)) is not None:
        return canvas._replace(patches=(*canvas.patches, Patch(rect, colour)))
    if not isinstance(piece, Picture):
        return canvas._replace(patches=(*canvas.patches, Patch(rect, piece)))
    if piece.table.holds_floats:
        return None
    if not canvas.table.equals(piece.table):
        if canvas.dtype == torch.uint8:
            first, second = without_table(canvas), without_table(piece)
            return first and second and pasted(first, second, left, top)
        if (colour := _blank_colour(canvas)) is None:
            return None
        canvas = _blank_under(canvas, colour, piece.table)
    right, bottom = left + width, top + height
    recording = combining.paste(
        canvas.recording, piece.recording, _paste, (left, top, right, bottom)
    )
    if recording is None:
        return None
    if not canvas.patches and not piece.patches:
        return Picture(recording, canvas.table, (), canvas.is_interleaved)
    around = (
        (0, 0, full_width, top),
        (0, top, left, height),
        (right, top, full_width - right, height),
        (0, bottom, full_width, full_height - bottom),
    )
    kept = [patch for box in around for patch in _within(canvas.patches, box)]
    patches = *kept, *_moved(piece.patches, left, top)
    return Picture(recording, canvas.table, patches, canvas.is_interleaved)


def side_by_side(pieces: Sequence[AnyImage], is_across: bool) -> Picture | None:
    """Joins images in a row or, unless `is_across`, in a column."""
    axis, shape, start = 2 if is_across else 1, list(pieces[0].shape), 0
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    whole = filled(tuple(shape), torch.zeros(1, dtype=pieces[0].dtype, device="cpu"))
    for piece in pieces:
        whole = whole and pasted(whole, piece, *((start, 0) if is_across else (0, start)))
        start += piece.shape[axis]
    return whole
