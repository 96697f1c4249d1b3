"""Transforms along one axis. The lines of all samples along it are the rows of one matrix."""

from collections.abc import Callable

import numpy as np
import torch

from torchdali._dali.data.algorithms.gather import merge, take, transpose
from torchdali._dali.data.batch import Batch, Shapes


class Lines(Batch):
    """Transposed only on demand, so that a chain of transforms along one axis stays a matrix."""

    def __init__(self, matrix: torch.Tensor, shapes: Shapes, axis: int, layout: str) -> None:
        shapes = shapes.copy()
        shapes[:, axis] = matrix.shape[1]
        self._describe(shapes, layout, matrix.dtype, matrix.device)
        self.matrix = matrix
        self.axis = axis

    def _make_data(self) -> torch.Tensor:
        order = _with_last(self.axis, self.ndim)
        stored = Batch(self.matrix.reshape(-1), self.shapes[:, order])
        return transpose(stored, np.argsort(order).tolist(), "").data


def _with_last(axis: int, rank: int) -> list[int]:
    return [*range(axis), *range(axis + 1, rank), axis]


def map_lines(data: Batch, axis: int, transform: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
    """`transform` maps a matrix of lines to another. It is called once for each length of line."""
    lengths = data.shapes[:, axis]
    if not lengths.all():
        raise ValueError(f"axis {axis} of sample {lengths.argmin()} is empty")
    if (lengths != lengths[0]).any():
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        parts = [(map_lines(take(data, rows), axis, transform), rows) for rows in groups]
        return data.passing_info_to(merge(parts))
    if isinstance(data, Lines) and data.axis == axis:
        matrix = data.matrix
    else:
        matrix = transpose(data, _with_last(axis, data.ndim), "").data.view(-1, int(lengths[0]))
    return data.passing_info_to(Lines(transform(matrix), data.shapes, axis, data.layout))


def multiply(lines: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The matrix product, in full precision even if the program has allowed TF32 for its model."""
    backend = torch.backends.cuda if lines.is_cuda else torch.backends.mkldnn
    if backend.matmul.fp32_precision not in ("none", "ieee"):
        lines, weights = lines.double(), weights.double()
    product = lines.new_empty(len(lines), weights.shape[1])
    return torch.mm(lines, weights, out=product).float()  # Autocast leaves `out=` alone.
