"""Writers of TFRecord, RecordIO and tar files."""

import io
import struct
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "parity"))

from casekit import _field as field
from casekit import _masked_crc32c as masked_crc32c
from casekit import write_recordio, write_tfrecord, write_webdataset

from support.oracles.pipelines import run_graph

__all__ = ["field", "masked_crc32c", "write_recordio", "write_tfrecord", "write_webdataset"]

FORMATS = "tfrecord", "mxnet", "webdataset"


def framed(data):
    length = struct.pack("<Q", len(data))
    return length + masked_crc32c(length) + data + masked_crc32c(data)


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """A member is a name and its bytes, or a name and a type."""
    with tarfile.open(path, "w", format=format) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type,), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return str(path)


def write_payloads(format, path, payloads):
    """Returns the file's path and its index's."""
    if format == "tfrecord":
        return write_tfrecord(path, [{"data": payload} for payload in payloads])
    if format == "mxnet":
        return write_recordio(path, [(0, payload) for payload in payloads])
    return write_webdataset(path, [{"data": payload} for payload in payloads])


def payload_node(dali, format, paths, indexes=None, **more):
    readers = dali.fn.readers
    if format == "tfrecord":
        features = {"data": dali.tfrecord.FixedLenFeature([], dali.tfrecord.string, "")}
        return readers.tfrecord(path=paths, index_path=indexes, features=features, **more)["data"]
    if format == "mxnet":
        return readers.mxnet(path=paths, index_path=indexes, **more)[0]
    return readers.webdataset(paths=paths, index_paths=indexes, ext="data", **more)


def read_payloads(format, count, paths, indexes=None, package="torchdali", steps=1, **more):
    def graph(dali):
        return payload_node(dali, format, paths, indexes, **more)

    return [s.tobytes() for ((_, batch),) in run_graph(graph, count, package, steps) for s in batch]
