"""The data of the benchmarks, made from one folder of photos."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from torchdali._cli.bench.workload import find_images


def copy_images(target: Path, folder: Path, copies: int) -> None:
    """Real copies, so that the files overflow the processor's caches but sit in the page cache."""
    files = find_images(folder)

    def copy_all(copy: int) -> None:
        (target / str(copy)).mkdir()
        for number, file in enumerate(files):
            shutil.copyfile(file, target / str(copy) / f"{number}{Path(file).suffix}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(copy_all, range(copies)))


def web_mix(target: Path, folder: Path, copies: int) -> None:
    """Of every 20 photos, four become progressive, with their own quantisers, and one a PNG."""
    with tempfile.TemporaryDirectory() as mixed:
        for number, file in enumerate(find_images(folder)):
            image, stem = Image.open(file), f"{mixed}/{number}"
            if number % 5 == 0:
                image.save(f"{stem}.jpg", progressive=True, quality="keep")
            elif number % 20 == 1:
                image.convert("RGB").save(f"{stem}.png")
            else:
                shutil.copyfile(file, f"{stem}.jpg")
        copy_images(target, Path(mixed), copies)


def twelve_megapixels(target: Path, folder: Path, copies: int) -> None:
    """Eight files in 4:2:0 stand for the photos, and are about as large as 200 of them."""
    photos = find_images(folder)
    with tempfile.TemporaryDirectory() as large:
        for number in range(8):
            size = (4000, 3000) if number % 4 else (3000, 4000)
            start = number * len(photos) // 8
            image = mosaic(photos[start:] + photos[:start], *size)
            image.save(f"{large}/{number}.jpg", quality=90, subsampling="4:2:0")
        copy_images(target, Path(large), copies)


def mosaic(photos: list[str], width: int, height: int) -> Image.Image:
    """Photos side by side, so that there is as much detail in each pixel as in them."""
    image = Image.new("RGB", (width, height))
    places = [(x, y) for y in range(0, height, 300) for x in range(0, width, 300)]
    tiles = [Image.open(path).convert("RGB").crop((0, 0, 300, 300)) for path in photos[:50]]
    for number, place in enumerate(places):
        image.paste(tiles[number % len(tiles)], place)
    return image
