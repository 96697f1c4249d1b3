"""Crops, pads, flips, transposes and joins samples of any shapes, in one launch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from torchdali._dali.data.algorithms.image_tasks import Tasks
from torchdali._dali.data.algorithms.rows import ranges
from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch, Shapes, are_equal, strides_of
from torchdali._dali.data.numbers import wrap
from torchdali._dali.data.op_context import op_context
from torchdali._dali.data.stored import Stored
from torchdali._io.blocking_pool import upload
from torchdali._runtime.tasks import MOST_AXES, REMAP, Border

# On the host, a block with more bytes is shared among threads, while other iterations go on.
_LARGE_BYTES = 1 << 20
_ALL = slice(None)
_FEW_ELEMENTS = 1 << 14  # numpy copies these sooner than the threads wake.


def move(
    source: Batch,
    target: Batch,
    sizes: Shapes,
    *,
    start: Any = 0,
    step: IntArray | int = 1,
    at: IntArray | None = None,
    axes: Sequence[int] | None = None,
    source_rows: IntArray | slice = _ALL,
    target_rows: IntArray | slice = _ALL,
    border: Border = Border.FILL,
    fill: ArrayLike = 0,
    fill_axis: int | None = None,
) -> None:
    """Writes a block of `sizes` into each target sample, from `at` on.

    Along axis k, its index i shows index start + step * i of the source's axis axes[k]. `fill` has
    a row for each block or for all, and a column for each index along `fill_axis` or for all.
    """
    rank = sizes.shape[1]
    if rank > MOST_AXES:
        raise ValueError(f"the data has {rank} dimensions, and at most {MOST_AXES} are supported")
    if np.maximum.reduce(np.concatenate((abs(start), source.sizes, target.sizes), None)) >= 2**31:
        raise ValueError("coordinates, and the sizes of samples, must be below 2^31")
    order = slice(None) if axes is None else list(axes)
    source_shapes = source.shapes[source_rows]
    source_strides = target_strides = strides_of(source_shapes)
    if target.shapes is not source.shapes or target_rows is not source_rows:
        target_strides = strides_of(target.shapes[target_rows])
    tasks = np.zeros(len(sizes), REMAP)
    itemsize = source.dtype.itemsize
    tasks["input"], tasks["output"] = source.addresses[source_rows], target.addresses[target_rows]
    if at is not None:
        tasks["output"] += (at * target_strides).sum(1) * itemsize
    tasks["element_size"], tasks["axis_count"], tasks["border"] = (
        itemsize,
        max(rank, 1),
        int(border),
    )
    if rank == 0:
        tasks["axes"]["size"][:, 0] = tasks["axes"]["input_size"][:, 0] = 1
    own = tasks["axes"][:, :rank]
    own["size"], own["start"], own["step"] = sizes, start, step
    own["input_size"] = source_shapes[:, order]
    own["input_stride"], own["output_stride"] = source_strides[:, order], target_strides

    if isinstance(fill, int) and fill == 0:
        if source.device not in op_context().zero:
            op_context().zero[source.device] = torch.zeros(
                1, dtype=torch.int64, device=source.device
            )
        tasks["fill"] = op_context().zero[source.device].data_ptr()
    else:
        values = np.atleast_2d(wrap(fill, source.dtype))
        if values.shape[1] > 1:
            if fill_axis is None or (sizes[:, fill_axis] > values.shape[1]).any():
                raise ValueError(f"{values.shape[1]} fill values need as many channels ('C')")
            own["fill_stride"][:, fill_axis] = 1
        fills = upload(torch.from_numpy(np.ascontiguousarray(values)), source.device)
        tasks["fill"] = fills.data_ptr() + np.arange(len(values)) * values.shape[1] * itemsize
    most = max((target.sizes if sizes is target.shapes else sizes.prod(1)).tolist(), default=0)
    if source.device.type != "cpu" or most * itemsize <= _LARGE_BYTES:
        return op_context().pool.run(tasks, most, source.device)
    tasks = _divided(tasks, sizes)
    with op_context().waiting():
        op_context().pool.run(tasks, most, source.device)


def _divided(tasks: Tasks, sizes: Shapes) -> Tasks:
    """Cuts large blocks along an outer axis."""
    itemsize = int(tasks["element_size"][0])
    wanted = -(-sizes.prod(1) * itemsize // _LARGE_BYTES)
    largest = sizes.max(0)
    axis = int((largest >= min(wanted.max(), largest.max())).argmax())
    counts = np.minimum(wanted, sizes[:, axis])
    parts, shares = tasks.repeat(counts), counts.repeat(counts)
    numbers = ranges(0, counts)
    own = parts["axes"][:, axis]
    firsts, ends = (own["size"] * edge // shares for edge in (numbers, numbers + 1))
    own["size"] = ends - firsts
    own["start"] += firsts * own["step"]
    parts["output"] += firsts * own["output_stride"] * itemsize
    parts["fill"] += firsts * own["fill_stride"] * itemsize
    return parts


def remap(source: Batch, sizes: Shapes, layout: str | None = None, **how: Any) -> Batch:
    """A new batch of the blocks that `move` describes."""
    layout = source.layout if layout is None else layout
    if isinstance(source, Stored) and _is_window(**how):
        window = source.window(how.get("start", 0), sizes, layout, how.get("fill", 0))
        if window is not None:
            return window
    if (block := _shared_block(source, sizes, **how)) is not None:
        return source.passing_info_to(Batch.of_dense(source.numpy()[block], layout))
    target = _empty_like(source, sizes, layout)
    move(source, target, sizes, **how)
    return source.passing_info_to(target)


def _is_window(step: IntArray | int = 1, border: Border = Border.FILL, **how: ArrayLike) -> bool:
    is_plain = border == Border.FILL and how.keys() <= {"start", "fill", "fill_axis"}
    if not is_plain or np.count_nonzero(step != 1):
        return False
    return isinstance(fill := how.get("fill", 0), int) or np.shape(fill)[-1:] in ((), (1,))


def _shared_block(
    source: Batch, sizes: Shapes, start: IntArray | int | None = None, **how: object
) -> tuple[slice, ...] | None:
    """The numpy index of a small window, if it is the same in all samples and on the host."""
    if source.device.type != "cpu" or not isinstance(start, np.ndarray):
        return None
    if not how.keys() <= {"border", "fill", "fill_axis"} or start.shape != sizes.shape:
        return None
    if len(sizes) * math.prod(lengths := sizes[0].tolist()) > _FEW_ELEMENTS:
        return None
    if not (source.is_dense and are_equal(start) and are_equal(sizes)):
        return None
    block = [slice(None)]
    for at, length, size in zip(start[0].tolist(), lengths, source.shapes[0].tolist(), strict=True):
        if not 0 <= at <= at + length <= size:
            return None
        block.append(slice(at, at + length))
    return tuple(block)


def _empty_like(source: Batch, shapes: Shapes, layout: str) -> Batch:
    """Large batches on the host of a GPU's pipeline are pinned, which saves a copy at upload."""
    if source.device.type == "cpu" and op_context().stream is not None:
        count = int(shapes.prod(1).sum())
        if count * source.dtype.itemsize > _LARGE_BYTES and shapes.min() >= 0:
            data = torch.empty(count, dtype=source.dtype, device="cpu", pin_memory=True)
            return Batch(data, shapes, layout)
    return Batch.empty(shapes, source.dtype, source.device, layout)


