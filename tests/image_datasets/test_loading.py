"""ImageShards and ImageFiles under torch's loader, and under ours."""

import collections
import gc
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, UnidentifiedImageError
from support.oracles.loading import assert_compiles_exactly, assert_same_batches, labels_of
from support.writers.images import assert_identical
from support.writers.records import write_tar
from support.writers.shards import FORMATS, image_file, write_shard, write_shards
from torch.utils.data import ConcatDataset, RandomSampler, Subset
from torch.utils.data import DataLoader as StockLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import torchdali
from torchdali._datasets.reading.selection import Selection
from torchdali._loader.routes import caching
from torchdali.datasets import BlockSampler, ImageFiles, ImageShards

TRAINING = transforms.Compose([transforms.RandomResizedCrop(16), transforms.PILToTensor()])


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for number in range(23):
        (folder / f"{number}.jpg").write_bytes(image_file(number))
    return [folder / f"{number}.jpg" for number in range(23)]


def uploaded(server, paths):
    return [server.put(str(path).lstrip("/"), Path(path).read_bytes()) for path in paths]


def seeded(loader):
    torch.manual_seed(0)
    return list(loader)


def test_each_format_compiles_to_the_stock_loaders_batches(shards, device):
    report = assert_compiles_exactly(shards, device, batch_size=5)
    assert (report.accelerated, report.pillow_decoded) == (20, 3)
    ours = torchdali.DataLoader(shards, 4, shuffle=True, device=device)
    assert_same_batches(seeded(ours), seeded(StockLoader(shards, 4, shuffle=True)))


def test_remote_shards_give_the_local_ones_batches(shards, written, format, server, device):
    urls = uploaded(server, written[format])
    remote = ImageShards(urls, fields=FORMATS[format][1], transform=shards.transform)
    loader = torchdali.DataLoader(remote, 4, shuffle=True, device=device)
    expected = seeded(StockLoader(shards, 4, sampler=BlockSampler(remote)))
    before = len(server.requests)
    assert_same_batches(seeded(loader), expected)
    assert len(server.requests) - before == len(urls)
    assert (loader.report().route, loader.report().notes) == ("compiled", [])


def test_torchs_workers_read_local_and_remote_data(tars, written, paths, server, evaluation):
    remote = ImageShards(uploaded(server, written["tar"]), fields="cls", transform=evaluation)
    files = ImageFiles(uploaded(server, paths), range(23), evaluation)
    dataset = ConcatDataset([tars, remote, files])
    assert_same_batches(StockLoader(dataset, 23, num_workers=1), [*StockLoader(tars, 23)] * 3)
    for dataset in remote, files:
        copy = pickle.loads(pickle.dumps(dataset))
        assert_same_batches(StockLoader(copy, 9), StockLoader(tars, 9))


@pytest.mark.parametrize(("workers", "on_error"), [(0, "raise"), (2, "replace")])
def test_our_workers_are_handed_blocks(workers, on_error, tars, written, server, device):
    class Own(torch.utils.data.Dataset):
        def __init__(self, shards):
            self.shards = shards

        def __len__(self):
            return len(self.shards)

        def __getitem__(self, index):
            return self.shards[index]

    urls = uploaded(server, written["tar"])
    remote = Own(ImageShards(urls, "jpg", "cls", tars.transform, shuffle_bytes=1 << 20))
    dataset, local = (ConcatDataset([Subset(own, range(9)), own]) for own in (remote, tars))
    options = {"num_workers": workers, "persistent_workers": workers > 0, "on_error": on_error}
    loader = torchdali.DataLoader(dataset, 3, shuffle=True, device=device, **options)
    next(iter(loader))  # An epoch that is left early.
    batches, before = list(loader), len(server.requests)
    labels = labels_of(batches)
    assert sorted(labels) == sorted([*range(9), *range(23)])
    assert_same_batches(batches, StockLoader(local, 3, sampler=[9 + label for label in labels]))
    assert len(list(loader)) == 11
    assert (loader.report().route, len(server.requests) - before) == ("traced", len(urls))


def test_workers_are_handed_the_right_bytes_while_memory_is_reused(tmp_path):
    path = write_shard("parquet", tmp_path / "a", list(map(image_file, range(23))) * 6, range(138))
    dataset = ImageShards(path, "image", "label", TRAINING, shuffle_bytes=1 << 16)
    ours = torchdali.DataLoader(dataset, 4, True, num_workers=2, route="stock", device="cpu")
    stock = StockLoader(dataset, 4, sampler=BlockSampler(dataset), num_workers=2)
    assert_same_batches(seeded(ours), seeded(stock))


