"""Operators that read files."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchdali._batches.batch import Batch
from torchdali._batches.files import bundle_of, read_files
from torchdali._operators.arguments import Bool, Int, Ints, Text, Texts
from torchdali._operators.declaring import exclusive, operator
from torchdali._operators.streams import Drawn, Setup, Stream
from torchdali._readers import folders, lists
from torchdali._readers.order import Order, Settings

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


class Reader(Stream):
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


def _check_file_reader(given: Mapping[str, Any]) -> None:
    exclusive("file_list", "files labels")(given)
    if not {"file_root", "file_list", "files"} & given.keys():
        raise ValueError("one of file_root, file_list and files is needed")
    if "labels" in given and len(given["labels"]) != len(given.get("files", ())):
        raise ValueError(
            f"there are {len(given['labels'])} labels for {len(given.get('files', ()))} files"
        )


@operator(
    "readers.file",
    READER_HINTS,
    outputs=2,
    devices=("cpu",),
    random=True,
    streams=True,
    old_names=("file_reader",),
    check=_check_file_reader,
    differences="`random_shuffle` permutes the whole shard, not a window of `initial_fill`.",
)
def file(
    *,
    file_root: Text = None,
    file_list: Text = None,
    files: Texts = None,
    labels: Ints = None,
    file_filters: Texts = folders.DEFAULT_FILTERS,
    dir_filters: Texts = None,
    case_sensitive_filter: Bool = False,
    sharding: Sharding,
) -> Reader:
    """Gives the bytes and the label of each file, from class folders, a list file or `files`."""
    if file_list is not None:
        files, labels = lists.read_list(file_list)
        file_root = os.path.dirname(file_list) if file_root is None else file_root
    elif files is None:
        files, labels = folders.list_folder(
            file_root, file_filters, dir_filters, case_sensitive_filter
        )
    numbers = np.array(np.arange(len(files)) if labels is None else labels, np.int32)
    prefix = os.path.join(file_root or "", "")

    def load(indices: Any) -> tuple[Batch, Batch]:
        if isinstance(files, lists.Names):
            names = files.take(indices)
        else:
            names = list(map(files.__getitem__, indices.tolist()))
        if prefix:
            names = [name if name[:1] == "/" else prefix + name for name in names]
        return read_files(names), Batch.of_dense(numbers[indices, None])

    return Reader(len(files), sharding, load)


@operator("io.file.read", ("dont_use_mmap", "use_o_direct"), devices=("cpu",))
def read(filepaths: Batch) -> Batch:
    """Reads the files whose paths are given as bytes."""
    bundle = bundle_of(filepaths)
    text = bundle.memory.tobytes()
    return read_files([os.fsdecode(text[at : at + size]) for at, size in bundle.extents.tolist()])
