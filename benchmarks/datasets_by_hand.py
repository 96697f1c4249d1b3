"""Hand-written datasets, which only the traced route can accelerate."""

import io
import random
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import v2

from torchdali._cli.bench.workload import MEAN, STD, find_images

VERSIONS = {"v1": v1, "v2": v2}
Transform = Callable[[Image.Image], Any]


class Photos(torch.utils.data.Dataset):
    def __init__(self, files: list[str], transform: Transform) -> None:
        self.files = files
        self.transform = transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(self.open(self.files[index]).convert("RGB")), index

    def open(self, file: str) -> Image.Image:
        return Image.open(file)


class ZippedPhotos(Photos):
    def __init__(self, files: list[str], transform: Transform, archive: Path) -> None:
        super().__init__(files, transform)
        self.archive = archive
        self.opened: zipfile.ZipFile | None = None  # By each worker for itself.

    def open(self, file: str) -> Image.Image:
        self.opened = self.opened or zipfile.ZipFile(self.archive / "all.zip")
        return Image.open(io.BytesIO(self.opened.read(file.lstrip("/"))))


def write_archive(target: Path, folder: Path) -> None:
    with zipfile.ZipFile(target / "all.zip", "w") as zipped:
        for file in find_images(folder):
            zipped.write(file)


def _ending(version: Any) -> list[Any]:
    to_float = [v1.ToTensor()] if version is v1 else [v2.ToImage(), v2.ToDtype(torch.float, True)]
    return [*to_float, version.Normalize(MEAN, STD)]


def standard(version: Any, *augmentation: Any) -> Transform:
    geometry = [version.RandomResizedCrop(224), version.RandomHorizontalFlip()]
    return version.Compose([*geometry, *augmentation, *_ending(version)])


def rand_augment(version: Any) -> Transform:
    return standard(version, version.RandAugment(2, 9))


def _sometimes(probability: float, change: Transform) -> Transform:
    return lambda image: change(image) if random.random() < probability else image


def _blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def multi_crop(version: Any) -> Transform:
    """DINO's recipe: two views of 224 pixels, and eight of 96."""

    def view(size: int, scale: tuple[float, float], *effects: Transform) -> Transform:
        return version.Compose(
            [
                version.RandomResizedCrop(size, scale, interpolation=Image.BICUBIC),
                version.RandomHorizontalFlip(),
                version.RandomApply([version.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                version.RandomGrayscale(0.2),
                *effects,
                *_ending(version),
            ]
        )

    views = [
        view(224, (0.4, 1.0), _blur),
        view(224, (0.4, 1.0), _sometimes(0.1, _blur), _sometimes(0.2, ImageOps.solarize)),
        *[view(96, (0.05, 0.4), _sometimes(0.5, _blur))] * 8,
    ]
    return lambda image: [make(image) for make in views]
