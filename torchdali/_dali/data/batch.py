"""A batch: samples of one type and rank, end to end in one tensor. None is ever changed."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from torchdali._io.blocking_pool import upload
from torchdali._runtime.memory import empty_in_steps

if TYPE_CHECKING:
    from torchdali._dali.data.images import SymbolicImages

Shapes = NDArray[np.int64]  # [samples, rank]
CPU = torch.device("cpu")


class Batch:
    """A subclass may make its `data` on first use."""

    source_info: Sequence[str] | None = None
    frame_counts: Shapes | None = None  # If the samples are frames: how many each sequence has.
    as_recipe: "SymbolicImages | None" = None  # Kept, as several crops may be made of one batch.
    _data: torch.Tensor | None = None
    _sizes: Shapes | None = None

    def __init__(self, data: torch.Tensor, shapes: Shapes, layout: str = "") -> None:
        self._describe(shapes, layout, data.dtype, data.device)
        self._data = data

    def _describe(
        self, shapes: Shapes, layout: str, dtype: torch.dtype, device: torch.device
    ) -> None:
        if layout and len(layout) != shapes.shape[1]:
            raise ValueError(f"the layout {layout!r} does not fit {shapes.shape[1]}-D data")
        self.shapes = shapes
        self.layout = layout
        self.dtype = dtype
        self.device = device

    # Not a cached_property: before Python 3.12, all instances would share its lock.
    @property
    def data(self) -> torch.Tensor:
        if self._data is None:
            self._data = self._make_data()
        return self._data

    @property
    def made_elements(self) -> int:
        return 0 if self._data is None else self._data.numel()

    def _make_data(self) -> torch.Tensor:
        raise NotImplementedError

    @staticmethod
    def empty(
        shapes: Shapes, dtype: torch.dtype, device: torch.device, layout: str = ""
    ) -> "Batch":
        if np.count_nonzero(shapes < 0):
            raise ValueError(f"the shape {shapes[(shapes < 0).any(1)][0].tolist()} is negative")
        sizes = shapes.prod(1)
        data = empty_in_steps(sum(sizes.tolist()), dtype, device, not are_equal(shapes))
        batch = Batch(data, shapes, layout)
        batch._sizes = sizes
        return batch

    @staticmethod
    def of_dense(tensor: torch.Tensor | NDArray[np.generic], layout: str = "") -> "Batch":
        """Makes a batch from a tensor or an array whose first axis counts the samples."""
        shapes = np.empty((len(tensor), tensor.ndim - 1), np.int64)
        if shapes.size:
            shapes[:] = tensor.shape[1:]
        if isinstance(tensor, np.ndarray):
            return InNumpy(tensor.flatten(), shapes, layout)
        return Batch(tensor.reshape(-1).contiguous(), shapes, layout)

    @staticmethod
    def of_samples(samples: Sequence[torch.Tensor], layout: str = "") -> "Batch":
        """Copies them."""
        if len({(sample.dtype, sample.ndim) for sample in samples}) != 1:
            found = sorted({f"{sample.ndim}-D {sample.dtype}" for sample in samples})
            raise TypeError(f"a batch's samples must have one type and rank, got {found}")
        shapes = np.array([sample.shape for sample in samples], np.int64)
        return Batch(torch.cat([sample.reshape(-1) for sample in samples]), shapes, layout)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def ndim(self) -> int:
        return int(self.shapes.shape[1])

    @property
    def sizes(self) -> NDArray[np.int64]:
        if self._sizes is None:  # numpy is slow to reduce along a short last axis.
            self._sizes = np.asfortranarray(self.shapes).prod(1)
        return self._sizes

    @property
    def offsets(self) -> NDArray[np.int64]:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @property
    def addresses(self) -> NDArray[np.int64]:
        first, itemsize = self.data.data_ptr(), self.dtype.itemsize
        if len(self.shapes) and self.is_dense and (step := math.prod(self.shapes[0].tolist())):
            return np.arange(len(self.shapes)) * (step * itemsize) + first
        return first + self.offsets * itemsize

    @property
    def is_dense(self) -> bool:
        return are_equal(self.shapes)

    def dense(self) -> torch.Tensor:
        if not self.is_dense:
            other = self.shapes[(self.shapes != self.shapes[0]).any(1)][0]
            raise ValueError(
                f"the samples must have one shape, but have {self.shapes[0].tolist()} and "
                f"{other.tolist()}"
            )
        return self.data.view(len(self), *self.shapes[0].tolist())

    def numpy(self) -> NDArray[Any]:
        if self.device == CPU and are_equal(self.shapes):  # Quicker, as torch does less.
            return self.elements().reshape(len(self.shapes), *self.shapes[0].tolist())
        return self.dense().cpu().numpy()

    def elements(self) -> NDArray[Any]:
        """The data of a batch on the host."""
        return self.data.numpy()

    def samples(self) -> list[torch.Tensor]:
        pieces = self.data.split(self.sizes.tolist())
        return [
            piece.view(shape) for piece, shape in zip(pieces, self.shapes.tolist(), strict=True)
        ]

    def holding(self, data: torch.Tensor) -> "Batch":
        """Other elements, in the same shapes."""
        other = Batch(data, self.shapes, self.layout)
        other.source_info, other._sizes = self.source_info, self._sizes
        return other

    def reshaped(self, shapes: Shapes, layout: str = "") -> "Batch":
        return self.passing_info_to(Batch(self.data, shapes, layout))

    def passing_info_to(self, other: "Batch") -> "Batch":
        if other.source_info is None and len(other.shapes) == len(self.shapes):
            other.source_info = self.source_info
        return other

    def to(self, device: torch.device) -> "Batch":
        return self if device == self.device else self.holding(upload(self.data, device))

    def constant(self, values: ArrayLike, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Host values, on this batch's device."""
        tensor = torch.from_numpy(np.array(values, order="C"))
        return upload(tensor if dtype is None else tensor.to(dtype), self.device)


class InNumpy(Batch):
    """Parameters mostly pass from numpy to numpy, and never need to become a tensor."""

    def __init__(self, elements: NDArray[np.generic], shapes: Shapes, layout: str = "") -> None:
        self._describe(shapes, layout, _torch_type(elements.dtype), CPU)
        self._elements = elements

    @property
    def made_elements(self) -> int:
        return self._elements.size

    def elements(self) -> NDArray[np.generic]:
        return self._elements

    def _make_data(self) -> torch.Tensor:
        return torch.from_numpy(self._elements)


@functools.cache
def _torch_type(dtype: np.dtype[np.generic]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


@functools.cache
def numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    return torch.empty(0, dtype=dtype, device=CPU).numpy().dtype


def are_equal(rows: NDArray[np.generic]) -> bool:
    return not rows.size or rows.tobytes() == rows[:1].tobytes() * len(rows)


def strides_of(shapes: Shapes) -> NDArray[np.int64]:
    strides = np.empty_like(shapes)
    strides[:, -1:] = 1
    strides[:, :-1] = shapes[:, :0:-1].cumprod(1)[:, ::-1]
    return strides
