"""What the readers of TFRecord, RecordIO and WebDataset files have in common."""

import gzip
import os
import re
import resource
import threading
from pathlib import Path

import numpy as np
import pytest
from support.oracles.pipelines import mixed, pipeline_of, run_graph
from support.writers.images import encode, picture, pillow_pixels
from support.writers.records import FORMATS, payload_node, read_payloads, write_payloads

from torchdali import Pipeline
from torchdali._cli import main
from torchdali._dali.data.files import Files

pytestmark = pytest.mark.parametrize("format", FORMATS)


def numbered(format, folder, *counts):
    """Files whose payloads count up. Returns their paths and their indexes'."""
    ends = np.cumsum(counts)
    written = [
        write_payloads(format, folder / f"{k}.data", [b"%d" % n for n in range(end - count, end)])
        for k, (count, end) in enumerate(zip(counts, ends, strict=True))
    ]
    return [list(column) for column in zip(*written, strict=True)]


def numbers(*arguments, **more):
    return list(map(int, read_payloads(*arguments, **more)))


def error_at(path, offset, *words):
    return ".*".join([re.escape(f"{path} at offset {offset}:"), *map(re.escape, words)])


@pytest.mark.parametrize(
    "sharding",
    [
        {},
        {"num_shards": 3, "shard_id": 1},
        {"num_shards": 3, "shard_id": 0, "pad_last_batch": True},
        {"num_shards": 2, "shard_id": 1, "stick_to_shard": True, "dont_use_mmap": True},
        {"num_shards": 4, "stick_to_shard": True, "pad_last_batch": True, "read_ahead": True},
    ],
)
def test_order_and_names_are_dalis(format, sharding, tmp_path):
    paths, indexes = numbered(format, tmp_path, *([11] if format == "mxnet" else [4, 1, 6]))

    def outcome(package, indexes):
        pipeline = pipeline_of(
            lambda dali: payload_node(dali, format, paths, indexes, name="R", **sharding),
            3,
            package,
        )
        samples = [
            (np.array(sample).tobytes(), sample.source_info())
            for _ in range(8)
            for sample in pipeline.run()[0]
        ]
        return samples, pipeline.reader_meta("R")

    assert outcome("torchdali", indexes) == outcome("torchdali", None)
    assert outcome("torchdali", indexes) == outcome("nvidia.dali", indexes)


def test_records_stored_by_class_are_mixed_over_the_whole_set(format, tmp_path):
    paths = []
    for label in range(20):
        path = Path(write_payloads(format, tmp_path / f"{label}.data", [b"%d" % label] * 2)[0])
        pair, end = path.read_bytes(), b""
        if format == "webdataset":
            pair, end = pair[:2048], bytes(1024)
        path.write_bytes(pair * 500 + end)
        paths.append(path)
    for shards in (1, 8):
        assert len(set(numbers(format, 256, paths, random_shuffle=True, num_shards=shards))) == 20


def test_shuffle_after_epoch_moves_files_and_with_random_shuffle_records(format, tmp_path):
    paths, _ = numbered(format, tmp_path, *[4] * 8)

    def epochs(**more):
        shards = [
            numbers(format, 16, paths, steps=2, num_shards=2, shard_id=k, seed=k, **more)
            for k in range(2)
        ]
        both = np.reshape(shards, (2, 2, 16)).transpose(1, 0, 2).reshape(2, 32)
        assert (np.sort(both) == np.arange(32)).all()
        assert set(both[0, :16]) != set(both[1, :16])
        return both

    by_file = epochs(shuffle_after_epoch=True)
    assert (np.diff(by_file.reshape(-1, 4)) == 1).all()
    assert (by_file != epochs(shuffle_after_epoch=True, shuffle_after_epoch_seed=5)).any()
    assert (np.diff(epochs(shuffle_after_epoch=True, random_shuffle=True)) == 1).mean() < 0.3


def test_serializing_and_checkpoints(format, tmp_path):
    paths, indexes = numbered(format, tmp_path, 5, 6)

    def graph(dali):
        return payload_node(dali, format, paths, indexes, random_shuffle=True)

    def steps(pipeline, count):
        return [np.array(s).tobytes() for _ in range(count) for s in pipeline.run()[0]]

    pipeline = pipeline_of(graph, 4, seed=3, enable_checkpointing=True)
    loaded = Pipeline.deserialize(pipeline.serialize())
    assert steps(pipeline, 2) == steps(loaded, 2)
    resumed = pipeline_of(graph, 4, enable_checkpointing=True, checkpoint=pipeline.checkpoint())
    assert steps(resumed, 4) == steps(loaded, 4)


