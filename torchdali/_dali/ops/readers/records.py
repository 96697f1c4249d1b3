"""Readers of files that hold many samples each."""

import functools
from collections.abc import Sequence
from typing import Annotated

from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import DALIDataType, to_numpy_type, torch_type
from torchdali._dali.data.op_context import op_context
from torchdali._dali.formats.recordio import RecordIO
from torchdali._dali.formats.records import Records
from torchdali._dali.formats.tfrecord import TFRecords
from torchdali._dali.formats.webdataset import WebDataset
from torchdali._dali.ops.arguments import Bool, Kind, Object, Text, Texts
from torchdali._dali.ops.declaring import GivenArguments, operator
from torchdali._dali.ops.producers import Drawn
from torchdali._dali.ops.readers.reading import READER_HINTS, Reader, Sharding
from torchdali._io.formats.features import features_in

_DTypes = Annotated[Sequence[int], Kind("DALIDataType", many=True)]
_WHEN_MISSING = "empty", "skip", "error"
_SHUFFLING = "`random_shuffle` permutes the whole data set, not a window of `initial_fill`."


class _RecordReader(Reader):
    def __init__(self, records: Records, sharding: Sharding) -> None:
        def load(indices: IntArray) -> "tuple[Batch, ...]":
            read, finish = records.prepare(indices)
            with op_context().waiting():
                read()
            return finish()

        super().__init__(len(records), sharding, load, records.file_ends)
        self._records = records

    def draw(self) -> Drawn:
        indices = self.order.next_batch()
        load = functools.partial(self._load, indices)
        return Drawn(len(indices), load, functools.partial(self._records.prepare, indices))


def _check_tfrecord(given: GivenArguments) -> None:
    features_in(given["features"])


@operator(
    "readers.tfrecord",
    (*READER_HINTS, "use_o_direct"),
    outputs=lambda given: len(given["features"]),
    random=True,
    is_producer=True,
    old_names=("tfrecord_reader",),
    check=_check_tfrecord,
    differences=f"Indexes are optional, and checksums are verified. {_SHUFFLING} A missing "
    "feature gives its default, and one with too few values is an error.",
)
def tfrecord(
    *, path: Texts, index_path: Texts | None = None, features: Object, sharding: Sharding
) -> Reader:
    """Gives a dict with a node for each of `features`, which `torchdali.tfrecord` describes."""
    return _RecordReader(TFRecords(path, index_path, features_in(features)), sharding)


@operator(
    "readers.mxnet",
    READER_HINTS,
    outputs=2,
    devices=("cpu",),
    random=True,
    is_producer=True,
    old_names=("mxnet_reader",),
    differences=f"The index is optional, and each file may have its own. {_SHUFFLING}",
)
def mxnet(*, path: Texts, index_path: Texts | None = None, sharding: Sharding) -> Reader:
    """Gives the payload and the labels of each record in MXNet's RecordIO files."""
    return _RecordReader(RecordIO(path, index_path), sharding)


def _check_webdataset(given: GivenArguments) -> None:
    if not given["ext"]:
        raise ValueError("ext is empty")
    if given.get("dtypes") and len(given["dtypes"]) != len(given["ext"]):
        raise ValueError(f"there are {len(given['dtypes'])} dtypes for {len(given['ext'])} outputs")
    for dtype in given.get("dtypes", ()):
        to_numpy_type(dtype)
    if (behavior := given.get("missing_component_behavior", "")).lower() not in (
        "",
        *_WHEN_MISSING,
    ):
        raise ValueError(
            f"missing_component_behavior must be one of {_WHEN_MISSING}, got {behavior!r}"
        )


@operator(
    "readers.webdataset",
    READER_HINTS,
    outputs=lambda given: len(given["ext"]),
    devices=("cpu",),
    random=True,
    is_producer=True,
    check=_check_webdataset,
    differences=f"It reads PAX archives without an index too, and verifies headers. {_SHUFFLING}",
)
def webdataset(
    *,
    paths: Texts,
    index_paths: Texts | None = None,
    ext: Texts,
    case_sensitive_extensions: Bool = True,
    missing_component_behavior: Text = "empty",
    dtypes: _DTypes | None = None,
    sharding: Sharding,
) -> Reader:
    """Gives a component of each sample in tar archives for each of `ext`, such as "jpg;png"."""
    types = list(map(torch_type, dtypes or [DALIDataType.UINT8] * len(ext)))
    when_missing = missing_component_behavior.lower()
    records = WebDataset(paths, index_paths, ext, types, case_sensitive_extensions, when_missing)
    return _RecordReader(records, sharding)
