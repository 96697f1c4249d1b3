"""The loader's `on_error`."""

import errno
import itertools
import json
import socket
import urllib.error
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from PIL import Image, ImageOps
from support.oracles.loading import labels_of, numbered
from support.writers.images import assert_identical, write_folder
from torch.utils.data import Subset, default_collate, get_worker_info

from torchdali import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:torchdali (skipped|replaced)")

SMALL = v1.Compose([v1.Resize((9, 9)), v1.ToTensor()])
# With batches of three: one bad file, two, a whole batch, and the very last file.
BAD = [1, 3, 5, 6, 7, 8, 15]
GOOD = [index for index in range(16) if index not in BAD]
ROUTES = [{"route": "compiled"}, {"route": "stock"}, {"route": "stock", "num_workers": 1}]


@pytest.fixture
def dataset(tmp_path):
    dataset = numbered(write_folder(tmp_path, 16), SMALL)
    for number, index in enumerate(BAD):
        path = Path(dataset.samples[index][0])
        path.write_bytes([b"", b"text", path.read_bytes()[:-300], b""][number % 4])
        if number % 4 == 3:
            path.unlink()
    return dataset


def check_aligned(batches, dataset):
    for images, labels in batches:
        assert_identical(images, torch.stack([dataset[label][0] for label in labels.tolist()]))


def bad_paths(dataset):
    return [dataset.samples[index][0] for index in BAD]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_skip_gives_smaller_batches(route, dataset, device):
    loader = DataLoader(dataset, 3, on_error="skip", device=device, **route)
    for _ in range(2):
        batches = list(loader)
        assert [labels.tolist() for _, labels in batches] == [[0, 2], [4], GOOD[3:6], GOOD[6:]]
        check_aligned(batches, dataset)
    report = loader.report()
    assert (sorted(report.skipped), report.samples) == (sorted(bad_paths(dataset)), 18)
    assert bad_paths(dataset)[0] in str(report)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_replace_keeps_every_batch_full(route, dataset, device):
    loader = DataLoader(dataset, 3, on_error="replace", device=device, **route)
    batches = list(loader)
    labels = labels_of(batches)
    assert [len(images) for images, _ in batches] == [3, 3, 3, 3, 3, 1]
    assert [labels[index] for index in GOOD] == GOOD
    check_aligned(batches, dataset)
    assert sorted(loader.report().skipped) == sorted(bad_paths(dataset))


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_replacements_never_leave_the_samplers_split(route, dataset):
    split = [0, 1, 2, 3, 4, 5, 6, 7]
    labels = labels_of(DataLoader(dataset, 2, sampler=split, on_error="replace", **route))
    assert len(labels) == 8
    assert set(labels) == {0, 2, 4}


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_with_nothing_to_replace_from_the_error_comes(route, dataset):
    with pytest.raises(OSError, match=Path(dataset.samples[1][0]).name):
        list(DataLoader(dataset, 2, sampler=[1, 1], on_error="replace", **route))


def test_a_bug_in_a_transform_is_not_a_bad_file(dataset):
    dataset.transform = lambda image: image.resize((-1, 1))
    with pytest.raises(ValueError, match="must be > 0"):
        list(DataLoader(dataset, 3, on_error="skip", route="stock"))


