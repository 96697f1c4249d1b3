"""Calls that pick elements in another order: by a list of indices, or by flipping and rolling."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from torchdali._compat import torch_names
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.reading import is_clip
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import (
    Assembly,
    Computed,
    Derived,
    Part,
    Picture,
    Stack,
    Value,
)
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.memory.writing import copy_of
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    axes_of,
    axis_of,
    handles,
    integers,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.joining import joined
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse, small
from torchdali._tracing.proxies.tensor_ops.viewing import basic_view, plain_index
from torchdali._tracing.proxies.tensors import (
    part_of,
    view_of,
)


def places_of(window: Window, key: object) -> tuple[Window, int | None, list[int]]:
    """The view that the key's slices give, and the axis and indices of its one list, if any."""
    if (view := basic_view(window, key)) is not None:
        return view, None, []
    parts = list(map(plain_index, key if type(key) is tuple else (key,)))
    lists = [n for n, part in enumerate(parts) if type(part) in (list, torch.Tensor, np.ndarray)]
    if len(lists) != 1:
        raise Unsupported
    (place,) = lists
    index, parts[place] = parts[place], slice(None)
    view = required(basic_view(window, tuple(parts)))
    before, after = parts[:place], parts[place + 1 :]
    if any(part is ... for part in before):
        axis = len(view.shape) - 1 - sum(type(part) is not int for part in after)
    else:
        axis = sum(type(part) is not int for part in before)
    return view, axis, _indices_of(index, view.shape[axis])


def _indices_of(index: object, size: int) -> list[int]:
    """A bad index on the GPU would end the process."""
    if isinstance(index, (torch.Tensor, np.ndarray)):
        kind = str(index.dtype).rpartition(".")[2]
        if index.ndim != 1 or kind not in ("int64", "int32", "bool"):
            raise Unsupported
        index = index.tolist()
    if not isinstance(index, list) or not index:
        raise Unsupported
    if len(index) == size and all(type(each) is bool for each in index):
        index = [place for place, is_taken in enumerate(index) if is_taken]
    plain = list(map(plain_index, index))
    indices = [each % size for each in plain if type(each) is int and -size <= each < size]
    if not indices or len(indices) < len(plain):
        raise Unsupported
    return indices


def operand_of(tensor: object) -> Part:
    """For a call of torch's on the device.

    Later calls on a whole batch follow it there, or the engine would make the images once for each.
    """
    cell, window = required(view_of(tensor))
    value = cell.value
    assert not isinstance(value, torch.Tensor)
    if type(value) is Stack and len(value.images) > 1 and window.numel == value.numel:
        value = cell.value = Assembly(value.numel, value.dtype, value)
    return Part(value, window)


def _is_clip(value: Value, window: Window) -> bool:
    """Frames are picked before they are resized, so they must stay images."""
    return len(window.shape) == 4 and is_clip(value)


def _crosses_images(part: Part, axis: int) -> bool:
    value, window = part
    if isinstance(value, Derived):
        return True
    crosses = window.shape[axis] > 3 and window.strides[axis] * len(value.images) >= value.numel
    return crosses and not _is_clip(value, window)


def _picked(
    tensor: object, window: Window, axis: int, indices: Sequence[int], target: Window
) -> Value:
    value = required(part_of(tensor)).value
    steps = {b - a for a, b in itertools.pairwise(indices)} or {1}
    if len(steps) == 1 and not _crosses_images(Part(value, window), axis):
        run = window.narrowed(axis, indices[0], len(indices), steps.pop())
        return copy_of(Part(value, run), target)
    if len(indices) <= 3 or (_is_clip(value, window) and axis == window.order()[0]):
        return joined([Part(value, window.narrowed(axis, n, 1)) for n in indices], axis, target)
    arguments = Part(operand_of(tensor).value, window), axis, torch.tensor(indices, device="cpu")
    return Computed(target, value.dtype, torch.index_select, arguments, {})


