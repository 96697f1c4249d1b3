"""Indexes are kept, shared, and built again when they must be."""

import gzip
import multiprocessing
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.writers.shards import image_file, write_shard, write_shards

from torchdali._datasets import indexing
from torchdali._datasets.index_file import IndexFile, bounds_of, write_index_file
from torchdali.datasets import ImageShards


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHDALI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def scanned(cache, tmp_path, monkeypatch):
    """Gives the shards that any process has scanned since the last call."""
    log, scan = tmp_path / "log", indexing._scan

    def noting(shard, *rest):
        with log.open("a") as file:
            print(os.path.basename(shard.url), file=file)
        return scan(shard, *rest)

    def take():
        names = sorted(log.read_text().split())
        log.write_text("")
        return names

    log.touch()
    monkeypatch.setattr(indexing, "_scan", noting)
    return take


def labels(paths):
    return [label for _, label in ImageShards(paths, fields="cls")]


def test_only_a_shard_that_changes_is_read_again(scanned, cache, tmp_path):
    paths = write_shards("tar", tmp_path, [2, 1])
    assert (labels(paths), scanned()) == ([0, 1, 2], ["part-00.tar", "part-01.tar"])
    assert (labels(paths[::-1] * 2), scanned()) == ([2, 0, 1] * 2, [])
    files = sorted(cache.rglob("*"))
    write_shard("tar", Path(paths[1]), [image_file(2)], [7])
    os.utime(paths[1], (0, 0))
    assert (labels(paths), scanned()) == ([0, 1, 7], ["part-01.tar"])
    assert sorted(cache.rglob("*")) == files


def test_a_remote_shard_that_changes(scanned, server, tmp_path):
    for label in 3, 4:
        path = Path(write_shard("tar", tmp_path / "a.tar", [image_file(0)], [label]))
        url = server.put("changing/a.tar", path.read_bytes())
        assert labels(url) == labels(f"{url}?Signature=secret") == [label]
        assert scanned() == ["a.tar"]


def test_ranks_share_the_work(scanned, tmp_path):
    paths = write_shards("tar", tmp_path, [1] * 20)
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(3)

    def rank():
        barrier.wait()
        assert labels(paths) == list(range(20))

    ranks = [context.Process(target=rank) for _ in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0] * 3
    assert scanned() == list(map(os.path.basename, paths))


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-1], lambda data: b"", lambda data: data[:7] + b"\2" + data[8:]]
)
def test_a_damaged_index_or_one_of_another_version_is_replaced(spoil, scanned, cache, tmp_path):
    paths = write_shards("tar", tmp_path, [3])
    labels(paths), scanned()
    for path in [*cache.rglob("*.index"), *cache.rglob("*.part")]:
        path.write_bytes(spoil(path.read_bytes()))
    assert (labels(paths), scanned()) == ([0, 1, 2], ["part-00.tar"])


def test_unpacked_copies_follow_their_shards(cache, tmp_path):
    path = tmp_path / "a.tar.gz"
    for count in 1, 2:
        path.write_bytes(gzip.compress(Path(*write_shards("tar", tmp_path, [count])).read_bytes()))
        assert labels(path) == list(range(count))
    (copy,) = (cache / "unpacked").glob("*-*")
    copy.unlink()
    assert labels(path) == [0, 1]


def test_a_pickle_holds_no_index_and_opens_on_another_machine(cache, tmp_path):
    paths = write_shards("tar", tmp_path, [3])
    pickled = pickle.dumps(ImageShards(paths, fields="cls"))
    assert len(pickled) < 1000
    shutil.rmtree(cache)
    os.utime(paths[0], (0, 0))
    assert pickle.loads(pickled)[2][1] == 2
    write_shards("tar", tmp_path, [12])
    with pytest.raises(OSError, match=r"part-00\.tar has changed since the dataset was created"):
        pickle.loads(pickled)


def test_a_cache_that_cannot_be_written(cache, tmp_path):
    cache.touch()
    with pytest.raises(OSError, match="set TORCHDALI_CACHE"):
        labels(write_shards("tar", tmp_path, [1]))


def test_columns_take_the_bytes_that_their_ranges_need(tmp_path):
    rows = np.array([[5, 2**40, -(2**63), -1, 0], [5, 2**40 + 255, 2**63 - 1, 255, 2**32 - 1]] * 2)
    sizes = []
    for count in 3, 4:
        write_index_file(tmp_path / "t", {}, count, bounds_of(rows), [rows[:count]])
        sizes.append((tmp_path / "t").stat().st_size)
    assert np.array_equal(IndexFile(tmp_path / "t").take(np.arange(4)[::-1]), rows[::-1])
    assert sizes[1] - sizes[0] == 0 + 1 + 8 + 2 + 4
