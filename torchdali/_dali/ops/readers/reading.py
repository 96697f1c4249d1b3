"""What all readers share: the arguments that set their order, and the producer that follows it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torchdali._dali.ops.arguments import Bool, Int
from torchdali._dali.ops.producers import Drawn, Producer, Setup
from torchdali._io.order import Order, Settings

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
    shuffle_after_epoch_seed: Int = None


class Reader(Producer):
    """`load` makes the outputs for the samples at some indices. It may run on any thread.

    `file_ends` is for files that hold many samples each; see Order.
    """

    def __init__(
        self, size: int, sharding: Sharding, load: Callable[[Any], Any], file_ends: Any = None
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
