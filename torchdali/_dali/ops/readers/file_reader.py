"""Operators that read whole files."""

import os
from collections.abc import Sequence

import numpy as np

from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.files import bundle_of, read_files
from torchdali._dali.data.source_info import renamed
from torchdali._dali.ops.arguments import Bool, Ints, Text, Texts
from torchdali._dali.ops.declaring import GivenArguments, exclusive, operator
from torchdali._dali.ops.readers.reading import READER_HINTS, FileReader, Reader, Sharding
from torchdali._io import folders, lists
from torchdali._io.stores import urls


def _check_file_reader(given: GivenArguments) -> None:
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
    file_root: Text | None = None,
    file_list: Text | None = None,
    files: Texts | None = None,
    labels: Ints | None = None,
    file_filters: Texts = folders.DEFAULT_FILTERS,
    dir_filters: Texts | None = None,
    case_sensitive_filter: Bool = False,
    sharding: Sharding,
) -> Reader:
    """Gives the bytes and the label of each file, from class folders, a list file or `files`."""
    listed: lists.ListedNames | Sequence[str]
    are_in_root = file_list is None and files is None
    if file_list is not None:
        listed, numbers = lists.read_list(file_list)
        root = urls.folder_of(file_list) if file_root is None else file_root
        has_urls = b"://" in listed.text
    else:
        root = file_root or ""
        if files is None:
            files, labels = folders.list_classes(
                root, file_filters, dir_filters, case_sensitive_filter
            )
        numbers = np.array(np.arange(len(files)) if labels is None else labels, np.int32)
        listed, has_urls = files, urls.has_urls(files)
    is_remote, prefix = has_urls or urls.is_url(root), os.path.join(root, "")

    def paths_of(indices: IntArray) -> list[str]:
        if isinstance(listed, lists.ListedNames):
            names = listed.take(indices)
        else:
            names = list(map(listed.__getitem__, indices.tolist()))
        if is_remote:
            return [urls.join(root, name) for name in names]
        if are_in_root:
            return [prefix + name for name in names]
        return [name if name[:1] == "/" else prefix + name for name in names] if prefix else names

    def outputs(contents: Batch, indices: IntArray) -> tuple[Batch, Batch]:
        return contents, Batch.of_dense(numbers[indices, None])

    return FileReader(len(listed), sharding, paths_of, outputs, is_remote, listed.__getitem__)


@operator("io.file.read", ("dont_use_mmap", "use_o_direct"), devices=("cpu",), gives_files=True)
def read(filepaths: Batch) -> Batch:
    """Reads the files whose paths are given as bytes. A path ends at its first null byte."""
    bundle = bundle_of(filepaths)
    text = bundle.memory.tobytes()
    paths = (text[at : at + size].partition(b"\0")[0] for at, size in bundle.extents.tolist())
    return renamed(read_files(list(map(os.fsdecode, paths))), filepaths.source_info)
