"""The loader's `on_error`."""

from pathlib import Path

import pytest
import torch
import torchvision.transforms as v1
from support.images import assert_identical, write_folder
from support.loading import labels_of, numbered
from torch.utils.data import get_worker_info

from torchdali import DataLoader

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
