"""Small, sound files that use each feature of their formats, for mutating."""

import io
import struct
import tarfile

import numpy as np

from support.writers.records import FORMATS, write_recordio, write_tfrecord, write_webdataset


def _tar(format):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        link, long = tarfile.TarInfo("link.image"), tarfile.TarInfo("folder/" * 16 + "a.image")
        link.type, long.size = tarfile.SYMTYPE, 3
        if format == tarfile.PAX_FORMAT:
            long.pax_headers = {"size": "3"}
        archive.addfile(long, io.BytesIO(b"abc"))
        archive.addfile(link)
        end = archive.offset + 1024
    return file.getvalue()[:end]


def first_example(tfrecord):
    return tfrecord[12 : 12 + int.from_bytes(tfrecord[:8], "little")]


def record_files(folder):
    """The format, the content and the index of each. The index may be empty."""
    example = {"image": b"abc", "label": np.array([1, -300]), "box": np.ones(4, np.float32)}
    written = [
        write_tfrecord(folder / "a", [example, example | {"other": b""}]),
        write_recordio(folder / "b", [(1.0, b"abcde"), ([1.0, 2.0], b"")]),
        write_webdataset(folder / "c", [{"image": b"abc", "label": b"1"}, {"image": b"d"}]),
    ]
    for format, paths in zip(FORMATS, written, strict=True):
        file, index = ((folder / path).read_bytes() for path in paths)
        yield format, file[:4096], index
    parts = (struct.pack("<II", 0xCED7230A, kind << 29 | 24) + bytes(24) for kind in (1, 2, 3))
    yield "mxnet", b"".join(parts), b"0\t0\n"
    for format in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        yield "webdataset", _tar(format), b""
