"""What `report()` counts, and the reasons that it gives."""

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from PIL import Image
from support.oracles.loading import numbered
from torch.utils.data import BatchSampler, SequentialSampler, TensorDataset
from torchvision.datasets import ImageFolder

from torchdali import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])


def report_after_an_epoch(dataset, *arguments, **keywords):
    loader = DataLoader(dataset, *arguments, **keywords)
    list(loader)
    return loader.report()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("route", ["compiled", "traced", "stock"])
def test_images_are_counted_on_every_route(route, workers, folder, device):
    report = report_after_an_epoch(
        numbered(folder, SMALL), 4, route=route, num_workers=workers, device=device, pin_memory=True
    )
    accelerated = 0 if route == "stock" else 23
    assert (report.samples, report.images, report.accelerated) == (23, 23, accelerated)
    assert f"{accelerated} of 23 images" in str(report)


def with_opencv(path):
    return Image.fromarray(pytest.importorskip("cv2").imread(path))


def with_torchvision(path):
    return v1.functional.to_pil_image(torchvision.io.decode_image(path, "RGB"))


def test_opencvs_images_are_counted_and_named(folder):
    with_opencv(numbered(folder, None).samples[0][0])
    report = report_after_an_epoch(ImageFolder(folder, SMALL, loader=with_opencv), 4)
    assert (report.images, report.accelerated) == (23, 0)
    assert "OpenCV" in report.reasons[0] and "trace_arrays=True" in report.reasons[0]


def test_torchvisions_images_are_counted(folder):
    report = report_after_an_epoch(ImageFolder(folder, SMALL, loader=with_torchvision), 4)
    assert (report.images, report.accelerated, report.reasons) == (23, 23, [])


def test_a_reason_names_the_argument(folder):
    transform = v1.Compose([v1.Lambda(np.asarray), v1.ToTensor(), v1.Resize((8, 8))])
    report = report_after_an_epoch(ImageFolder(folder, transform), 4)
    assert report.accelerated == 0 and "numpy" in report.reasons[0]
    quantize = v1.Compose([v1.Lambda(lambda image: image.convert("HSV")), SMALL])
    assert "HSV" in report_after_an_epoch(ImageFolder(folder, quantize), 4).reasons[0]


def test_nothing_accelerated_is_always_explained(folder):
    sizes = ImageFolder(folder, lambda image: image.width)
    report = report_after_an_epoch(sizes, 4)
    assert (report.images, report.accelerated) == (23, 0)
    assert "no batch holds a tensor" in report.notes[-1]


def test_samples_are_counted_without_batching(folder):
    dataset = numbered(folder, SMALL)
    assert report_after_an_epoch(dataset, None).samples == 23
    batches = list(torch.utils.data.DataLoader(dataset, 4))
    for shape in (
        list,
        lambda batch: batch[0],
        lambda batch: {"x": batch[0], "y": batch[1].tolist()},
    ):
        assert report_after_an_epoch(list(map(shape, batches)), None).samples == 23
    table = TensorDataset(torch.zeros(10, 3), torch.arange(10))
    sampler = BatchSampler(SequentialSampler(table), 4, False)
    assert report_after_an_epoch(table, None, sampler=sampler).samples == 10


@pytest.mark.parametrize("label", [str, lambda n: {"name": str(n), "id": n}, lambda n: (n, "a")])
@pytest.mark.parametrize("route", ["compiled", "traced"])
def test_labels_have_the_stock_containers(route, label, folder, device):
    dataset = ImageFolder(folder, SMALL, label)
    (_, labels), (_, expected) = (
        next(iter(loader))
        for loader in (
            DataLoader(dataset, 4, route=route, device=device),
            torch.utils.data.DataLoader(dataset, 4),
        )
    )
    assert repr(labels).replace(", device='cuda:0'", "") == repr(expected)
