"""DALI's rules for where an iterator's epochs end.

Subclasses in the wild read and write the attributes with underscores, so they have DALI's names and
meanings.
"""

import enum
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from torchdali._compat.frameworks.lightning import asks_for_length
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.execution.tensors import TensorList

_STATE = ("_counter", "_size", "_shards_id", "_counter_per_gpu", "_shard_sizes_per_gpu")
_Iterator = TypeVar("_Iterator", bound="EpochIterator")


class LastBatchPolicy(enum.Enum):
    """What becomes of a last batch that the epoch does not fill."""

    FILL = 0
    DROP = 1
    PARTIAL = 2


class EpochIterator:
    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        self._pipes: list[Pipeline] = (
            list(pipelines) if isinstance(pipelines, Sequence) else [pipelines]
        )
        if len({pipeline.max_batch_size for pipeline in self._pipes}) != 1:
            raise ValueError(
                "there must be at least one pipeline, and all must have one batch size"
            )
        if auto_reset not in (None, False, "no", True, "yes"):
            raise ValueError(f"auto_reset must be a bool, 'yes' or 'no', got {auto_reset!r}")
        if not isinstance(last_batch_policy, LastBatchPolicy):
            raise ValueError(
                f"last_batch_policy must be a LastBatchPolicy, got {last_batch_policy!r}"
            )
        if fill_last_batch is not None:
            last_batch_policy = LastBatchPolicy.FILL if fill_last_batch else LastBatchPolicy.PARTIAL
        self.batch_size = self._pipes[0].max_batch_size
        self._num_gpus = len(self._pipes)
        self._size = int(size)
        self._reader_name = reader_name
        self._auto_reset = "yes" if auto_reset in (True, "yes") else "no"
        self._last_batch_policy = last_batch_policy
        self._last_batch_padded = last_batch_padded
        self._counter = 0  # Samples given in this epoch: by each pipeline if there is a reader.
        self._first_batch = None
        self._taken: list[Any] = []  # From the first few pipelines, if Ctrl-C struck after them.
        self._check_size()
        for pipeline in self._pipes:
            pipeline.build()
        if reader_name:
            self._read_sharding(reader_name)
        if (checkpoint := self._pipes[0]._restored) and checkpoint.iterator:
            self._restore(checkpoint.iterator)
        self._has_started = False
        if prepare_first_batch:
            self._start()

    def _restore(self, stored: dict[str, object]) -> None:
        for name in stored.keys() & vars(self).keys() & set(_STATE):
            value = np.array(stored[name])
            is_stray = name == "_shards_id" and np.any((value < 0) | (value >= self._shards_num))
            if is_stray or value.shape != np.shape(vars(self)[name]):
                raise ValueError(
                    "the checkpoint is damaged, or from other numbers of shards or pipelines: "
                    f"its {name[1:]} is {stored[name]}"
                )
            vars(self)[name] = value[()]

    def _check_size(self) -> None:
        if self._size == 0:
            raise ValueError("size must not be zero")
        if self._reader_name and (self._size > 0 or self._last_batch_padded):
            raise ValueError(
                "reader_name excludes size and last_batch_padded, which the reader knows"
            )
        if self._size < 0 and not self._reader_name:
            if self._num_gpus > 1:
                raise ValueError("several pipelines need a size or a reader_name")
            self._last_batch_policy, self._last_batch_padded = LastBatchPolicy.FILL, False

    def _read_sharding(self, name: str) -> None:
        readers = [pipeline.reader_meta(name) for pipeline in self._pipes]
        meta = readers[0]
        if any(other | {"shard_id": 0} != meta | {"shard_id": 0} for other in readers):
            raise ValueError(f"the readers {name!r} must agree in all but shard_id, got {readers}")
        self._size_no_pad = total = meta["epoch_size"]
        self._shards_num = shards = meta["number_of_shards"]
        self._last_batch_padded = meta["pad_last_batch"]
        self._is_stick_to_shard = meta["stick_to_shard"]
        self._shards_id = np.array([reader["shard_id"] for reader in readers])
        self._shard_sizes_per_gpu = np.diff(np.arange(shards + 1) * total // shards)
        self._shard_sizes_per_gpu_initial = self._shard_sizes_per_gpu.copy()
        self._counter_per_gpu = np.zeros(shards, np.int64)  # Read ahead by a filled last batch.
        longest = int(self._shard_sizes_per_gpu.max())
        if self._last_batch_policy == LastBatchPolicy.DROP:
            self._size = total // shards
        else:
            self._size = longest if self._last_batch_padded else self._whole_batches(longest)

    def _whole_batches(self, samples: int) -> int:
        return int(-(-samples // self.batch_size) * self.batch_size)

    @property
    def _step(self) -> int:
        return int(self.batch_size * (1 if self._reader_name else self._num_gpus))

    @property
    def size(self) -> int:
        """The samples in this epoch, or -1 if the pipeline decides."""
        return int(self._size)

    def __len__(self) -> int:
        """The batches in this epoch. If that is unknown it is zero, as in DALI.

        Lightning would then skip every epoch, so it is told that there is no length.
        """
        if self._size < 0 and asks_for_length():
            raise TypeError("the iterator has no length, as it has neither size nor reader_name")
        if self._last_batch_policy == LastBatchPolicy.DROP:
            return max(self.size, 0) // self._step
        return -(-max(self.size, 0) // self._step)

    def __iter__(self: _Iterator) -> _Iterator:
        """Starts the next epoch if this one has given all its batches, and otherwise goes on."""
        if self._has_started and self._counter and (self._size < 0 or self._is_used_up()):
            self.reset()
        return self

    def next(self) -> Any:
        """The same as ``next(iterator)``."""
        return self.__next__()  # type: ignore[attr-defined]

    def _start(self) -> None:
        self._has_started = True
        self._schedule_runs()

    def _schedule_runs(self, release_outputs: bool = True) -> None:
        for pipeline in self._pipes:
            pipeline.schedule_run()

    def _get_outputs(self) -> list[tuple[Any, ...]]:
        if not self._has_started:
            self._start()
        if 0 < self._size <= self._counter:
            self._end_iteration()
        try:
            return self._take_from_each()
        except StopIteration:
            self._taken = []
            if self._size < 0 and self._auto_reset == "yes":
                self.reset()
            raise

    def _take_from_each(self) -> list[tuple[TensorList, ...]]:
        """A step that fails counts too, and for all pipelines, so that epochs do not drift."""
        for pipeline in self._pipes[len(self._taken) :]:
            if pipeline.empty():  # After an error, or when data was fed late.
                pipeline.schedule_run()
            try:
                self._taken.append(pipeline.share_outputs())
            except StopIteration:
                raise
            except Exception as error:
                self._taken.append(error)
        taken, self._taken = self._taken, []
        errors = [outputs for outputs in taken if isinstance(outputs, Exception)]
        if not errors:
            return taken
        self._counter += self._step
        try:
            raise errors[0]
        finally:
            del taken, errors  # The error refers to this frame.

    def _end_iteration(self) -> None:
        if self._auto_reset == "yes":
            self.reset()
        raise StopIteration

    def _next_is_dropped(self) -> bool:
        if self._last_batch_policy != LastBatchPolicy.DROP:
            return False
        room = (
            (self._shard_sizes_per_gpu - self._counter_per_gpu).min()
            if self._reader_name
            else self._size
        )
        return bool(self._counter + self._step > room)

    def _is_used_up(self) -> bool:
        return self._counter >= self._size or self._next_is_dropped()

    def _advance_and_check_drop_last(
        self, dry_run: bool = False, end_iteration: bool = True
    ) -> bool:
        is_dropped = self._next_is_dropped()
        if not dry_run:
            self._counter += self._step
            if is_dropped and end_iteration:
                self._end_iteration()
        return is_dropped

    def _real_samples(self) -> list[int]:
        """How much of the latest batch to give, for each pipeline."""
        full = [self.batch_size] * self._num_gpus
        if self._last_batch_policy != LastBatchPolicy.PARTIAL:
            return full
        before = self._counter - self._step
        if self._reader_name:
            left = self._shard_sizes_per_gpu_initial[self._shards_id] - before
            return left.clip(0, self.batch_size).tolist()  # type: ignore[no-any-return]
        left = self._size - before - self.batch_size * np.arange(self._num_gpus)
        return left[left > 0].clip(0, self.batch_size).tolist()  # type: ignore[no-any-return]

    def reset(self) -> None:
        """Starts the next epoch. Within an epoch it only warns."""
        is_padded = self._reader_name and self._last_batch_padded
        end = self._shard_sizes_per_gpu.max() if is_padded else self._size
        if self._next_is_dropped() and self._counter < end:
            self._take_from_each()  # The readers have made that batch, so it is passed over.
            self._schedule_runs()
            self._counter += self._step
        if 0 <= self._counter < self._size:
            warnings.warn("reset() has no effect before the epoch has ended", stacklevel=2)
            return
        spills = self._last_batch_policy == LastBatchPolicy.FILL and not self._last_batch_padded
        if not self._reader_name:
            self._counter = self._counter % self._size if spills and self._size > 0 else 0
        else:
            self._shards_id = (self._shards_id + (not self._is_stick_to_shard)) % self._shards_num
            self._counter = self._carry_over() if spills else 0
        for pipeline in self._pipes:
            pipeline.reset()
            if pipeline.empty():
                pipeline.schedule_run()

    def _carry_over(self) -> int:
        """A filled last batch has begun the next epoch, which is shorter by as much."""
        read = self._counter - self._counter_per_gpu.min()
        self._counter_per_gpu = self._counter_per_gpu + read - self._shard_sizes_per_gpu
        turn = 0 if self._is_stick_to_shard else 1
        self._shard_sizes_per_gpu = np.roll(self._shard_sizes_per_gpu, turn)
        self._size = self._whole_batches((self._shard_sizes_per_gpu - self._counter_per_gpu).max())
        if self._size == 0:  # It has covered that epoch whole.
            self._counter_per_gpu = np.zeros_like(self._counter_per_gpu)
            self._shard_sizes_per_gpu = np.roll(self._shard_sizes_per_gpu, 1)
            self._size = self._whole_batches(self._shard_sizes_per_gpu.max())
        return int(self._counter_per_gpu.min())

    def checkpoints(self) -> list[bytes]:
        """A checkpoint for each pipeline. An iterator over restored pipelines goes on from here."""
        state = {
            name: np.asarray(vars(self)[name]).tolist() for name in _STATE if name in vars(self)
        }
        return [pipeline._checkpoint_with(state) for pipeline in self._pipes]
