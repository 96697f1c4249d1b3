"""Calls that put a border around a tensor."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from torchdali._compat import torch_names
from torchdali._tracing.proxies.memory import floats, pictures
from torchdali._tracing.proxies.memory.reading import arrange, laid_out
from torchdali._tracing.proxies.memory.values import AnyImage, Part, Picture, Piece, Stack, Value
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.memory.writing import assembled, copy_of
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    constant,
    handles,
    integers,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.joining import (
    in_format,
    joined,
    parts_of,
    suggests_channels_last,
)
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse
from torchdali._tracing.proxies.tensors import part_of


@handles("constant_pad_nd")
def _constant_pad(input: object, pad: object, value: float | None = 0) -> torch.Tensor:
    memory, window = required(part_of(input))
    margins, rank = integers((pad,)), len(window.shape)
    if len(margins) % 2 or len(margins) > 2 * rank:
        raise Unsupported
    starts, shape = [0] * rank, list(window.shape)
    for number, (before, after) in enumerate(zip(margins[::2], margins[1::2], strict=True)):
        axis = rank - 1 - number
        kept = window.shape[axis] + min(before, 0) + min(after, 0)
        window = window.narrowed(axis, max(-before, 0), kept)
        starts[axis], shape[axis] = max(before, 0), shape[axis] + before + after
    if min(window.shape, default=0) <= 0:
        raise Unsupported
    part = Part(memory, window)
    if max(margins, default=0) <= 0:
        outcome = required(rehearse("clone", torch.clone, [(window, memory.dtype)]))
        target = required(outcome.window(window.shape, window))
        return new_tensor(copy_of(part, target), target, input)
    fill = constant(0 if value is None else value, memory.dtype)
    target = in_format(tuple(shape), suggests_channels_last(required(part_of(input)).window))
    padded: Value | None = _padded_images(part, starts, target, fill)
    if padded is None:
        offset = sum(start * step for start, step in zip(starts, target.strides, strict=True))
        piece = Piece(Window(window.shape, target.strides, offset), part)
        padded = assembled(target.numel, memory.dtype, fill, [piece])
    return new_tensor(padded, target, input)


@handles(also=[F.pad])
def _pad(input: object, pad: object, mode: str = "constant", value: float | None = None) -> object:
    if mode == "constant":
        return _constant_pad(input, pad, value)
    part, margins = required(part_of(input)), integers((pad,))
    window, zeros = part.window, (0,) * len(margins)
    if value or min(margins, default=-1) < 0 or 1 in window.shape[-2:]:
        raise Unsupported
    operands = [(window, part.value.dtype)]
    outcome = required(rehearse(("pad", mode, zeros), lambda x: F.pad(x, zeros, mode), operands))
    channels_last = outcome.model != dense(outcome.model.shape)
    if outcome.is_alias or outcome.model != in_format(outcome.model.shape, channels_last):
        raise Unsupported
    for number, (before, after) in enumerate(zip(margins[::2], margins[1::2], strict=True)):
        axis, shape = len(window.shape) - 1 - number, list(part.window.shape)
        sides = _borders(part.window, axis, before, after, mode)
        shape[axis] += before + after
        target = in_format(tuple(shape), channels_last)
        parts = [Part(part.value, each) for each in sides if each.numel]
        part = Part(joined(parts, axis, target), target)
    return new_tensor(*part, input)


def _borders(window: Window, axis: int, before: int, after: int, mode: str) -> list[Window]:
    """What comes before the window, the window, and what comes after it."""
    size = window.shape[axis]
    if mode == "replicate":
        first, last = window.narrowed(axis, 0, before, 0), window.narrowed(axis, size - 1, after, 0)
    elif max(before, after) >= size:
        raise Unsupported
    elif mode == "reflect":
        first, last = (
            window.narrowed(axis, before, before, -1),
            window.narrowed(axis, size - 2, after, -1),
        )
    else:
        first, last = window.narrowed(axis, size - before, before), window.narrowed(axis, 0, after)
    return [first, window, last]


@handles(also=[torch_names.pad_sequence])
def _pad_sequence(
    sequences: Sequence[torch.Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> torch.Tensor:
    parts, dtype = parts_of(sequences), sequences[0].dtype
    shapes = [part.window.shape for part in parts]
    if any(not shape or 0 in shape or shape[1:] != shapes[0][1:] for shape in shapes):
        raise Unsupported
    if dtype != parts[0].value.dtype or padding_side not in ("left", "right"):
        raise Unsupported
    longest = max(shapes)[0]
    sizes = (len(parts), longest) if batch_first else (longest, len(parts))
    target, pieces = dense((*sizes, *shapes[0][1:])), []
    for number, part in enumerate(parts):
        length = part.window.shape[0]
        steps = slice(length) if padding_side == "right" else slice(longest - length, None)
        place = target.indexed((number, steps) if batch_first else (steps, number))
        pieces.append(Piece(required(place), part))
    value = assembled(target.numel, dtype, constant(padding_value, dtype), pieces)
    return new_tensor(value, target, *sequences)


def _padded_images(
    part: Part, starts: Sequence[int], target: Window, fill: torch.Tensor
) -> Picture | Stack | None:
    run = arrange(part, Window(part.window.shape, target.strides))
    if run is None or run.axes is None:
        return None
    _, down, across = run.axes
    sizes = enumerate(zip(part.window.shape, target.shape, strict=True))
    if any(old != new and axis not in (down, across) for axis, (old, new) in sizes):
        return None
    shape = run.images[0].shape[0], target.shape[down], target.shape[across]
    if (canvas := pictures.filled(shape, fill)) is None:
        return None
    images: list[AnyImage] = []
    for image in run.images:
        if not isinstance(image, Picture):
            return None
        left, top = starts[across], starts[down]
        if image.table.holds_floats and image.dtype == torch.float32 and not image.patches:
            sides = left, top, shape[2] - image.shape[2] - left, shape[1] - image.shape[1] - top
            recording = floats.padded(image.recording, sides, [fill.item()] * 3)
            padded = None if recording is None else image._replace(recording=recording)
        else:
            padded = pictures.pasted(canvas, image, left, top)
        if padded is None:
            return None
        images.append(padded)
    return laid_out(images, run.is_interleaved)
