"""Filters, colour matrices and warps, for samples of any shapes, in one launch each."""

from typing import Any

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.images import Images, pending
from torchdali._batches.numbers import saturate
from torchdali._batches.workbench import bench
from torchdali._engine.crew import FILTER, MIX, WARP, Border
from torchdali._engine.steps import mix_column


def _run(tasks: Any, source: Batch, shapes: Shapes, dtype: torch.dtype) -> Batch:
    """The kernels know bytes and floats; torch converts the other types."""
    if source.dtype not in (torch.uint8, torch.float32):
        source = source.holding(source.data.float())
    made = dtype if dtype == torch.uint8 else torch.float32
    target = Batch.empty(shapes, made, source.device, source.layout)
    tasks["input"], tasks["output"] = source.addresses, target.addresses
    tasks["reads_floats"], tasks["writes_floats"] = (
        source.dtype.is_floating_point,
        made != torch.uint8,
    )
    if max(source.sizes.tolist() + target.sizes.tolist()) >= 2**31:
        raise ValueError("a sample must have fewer than 2^31 elements")
    bench().crew.run(tasks, max(tasks["extents"].prod(1).tolist()), source.device)
    return source.passing_info_to(
        target if made == dtype else target.holding(saturate(target.data, dtype))
    )


def filter_axis(
    source: Batch,
    axis: int,
    weights: torch.Tensor,
    taps: Any,
    dtype: torch.dtype,
    resampling: tuple[torch.Tensor, Any] | None = None,
) -> Batch:
    """With weights of [samples, taps], convolves and reflects at the edges.

    To resample, they are [samples, outputs, taps], and `resampling` has each output's first input,
    as int32 [samples, outputs], and the new sizes. Edge values then repeat.
    """
    shapes, rows = source.shapes.copy(), np.arange(len(source))
    tasks = np.zeros(len(source), FILTER)
    tasks["input_size"], tasks["taps"], tasks["border"] = shapes[:, axis], taps, Border.REFLECT_101
    tasks["weights"] = weights.data_ptr() + rows * (4 * weights.numel() // len(rows))
    if resampling is not None:
        firsts, shapes[:, axis] = resampling
        tasks["firsts"] = firsts.data_ptr() + rows * (4 * firsts.shape[1])
        tasks["weight_stride"], tasks["border"] = weights.shape[2], Border.CLAMP
    extents = tasks["extents"]
    extents[:, 0], extents[:, 1] = shapes[:, :axis].prod(1), shapes[:, axis]
    extents[:, 2] = shapes[:, axis + 1 :].prod(1)
    return _run(tasks, source, shapes, dtype)


def mix(source: Batch, matrices: Any, offsets: Any, dtype: torch.dtype) -> Batch:
    """Maps the last axis through [samples, out, in] matrices; 1x1 ones scale every element."""
    outputs, inputs = np.shape(matrices)[-2:]
    shapes = source.shapes.copy()
    if (outputs, inputs) != (1, 1):
        if source.ndim == 0 or (shapes[:, -1] != inputs).any():
            raise ValueError(f"the last axis must hold {inputs} channels, got {shapes[0].tolist()}")
        shapes[:, -1] = outputs
    if dtype == torch.uint8 and (images := pending(source)):
        return _mix_in_recipe(images, matrices, offsets)
    tasks = np.zeros(len(source), MIX)
    tasks["extents"] = 1
    tasks["extents"][:, 2] = source.sizes // inputs
    tasks["input_channels"], tasks["output_channels"] = inputs, outputs
    tasks["matrix"][:, :outputs, :inputs], tasks["matrix"][:, :outputs, 3] = matrices, offsets
    return _run(tasks, source, shapes, dtype)


def _mix_in_recipe(images: Images, matrices: Any, offsets: Any) -> Images:
    """The engine holds grey as three equal channels."""
    outputs, inputs = np.shape(matrices)[-2:]
    whole = np.zeros((len(images), 3, 4), np.float32)
    if (outputs, inputs) == (1, 1):
        whole[:, :, :3], whole[:, :, 3] = matrices * np.eye(3), offsets
        return images.then(mix_column(whole))
    whole[:, :, :inputs], whole[:, :, 3] = matrices, offsets
    return images.then(mix_column(whole), channels=outputs)


def warp(
    source: Batch,
    matrices: Any,
    sizes: Shapes,
    interpolates: bool,
    fill: float | None,
    dtype: torch.dtype,
) -> Batch:
    """For HWC or DHWC data. The matrices map an output's (x, y[, z], 1) to the input."""
    rank = sizes.shape[1]
    tasks = np.zeros(len(source), WARP)
    tasks["extents"] = tasks["input_extents"] = 1
    tasks["extents"][:, -rank:], tasks["input_extents"][:, -rank:] = sizes, source.shapes[:, :-1]
    tasks["matrix"][:, 0, 0] = 1
    tasks["matrix"][:, -rank:, 3 - rank : 3] = matrices[:, ::-1, rank - 1 :: -1]
    tasks["matrix"][:, -rank:, 3] = matrices[:, ::-1, rank]
    tasks["channels"], tasks["interpolates"] = source.shapes[:, -1], interpolates
    tasks["border"] = Border.CLAMP if fill is None else Border.FILL
    tasks["fill"] = saturate(torch.tensor(fill or 0.0, device="cpu"), source.dtype).item()
    return _run(tasks, source, np.concatenate([sizes, source.shapes[:, -1:]], 1), dtype)