def transpose(source: Batch, axes: Sequence[int], layout: str) -> Batch:
    if list(axes) == sorted(axes):
        return source.reshaped(source.shapes, layout)
    if source.is_dense:
        permuted = source.dense().permute(0, *(axis + 1 for axis in axes))
        return source.passing_info_to(Batch.of_dense(permuted, layout))
    return remap(source, source.shapes[:, list(axes)], layout, axes=axes)


def _copy_rows(
    source: Batch, target: Batch, source_rows: IntArray | slice, target_rows: IntArray | slice
) -> None:
    pair = source, target
    # A thread moves one element, so wide ones are quicker.
    wide = not any((b.sizes * b.dtype.itemsize % 8).any() or b.data.storage_offset() for b in pair)
    word = torch.int64 if wide else source.dtype
    flat, flat_target = (
        Batch(b.data.view(word), b.sizes[:, None] * b.dtype.itemsize // word.itemsize) for b in pair
    )
    move(
        flat,
        flat_target,
        flat.shapes[source_rows],
        source_rows=source_rows,
        target_rows=target_rows,
    )


def take(source: Batch, rows: IntArray) -> Batch:
    if len(rows) == len(source) and (rows == np.arange(len(rows))).all():
        return source
    target = Batch.empty(source.shapes[rows], source.dtype, source.device, source.layout)
    if target.data.numel():
        _copy_rows(source, target, rows, slice(None))
    if source.source_info is not None:
        target.source_info = list(map(source.source_info.__getitem__, rows.tolist()))
    return target


def merge(parts: Sequence[tuple[Batch, IntArray]]) -> Batch:
    """Joins batches into one. Each comes with the rows that it fills in the result."""
    first = parts[0][0]
    shapes = np.empty((sum(len(rows) for _, rows in parts), first.ndim), np.int64)
    for part, rows in parts:
        if (part.dtype, part.ndim, part.layout) != (first.dtype, first.ndim, first.layout):
            raise TypeError(
                "the branches must give the same kind of data, but give "
                + " and ".join(
                    f"{p.ndim}-D {p.dtype} with layout {p.layout!r}" for p in (first, part)
                )
            )
        shapes[rows] = part.shapes
    target = Batch.empty(shapes, first.dtype, first.device, first.layout)
    for part, rows in parts:
        if part.data.numel():
            _copy_rows(part, target, slice(None), rows)
    if any(part.source_info for part, _ in parts):
        names = [name for part, _ in parts for name in part.source_info or [""] * len(part)]
        order = np.concatenate([np.arange(len(target))[rows] for _, rows in parts]).argsort()
        target.source_info = [names[place] for place in order.tolist()]
    return target


def with_rank(batch: Batch, rank: int) -> Batch:
    """Adds or removes leading axes of extent one."""
    if batch.ndim == rank:
        return batch
    if batch.ndim > rank:
        spare, kept = np.split(batch.shapes, [batch.ndim - rank], 1)
        if (spare != 1).any():
            raise ValueError(f"{batch.ndim}-D data cannot be broadcast to {rank} dimensions")
        return batch.reshaped(kept)
    ones = np.ones((len(batch), rank - batch.ndim), np.int64)
    return batch.reshaped(np.concatenate([ones, batch.shapes], 1))


def broadcast(source: Batch, shapes: Shapes) -> Batch:
    source = with_rank(source, shapes.shape[1])
    fits = source.shapes == shapes
    if fits.all():
        return source
    if (bad := ~(fits | (source.shapes == 1)).all(1)).any():
        raise ValueError(
            f"the shapes {source.shapes[bad][0].tolist()} and {shapes[bad][0].tolist()} cannot be "
            "broadcast together"
        )
    return remap(source, shapes, "", step=fits)


def aligned(batches: Sequence[Batch]) -> tuple[list[torch.Tensor], Shapes]:
    """Tensors that broadcast against each other, and the shapes of the samples that they give."""
    rank = max(batch.ndim for batch in batches)
    batches = [with_rank(batch, rank) for batch in batches]
    shapes = batches[0].shapes
    for batch in batches[1:]:
        shapes = np.where(shapes == 1, batch.shapes, shapes)
    if all(b.is_dense and ((b.shapes[0] == shapes[0]) | (b.shapes[0] == 1)).all() for b in batches):
        return [batch.dense() for batch in batches], shapes
    return [broadcast(batch, shapes).data for batch in batches], shapes


def each_sample(batch: Batch, values: ArrayLike, axis: int | None = None) -> Batch:
    """Host values as an operand for the batch: one for each sample, or a row along `axis`."""
    shape = [1] * batch.ndim
    values = np.asarray(values).reshape(len(batch), -1)
    if values.shape[1] > 1:
        if axis is None:
            raise ValueError(f"{values.shape[1]} values for each sample need a channel axis ('C')")
        shape[axis] = values.shape[1]
    return Batch.of_dense(values.reshape(len(batch), *shape)).to(batch.device)