@pytest.mark.slow
def test_spawned_workers(tars):
    spawned = StockLoader(tars, 9, num_workers=1, multiprocessing_context="spawn")
    assert_same_batches(spawned, StockLoader(tars, 9))


@pytest.mark.parametrize("shuffle_bytes", [None, 1 << 16])
def test_text_and_json_fields(shuffle_bytes, evaluation, tmp_path, device):
    members = []
    for n in range(11):
        members += [(f"{n}.jpg", image_file(n)), (f"{n}.txt", b"a" * n), (f"{n}.cls", b"%d" % n)]
        members += [(f"{n}.json", json.dumps({"n": n, "s": str(n)}).encode())]
    path, names = write_tar(tmp_path / "a.tar", members), ["txt", "json", "cls", "__key__"]
    dataset = ImageShards(path, "jpg", names, evaluation, shuffle_bytes=shuffle_bytes)
    loader = torchdali.DataLoader(dataset, 4, device=device)
    for ours, stock in zip(loader, StockLoader(dataset, 4), strict=True):
        assert (ours[1], ours[2]["s"], ours[4]) == (stock[1], stock[2]["s"], stock[4])
        assert_same_batches(*([[own[0], own[2]["n"], own[3]]] for own in (ours, stock)))
    assert loader.report().route == "compiled"


def test_without_fields_or_labels(written, paths, evaluation, device):
    assert_compiles_exactly(ImageShards(written["tar"], transform=evaluation), device, batch_size=9)
    files = ImageFiles(paths, transform=evaluation)
    loader = torchdali.DataLoader(files, 23, device=device)
    assert_identical(*loader, *StockLoader(files, 23))
    assert loader.report().route == "compiled"


@pytest.mark.parametrize(
    "labels", [np.arange(23, dtype=np.int32), torch.ones(23, 2), np.float32(range(23)), range(23)]
)
def test_files_with_labels(labels, paths, evaluation, device):
    assert_compiles_exactly(ImageFiles(paths, labels, evaluation), device, batch_size=9)


def test_columns_of_a_table_count_by_position(paths):
    table = pytest.importorskip("pandas").DataFrame({"path": paths, "label": range(23)})[::-2]
    assert [label for _, label in ImageFiles(table.path, table.label)] == list(range(22, -1, -2))


def test_bad_arguments(paths, written):
    for attempt, error, message in [
        (lambda: ImageFiles(paths[0]), TypeError, "the single path"),
        (lambda: ImageFiles(["a", float("nan")]), TypeError, r"paths\[1\] is nan"),
        (lambda: ImageFiles(paths, [1]), ValueError, "1 labels for 23 paths"),
        (lambda: ImageFiles(paths, TRAINING), TypeError, "transform="),
        (lambda: ImageShards(written["tar"], TRAINING), ValueError, "names such as"),
        (lambda: ImageShards(written["tar"], "jpg", TRAINING), TypeError, "fields must"),
        (lambda: ImageShards(written["tar"], shuffle_bytes=2), ValueError, "shuffle_bytes"),
        (lambda: BlockSampler(range(3)), TypeError, "needs ImageShards"),
    ]:
        with pytest.raises(error, match=message):
            attempt()


def test_subsets_and_concatenations_of_all_kinds(tars, written, paths, folder, server, device):
    transform = tars.transform
    parts = [
        Subset(tars, [22, 3, -17]),
        ImageFolder(folder, transform, lambda target: target + 100),
        ImageFiles(paths[:4] + uploaded(server, paths[4:8]), range(8), transform),
        ImageShards(uploaded(server, written["parquet"]), fields="label", transform=transform),
    ]
    order = torch.randperm(57, generator=torch.Generator().manual_seed(0)).tolist()
    dataset = Subset(ConcatDataset(parts), order)
    assert_compiles_exactly(dataset, device, batch_size=12)


