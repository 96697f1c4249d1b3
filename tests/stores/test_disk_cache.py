"""The disk cache, below the loader."""

import contextlib
import errno
import os
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from torchdali._io.stores import jobs
from torchdali._io.stores.fetcher import disk_cache, entries, ledger
from torchdali._io.stores.fetcher.disk_cache import BLOCK_BYTES, CachedStore
from torchdali._io.stores.fetcher.ledger import Ledger
from torchdali._io.stores.fetcher.store import Store
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.objects import stat
from torchdali._io.stores.reading import (
    FilesRead,
    read,
    read_bytes,
    read_files,
    read_many,
    using_cache,
)
from torchdali._io.stores.settings import Settings


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def new_run(folder, budget=None):
    return DiskCache(str(folder), budget, time.time(), time.time())


def files_in(folder):
    return sorted(folder.glob("??/*"))


def totals_of(folder):
    with contextlib.closing(Ledger(str(folder))) as account:
        return account.totals()


def old_file(path, content):
    Path(path).write_bytes(content)
    os.utime(path, (1000 + content[0],) * 2)
    return str(path)


def test_a_block_is_downloaded_once_for_all_readers_and_runs(server, data, folder):
    url, size = server.put("a", data[: 2 * BLOCK_BYTES + 100]), 2 * BLOCK_BYTES + 100
    found, offsets = stat(f"{url}?X-Amz-Signature=hush"), range(0, size - 100_000, 599_000)
    server.bytes_sent = 0
    with using_cache(new_run(folder)):
        fetched = read_many([found], [0] * len(offsets), offsets, [100_000] * len(offsets))
        assert bytes(read(found, size - 200, 200)) == data[size - 200 : size]
    assert all(bytes(fetched.view(k)) == data[at : at + 100_000] for k, at in enumerate(offsets))
    assert server.bytes_sent == size
    found = stat(f"{url}?X-Amz-Signature=new")
    server.delete("a")
    with using_cache(new_run(folder)):
        assert bytes(read(found, 1, size - 1)) == data[1:size]
    assert not any(b"hush" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_new_version_is_never_served_from_the_old(server, folder):
    url = server.put("a", b"first")
    for content in b"first", b"other":
        server.put("a", content)
        with using_cache(new_run(folder)):
            assert bytes(read(stat(url), 0, 5)) == read_bytes(url) == content
    server.delete("a")
    with using_cache(new_run(folder)):
        assert list(read_files([url]).errors) == [0]


def test_a_whole_file_is_checked_once_in_a_run(server, data, folder):
    url = server.put("a", data[:100_000])
    for requests in 1, 2:
        with using_cache(new_run(folder)):
            assert read_bytes(url) == read_bytes(url) == data[:100_000]
        assert len(server.requests) == requests
    assert server.bytes_sent == 100_001


def test_without_a_version_nothing_is_kept(server, folder):
    server.gives_versions = False
    with using_cache(new_run(folder)), pytest.warns(UserWarning, match="neither an ETag"):
        assert read_bytes(server.put("a", b"1")) == b"1"
    assert files_in(folder) == []


def test_files_on_a_slow_mount(tmp_path, folder):
    path = old_file(tmp_path / "a", b"first")
    with using_cache(new_run(folder)):
        fetched = read_files([path, str(tmp_path / "missing")])
        assert isinstance(fetched.errors[1], FileNotFoundError)
        os.remove(path)
        assert read_bytes(path) == b"first"
    old_file(path, b"other")
    with using_cache(new_run(folder)):
        assert read_bytes(path) == b"other"


def test_a_damaged_entry_is_a_miss_and_is_mended(server, data, folder):
    content = data[:150_000]
    found = stat(server.put("a", content))
    with using_cache(new_run(folder)):
        read(found, 0, 1)
        (path,) = files_in(folder)
        sound = path.read_bytes()
        flipped = (sound[:k] + bytes([sound[k] ^ 1]) + sound[k + 1 :] for k in range(0, 40))
        cut = (sound[:k] for k in (0, 10, 30, 70_000, len(sound) - 1))
        for damaged in *flipped, *cut, sound[:-9] + bytes(9), sound + b"0", bytes(len(sound)):
            path.write_bytes(damaged)
            assert bytes(read(found, 0, len(content))) == content
            assert path.read_bytes() == sound
    assert totals_of(folder).entries == 1


def test_the_budget_holds_and_only_earlier_runs_are_evicted(server, data, folder):
    old, new = ([server.put(f"{n}{k}", data[k:][:50_000]) for k in range(10)] for n in "ab")
    for urls in old, new:
        with using_cache(new_run(folder, 300_000)):
            for downloads in 10, 5, 5:
                server.requests.clear()
                fetched = read_files(urls)
                assert all(bytes(fetched.view(k)) == data[k:][:50_000] for k in range(10))
                assert len(server.requests) == downloads
        on_disk = sum(path.stat().st_size for path in files_in(folder))
        assert 250_000 < on_disk <= totals_of(folder).size <= 300_000


def test_a_full_cache_reads_only_what_is_wanted(server, data, folder):
    found = stat(server.put("a", data[:500_000]))
    server.bytes_sent = 0
    with using_cache(new_run(folder, 1000)):
        assert bytes(read(found, 5, 10)) == data[5:15]
    assert (server.bytes_sent, files_in(folder)) == (10, [])


def test_a_killed_writer_holds_up_nobody(server, data, folder):
    found = stat(server.put("a", data[:500_000]))
    server.fail("a", "late stall")
    cache = new_run(folder)
    request = jobs.ReadRanges({0: found}, [[0, 0, 10, 0]], cache)
    writer = jobs.Job(request, jobs.MemoryFile(), ahead_in=1)
    while len(server.requests) < 2:
        time.sleep(0.005)
    os.kill(writer._fetcher._pid, signal.SIGKILL)
    with using_cache(cache):
        assert bytes(read(found, 400_000, 10)) == data[400_000:400_010]
    assert (len(files_in(folder)), totals_of(folder).entries) == (1, 1)


def test_two_fetchers_share_the_budget(server, data, folder):
    urls, cache = [server.put(f"{k}", data[k:][:20_000]) for k in range(60)], new_run(folder, 10**6)
    for reading in [FilesRead(urls[:: 1 - 2 * k], cache, ahead_in=k) for k in (0, 1)]:
        assert reading.result().extents[:, 1].tolist() == [20_000] * 60
    totals = totals_of(folder)
    assert totals.entries == len(files_in(folder)) == 10**6 // entries.size_on_disk(20_000)


def test_emptying_the_folder_during_a_run(server, folder):
    url = server.put("a", b"1")
    with using_cache(new_run(folder)):
        read_bytes(url)
        shutil.rmtree(folder)
        assert read_bytes(url) == b"1"
    assert (len(files_in(folder)), totals_of(folder).entries) == (1, 1)


def test_a_ruined_ledger_stops_no_read(server, folder):
    folder.mkdir()
    (folder / "ledger.sqlite").write_bytes(b"no database" * 1000)
    with using_cache(new_run(folder)), pytest.warns(UserWarning, match="cannot keep more"):
        assert read_bytes(server.put("a", b"1")) == b"1"


@pytest.fixture
def in_this_process(folder):
    """For local files, which need no client."""
    warnings, account = [], Ledger(str(folder))
    store = Store(Settings(), time.sleep, int)
    yield CachedStore(store, new_run(folder), account, warnings.append), warnings
    account.close()


def test_a_file_that_was_just_written_is_not_kept(tmp_path, folder, in_this_process, monkeypatch):
    monkeypatch.setattr(disk_cache, "_COARSEST_TICK_NS", 10**12)
    (tmp_path / "a").write_bytes(b"content")
    assert in_this_process[0].read_file(str(tmp_path / "a"))[0] == b"content"
    assert files_in(folder) == []


def test_a_disk_that_fills_during_a_write(tmp_path, folder, in_this_process, monkeypatch):
    def write_half(descriptor, name, entry):
        os.write(descriptor, b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(entries, "write", write_half)
    store, warnings = in_this_process
    assert store.read_file(old_file(tmp_path / "a", b"content"))[0] == b"content"
    assert "No space left" in warnings[0]
    assert (files_in(folder), totals_of(folder).size) == ([], 0)


def test_the_last_of_a_disk_is_left_free(tmp_path, folder, in_this_process, monkeypatch):
    disk = SimpleNamespace(f_frsize=4096, f_blocks=10**6, f_bavail=10**6 // 20)
    monkeypatch.setattr(ledger.os, "statvfs", lambda _: disk)
    assert in_this_process[0].read_file(old_file(tmp_path / "a", b"content"))[0] == b"content"
    assert files_in(folder) == []
    assert totals_of(folder).full_at > 0
