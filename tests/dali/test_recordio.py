"""RecordIO's parts, labels and indexes."""

import os
import struct
from pathlib import Path

import pytest
from support.oracles.pipelines import assert_close, run_graph
from support.writers.records import write_recordio

HEADER = struct.pack("<IfQQ", 0, 7, 0, 0)


def read(count, package="torchdali", **arguments):
    return run_graph(lambda dali: dali.fn.readers.mxnet(**arguments), count, package)[0]


def frame(body, part=0):
    return struct.pack("<II", 0xCED7230A, part << 29 | len(body)) + body + bytes(-len(body) % 4)


def test_records_in_parts_with_and_without_an_index(tmp_path):
    first = frame(struct.pack("<IfQQ2f", 2, 0, 0, 0, 1.5, 2.5) + b"abc")
    second = frame(HEADER + b"head", 1) + frame(b"", 2) + frame(b"body", 2) + frame(b"tail!", 3)
    (tmp_path / "data.rec").write_bytes(first + second)
    (tmp_path / "data.idx").write_text(f"1\t{len(first)}\n0\t0\n")
    paths = {"path": [str(tmp_path / "data.rec")], "index_path": [str(tmp_path / "data.idx")]}
    theirs = read(2, "nvidia.dali", **paths)
    assert_close(read(2, **paths), theirs)
    assert_close(read(2, path=paths["path"]), theirs)


def test_one_index_over_several_files(tmp_path):
    written = [write_recordio(tmp_path / f"{k}.rec", [(k, b"a"), ([k, 2], b"")]) for k in range(3)]
    paths, indexes = map(list, zip(*written, strict=True))
    offsets = [
        k * os.path.getsize(paths[0]) + int(offset)
        for k, index in enumerate(indexes)
        for offset in Path(index).read_text().split()[1::2]
    ]
    (tmp_path / "all").write_text("".join(f"{k}\t{at}\n" for k, at in enumerate(offsets)))
    theirs = read(7, "nvidia.dali", path=paths, index_path=str(tmp_path / "all"))
    for index in (tmp_path / "all", indexes, None):
        assert_close(read(7, path=paths, index_path=index), theirs)


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (frame(b"short"), "too short for its header"),
        (frame(struct.pack("<IfQQ", 2**32 - 1, 0, 0, 0)), "too short for its labels"),
        (frame(HEADER, 1) + frame(HEADER), "a part of the record is missing"),
        (frame(HEADER, 1), "cut off"),
        (frame(HEADER, 3), "no record starts here"),
    ],
)
def test_bad_records(record, problem, tmp_path):
    (tmp_path / "data.rec").write_bytes(frame(HEADER) + record)
    with pytest.raises(ValueError, match=rf"data\.rec at offset 32: .*{problem}"):
        read(2, path=tmp_path / "data.rec")
