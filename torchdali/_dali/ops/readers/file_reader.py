"""Operators that read whole files."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.files import bundle_of, read_files
from torchdali._dali.ops.arguments import Bool, Ints, Text, Texts
from torchdali._dali.ops.declaring import exclusive, operator
from torchdali._dali.ops.readers.reading import READER_HINTS, Reader, Sharding
from torchdali._io import folders, lists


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
    is_producer=True,
    old_names=("file_reader",),
    check=_check_file_reader,
    differences="`random_shuffle` permutes the whole shard, not a window of `initial_fill`.",
    gives_files=True,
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
        files, labels = folders.list_classes(
            file_root, file_filters, dir_filters, case_sensitive_filter
        )
    numbers = np.array(np.arange(len(files)) if labels is None else labels, np.int32)
    prefix = os.path.join(file_root or "", "")

    def load(indices: Any) -> tuple[Batch, Batch]:
        if isinstance(files, lists.ListedNames):
            names = files.take(indices)
        else:
            names = list(map(files.__getitem__, indices.tolist()))
        if prefix:
            names = [name if name[:1] == "/" else prefix + name for name in names]
        return read_files(names), Batch.of_dense(numbers[indices, None])

    return Reader(len(files), sharding, load)


@operator("io.file.read", ("dont_use_mmap", "use_o_direct"), devices=("cpu",), gives_files=True)
def read(filepaths: Batch) -> Batch:
    """Reads the files whose paths are given as bytes."""
    bundle = bundle_of(filepaths)
    text = bundle.memory.tobytes()
    return read_files([os.fsdecode(text[at : at + size]) for at, size in bundle.extents.tolist()])
