"""The stock route: torch's own workers make the batches, and we bring them to the device."""

import contextlib
import copy
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader

from torchdali._engine.nested import map_tensors
from torchdali._engine.streams import hand_over, on_stream, streams_on, wait_for
from torchdali._loader.formats import ImageFormat, looks_like_images
from torchdali._loader.report import Ledger


class _Counted(NamedTuple):
    batch: Any
    samples: int


@dataclass(frozen=True)
class _CountingCollate:
    """The number of samples cannot be told from a batch of unknown shape."""

    collate: Callable[[Any], Any]
    batched: bool

    def __call__(self, samples: Any) -> _Counted:
        count = len(samples) if self.batched and hasattr(samples, "__len__") else 1
        return _Counted(self.collate(samples), count)


class StockEpoch:
    def __init__(
        self, loader: DataLoader[Any], format: ImageFormat, device: torch.device, ledger: Ledger
    ) -> None:
        self._format = format
        self._device = device
        self._ledger = ledger
        self._unused_format = format.changes_images
        self._copy_stream = streams_on(device).copy if device.type == "cuda" else None

        # A copy, so that the user's loader keeps the user's collate_fn.
        counting = copy.copy(loader)
        counting.collate_fn = _CountingCollate(loader.collate_fn, loader.batch_sampler is not None)
        # torch's pinning thread takes the device that is current here.
        with torch.cuda.device(device) if self._copy_stream else contextlib.nullcontext():
            self._batches = DataLoader.__iter__(counting)
        loader._iterator = counting._iterator  # Persistent workers.

    def __iter__(self) -> "StockEpoch":
        return self

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        started = time.perf_counter()
        try:
            batch, samples = next(self._batches)
            batch = self._bring(batch)
        finally:
            self._ledger.wait_seconds += time.perf_counter() - started
        self._ledger.samples += samples
        if self._unused_format:
            self._unused_format = False
            warnings.warn(
                "dtype and memory_format have no effect: the batch holds no image tensor of shape "
                "[N, 1, 3 or 4, H, W]",
                stacklevel=2,
            )
        return batch

    def _bring(self, batch: Any) -> Any:
        if self._copy_stream is None:
            return map_tensors(batch, self._convert) if self._format.changes_images else batch
        batch = map_tensors(batch, self._upload, lambda movable: movable.to(self._device))
        wait_for(self._copy_stream)
        hand_over(self._device, batch)
        self._ledger.recent_batches.append(map_tensors(batch, lambda tensor: tensor))
        return batch

    def _upload(self, tensor: torch.Tensor) -> torch.Tensor:
        # What is on a GPU already may still be in the making on the caller's stream.
        if self._copy_stream is None or tensor.is_cuda or tensor.layout != torch.strided:
            return self._convert(tensor.to(self._device))
        with on_stream(self._copy_stream):
            return self._convert(tensor.to(self._device, non_blocking=True))

    def _convert(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self._format.changes_images or not looks_like_images(tensor):
            return tensor
        self._unused_format = False
        return self._format.apply(tensor)
