"""The job that every contender runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import default_loader, is_image_file

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
Task = Literal["train", "eval", "rand_augment"]


@dataclass(frozen=True)
class Workload:
    folder: Path
    task: Task = "train"
    device: str = "cuda"
    batch_size: int = 256
    seconds: float = 5.0
    warm_up_seconds: float | None = None  # For a job that is slow to reach its pace.
    runs: int = 1  # The median counts.
    beyond_any_rate: int | None = None  # In images a second. By default: for the standard job.
    one_epoch: bool = True  # Otherwise the contender must wrap around a shorter list.
    # From the files, for the loaders that take a dataset. By default: an ImageFolder for the task.
    dataset: Callable[[list[str]], Dataset[object]] | None = None

    def make_dataset(self, files: list[str]) -> Any:
        return self.dataset(files) if self.dataset else dataset_of(files, transform_for(self.task))

    def files(self) -> list[str]:
        """The images, repeated so that no contender reaches the end of an epoch."""
        files = find_images(self.folder)
        beyond_any_rate = self.beyond_any_rate or (400_000 if self.device == "cuda" else 50_000)
        needed = int(beyond_any_rate * (self.seconds + (self.warm_up_seconds or 0) + 1))
        return files * (-(-needed // len(files)) if self.one_epoch else 1)


def find_images(folder: Path) -> list[str]:
    files = sorted(str(path) for path in folder.absolute().rglob("*") if is_image_file(path.name))
    if not files:
        raise FileNotFoundError(f"no images found under {folder}")
    return files


def transform_for(task: Task) -> transforms.Compose:
    if task == "eval":
        steps = [transforms.Resize(256), transforms.CenterCrop(224)]
    else:
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    if task == "rand_augment":
        steps.append(transforms.RandAugment(2, 9))
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def dataset_of(files: list[str], transform: Callable[[Image.Image], object]) -> ImageFolder:
    """An ImageFolder of any files, whether or not they lie in class folders."""
    dataset = ImageFolder.__new__(ImageFolder)
    dataset.loader = default_loader
    dataset.transform, dataset.target_transform = transform, None
    dataset.samples = [(file, 0) for file in files]
    return dataset


def generate_folder(root: Path, classes: int, images_per_class: int) -> None:
    """Writes JPEGs of about ImageNet's size and weight. Each class has a learnable tint."""
    random = np.random.default_rng(0)
    for label in range(classes):
        (root / f"class{label}").mkdir(parents=True)
        tint = random.uniform(70, 185, 3)
        for number in range(images_per_class):
            width, height = (500, 375) if number % 4 else (375, 500)
            pixels = tint + random.normal(0, 6, (height, width, 1))
            for detail in (6, 40, 160):
                field = Image.fromarray(random.integers(0, 256, (detail, detail, 3), np.uint8))
                smooth = np.asarray(field.resize((width, height), Image.Resampling.BICUBIC))
                pixels += (smooth - 127.5) / 4
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                root / f"class{label}" / f"{number}.jpg",
                quality=92,
                subsampling="4:4:4" if number % 5 else "4:2:0",
            )