@pytest.mark.filterwarnings("ignore:torchdali leaves")
def test_what_does_not_compile_is_traced(tars, written, monkeypatch, device):
    class Doubled(ImageShards):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, 2 * label

    def assert_traced(dataset, obstacle):
        loader = torchdali.DataLoader(dataset, 9, device=device)
        assert_same_batches(seeded(loader), seeded(StockLoader(dataset, 9)))
        report = loader.report()
        assert (report.route, obstacle in report.notes[0]) == ("traced", True)
        return report

    doubled = Doubled(written["tar"], fields="cls", transform=TRAINING)
    assert assert_traced(doubled, "Doubled is not").accelerated >= 14
    assert labels_of(StockLoader(doubled, 9)) == list(range(0, 46, 2))
    original, convert = ImageShards.__getitem__, Image.Image.convert
    with monkeypatch.context() as patch:
        patch.setattr(ImageShards, "__getitem__", lambda self, index: original(self, 0))
        assert_traced(tars, "ImageShards.__getitem__ is replaced")
    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "convert", lambda self, mode: convert(self, mode).rotate(180))
        assert_traced(tars, "convert is replaced")
    tars.transform = transforms.Compose([lambda image: image, TRAINING])
    assert_traced(tars, "lambda")


def test_random_chains_compile_and_verify(tars, device):
    lanczos = transforms.RandomResizedCrop(16, interpolation=transforms.InterpolationMode.LANCZOS)
    tars.transform = transforms.Compose([lanczos, transforms.PILToTensor()])
    result = torchdali.verify(torchdali.DataLoader(tars, 8, shuffle=True, device=device))
    assert (bool(result), result.route) == (True, "compiled")


def test_no_python_runs_for_each_sample(tmp_path):
    path = write_shard("tar", tmp_path / "a.tar", [image_file(0)] * 256, range(256))
    loader = torchdali.DataLoader(ImageShards(path, fields="cls", transform=TRAINING), 256)
    calls = collections.Counter()
    sys.setprofile(lambda frame, event, _: calls.update([frame.f_code] * (event == "call")))
    try:
        assert labels_of(loader) == list(range(256))
    finally:
        sys.setprofile(None)
    homes = "/_datasets/", "/_io/", "/routes/"
    ours = [n for code, n in calls.items() if any(home in code.co_filename for home in homes)]
    assert 0 < max(ours) < 32


@pytest.mark.parametrize("place", ["local", "remote", "urls"])
@pytest.mark.parametrize("cache", ["ram", "gpu"])
def test_later_epochs_come_from_the_cache(
    cache, place, paths, evaluation, tmp_path, server, device, monkeypatch
):
    monkeypatch.setattr(caching, "_require_gpu", lambda device: device)  # Host tensors stand in.
    urls = local = write_shards("snappy parquet", tmp_path, [12, 11])
    if place == "urls":
        dataset = ImageFiles(uploaded(server, paths), range(23), evaluation)
    else:
        urls = uploaded(server, local) if place == "remote" else local
        dataset = ImageShards(urls, fields="label", transform=evaluation)
    expected = list(StockLoader(dataset, 5))
    loader = torchdali.DataLoader(dataset, 5, cache=cache, cache_bytes=1e7, device=device)
    assert_same_batches(loader, expected)
    list(map(os.remove, local))
    before = len(server.requests)
    assert_same_batches(loader, expected)
    assert (loader.report().cached_files, len(server.requests)) == (23, before)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("route", ["compiled", "traced"])
