"""Makes real the stand-ins that outlive their batch, as those in a dataset's cache do."""

import gc
import weakref
from collections.abc import Collection, Iterable

import torch

from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.tensors import (
    DeferredTensor,
    cell_of,
    made_by_other_threads,
    part_of,
    realise,
)
from torchdali._tracing.tracer import Tally

_KEPT = "a tensor that is kept from an earlier batch"
_MOST_FILES = 64  # A tensor with more is no waiting sample, but something like a running sum.
_Reference = weakref.ref[DeferredTensor]


class Survivors:
    """Knows one loader's deferred tensors, without keeping any alive."""

    def __init__(self) -> None:
        self.recent: list[_Reference] = []  # Made since the last batch.
        self._older: list[_Reference] = []
        self._delivered_files: set[int] = set()  # The last batch's, by id.
        self._tries_full_collections = True  # They are slow, so only for as long as they help.

    def __bool__(self) -> bool:
        return bool(self.recent or self._older or made_by_other_threads)

    def end_batch(self, files: Iterable[File], tally: Tally) -> None:
        """Makes real what was kept after the last batch used it, if that takes less memory.

        The others may be waiting in a shuffle buffer, and stay deferred.
        """
        for tensor in _alive(self._older):
            if (part := part_of(tensor)) is None:
                realise(tensor)
                continue
            own = (value := part.value).files()
            if len(own) > _MOST_FILES or not self._delivered_files.isdisjoint(map(id, own)):
                real_bytes = value.numel * value.dtype.itemsize
                if sum(file.size for file in own) > real_bytes:
                    _realise_kept(tensor, tally)
        self._delivered_files = set(map(id, files))
        self._gather()

    def realise_all(self, tally: Tally, but: Collection[torch.Tensor] = ()) -> None:
        spared = set(map(id, but))
        self._gather()

        def count() -> int:
            return sum(id(tensor) not in spared for tensor in _alive(self._older))

        # They may be garbage, in samples that have cycles.
        if count():
            gc.collect(1)
        if self._tries_full_collections and (before := count()):
            gc.collect()
            self._tries_full_collections = count() < before
        for tensor in _alive(self._older):
            if id(tensor) not in spared:
                _realise_kept(tensor, tally)

    def _gather(self) -> None:
        while made_by_other_threads:
            self.recent.append(made_by_other_threads.pop())
        self._older = list(map(weakref.ref, _alive([*self._older, *self.recent])))
        self.recent.clear()


def _alive(references: list[_Reference]) -> list[DeferredTensor]:
    tensors = (reference() for reference in references)
    return [tensor for tensor in tensors if tensor is not None and "_cell" in vars(tensor)]


def _realise_kept(tensor: DeferredTensor, tally: Tally) -> None:
    if (cell := cell_of(tensor)) and not cell.is_real():
        tally.forced[_KEPT] += 1
        tally.causes[_KEPT] += 1
    realise(tensor)