def test_images_are_decoded_where_they_were_read(
    format, tmp_path, anywhere, monkeypatch, sent_to_pillow
):
    files = [encode(picture(40 + k, 30, k), subsampling=k % 3) + bytes(k) for k in range(17)]
    files.append(encode(picture(9, 7), "BMP"))  # Left to Pillow.
    path, _ = write_payloads(format, tmp_path / "images", files)
    monkeypatch.setattr(Files, "_make_data", lambda _: pytest.fail("the files were copied"))

    def graph(dali):
        if format == "mxnet":  # The labels being an output is no reason to copy either.
            encoded, *labels = dali.fn.readers.mxnet(path=path)
        else:
            encoded, labels = payload_node(dali, format, path), []
        return dali.fn.decoders.image(encoded, device=mixed(anywhere)), *labels

    for (_, images), *_ in run_graph(graph, len(files), steps=2):
        for image, file in zip(images, files, strict=True):
            assert np.array_equal(image, pillow_pixels(file))
    assert len(set(sent_to_pillow)) == 1


def test_a_bad_image_is_reported_with_its_record(format, tmp_path):
    path, _ = write_payloads(format, tmp_path / "images", [b"no image"])
    with pytest.raises(OSError, match=re.escape(path) + "( at index 0|:512:0000.data)"):
        run_graph(lambda dali: dali.fn.decoders.image(payload_node(dali, format, path)), 1)


def test_swapped_indexes_name_both_files(format, tmp_path):
    first, first_index = write_payloads(format, tmp_path / "a.data", [bytes(700), bytes(90)])
    second, second_index = write_payloads(format, tmp_path / "b.data", [bytes(90), bytes(700)])
    with pytest.raises(ValueError, match=r"a\.data at offset \d+: .*b\.idx is not its index"):
        read_payloads(format, 4, [first, second], [second_index, first_index])


@pytest.mark.parametrize("indexed", [False, True])
def test_a_file_that_is_cut_off(format, indexed, tmp_path):
    path, index = write_payloads(format, tmp_path / "a.data", [bytes(100), bytes(600)])
    content = Path(path).read_bytes()
    second = {"tfrecord": 130, "mxnet": 132, "webdataset": 1024}[format]
    for size in (second + 3, second + 520):
        Path(path).write_bytes(content[:size])
        with pytest.raises(ValueError, match=rf"a\.data at offset \d+: .*ends at offset {size}"):
            read_payloads(format, 2, path, index if indexed else None)


def test_a_file_that_shrinks_later_fails_only_its_batch(format, tmp_path):
    paths, indexes = numbered(format, tmp_path, 1, 1)
    pipeline = pipeline_of(lambda dali: payload_node(dali, format, paths, indexes), 1)
    pipeline.build()
    os.truncate(paths[0], 5)
    with pytest.raises(ValueError, match=r"0\.data at offset \d+: the file is cut off"):
        pipeline.run()
    assert np.array(pipeline.run()[0][0]).tobytes() == b"1"


@pytest.mark.parametrize("indexed", [False, True])
def test_a_damaged_header(format, indexed, tmp_path):
    path, index = write_payloads(format, tmp_path / "a.data", [b"a", b"b"])
    content = bytearray(Path(path).read_bytes())
    content[1] ^= 1
    Path(path).write_bytes(content)
    offset = 512 if indexed and format == "webdataset" else 0
    word = "no record" if format == "mxnet" else "checksum"
    with pytest.raises(ValueError, match=error_at(path, offset, word)):
        read_payloads(format, 2, path, index if indexed else None)


@pytest.mark.parametrize("indexed", [False, True])
def test_compressed_files(format, indexed, tmp_path):
    path, index = write_payloads(format, tmp_path / "a.data", [b"a", b"b"])
    Path(path).write_bytes(gzip.compress(Path(path).read_bytes()))
    assert read_payloads(format, 2, path, index if indexed else None) == [b"a", b"b"]
    Path(path).write_bytes(b"\x28\xb5\x2f\xfd" + bytes(600))
    with pytest.raises(ValueError, match=r"a\.data is compressed with zstd"):
        read_payloads(format, 2, path, index if indexed else None)


@pytest.mark.parametrize("indexed", [False, True])
def test_patterns_and_urls(format, indexed, server, tmp_path):
    paths, indexes = numbered(format, tmp_path, 2, 3)
    expected = read_payloads(format, 5, paths, indexes)
    for path in map(Path, paths + indexes):
        server.put(f"{format}/{path.name}", path.read_bytes())
    for folder in tmp_path, server.url(format), server.url(format, "s3"):
        listed = f"{folder}/{{0..1}}.idx" if indexed else None
        assert read_payloads(format, 5, f"{folder}/{{0,1}}.data", listed) == expected
    assert read_payloads(format, 5, f"{folder}/*.data") == expected


