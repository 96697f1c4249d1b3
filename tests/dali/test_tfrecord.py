"""TFRecord's features and checksums."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from support.oracles.pipelines import assert_close, pipeline_of, run_graph, samples_of
from support.writers.records import field, framed, masked_crc32c, write_tfrecord

from torchdali import Pipeline, fn
from torchdali._cli import main
from torchdali._io.formats.record_files import crc32c
from torchdali.tfrecord import FixedLenFeature, VarLenFeature, float32, int64, string

EXAMPLES = [
    {
        "text": b"ab" * k,
        "one": np.int64([-(2**63) + k]),
        "four": np.int64([k, -1, 2**63 - 1, 300]),
        "some": np.arange(2 * k) * 1000,
        "boxes": np.float32(np.arange(4 * k) / 3),
        "élan": np.float32([k + 0.5]),
    }
    for k in range(3)
]


def read(path, count, **features):
    def graph(dali):
        return list(dali.fn.readers.tfrecord(path=path, features=features).values())

    return [[s.tolist() for s in batch] for _, batch in run_graph(graph, count)[0]]


def test_features_are_dalis(tmp_path, where):
    path, index = write_tfrecord(tmp_path / "a", EXAMPLES)

    def graph(dali, device):
        t, outputs = dali.tfrecord, []
        for features in (
            {
                "text": t.FixedLenFeature((), t.string, ""),
                "one": t.FixedLenFeature([], t.int64, -1),
                "four": t.FixedLenFeature([2, 1, 2], t.int64, 0),
                "some": t.VarLenFeature(t.int64, 0),
                "boxes": t.VarLenFeature([2, 2], t.float32, 0.0),
                "élan": t.FixedLenFeature([1], t.float32, 0.0),
            },
            {"text": t.FixedLenFeature([1], t.string, "x")},
            {
                "some": t.VarLenFeature([2], t.int64, 0),
                "boxes": t.VarLenFeature([], t.float32, 0.0),
            },
        ):
            given = {"path": path, "index_path": index, "features": features, "device": device}
            outputs += dali.fn.readers.tfrecord(**given).values()
            outputs += dali.ops.TFRecordReader(**given)().values()
        return outputs + list(dali.ops.readers.TFRecord(path, index, features)().values())

    ours = run_graph(lambda dali: graph(dali, where), 3)[0]
    theirs = run_graph(lambda dali: graph(dali, "cpu"), 3, "nvidia.dali")[0]
    assert_close(ours, theirs)
    assert [s.tolist() for s in ours[2][1]] == [s.tolist() for s in theirs[2][1]]


def test_missing_features_give_their_defaults_also_after_serializing(tmp_path):
    path, _ = write_tfrecord(tmp_path / "a", [{}, EXAMPLES[1], {"other": b""}])
    features = {
        "text": FixedLenFeature([], string, b"\xff\0"),
        "nothing": FixedLenFeature([], string, ""),
        "one": FixedLenFeature([], int64, 2**62 + 1),
        "four": FixedLenFeature([2, 2], int64, [[1, 2], [3, 4]]),
        "some": VarLenFeature(int64, []),
        "boxes": VarLenFeature([2], float32, -np.inf),
    }
    features = pickle.loads(pickle.dumps(features))
    pipeline = pipeline_of(
        lambda _: [*fn.readers.tfrecord(path=path, features=features).values()], 3
    )
    defaults = [[255, 0], [], 2**62 + 1, [[1, 2], [3, 4]], [], [[-np.inf] * 2]]
    for each in (Pipeline.deserialize(pipeline.serialize()), pipeline):
        first, second, third = zip(*map(samples_of, each.run()), strict=True)
        assert [s.tolist() for s in first] == [s.tolist() for s in third] == defaults
        for name, sample in zip(features, second, strict=True):
            assert sample.ravel().tolist() == list(EXAMPLES[1].get(name, []))


def test_any_legal_encoding(tmp_path):
    unknown = b"\x78\x81\x01" + b"\x79" + bytes(8) + b"\x7d" + bytes(4) + field(200, b"?")
    ints = field(3, b"\x08\x05" + unknown + field(1, b"\x06\x07")) + field(3, b"\x08\x08")
    floats = field(2, b"\x0d" + struct.pack("<f", 1.5) + field(1, struct.pack("<f", 2.5)))
    entries = [
        field(1, b"i") + field(2, field(1, field(1, b"replaced"))),
        field(2, unknown + ints) + unknown + field(1, b"i"),
        field(1, b"f") + field(2, floats),
        field(1, b"untyped") + field(2, b""),
    ]
    (tmp_path / "a").write_bytes(framed(b"".join(field(1, field(1, e)) + unknown for e in entries)))
    features = {"i": VarLenFeature(int64, 0), "f": VarLenFeature(float32, 0)}
    found = read(tmp_path / "a", 1, **features, untyped=VarLenFeature(int64, 9))
    assert found == [[[5, 6, 7, 8]], [[1.5, 2.5]], [[]]]


@pytest.mark.parametrize(
    "data", [b"\x0a\x05abc", b"\x0a", b"\x0b", b"\x00\x00", b"\x08\x01", b"\x10" + b"\xff" * 11]
)
def test_data_that_is_no_example(data, tmp_path):
    (tmp_path / "a").write_bytes(framed(b"") + framed(data))
    with pytest.raises(ValueError, match=r"a at offset 16: the record is not a tf\.train\.Example"):
        read(tmp_path / "a", 2, x=VarLenFeature(int64, 0))


@pytest.mark.parametrize(
    ("name", "feature", "problem"),
    [
        ("four", FixedLenFeature([3], int64, 0), r"has 4 values, .* shape \[3\]"),
        ("four", FixedLenFeature([5], int64, 0), "has 4 values"),
        ("four", VarLenFeature([3], int64, 0), r"has 4 values, .* shape \[-1, 3\]"),
        ("four", VarLenFeature(float32, 0), "holds int64, not float32"),
        ("text", FixedLenFeature([], int64, 0), "holds string, not int64"),
        ("absent", FixedLenFeature([], string, None), "is missing"),
    ],
)
def test_a_feature_that_does_not_fit(name, feature, problem, tmp_path):
    path, _ = write_tfrecord(tmp_path / "a", EXAMPLES)
    with pytest.raises(ValueError, match=f"a at offset 0: the feature '{name}' {problem}"):
        read(path, 1, **{name: feature})


def test_bad_descriptions():
    for arguments in ([2], string, ""), ([-1], int64, 0), ([], 7, 0), ([3], int64, [1, 2]):
        with pytest.raises(ValueError):
            FixedLenFeature(*arguments)
    for arguments in (int64, 1.5), (float32, "x"), (int64,):
        with pytest.raises(TypeError):
            VarLenFeature(*arguments)
    for features in ({}, {"a": 1}, "a", None):
        with pytest.raises(TypeError, match=r"test_tfrecord\.py.*features"):
            fn.readers.tfrecord(path="a", features=features)


def test_every_byte_is_under_a_checksum(tmp_path):
    path, _ = write_tfrecord(tmp_path / "a", [{"x": b"1"}, {"x": b"2"}])
    sound = Path(path).read_bytes()
    second = len(sound) // 2
    for place in range(second, len(sound)):
        Path(path).write_bytes(sound[:place] + bytes([sound[place] ^ 16]) + sound[place + 1 :])
        with pytest.raises(ValueError, match=f"a at offset {second}: .*checksum"):
            read(path, 2, x=FixedLenFeature([], string, ""))


@pytest.mark.parametrize("length", [2**40, 2**64 - 8])
def test_a_length_beyond_the_file(length, tmp_path):
    head = struct.pack("<Q", length)
    (tmp_path / "a").write_bytes(head + masked_crc32c(head) + bytes(99))
    with pytest.raises(ValueError, match=r"a at offset 0: .*(cut off|impossible)"):
        read(tmp_path / "a", 1, x=VarLenFeature(int64, 0))


@pytest.mark.parametrize("portable", [False, True])
def test_crc32c(portable):
    assert crc32c(b"123456789", portable) == 0xE3069283
    data = np.random.default_rng(0).bytes(7000)
    for size in (*range(18), 3071, 3072, 3073, 6144, 7000):
        value = crc32c(data[:size], portable)
        masked = ((value >> 15 | value << 17) + 0xA282EAD8) % 2**32
        assert struct.pack("<I", masked) == masked_crc32c(data[:size])


def test_a_real_file(sample_data, tmp_path):
    path, index = str(sample_data / "records" / "t2r_pose_env_test_data.tfrecord"), tmp_path / "i"
    main(["index", path, "-o", str(index)])

    def graph(dali):
        t = dali.tfrecord
        features = {name: t.VarLenFeature(t.float32, 0.0) for name in ("pose", "reward")}
        features["state/image"] = t.FixedLenFeature([], t.string, "")
        record = dali.fn.readers.tfrecord(path=path, index_path=str(index), features=features)
        return [*record.values(), dali.fn.decoders.image(record["state/image"])]

    assert_close(run_graph(graph, 101)[0], run_graph(graph, 101, "nvidia.dali")[0])
