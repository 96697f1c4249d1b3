"""Looking up, listing and reading, for each kind of store."""

import gzip
import io
import os
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest

from torchdali._io.stores import jobs
from torchdali._io.stores.objects import expand, stat, stat_all
from torchdali._io.stores.reading import open_object, read, read_bytes, read_files, read_many
from torchdali._io.stores.urls import identity, join, redact

SCHEMES = "http", "s3", "gs", "az"
ODD_NAMES = "a b.jpg", "a+b=c&d.jpg", "100%.jpg", "a%20b.jpg", "é/中.jpg", "a#b?c.jpg", "a@b:c.jpg"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_whole_files_and_ranges(server, data, scheme):
    contents = {name: data[k : k + 1000 + k] for k, name in enumerate(ODD_NAMES)} | {"empty": b""}
    for name, content in contents.items():
        server.put(name, content)
    urls = [server.url(name, scheme) for name in contents]
    fetched = read_files(urls)
    assert [bytes(fetched.view(row)) for row in range(len(urls))] == list(contents.values())
    objects = stat_all(urls)
    assert [found.size for found in objects] == list(map(len, contents.values()))
    assert bytes(read(objects[3], 10, 90)) == contents[ODD_NAMES[3]][10:100]


def test_a_real_s3_server(s3, data):
    urls = [s3.put(f"odd/{name}", data[k : k + 500]) for k, name in enumerate(ODD_NAMES)]
    urls += s3.put("odd/empty", b""), s3.put("odd/large", data[: 9 << 20])
    listed = expand("s3://bucket/odd/**")
    assert listed == stat_all(sorted(urls))
    assert list(map(read_bytes, urls[:7])) == [data[k : k + 500] for k in range(7)]
    for url in urls[-1], s3.signed_url("odd/large"):
        assert bytes(read(stat(url), 5, 5 << 20)) == data[5 : 5 + (5 << 20)]
    assert [read_bytes(s3.signed_url(f"odd/{name}")) for name in ODD_NAMES] == list(
        map(read_bytes, urls[:7])
    )
    before = stat(urls[0])
    s3.put(f"odd/{ODD_NAMES[0]}", data[1:501])
    with pytest.raises(OSError, match=r"has changed.*s3://bucket/odd/a b\.jpg"):
        read(before, 0, 10)


@pytest.mark.parametrize("scheme", SCHEMES[1:])
def test_globs(server, scheme):
    names = "d/0.tar", "d/1.tar", "d/10.tar", "d/._0.tar", "d/e/", "d/e/2.tar", "d/e/f/3.tar", "dd"
    for name in names:
        server.put(name, b"" if name.endswith("/") else name.encode())

    def matches(pattern):
        return [found.url.partition("bucket/")[2] for found in expand(server.url(pattern, scheme))]

    assert matches("d/*") == ["d/0.tar", "d/1.tar", "d/10.tar"]
    assert matches("d/?.tar") == matches("d/[01].tar") == ["d/0.tar", "d/1.tar"]
    assert matches("*/*/*") == ["d/e/2.tar"]
    assert matches("d/**/?.tar") == ["d/0.tar", "d/1.tar", "d/e/2.tar", "d/e/f/3.tar"]
    (listed,) = expand(server.url("d/0*", scheme))
    assert bytes(read(listed, 2, 5)) == b"0.tar"
    with pytest.raises(IsADirectoryError, match="name its objects"):
        matches("d/")
    with pytest.raises(FileNotFoundError, match=r"no object matches.*\*\.png"):
        matches("d/*.png")


def test_http_cannot_be_listed(server):
    with pytest.raises(ValueError, match="HTTP has no listing"):
        expand(server.url("") + "*.tar")


def test_neighbours_are_merged_and_a_long_range_is_split(server, data):
    found = stat(server.put("a", data))
    server.requests.clear()
    offsets = [*range(0, 100_000, 1500), 10 << 20, 3000, 3100]
    fetched = read_many([found], [0] * len(offsets), offsets, [1000] * len(offsets))
    assert [bytes(fetched.view(k)) for k in range(len(offsets))] == [
        data[at : at + 1000] for at in offsets
    ]
    assert len(server.requests) == 2
    assert bytes(read(found, 1, len(data) - 1)) == data[1:]
    assert len(server.requests) == 2 + 3
    with pytest.raises(ValueError, match="bucket/a is cut off"):
        read(found, len(data) - 1, 2)