def test_bad_samples(route, is_remote, evaluation, tmp_path, server, device):
    members = []  # Samples 2, 4, 5 and 7 are bad, each in another way.
    for n in range(10):
        members += [(f"{n}.jpg", {2: b"text", 5: image_file(0)[:900]}.get(n, image_file(n)))]
        members += [(f"{n}.cls", b"%d" % n)] * (n != 4) + [(f"{n}.json", b"{" if n == 7 else b"1")]
    path = write_tar(tmp_path / "bad.tar", members)
    url = uploaded(server, [path])[0] if is_remote else path
    dataset = ImageShards(url, fields=["cls", "json"], transform=evaluation)
    good = Subset(dataset, [0, 1, 3, 6, 8, 9])
    loader = torchdali.DataLoader(dataset, 2, on_error="skip", route=route, device=device)
    assert_same_batches(loader, StockLoader(good, batch_sampler=[[0, 1], [2], [3], [4, 5]]))
    assert sorted(loader.report().skipped) == [f"{url}, sample {n}" for n in (2, 4, 5, 7)]

    loader = torchdali.DataLoader(dataset, 4, on_error="replace", route=route, device=device)
    images, labels, _ = map(torch.cat, zip(*loader, strict=True))
    assert labels[good.indices].tolist() == good.indices
    assert_identical(images, torch.stack([dataset[label][0] for label in labels.tolist()]))

    for index, error in (2, UnidentifiedImageError), (4, OSError), (7, OSError):
        batches = iter(torchdali.DataLoader(dataset, sampler=[index, 0], route=route))
        with pytest.raises(error, match=f"bad.tar, sample {index}"):
            next(batches)
        assert next(batches)[1].tolist() == [0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("when", ["before indexing", "after indexing"])
def test_a_record_with_a_wrong_checksum_is_a_bad_sample(when, evaluation, tmp_path):
    (path,) = map(Path, write_shards("tfrecord", tmp_path, [4]))
    if when == "after indexing":
        ImageShards(path, fields="image/class/label")
    content, status = bytearray(path.read_bytes()), path.stat()
    content[content.index(image_file(1)) + 900] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    dataset = ImageShards(path, fields="image/class/label", transform=evaluation)
    assert labels_of(torchdali.DataLoader(dataset, 4, on_error="skip")) == [0, 2, 3]
    with pytest.raises(OSError, match=r"checksum of the record's data is wrong.*sample 1"):
        list(torchdali.DataLoader(dataset, 4))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("route", ["compiled", "traced", "stock"])
@pytest.mark.parametrize("damage", ["field", "header"])
def test_a_bad_sample_does_not_keep_its_batch_in_memory(route, damage, evaluation, tmp_path):
    members = [("0.jpg", image_file(0)), ("0.cls", b"one" if damage == "field" else b"1")]
    members += [("1.jpg", image_file(1)), ("1.cls", b"1")]
    path = write_tar(tmp_path / "a.tar", members)
    dataset, stamp = ImageShards(path, "jpg", "cls", evaluation), os.stat(path).st_mtime_ns
    if damage == "header":
        with open(path, "r+b") as file:
            file.write(b"X")
        os.utime(path, ns=(stamp, stamp))
    loader = torchdali.DataLoader(dataset, 2, route=route, on_error="skip", device="cpu")
    gc.collect()
    gc.disable()
    try:
        assert sum(len(labels) for _, labels in loader) == 1
        left = [found._index for found in gc.get_objects() if type(found) is Selection]
        assert dataset._index not in left
    finally:
        gc.enable()


def test_a_missing_url_is_a_bad_sample(paths, evaluation, server):
    urls = uploaded(server, paths[:3])
    dataset = ImageFiles([urls[0], urls[1] + ".gone?token=secret", urls[2]], range(3), evaluation)
    loader = torchdali.DataLoader(dataset, 3, on_error="skip")
    assert (labels_of(loader), list(loader.report().skipped)) == ([0, 2], [urls[1] + ".gone"])
    with pytest.raises(FileNotFoundError, match="gone'"):
        list(torchdali.DataLoader(dataset, 3))


@pytest.mark.parametrize("route", ["compiled", "traced"])
def test_a_shard_that_changes_or_goes_is_no_bad_sample(route, evaluation, tmp_path):
    (path,) = write_shards("tar", tmp_path, [2])
    dataset = ImageShards(path, fields="cls", transform=evaluation)
    loader = torchdali.DataLoader(dataset, 2, on_error="skip", route=route)
    os.utime(path, (1, 1))
    with pytest.raises(OSError, match=r"changed since it was indexed.*part-00"):
        list(loader)
    os.remove(path)
    with pytest.raises(FileNotFoundError, match="part-00"):
        list(loader)


@pytest.mark.parametrize("shard", [None, "equal"])
@pytest.mark.parametrize("shuffle_bytes", [None, 1 << 16])
def test_resuming(shuffle_bytes, shard, written, device):
    def loader():
        dataset = ImageShards(written["tar"], "jpg", "cls", TRAINING, shuffle_bytes=shuffle_bytes)
        return torchdali.DataLoader(dataset, 4, shuffle=True, shard=shard, device=device)

    batches = iter(first := loader())
    delivered = [next(batches), next(batches)]
    state = first.state_dict()
    rest = [*batches, *first]
    assert sorted(labels_of(delivered + rest[:4])) == list(range(23))
    (second := loader()).load_state_dict(state)
    assert_same_batches([*second, *second], rest)


def test_an_order_that_scatters_reads_is_reported(written, evaluation):
    dataset = ImageShards(written["tar"], transform=evaluation, shuffle_bytes=1 << 16)
    loader = torchdali.DataLoader(dataset, 4, sampler=RandomSampler(dataset, num_samples=10_000))
    with pytest.warns(UserWarning, match="shuffle= and shard="):
        iter(loader)
    assert "with RandomSampler, each sample may take a request" in loader.report().notes[0]
