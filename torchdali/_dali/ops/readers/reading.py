"""What all readers share: the arguments that set their order, and the producer that follows it."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass

from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.files import fetched_files, read_local_files
from torchdali._dali.data.op_context import op_context
from torchdali._dali.data.source_info import renamed
from torchdali._dali.ops.arguments import Bool, Int
from torchdali._dali.ops.producers import Drawn, Producer, Setup
from torchdali._io.order import Order, Settings
from torchdali._io.sources import Names
from torchdali._io.stores.reading import FilesRead
from torchdali._io.stores.urls import redact

READER_HINTS = (
    *("dont_use_mmap", "initial_fill", "lazy_init", "prefetch_queue_depth", "read_ahead"),
    *("skip_cached_images", "tensor_init_bytes"),
)


@dataclass(frozen=True)
class Sharding:
    shard_id: Int = 0
    num_shards: Int = 1
    stick_to_shard: Bool = False
    pad_last_batch: Bool = False
    random_shuffle: Bool = False
    shuffle_after_epoch: Bool = False
    shuffle_after_epoch_seed: Int | None = None


def as_listed(batch: Batch, name_of: Callable[[int], str], indices: IntArray) -> Batch:
    """Names a new batch's samples as the reader's list does, without the root."""
    return renamed(batch, Names(lambda index: redact(name_of(index)), indices))


class Reader(Producer):
    """`load` makes the outputs for the samples at some indices. It may run on any thread.

    `file_ends` is for files that hold many samples each; see Order.
    """

    def __init__(
        self,
        size: int,
        sharding: Sharding,
        load: Callable[[IntArray], object],
        file_ends: IntArray | None = None,
    ) -> None:
        if sharding.shuffle_after_epoch and sharding.random_shuffle and file_ends is None:
            raise ValueError("shuffle_after_epoch excludes random_shuffle")
        self._size = size
        self._file_ends = file_ends
        self._settings = Settings(**vars(sharding))
        self._load = load

    def start(self, setup: Setup) -> None:
        self.order = Order(
            self._size, self._settings, setup.batch_size, setup.seed, self._file_ends
        )

    def draw(self) -> Drawn:
        indices = self.order.next_batch()
        return Drawn(len(indices), functools.partial(self._load, indices))

    def state(self) -> list[int]:
        return self.order.state()

    def restore(self, state: list[int]) -> None:
        self.order.restore(state)


class FileReader(Reader):
    """Reads a whole file for each sample. `outputs` is given the files and the indices.

    `name_of` gives a sample's `source_info` from its index; by default that is its path.

    Remote files are asked for as they are drawn, so that several batches are under way.
    """

    def __init__(
        self,
        size: int,
        sharding: Sharding,
        paths_of: Callable[[IntArray], list[str]],
        outputs: Callable[[Batch, IntArray], object],
        is_remote: bool,
        name_of: Callable[[int], str] | None = None,
    ) -> None:
        def named(files: Batch, rows: IntArray) -> object:
            return outputs(files if name_of is None else as_listed(files, name_of, rows), rows)

        super().__init__(size, sharding, lambda rows: named(read_local_files(paths_of(rows)), rows))
        self._paths_of, self._outputs, self._is_remote = paths_of, named, is_remote

    def draw(self) -> Drawn:
        if not self._is_remote:
            return super().draw()
        indices, outputs = self.order.next_batch(), self._outputs
        paths = self._paths_of(indices)
        fetch = functools.cache(FilesRead(paths, cache=None, ahead_in=0).result)
        lock = threading.Lock()  # After Ctrl-C, two threads may wait for one batch.

        def wait() -> None:
            with lock:
                fetch()

        def finish() -> object:
            with op_context().waiting():
                wait()
            return outputs(fetched_files(paths, fetch()), indices)

        return Drawn(len(indices), finish, lambda: (wait, finish))
