"""The datasets and labels of the compiled route."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from support.oracles.loading import assert_compiles_exactly, labels_of, numbered
from torch.utils.data import ConcatDataset, Subset, random_split
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from torchdali import DataLoader
from torchdali._loader.compile.compiling import compile_loader
from torchdali._loader.compile.refusal import NotCompilable

SMALL = v1.Compose([v1.Resize((20, 20)), v1.ToTensor()])


def test_subsets_and_concatenations_keep_each_folders_transforms(folder, device):
    plain = ImageFolder(folder, SMALL)
    other = v1.Compose([v1.CenterCrop(20), v1.ToTensor(), v1.Normalize(0.3, 0.2)])
    shifted = ImageFolder(folder, other, target_transform=lambda target: target + 10)
    joined = ConcatDataset(
        [
            Subset(plain, torch.tensor([5, 1, -1])),
            Subset(plain, []),
            shifted,
            random_split(plain, [9, 14])[0],
        ]
    )
    nested = Subset(Subset(joined + plain, np.arange(58)[::-1] - 20), range(0, 58, 2))
    for dataset in (joined, nested):
        assert_compiles_exactly(dataset, device, batch_size=7)


@pytest.mark.parametrize(
    "target_transform",
    [float, np.int16, bool, lambda target: torch.eye(3)[target], lambda target: np.full(2, target)],
)
def test_labels_have_the_stock_dtype_and_shape(target_transform, folder, device):
    assert_compiles_exactly(ImageFolder(folder, SMALL, target_transform), device, batch_size=9)


def test_structured_labels_arrive_on_the_device(folder, device):
    dataset = ImageFolder(folder, SMALL, lambda target: {"id": (target, 0.5), "name": str(target)})
    _, labels = next(iter(DataLoader(dataset, 2, device=device)))
    assert labels["name"] == ["0", "0"]
    assert [(part.device.type, part.tolist()) for part in labels["id"]] == [
        (device, [0, 0]),
        (device, [0.5, 0.5]),
    ]


def test_edits_to_samples_and_transform_take_effect_at_the_next_epoch(folder):
    dataset = ImageFolder(folder, SMALL)
    loader = DataLoader(dataset, 30)
    assert len(next(iter(loader))[1]) == 23
    dataset.samples = [[Path(path), 5] for path, _ in dataset.samples[:4]]
    dataset.samples[1][1] = 6
    dataset.transform = v1.Compose([v1.CenterCrop(9), v1.PILToTensor()])
    ((images, labels),) = loader
    assert (images.shape, images.dtype) == ((4, 3, 9, 9), torch.uint8)
    assert labels.tolist() == [5, 6, 5, 5]


@pytest.mark.parametrize("index", [46, -47])
def test_an_index_out_of_range_fails_at_its_turn(index, folder):
    dataset = ConcatDataset([ImageFolder(folder, SMALL)] * 2)
    batches = iter(DataLoader(dataset, sampler=[0, index, 1]))
    next(batches)
    with pytest.raises(IndexError, match=str(index)):
        next(batches)
    assert len(list(batches)) == 1


@pytest.mark.parametrize(
    ("step", "is_random"),
    [
        (v1.CenterCrop(9), False),
        (v1.RandomHorizontalFlip(1), False),
        (v1.RandomVerticalFlip(0.2), True),
        (v1.RandomCrop(9), True),
        (v1.RandomResizedCrop(9), True),
    ],
)
def test_it_is_known_whether_any_folder_draws(step, is_random, folder):
    dataset = ImageFolder(folder, SMALL) + ImageFolder(folder, v1.Compose([step, SMALL]))
    assert compile_loader(DataLoader(dataset)).is_random is is_random


@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
def test_with_workers_an_edit_during_an_epoch_waits_for_the_next(container, folder):
    def two_epochs(loader_class):
        dataset = Subset(numbered(folder, SMALL), container(list(range(23))))
        loader = loader_class(dataset, num_workers=1)
        running = iter(loader)
        dataset.indices[21] = 0
        dataset.dataset.samples[22] = dataset.dataset.samples[1]
        return labels_of(running)[-2:], labels_of(loader)[-2:]

    assert two_epochs(DataLoader) == two_epochs(torch.utils.data.DataLoader) == ([21, 22], [0, 1])


def edited(transform, **attributes):
    vars(transform).update(attributes)
    return transform


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (v1.RandomCrop(9, padding=-1), "RandomCrop: padding -1"),
        (v1.CenterCrop(0), "CenterCrop: size 0"),
        (v1.CenterCrop(20_000), r"size=\(20000, 20000\); raise PIL.Image.MAX_IMAGE_PIXELS"),
        (edited(v2.RandomResizedCrop(9), ratio=(1, 2)), r"ratio=\(1, 2\) was assigned later"),
        (edited(v1.Resize(9), interpolation="bicubic"), "interpolation='bicubic' is not an"),
        (None, "a Compose holds None"),
    ],
)
def test_a_reason_names_the_argument(step, reason, folder):
    with pytest.raises(NotCompilable, match=reason):
        compile_loader(DataLoader(ImageFolder(folder, v1.Compose([step, SMALL]))))


def test_a_fill_that_v2_no_longer_reads_is_not_used(folder, device):
    crop = edited(v2.RandomCrop(24, padding=2, fill=7), fill=200)
    transform = v2.Compose([v2.Resize((20, 20)), crop, v2.ToImage()])
    assert_compiles_exactly(ImageFolder(folder, transform), device, batch_size=23)
