"""Stores and the disk cache, as a user of the loader meets them."""

import os
import pickle
import warnings
from pathlib import Path

import pytest
import torch
from support.writers.images import write_folder
from support.writers.shards import image_file, write_shards
from torchvision import datasets, transforms

from torchdali import DataLoader
from torchdali._loader.routes import caching
from torchdali.datasets import ImageFiles, ImageShards

TRANSFORM = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards("tar", tmp_path_factory.mktemp("shards"), [8, 8])


@pytest.fixture(scope="module")
def expected(shards):
    return next(iter(torch.utils.data.DataLoader(ImageShards(shards, "jpg", "cls", TRANSFORM), 16)))


def remote(kind, server, shards, query=""):
    if kind == "files":
        urls = [server.put(f"{k}.jpg", image_file(k)) + query for k in range(16)]
        return ImageFiles(urls, range(16), TRANSFORM)
    urls = [server.put(Path(path).name, Path(path).read_bytes()) + query for path in shards]
    return ImageShards(urls, "jpg", "cls", TRANSFORM)


def assert_epoch(loader, expected):
    epoch = [torch.cat(column).cpu() for column in zip(*loader, strict=True)]
    torch.testing.assert_close(epoch, expected, rtol=0, atol=0)


@pytest.mark.parametrize("kind", ["shards", "files"])
@pytest.mark.parametrize(("route", "workers"), [("compiled", 0), ("traced", 0), ("stock", 1)])
def test_later_epochs_and_loaders_download_nothing(
    server, shards, expected, tmp_path, device, kind, route, workers
):
    def make_loader():
        options = {"cache": "disk", "cache_dir": tmp_path, "device": device, "route": route}
        return DataLoader(dataset, 4, num_workers=workers, **options)

    dataset = torch.utils.data.Subset(remote(kind, server, shards), range(16))
    assert_epoch(loader := make_loader(), expected)
    server.requests.clear()
    server.bytes_sent = 0
    assert_epoch(loader, expected)
    assert server.requests == []
    assert loader.report().cached_files == (16 if kind == "files" else 2)
    if workers == 0:
        assert_epoch(make_loader(), expected)
        assert server.bytes_sent == (16 if kind == "files" else 0)  # A byte to check each file.


def test_a_folder_on_a_slow_mount(tmp_path):
    dataset = datasets.ImageFolder(write_folder(tmp_path / "images", count=8), TRANSFORM)
    expected = next(iter(torch.utils.data.DataLoader(dataset, 8)))
    for path, _ in dataset.samples:
        os.utime(path, (1, 1))
    loader = DataLoader(dataset, 4, device="cpu", cache="disk", cache_dir=tmp_path / "cache")
    assert_epoch(loader, expected)
    for path, _ in dataset.samples:
        os.remove(path)
    assert_epoch(loader, expected)
    assert_epoch(pickle.loads(pickle.dumps(loader)), expected)


def test_a_full_cache_is_reported(server, shards, expected, tmp_path):
    budget = os.path.getsize(shards[0]) * 3 // 2
    options = {"cache": "disk", "cache_dir": tmp_path, "cache_bytes": budget}
    assert_epoch(loader := DataLoader(remote("shards", server, shards), 4, **options), expected)
    report = loader.report()
    assert (report.cached_files, report.cached_bytes <= budget) == (1, True)
    assert "the cache is full" in report.notes[0]


@pytest.mark.usefixtures("abandons_reads")
def test_a_cache_that_could_not_work_is_refused(server, shards, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"needs the compiled route, or a dataset of torchdali"):
        iter(DataLoader(range(4), cache="disk", cache_dir=tmp_path))
    dataset = remote("shards", server, shards)
    with pytest.raises(NotADirectoryError, match="give cache_dir a folder"):
        iter(DataLoader(dataset, cache="disk", cache_dir=shards[0]))
    monkeypatch.setattr(caching, "_NETWORK_FILE_SYSTEMS", [caching._file_system_of(tmp_path)])
    with pytest.warns(UserWarning, match="this node's own disk"):
        iter(DataLoader(dataset, cache="disk", cache_dir=tmp_path))


@pytest.mark.parametrize("kind", ["shards", "files"])
@pytest.mark.parametrize("route", ["compiled", "traced"])
@pytest.mark.usefixtures("abandons_reads")
def test_faults_pass_unseen_but_an_outage_is_never_skipped(
    server, shards, expected, monkeypatch, kind, route
):
    monkeypatch.setenv("TORCHDALI_STORE_RETRIES", "2")
    loader = DataLoader(remote(kind, server, shards), 4, on_error="skip", route=route)
    name = "9.jpg" if kind == "files" else "part-01.tar"
    server.fail(name, "short")
    server.fail(name, 503)
    assert_epoch(loader, expected)
    server.fail(name, 503, times=100)
    with pytest.raises(OSError, match=f"SlowDown.*bucket/{name}"):
        list(loader)
    assert loader.report().skipped == []


@pytest.mark.parametrize("kind", ["shards", "files"])
def test_nothing_that_is_shown_or_stored_holds_credentials(
    server, shards, tmp_path, monkeypatch, kind
):
    monkeypatch.setenv("TORCHDALI_CACHE", str(tmp_path))
    dataset = remote(kind, server, shards, "?token=hush")
    server.put("3.jpg", b"no image")
    server.fail("4.jpg", 404)
    loader = DataLoader(dataset, 4, shuffle=True, on_error="skip", cache="disk")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        list(loader)
    assert len(loader.report().skipped) == (2 if kind == "files" else 0)
    shown = dataset, loader.report(), vars(loader.report()), [str(w.message) for w in warned]
    assert "hush" not in "".join(map(str, shown))
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert files and b"hush" not in b"".join([pickle.dumps(loader.state_dict()), *files])