def test_the_fetchers_threads_share_one_heap(server, data):
    """glibc reserves 64 MiB, so aligned, for each further heap."""
    server.put("a", data[:100_000])
    read_files([server.url("a", "http")] * 32)
    maps = Path(f"/proc/{jobs._fetchers[0]._pid}/maps").read_text()
    ends = [int(end, 16) for end in re.findall(r"-(\w+) ---p", maps)]
    assert ends
    assert sum(end % (64 << 20) == 0 for end in ends) <= 1  # A stack's guard may, by chance.


def test_local_files_need_no_fetcher(tmp_path, data, monkeypatch):
    monkeypatch.setattr(jobs, "_fetcher", None)
    (path := tmp_path / "a").write_bytes(data[:1000])
    os.mkfifo(tmp_path / "pipe")
    found = stat(str(path))
    assert bytes(read(found, 10, 20)) == data[10:30]
    fetched = read_files([str(tmp_path / name) for name in ("b", "a", "pipe")])
    assert bytes(fetched.view(1)) == data[:1000]
    assert isinstance(fetched.errors[0], FileNotFoundError)
    assert "not a regular file" in str(fetched.errors[2])
    os.utime(path, (1, 1))
    with pytest.raises(OSError, match="has changed"):
        read(found, 10, 20)


def test_an_object_opens_as_a_file(server, data):
    members = {f"{k}.jpg": data[k * 100_000 : (k + 1) * 100_000] for k in range(50)}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    with open_object(stat(server.put("a.tar", packed.getvalue()))) as file:
        with tarfile.open(fileobj=file) as archive:
            assert {m.name: archive.extractfile(m).read() for m in archive} == members
        assert len(server.requests) < 10
        file.seek(-10_000, os.SEEK_END)
        assert file.read() == packed.getvalue()[-10_000:]
        assert file.read(1) == b""
    with open_object(stat(server.put("a.gz", gzip.compress(data[:500_000], 1)))) as file:
        assert gzip.GzipFile(fileobj=file).read() == data[:500_000]


def test_a_plain_web_server(server, data):
    server.serves_ranges = server.gives_versions = False
    url = server.put("a", data[:100])
    assert read_bytes(url) == data[:100]
    assert stat(url)[1:] == (100, "")
    with pytest.raises(OSError, match=r"does not serve byte ranges.*bucket/a"):
        read(stat(url), 1, 2)


def test_a_missing_library_names_its_extra(server, monkeypatch):
    jobs._require_obstore.cache_clear()
    monkeypatch.setattr(jobs.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ModuleNotFoundError, match=r"torchdali\[stores\]"):
        stat(server.url("a"))


def test_results_hold_no_descriptors(server):
    found = stat(server.put("a", b"0123456789"))
    before = len(os.listdir("/proc/self/fd"))
    kept = [read(found, k, 1) for k in range(10)]
    assert len(os.listdir("/proc/self/fd")) <= before
    assert bytes(np.concatenate(kept)) == b"0123456789"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://user:pass@host/a?token=1#b", "https://host/a"),
        ("https://user:p@ss@host:8/a", "https://host:8/a"),
        ("https://host:8/a@2x.jpg", "https://host:8/a@2x.jpg"),
        ("http://[::1]:8/a@2x.jpg", "http://[::1]:8/a@2x.jpg"),
        ("s3://KEY:se/cret@bucket/a", "s3://bucket/a"),
        ("s3://bucket/part-?/year=1/a", "s3://bucket/part-?/year=1/a"),
        ("az://container/a?sv=1&sig=2", "az://container/a"),
        ("/data/a@b?c=d", "/data/a@b?c=d"),
    ],
)
def test_redacting(url, name):
    assert redact(url) == name


def test_an_identity_ignores_signatures_alone():
    assert identity("https://u:p@h/a?X-Amz-Signature=1&Expires=2") == identity("https://h/a")
    assert identity("https://h/a?id=1&sig=1") == identity("https://h/a?id=1&sig=2")
    assert identity("https://h/a?id=1") != identity("https://h/a?id=2")
    assert "secret" not in identity("https://h/a?token=secret")


def test_joining():
    assert join("az://c/d/?sig=1", "./e/f.jpg") == "az://c/d/e/f.jpg?sig=1"
    assert join("https://h/d", "100%?.jpg") == "https://h/d/100%25%3F.jpg"
    assert join("/data", "s3://b/a") == "s3://b/a"