@pytest.mark.filterwarnings("ignore:the index")
def test_random_damage_gives_an_error_or_data(format, tmp_path):
    written = write_payloads(format, tmp_path / "a.data", [b"abc" * k for k in range(4)])
    random, errors = np.random.default_rng(0), 0
    for trial in range(60):
        victim = Path(written[trial % 3 == 0])
        sound = victim.read_bytes()
        content = np.frombuffer(sound, np.uint8).copy()
        content[random.integers(0, min(len(content), 700), 2)] = random.integers(48, 58, 2)
        victim.write_bytes(content[: random.integers(len(content))] if trial % 5 == 0 else content)
        try:
            assert len(read_payloads(format, 4, *written[: 1 + (trial % 3 < 2)])) == 4
        except ValueError as error:
            assert str(tmp_path) in str(error) or "too few" in str(error)
            errors += 1
        victim.write_bytes(sound)
    assert errors > 30


def test_bad_paths_and_indexes(format, tmp_path):
    (path,), (index,) = numbered(format, tmp_path, 3)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read_payloads(format, 1, path, "nowhere")
    with pytest.raises(ValueError, match="not a regular file"):
        read_payloads(format, 1, tmp_path)
    with pytest.raises(ValueError, match="2 indexes for 3 files"):
        read_payloads(format, 1, [path] * 3, [index] * 2)
    lines = Path(index).read_text().splitlines()
    Path(index).write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert numbers(format, 3, path, index) == [0, 1, 2]
    Path(index).write_text("\n".join([lines[0], "7 -1", *lines[1:]]))
    with pytest.raises(ValueError, match=r"0\.idx, line 2: expected .*0\.data"):
        read_payloads(format, 1, path, index)
    Path(index).write_text("\n".join(lines[:-1]))
    if format == "webdataset":
        with pytest.raises(ValueError, match="announces 3 samples, and has 2"):
            read_payloads(format, 1, path, index)
    else:
        with pytest.warns(UserWarning, match=r"0\.idx lists no record of .*0\.data from offset"):
            assert numbers(format, 3, path, index) == [0, 1, 0]


def test_more_files_than_descriptors(format, tmp_path):
    paths, _ = numbered(format, tmp_path, 1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2 * len(os.listdir("/proc/self/fd")) + 64
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
    try:
        assert numbers(format, limit, paths * limit) == [0] * limit
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.slow
def test_an_error_does_not_wait_for_a_file_that_hangs(format, tmp_path, monkeypatch):
    paths, indexes = numbered(format, tmp_path, 1, 1)
    hangs, released, has_returned = (threading.Event() for _ in range(3))

    def read_index(_, file):
        if file == 1:
            hangs.set()
            released.wait(5)
            has_returned.set()
        hangs.wait(5)
        raise TimeoutError(f"file {file}")

    monkeypatch.setattr("torchdali._dali.formats.records.RecordFiles.read_index", read_index)
    try:
        with pytest.raises(TimeoutError, match="file 0"):
            numbers(format, 1, paths, indexes)
        assert hangs.is_set() and not has_returned.is_set()
    finally:
        released.set()


def test_the_index_command(format, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torchdali._io.formats.walking.RecordFile.walk.__defaults__", (0, 2))
    paths, indexes = numbered(format, tmp_path, 7, 2)
    main(["index", *paths])
    printed = capsys.readouterr()
    assert "2 indexes, with 9 samples" in printed.out and "100%" in printed.err
    main(["index", *paths, "-o", str(tmp_path / "new")])
    main(
        [
            "index",
            paths[0],
            "-o",
            str(tmp_path / "one"),
            "--format",
            format.replace("mxnet", "recordio"),
        ]
    )
    for ours, theirs in zip(
        [f"{paths[1]}.idx", tmp_path / "new" / "0.data.idx", tmp_path / "one"],
        [indexes[1], indexes[0], indexes[0]],
        strict=True,
    ):
        assert Path(ours).read_text().split() == Path(theirs).read_text().split()
    assert numbers(format, 9, paths) == list(range(9))
    assert numbers(format, 7, paths[0], f"{paths[0]}.idx", "nvidia.dali") == list(range(7))

    os.truncate(paths[0], os.path.getsize(paths[0]) // 2 + 1)
    for output, message in ((paths[0], "overwrite"), (tmp_path / "cut", r"0\.data at offset \d+")):
        with pytest.raises(SystemExit):
            main(["index", paths[0], "-o", str(output)])
        assert re.search(message, capsys.readouterr().err)
    assert not list(tmp_path.glob("cut*"))