def test_workers_see_the_users_dataset(dataset):
    dataset.target_transform = lambda _: type(get_worker_info().dataset).__name__
    loader = DataLoader(dataset, None, num_workers=1, on_error="skip", route="stock")
    assert [label for _, label in loader] == ["ImageFolder"] * len(GOOD)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_resuming_past_bad_files(on_error, dataset):
    dataset.transform = v1.Compose([v1.RandomResizedCrop(9), v1.ToTensor()])
    loader = DataLoader(dataset, 3, on_error=on_error)
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    expected = torch.cat([images.cpu() for images, _ in batches])
    loader.load_state_dict(state)
    assert_identical(torch.cat([images for images, _ in loader]), expected)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_resuming_takes_the_same_replacements_from_a_samplers_split(route, dataset):
    loader = DataLoader(dataset, 2, sampler=[0, 2, 4, 9, 3, 10, 5, 6], on_error="replace", **route)
    for stop in (1, 2, 3):
        batches = iter(loader)
        list(itertools.islice(batches, stop))
        state, expected = loader.state_dict(), labels_of(batches)
        loader.load_state_dict(state)
        assert labels_of(loader) == expected


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_only_the_first_bad_file_warns(route, dataset):
    loader = DataLoader(dataset, 3, on_error="skip", **route)
    with pytest.warns(UserWarning, match="skipped") as said:
        list(loader), list(loader)
    (warning,) = (warning for warning in said if "skipped" in str(warning.message))
    assert dataset.samples[1][0] in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_an_epoch_without_a_sound_file_is_an_error(route, dataset):
    with pytest.raises(OSError, match="no file of the epoch could be read"):
        list(DataLoader(dataset, 3, sampler=BAD, on_error="skip", **route))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_long_run_of_bad_files_is_an_error(route, on_error, dataset):
    def load(limit):
        return list(
            DataLoader(dataset, 3, on_error=on_error, max_consecutive_errors=limit, **route)
        )

    assert load(4) and load(None)  # Files 5 to 8 are bad, across two batches.
    with pytest.raises(OSError, match=f"over 3 samples in a row.*{dataset.samples[8][0]}"):
        load(3)


class Failing:
    def __init__(self, fail):
        self.fail = fail

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return self.fail() if index == 1 else index


def raising(error, cause=None):
    def fail():
        raise error from cause

    return fail


def http_error(status):
    return urllib.error.HTTPError("", status, "", {}, None)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EMFILE, ""),
        OSError(errno.ENOSPC, ""),
        OSError(errno.ESTALE, ""),
        OSError(errno.ENOTCONN, ""),
        ConnectionResetError(),
        TimeoutError(),
        MemoryError(),
        socket.gaierror(-3, ""),
        urllib.error.URLError("refused"),
        http_error(503),
        http_error(429),
    ],
    ids=repr,
)
def test_an_outage_is_raised(error):
    for fail in raising(error), raising(OSError("cannot fetch"), cause=error):
        with pytest.raises((type(error), OSError)):
            list(DataLoader(Failing(fail), 3, on_error="skip", route="stock"))


def test_the_compiled_route_raises_an_outage(dataset, monkeypatch):
    # A new error for each file: one that later batches shared would keep the iterator alive.
    def fail(path):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr("torchdali._engine.pillow.read_file", fail)
    with pytest.raises(OSError, match="Too many open files"):
        list(DataLoader(dataset, 3, on_error="skip", route="compiled"))


def read_exif(path):
    image = Image.new("RGB", (4, 4))
    image.info["exif"] = b"Exif\0\0" + path.read_bytes()
    return ImageOps.exif_transpose(image)


READERS = {
    "exif": read_exif,
    "torchvision": lambda path: torchvision.io.decode_image(str(path)),
    "numpy": np.load,
    "json": lambda path: json.loads(path.read_bytes()),
    "text": lambda path: path.read_text(encoding="ascii"),
    "xml": ElementTree.parse,
    "missing object": lambda path: raising(http_error(404))(),
    "wrapped": lambda path: raising(RuntimeError(), cause=FileNotFoundError(2, "", path))(),
}


@pytest.mark.parametrize("reader", READERS)
def test_any_unreadable_content_is_a_bad_file(reader, tmp_path):
    (tmp_path / "bad").write_bytes(b"nonsense \xff" * 9)
    dataset = Failing(lambda: READERS[reader](tmp_path / "bad"))
    loader = DataLoader(dataset, 3, on_error="skip", route="stock")
    assert [batch.tolist() for batch in loader] == [[0, 2]]
    assert loader.report().skipped[0] in (str(tmp_path / "bad"), "sample 1")


class Batching:
    """Its `__getitems__` gives a finished batch."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitems__(self, indices):
        return default_collate([self.dataset[index] for index in indices])


@pytest.mark.parametrize("route", ["traced", "stock"])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_getitems_keeps_its_meaning(on_error, route, dataset):
    batching = Subset(Batching(dataset), range(16))
    loader = DataLoader(batching, 3, collate_fn=lambda batch: batch, on_error=on_error, route=route)
    batches = list(loader)
    check_aligned(batches, dataset)
    labels = labels_of(batches)
    assert (labels if on_error == "skip" else [labels[index] for index in GOOD]) == GOOD
    assert loader.report().samples == len(labels)
