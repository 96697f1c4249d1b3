"""Servers that fail, fetchers that die, and processes that fork."""

import errno
import os
import signal
import socket
import time

import pytest
import torch

from torchdali._io.stores import jobs
from torchdali._io.stores.messages import ReadFiles
from torchdali._io.stores.objects import expand, stat
from torchdali._io.stores.reading import FilesRead, read, read_bytes, read_files
from torchdali._loader.errors.failures import is_bad_file, is_outage

PASSING = {
    429: "HTTP 429 Too Many Requests",
    503: r"HTTP 503 Service Unavailable \(SlowDown\)",
    "reset": "was reset|was cut off",
    "late reset": "was reset|was cut off",
    "short": "was cut off",
}


@pytest.fixture
def server(server, monkeypatch):
    monkeypatch.setenv("TORCHDALI_STORE_RETRIES", "2")
    return server


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_is_retried_and_then_raised(server, data, fault):
    found = stat(url := server.put("a", data[:300_000]))
    for reading in lambda: bytes(read(found, 0, 300_000)), lambda: read_bytes(url):
        server.fail("a", fault, times=2)
        assert reading() == data[:300_000]
    server.fail("a", fault, times=3)
    with pytest.raises(OSError, match=f"({PASSING[fault]}).*tried 3 times.*bucket/a") as caught:
        read_files([url])
    assert is_outage(caught.value)


def test_a_stall_is_retried_and_then_raised(server, data, monkeypatch):
    monkeypatch.setenv("TORCHDALI_STORE_TIMEOUT", "0.4")
    url = server.put("a", data[:300_000])
    server.fail("a", "late stall")
    assert read_bytes(url) == data[:300_000]
    server.fail("a", "stall", times=3)
    with pytest.raises(TimeoutError, match=r"stalled.*bucket/a") as caught:
        read_bytes(url)
    assert is_outage(caught.value)


def test_look_ups_and_listings_are_retried(server):
    server.put("a", b"1")
    server.fail("a", 500, times=2)
    server.fail("", "short")
    assert expand("gs://bucket/*") == [stat("gs://bucket/a")]


def test_a_host_that_is_down(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError, match="tried 3 times") as caught:
            stat(f"http://127.0.0.1:{deaf.getsockname()[1]}/a")
    assert is_outage(caught.value)


def test_only_a_missing_or_forbidden_file_is_a_bad_file(server):
    url = server.put("a", b"1")
    server.fail("a", 403)
    errors = read_files([url, server.url("b"), server.url("b", "gs")]).errors
    assert list(map(type, errors.values())) == [PermissionError, *[FileNotFoundError] * 2]
    assert all(map(is_bad_file, errors.values()))
    assert len(server.requests) == 3
    for with_credentials in f"{url}?sig=1", server.url("a", "gs"):
        server.fail("a", 403)
        with pytest.raises(PermissionError) as caught:
            read_files([with_credentials])
        assert is_outage(caught.value)


@pytest.mark.parametrize("content", [b"9876543210", b"01234567890", b"0", None])
def test_a_changed_object_is_an_outage(server, content):
    found = stat(server.put("a", b"0123456789"))
    server.delete("a") if content is None else server.put("a", content)
    with pytest.raises(OSError, match="bucket/a") as caught:
        read(found, 2, 3)
    assert caught.value.errno == (errno.ENOENT if content is None else errno.ESTALE)
    assert is_outage(caught.value)


def wait_for_requests(server, count):
    while len(server.requests) < count:
        time.sleep(0.005)


def test_a_killed_fetcher_is_replaced_once(server):
    url = server.put("a", b"1")
    server.fail("a", "stall")
    reading = FilesRead([url], None)
    wait_for_requests(server, 1)
    os.kill(jobs._fetchers[0]._pid, signal.SIGKILL)
    assert bytes(reading.result().view(0)) == b"1"
    server.fail("a", "stall", times=2)
    job = jobs.Job(ReadFiles([url], None))
    for requests in 3, 4:
        while len(server.requests) < requests and not job.done():
            time.sleep(0.005)
        os.kill(jobs._fetchers[0]._pid, signal.SIGKILL)
    with pytest.raises(OSError, match=r"died twice.*bucket/a"):
        job.result()


def test_a_frozen_fetcher_is_given_up(server, monkeypatch):
    url = server.put("a", b"1")
    read_bytes(url)
    fetcher = jobs._fetchers[0]
    fetcher.settings = fetcher.settings._replace(timeout=0.001)
    os.kill(fetcher._pid, signal.SIGSTOP)
    with pytest.raises(TimeoutError, match=r"no read has ended.*bucket/a"):
        read_bytes(url)
    assert read_bytes(url) == b"1"


def test_ctrl_c_spares_the_fetcher(server):
    url = server.put("a", b"1")
    read_bytes(url)
    os.kill(pid := jobs._fetchers[0]._pid, signal.SIGINT)
    assert (read_bytes(url), jobs._fetchers[0]._pid) == (b"1", pid)


class Bytes:
    def __init__(self, found):
        self.found = found

    def __len__(self):
        return self.found.size

    def __getitem__(self, index):
        return int(read(self.found, index, 1)[0]), jobs._fetchers[0]._pid


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_forked_workers_read_after_the_parent_has(server):
    dataset = Bytes(stat(server.put("a", bytes(range(8)))))
    own = dataset[0][1]
    batches = list(torch.utils.data.DataLoader(dataset, 2, num_workers=2))
    values, pids = (torch.cat(column).tolist() for column in zip(*batches, strict=True))
    assert values == list(range(8))
    assert dataset[1] == (1, own)
    assert len(set(pids) - {own}) == 2
    while any(map(is_running, pids)):  # They end with their workers.
        time.sleep(0.01)


@pytest.mark.parametrize("setting", ["TIMEOUT=0", "RETRIES=many", "CONNECTIONS=-1"])
def test_a_bad_setting(server, monkeypatch, setting):
    name, value = f"TORCHDALI_STORE_{setting}".split("=")
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be a number.*{value}"):
        stat(server.url("a"))
