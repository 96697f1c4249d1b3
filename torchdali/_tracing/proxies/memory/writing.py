"""Copies what a window shows, and writes through one: by the engine if it can, or else by torch."""

from collections.abc import Sequence

import torch

from torchdali._program.programs import bytes_of
from torchdali._tracing.proxies import lending
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.reading import (
    are_few_crops,
    arrange,
    laid_out,
    read,
    region_of,
)
from torchdali._tracing.proxies.memory.values import (
    AnyImage,
    Assembly,
    Derived,
    Part,
    Picture,
    Piece,
    Stack,
    Value,
)
from torchdali._tracing.proxies.memory.windows import Window, through_copy


def copy_of(part: Part, window: Window) -> Value:
    """A memory in which the dense `window` shows the part."""
    value, source = part
    if window.numel == value.numel and _run_alike(window, source):
        return value
    if (arranged := arrange(part, window)) is not None:
        return arranged.value()
    return assembled(window.numel, value.dtype, None, [Piece(window, part)])


def _run_alike(first: Window, second: Window) -> bool:
    """Whether two windows of one shape step through their memories in the same way."""
    if first.strides == second.strides:
        return True
    axes = zip(first.shape, first.strides, second.strides, strict=True)
    return all(size == 1 or one == other for size, one, other in axes)


def assembled(
    numel: int, dtype: torch.dtype, base: Value | torch.Tensor | None, pieces: Sequence[Piece]
) -> Assembly:
    """Pieces are taken from where they first came from, so that each element is copied once.

    With a real base or none, the pieces must not overlap.
    """
    direct: list[Piece] = []
    for piece in pieces:
        window, source = piece
        inner = source.value if type(source) is Part else None
        if type(inner) is not Assembly or not isinstance(inner.base, torch.Tensor | None):
            direct.append(piece)
            continue
        assert type(source) is Part
        if window.numel == inner.numel and _run_alike(window, source.window) and window.is_dense():
            if inner.base is not None and base is None:
                base = inner.base
            elif inner.base is not None and not _is_same_fill(base, inner.base):
                direct.append(Piece(window, inner.base))
            shift = window.offset
            direct += [
                Piece(Window(shape, strides, offset + shift), each)
                for (shape, strides, offset), each in inner.pieces
            ]
        else:
            direct.append(_traced_back(window, source.window, inner) or piece)
    return Assembly(numel, dtype, base, direct)


def _is_same_fill(base: Value | torch.Tensor | None, fill: torch.Tensor) -> bool:
    return isinstance(base, torch.Tensor) and bytes_of(base) == bytes_of(fill)


def _traced_back(target: Window, window: Window, assembly: Assembly) -> Piece | None:
    """For a window that lies within one piece."""
    wanted = window.span()
    for place, source in reversed(assembly.pieces):
        written = place.span()
        if written.start < wanted.stop and wanted.start < written.stop:
            if type(source) is not Part or not place.is_dense():
                return None
            origin = through_copy(window, place, source.window)
            split = origin and target.reshaped(origin.shape)
            return origin and split and Piece(split, Part(source.value, origin))
    return None


def write(cell: Cell, window: Window, source: Part | torch.Tensor) -> bool:
    """The source has the cell's dtype, and is broadcast. False leaves the cell as it was."""
    value = cell.value
    if isinstance(value, torch.Tensor) or window.may_overlap() or lending.is_lent(cell):
        return False
    is_real = isinstance(source, torch.Tensor)
    shape = tuple(source.shape) if isinstance(source, torch.Tensor) else source.window.shape
    if Window(shape, shape).expanded(window.shape) is None:
        return False
    if window.numel == 0:
        return True
    backward = window.backward_axes()
    window = window.flipped(backward)
    if isinstance(source, torch.Tensor):
        source = source.as_subclass(torch.Tensor)[(None,) * (len(window.shape) - len(shape))]
        source = source.flip(backward) if backward else source.clone()
    else:
        expanded = source.window.expanded(window.shape)
        assert expanded is not None
        source = Part(source.value, expanded.flipped(backward))
    if not is_real and window.numel == value.numel:
        assert type(source) is Part
        cell.value = copy_of(source, window)
    elif isinstance(value, Derived) or (changed := _with_images(value, window, source)) is None:
        cell.value = assembled(value.numel, value.dtype, value, [Piece(window, source)])
    else:
        cell.value = changed
    return True


def _with_images(
    value: Picture | Stack, window: Window, source: Part | torch.Tensor
) -> Picture | Stack | None:
    if (region := region_of(value, window)) is None:
        return None
    (numbers, channels, rows, columns), axes = region
    is_whole = (len(channels), len(rows), len(columns)) == value.shape[-3:]
    # For parts of many images, one call of torch is quicker than a step for each.
    if rows.step != 1 or columns.step != 1 or (len(numbers) > 1 and not is_whole):
        return None
    new: Sequence[AnyImage] | None
    if isinstance(source, torch.Tensor):
        spread = source.expand(window.shape)
        turned = Window(window.shape, spread.stride()).permuted(axes)
        steps = [step * (size > 1) for size, step in zip(*turned[:2], strict=True)]
        new = spread.as_strided(turned.shape, steps).unbind()
    elif len(channels) == 2 or not are_few_crops(source.value, len(numbers)):
        return None
    else:
        new = read(source.value, source.window.permuted(axes))
    if new is None:
        return None
    images = list(value.images)
    for number, piece in zip(numbers, new, strict=True):
        if isinstance(piece, torch.Tensor) and (colour := pictures.colour_of(piece)) is not None:
            piece = pictures.filled(tuple(piece.shape), colour) or piece
        image = piece if is_whole else _over(images[number], piece, channels, columns[0], rows[0])
        if image is None:
            return None
        images[number] = image
    return laid_out(images, value.is_interleaved)


def _over(
    image: AnyImage, piece: AnyImage, channels: range, left: int, top: int
) -> AnyImage | None:
    _, height, width = piece.shape
    if isinstance(image, torch.Tensor):
        colour = pictures.colour_of(image)
        if colour is not None and (blank := pictures.filled(tuple(image.shape), colour)):
            image = blank
        elif isinstance(piece, torch.Tensor):
            image = image.clone()
            image[list(channels), top : top + height, left : left + width] = piece
            return image
        else:
            return None
    if len(channels) < image.shape[0]:
        old = pictures.crop(image, left, top, width, height)
        if old is None or not isinstance(piece, Picture):
            return None
        planes = [piece if n in channels else pictures.select(old, [n]) for n in range(3)]
        whole = pictures.merged(list(filter(None, planes))) if all(planes) else None
        return whole and pictures.pasted(image, whole, left, top)
    return pictures.pasted(image, piece, left, top)