@handles("__getitem__")
def _get_item(tensor: object, key: object) -> torch.Tensor:
    value, whole = required(part_of(tensor))
    window, place, indices = places_of(whole, key)
    axis, count = required(place), small(len(indices))
    shape = *window.shape[:axis], len(indices), *window.shape[axis + 1 :]
    model_key = *[slice(None)] * axis, [0] * count
    outcome = rehearse(("index", axis, count), lambda x: x[model_key], [(window, value.dtype)])
    target = required(required(outcome).window(shape, window))
    return new_tensor(_picked(tensor, window, axis, indices, target), target, tensor)


def _index(tensor: torch.Tensor, axis: int, *indices: torch.Tensor) -> torch.Tensor:
    key: list[slice | torch.Tensor] = [slice(None)] * axis
    return tensor[(*key, *indices)]


def _coordinates_of(index: object, sizes: Sequence[int]) -> list[torch.Tensor]:
    """For a real index of the axes with these sizes. A mask has coordinates for each of its own."""
    if type(index) is np.ndarray and index.dtype in (np.bool_, np.int64):
        index = torch_names.from_numpy(index.copy()) if index.flags.c_contiguous else None
    if type(index) is not torch.Tensor or not is_constant(index) or not index.ndim:
        raise Unsupported
    if index.dtype == torch.bool and index.shape == tuple(sizes):
        return [each.contiguous() for each in index.nonzero(as_tuple=True)]
    is_usual = index.dtype == torch.int64 and (index.ndim == 1 or index.is_contiguous())
    # A bad index on the GPU would end the process.
    if not (is_usual and index.numel() and -sizes[0] <= index.min() and index.max() < sizes[0]):
        raise Unsupported
    return [index.clone(memory_format=torch.contiguous_format)]


@handles("__getitem__")
def _get_points(tensor: object, key: object) -> torch.Tensor:
    """For `image[:, rows, columns]` and `image[:, mask]`, with real indices side by side."""
    value, whole = required(part_of(tensor))
    parts = list(map(plain_index, key if type(key) is tuple else (key,)))
    found = {
        n: each for n, each in enumerate(parts) if isinstance(each, (torch.Tensor, np.ndarray))
    }
    if not found or max(found) - min(found) >= len(found):
        raise Unsupported
    before, after = parts[: min(found)], parts[max(found) + 1 :]
    ranks = [each.ndim if str(each.dtype).endswith("bool") else 1 for each in found.values()]
    has_ellipsis = any(part is ... for part in before)
    # torch may count a mask of several axes as one, when it places the key's other parts.
    is_in_doubt = after or len(found) > 1 or (has_ellipsis and type(parts[-1]) is np.ndarray)
    if max(ranks) > 1 and is_in_doubt:
        raise Unsupported
    window = required(basic_view(whole, (*before, *[slice(None)] * sum(ranks), *after)))
    if has_ellipsis:
        axis = len(window.shape) - sum(ranks) - sum(type(part) is not int for part in after)
    else:
        axis = sum(type(part) is not int for part in before)
    indices: list[torch.Tensor] = []
    for index, rank in zip(found.values(), ranks, strict=True):
        indices += _coordinates_of(index, window.shape[axis + len(indices) :][:rank])
    if len({each.shape for each in indices}) > 1 or not indices[0].numel():
        raise Unsupported
    shape = *window.shape[:axis], *indices[0].shape, *window.shape[axis + len(indices) :]
    model, count = tuple(map(small, indices[0].shape)), len(indices)

    def run(x: torch.Tensor) -> torch.Tensor:
        return _index(x, axis, *[torch.zeros(model, dtype=torch.int64)] * count)

    outcome = rehearse(("points", axis, model, count), run, [(window, value.dtype)])
    target = required(required(outcome).window(shape, window))
    arguments = Part(operand_of(tensor).value, window), axis, *indices
    return new_tensor(Computed(target, value.dtype, _index, arguments, {}), target, tensor)


