"""Operators that read files."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchdali._batches.batch import Batch
from torchdali._batches.files import bundle_of, read_files
from torchdali._batches.foreign import batch_of
from torchdali._batches.workbench import bench
from torchdali._operators.arguments import Bool, Float, FloatsEach, Int, Ints, IntsEach, Text, Texts
from torchdali._operators.cropping import Bounds
from torchdali._operators.declaring import exclusive, operator
from torchdali._operators.streams import Drawn, Setup, Stream
from torchdali._operators.windows import Slice
from torchdali._readers import folders, npy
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
        files, labels = folders.read_list(file_list)
        file_root = os.path.dirname(file_list) if file_root is None else file_root
    elif files is None:
        files, labels = folders.list_folder(
            file_root, file_filters, dir_filters, case_sensitive_filter
        )
    numbers = np.array(np.arange(len(files)) if labels is None else labels, np.int32)
    if file_root:
        prefix = os.path.join(file_root, "")
        files = [name if name.startswith("/") else prefix + name for name in files]

    def load(indices: Any) -> tuple[Batch, Batch]:
        names = list(map(files.__getitem__, indices.tolist()))
        return read_files(names), Batch.of_dense(numbers[indices, None])

    return Reader(len(files), sharding, load)


@operator("_region")
def region(data: Batch, *, where: Slice, bounds: Bounds) -> Batch:
    """The region of interest of `readers.numpy`, whose axes are by default all."""
    axes = np.arange(data.ndim)[None] if where.axes is None or not where.axes.size else where.axes
    return bounds.cut(data, dataclasses.replace(where, axes=axes).window(data, None, None))


@dataclass(frozen=True)
class Region:
    """These may be nodes, so the graph passes them to a `_region` operator behind the reader."""

    roi_start: IntsEach = None
    rel_roi_start: FloatsEach = None
    roi_end: IntsEach = None
    rel_roi_end: FloatsEach = None
    roi_shape: IntsEach = None
    rel_roi_shape: FloatsEach = None
    roi_axes: Ints = None
    out_of_bounds_policy: Text = "error"
    fill_value: Float = 0.0


REGION_ARGUMENTS = {
    field.name: field.name.replace("roi_", "").replace("value", "values")
    for field in dataclasses.fields(Region)
}


@operator(
    "readers.numpy",
    (*READER_HINTS, "cache_header_information", "register_buffers", "use_o_direct"),
    random=True,
    streams=True,
    old_names=("numpy_reader",),
    check=exclusive("files", "file_list"),
    differences="It reads whole files, and cuts the region afterwards.",
)
def numpy(
    *,
    file_root: Text = None,
    file_list: Text = None,
    files: Texts = None,
    file_filter: Text = "*.npy",
    region: Region,
    sharding: Sharding,
) -> Reader:
    """Gives the array of each .npy file, or a region of it."""
    if file_list is not None:
        files = [line for _, line in folders.lines_of(file_list)]
        file_root = os.path.dirname(file_list) if file_root is None else file_root
    elif files is None and file_root is None:
        raise ValueError("one of file_root, file_list and files is needed")
    elif files is None:
        files = npy.list_arrays(file_root, file_filter)

    def load(indices: Any) -> Batch:
        names = [os.path.join(file_root or "", files[index]) for index in indices.tolist()]
        contents = bundle_of(read_files(names))
        arrays = batch_of([npy.parse_array(content.data, content.name) for content in contents])  # type: ignore[union-attr]
        arrays.source_info = names
        return arrays.to(bench().device)

    return Reader(len(files), sharding, load)


@operator("io.file.read", ("dont_use_mmap", "use_o_direct"), devices=("cpu",))
def read(filepaths: Batch) -> Batch:
    """Reads the files whose paths are given as bytes."""
    bundle = bundle_of(filepaths)
    text = bundle.memory.tobytes()
    return read_files([os.fsdecode(text[at : at + size]) for at, size in bundle.extents.tolist()])
