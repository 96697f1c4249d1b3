"""The photos in other formats, and a dataset of images with masks."""

import functools
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from benchmarks.photo_sets import copy_images, mosaic
from torchdali._cli.bench.workload import MEAN, STD, find_images

# The extension, and Pillow's options. ImageFolder knows no ".avif", and goes by a file's content.
SAVING = {
    "progressive": ("jpg", {"format": "JPEG", "progressive": True, "quality": "keep"}),
    "png": ("png", {"format": "PNG"}),
    "png-1024": ("png", {"format": "PNG"}),
    "webp": ("webp", {"format": "WEBP", "quality": 90}),
    "avif": ("jpg", {"format": "AVIF", "speed": 10, "max_threads": 1}),
    "tiff": ("tiff", {"format": "TIFF", "compression": "tiff_lzw"}),
    "bmp": ("bmp", {"format": "BMP"}),
    "cmyk": ("jpg", {"format": "JPEG", "quality": 90}),
}
PHOTOS_PER_LARGE_IMAGE = 12


def _large_images(photos: list[str], width: int, height: int) -> list[Image.Image]:
    starts = range(0, len(photos), PHOTOS_PER_LARGE_IMAGE)
    return [mosaic((photos * 32)[start : start + 32], width, height) for start in starts]


def _save(target: Path, kind: str, number: int, image: Image.Image) -> None:
    extension, options = SAVING[kind]
    if kind != "progressive":
        image = image.convert("CMYK" if kind == "cmyk" else "RGB")
        image.info = {}
    image.save(target / f"{number}.{extension}", **options)


def saved_again(target: Path, folder: Path, kind: str, copies: int) -> None:
    photos = find_images(folder)
    images = _large_images(photos, 1024, 1024) if kind == "png-1024" else map(Image.open, photos)
    with tempfile.TemporaryDirectory() as once, ThreadPoolExecutor() as pool:
        list(pool.map(functools.partial(_save, Path(once), kind), range(len(photos)), images))
        copy_images(target, Path(once), copies)


def distinct_webps(target: Path, folder: Path, count: int) -> None:
    """Each has a number behind its data, so that the codec does not know it from its copies."""
    files = [Path(path).read_bytes() for path in find_images(folder)]
    for number in range(count):
        copy, place = divmod(number, len(files))
        data = files[place][20:] + struct.pack("<Q", number)
        header = struct.pack("<4sI8sI", b"RIFF", len(data) + 12, b"WEBPVP8 ", len(data))
        (target / str(copy)).mkdir(exist_ok=True)
        (target / str(copy) / f"{place}.webp").write_bytes(header + data)


def _save_pair(target: Path, number: int, image: Image.Image) -> None:
    image.save(target / f"{number}.png")
    coarse = image.reduce(64).resize(image.size, Image.Resampling.BICUBIC).convert("L")
    mask = coarse.point(lambda level: level // 14)  # Regions of 19 classes.
    mask.putpalette(np.random.default_rng(0).bytes(768))
    mask.save(target / f"{number}.png.mask", "PNG")


def pairs(target: Path, folder: Path) -> None:
    images = _large_images(find_images(folder), 2048, 1024)
    with ThreadPoolExecutor() as pool:
        list(pool.map(functools.partial(_save_pair, target), range(len(images)), images))


class Pairs(torch.utils.data.Dataset):
    def __init__(self, files: list[str]) -> None:
        self.files = files
        self.geometry = v2.Compose([v2.RandomCrop(768), v2.RandomHorizontalFlip()])
        ending = [v2.ToImage(), v2.ToDtype(torch.float, True), v2.Normalize(MEAN, STD)]
        self.ending = v2.Compose(ending)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        path = self.files[index]
        image, mask = self.geometry(Image.open(path).convert("RGB"), Image.open(f"{path}.mask"))
        return self.ending(image), torch.from_numpy(np.array(mask))
