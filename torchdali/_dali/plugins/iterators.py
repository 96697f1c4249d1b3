"""Iterators that give a pipeline's outputs as torch tensors."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import DALIDataType, to_dali_type, torch_type
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.execution.tensors import (
    TensorCPU,
    TensorGPU,
    TensorList,
    TensorListCPU,
    TensorListGPU,
)
from torchdali._dali.plugins.epochs import EpochIterator, LastBatchPolicy

_Data = TensorCPU | TensorGPU | TensorListCPU | TensorListGPU

to_torch_type = {kind: torch_type(kind) for kind in DALIDataType if 0 <= kind <= DALIDataType.BOOL}


def to_torch_tensor(dali_tensor: _Data, copy: bool) -> torch.Tensor:
    """A tensor, or a list of tensors of one shape, as a torch tensor on the same device."""
    source = dali_tensor.as_tensor() if hasattr(dali_tensor, "as_tensor") else dali_tensor
    tensor: torch.Tensor = source._in_order_of_current_stream()
    return tensor.clone() if copy else tensor


def feed_ndarray(dali_tensor: _Data, arr: torch.Tensor, cuda_stream: object = None) -> torch.Tensor:
    """Copies a tensor, or a list of tensors of one shape, into a torch tensor, and returns that."""
    source = dali_tensor.as_tensor() if hasattr(dali_tensor, "as_tensor") else dali_tensor
    if (source.shape(), source.dtype) != (list(arr.shape), to_dali_type(arr.dtype)):
        raise ValueError(
            f"cannot copy {source!r} into a {arr.dtype} tensor of shape {list(arr.shape)}"
        )
    if arr.is_contiguous() and arr.device == source._tensor.device:
        source.copy_to_external(arr.data_ptr(), cuda_stream, non_blocking=cuda_stream is not None)
        return arr
    return arr.copy_(source._in_order_of_current_stream())


class DALIGenericIterator(EpochIterator):
    """Each step gives a list with a dictionary of tensors for each pipeline.

    The tensors are the pipeline's own, with no copy, and are never written again.

    Args:
        pipelines: A pipeline, or a list of them.
        output_map: A key for each output.
        size: The samples in an epoch, over all pipelines. With -1, the reader or source decides.
        reader_name: The reader whose size, sharding and padding decide the epochs.
        auto_reset: Calls :meth:`reset` when an epoch ends.
        fill_last_batch: The old way to choose between FILL and PARTIAL.
        dynamic_shape: Has no effect.
        last_batch_padded: With `size`, whether the reader pads each epoch to whole batches.
        last_batch_policy: What becomes of a last batch that the epoch does not fill.
        prepare_first_batch: Starts on the first batches at once.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        if len(set(output_map)) != len(output_map):
            raise ValueError(f"output_map has a name twice: {output_map}")
        self.output_map = output_map
        self._recent: deque[object] = deque(maxlen=2)  # For prefetchers that read on a side stream.
        # Outlasts Ctrl-C while more is being scheduled.
        self._in_hand: list[tuple[TensorList, ...]] | None = None
        EpochIterator.__init__(
            self,
            pipelines,
            size,
            reader_name,
            auto_reset,
            fill_last_batch,
            last_batch_padded,
            last_batch_policy,
            prepare_first_batch,
        )

    def __next__(self) -> list[dict[str, Any]]:
        outputs = self._in_hand = self._in_hand or self._get_outputs()
        self._schedule_runs()
        self._in_hand = None
        self._advance_and_check_drop_last()
        self._recent.append(outputs)
        steps = []
        for batches, count in zip(outputs, self._real_samples(), strict=False):
            if len(batches) != len(self.output_map):
                raise ValueError(
                    f"the pipeline has {len(batches)} outputs, and output_map is {self.output_map}"
                )
            steps.append(
                {
                    name: self._convert(k, batches[k]._batch, count)
                    for k, name in enumerate(self.output_map)
                }
            )
        return steps

    def _convert(self, place: int, batch: Batch, count: int) -> torch.Tensor | list[torch.Tensor]:
        try:
            tensor = batch.dense()
        except ValueError as error:
            advice = "Resize, crop or pad it, or use DALIRaggedIterator."
            raise ValueError(f"output {self.output_map[place]!r}: {error}. {advice}") from None
        return tensor if count >= len(tensor) else tensor[:count]


class DALIClassificationIterator(DALIGenericIterator):
    """A :class:`DALIGenericIterator` whose two outputs are "data" and "label"."""

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        super().__init__(
            pipelines,
            ["data", "label"],
            size,
            reader_name,
            auto_reset,
            fill_last_batch,
            dynamic_shape,
            last_batch_padded,
            last_batch_policy,
            prepare_first_batch,
        )


class DALIRaggedIterator(DALIGenericIterator):
    """A :class:`DALIGenericIterator` for samples of unequal shapes.

    `output_types` has a tag for each output: ``DENSE_TAG`` (the default) for one tensor,
    ``SPARSE_LIST_TAG`` for a list of tensors, or ``SPARSE_COO_TAG`` for a sparse tensor.
    """

    DENSE_TAG = "dense"
    SPARSE_LIST_TAG = "sparse_list"
    SPARSE_COO_TAG = "sparse_coo"

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        output_types: Sequence[str] | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        tags = {self.DENSE_TAG, self.SPARSE_LIST_TAG, self.SPARSE_COO_TAG}
        self._output_types = output_types or [self.DENSE_TAG] * len(output_map)
        if len(self._output_types) != len(output_map) or not set(self._output_types) <= tags:
            raise ValueError(
                f"output_types needs one of {sorted(tags)} for each output, got {output_types}"
            )
        super().__init__(
            pipelines,
            output_map,
            size,
            reader_name,
            auto_reset,
            fill_last_batch,
            dynamic_shape,
            last_batch_padded,
            last_batch_policy,
            prepare_first_batch,
        )

    def _convert(self, place: int, batch: Batch, count: int) -> torch.Tensor | list[torch.Tensor]:
        if self._output_types[place] == self.DENSE_TAG:
            return super()._convert(place, batch, count)
        if self._output_types[place] == self.SPARSE_LIST_TAG:
            return batch.samples()[:count]
        shapes = torch.from_numpy(batch.shapes[:count].copy()).to(batch.device)
        sizes, total = shapes.prod(1), int(batch.sizes[:count].sum())
        rows = torch.repeat_interleave(sizes, output_size=total)
        rest = torch.arange(total, device=batch.device) - (sizes.cumsum(0) - sizes)[rows]
        indices = []
        for axis in reversed(range(batch.ndim)):
            indices.append(rest % shapes[rows, axis])
            rest = rest // shapes[rows, axis]
        size = len(shapes), *batch.shapes[:count].max(0, initial=0).tolist()
        coordinates = torch.stack([rows, *indices[::-1]])
        return torch.sparse_coo_tensor(
            coordinates, batch.data[:total], size, check_invariants=False
        )