@handles("index_select")
def _index_select(input: object, dim: int, index: torch.Tensor) -> torch.Tensor:
    window = required(part_of(input)).window
    axis = axis_of(dim, len(window.shape))
    if type(index) is not torch.Tensor or index.dtype == torch.bool or bool((index < 0).any()):
        raise Unsupported
    indices = _indices_of(index, window.shape[axis])
    target = dense((*window.shape[:axis], len(indices), *window.shape[axis + 1 :]))
    if not target.numel:
        raise Unsupported
    return new_tensor(_picked(input, window, axis, indices, target), target, input)


@handles("flip")
def _flip(input: object, *given: object, dims: object = None) -> torch.Tensor:
    part = required(part_of(input))
    value, window = part
    axes = axes_of(given or (dims,), len(window.shape))
    if type(value) is Picture and window == value.window and axes == [2] and min(window.shape) > 2:
        # The usual case, in which torch keeps the strides.
        mirrored = required(pictures.turned(value, Image.Transpose.FLIP_LEFT_RIGHT))
        return new_tensor(mirrored, window, input)
    outcome = rehearse(("flip", *axes), lambda x: x.flip(axes), [(window, value.dtype)])
    target = required(required(outcome).window(window.shape, window))
    if any(_crosses_images(part, axis) for axis in axes):
        flipped: Value = Computed(target, value.dtype, torch.flip, (operand_of(input), axes), {})
    else:
        flipped = copy_of(Part(value, window.flipped(axes)), target)
    return new_tensor(flipped, target, input)


@handles("fliplr")
def _flip_columns(input: object) -> torch.Tensor:
    return _flip(input, 1)


@handles("flipud")
def _flip_rows(input: object) -> torch.Tensor:
    return _flip(input, 0)


@handles("rot90")
def _rotate(input: torch.Tensor, k: int = 1, dims: object = (0, 1)) -> torch.Tensor:
    axes = axes_of((dims,), input.ndim)
    if len(axes) != 2 or view_of(input) is None:
        raise Unsupported
    if k % 4 == 0:
        return torch.clone(input, memory_format=torch.contiguous_format)
    return _flip(input, axes) if k % 4 == 2 else _flip(input, axes[k % 4 == 1]).transpose(*axes)


@handles("roll")
def _roll(input: object, shifts: object, dims: object = ()) -> torch.Tensor:
    value, window = required(part_of(input))
    steps, axes = integers((shifts,)), integers((dims,))
    if not window.numel or len(steps) != (len(axes) or 1):
        raise Unsupported
    # torch joins the two parts of each axis, and chooses the layout by their sizes.
    sizes = [window.shape[axis_of(axis, len(window.shape))] for axis in axes] or [window.numel]
    models = [
        -1 if step % size == size - 1 else min(step % size, 2)
        for step, size in zip(steps, sizes, strict=True)
    ]
    key, operands = ("roll", axes, *models), [(window, value.dtype)]
    outcome = rehearse(key, lambda x: x.roll(models, axes), operands)
    target = required(required(outcome).window(window.shape, window))
    rolled = Computed(target, value.dtype, torch.roll, (operand_of(input), steps, axes), {})
    return new_tensor(rolled, target, input)


@handles("gather")
def _gather(input: object, dim: int, index: torch.Tensor) -> torch.Tensor:
    value, window = required(part_of(input))
    axis, shape = axis_of(dim, len(window.shape)), tuple(index.shape)
    if not is_constant(index) or index.dtype != torch.int64 or len(shape) != len(window.shape):
        raise Unsupported
    fits = all(0 < size <= window.shape[n] or n == axis for n, size in enumerate(shape))
    if not (
        fits and index.numel() and 0 <= int(index.min()) <= int(index.max()) < window.shape[axis]
    ):
        raise Unsupported
    arguments = operand_of(input), axis, index.as_subclass(torch.Tensor).clone()
    target = dense(shape)
    return new_tensor(Computed(target, value.dtype, torch.gather, arguments, {}), target, input)
