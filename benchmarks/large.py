"""What very large files cost: memory for a batch of them, and the delay that one causes."""

import argparse
import io
import itertools
import os
import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from photo_sets import mosaic
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

from torchdali import DataLoader
from torchdali._bench.workload import find_images

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.jpeg_writer import never_in_step

PARTS = ("memory", "delay")
WHOLE = transforms.Compose([transforms.Resize((224, 224)), transforms.PILToTensor()])


def dataset_of(files: list[str], root: Path) -> ImageFolder:
    dataset = ImageFolder(root, WHOLE, allow_empty=True)
    dataset.samples = [(file, 0) for file in files]
    return dataset


def seconds_for(work: Callable[[], object]) -> float:
    """The median of up to five runs, as many as start within a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def check_memory(name: str, file: Path, count: int, photos: list[str], device: str) -> bool:
    dataset = dataset_of([str(file)] * count + photos[:1] * (40 * count), file.parents[1])
    on_gpu, expected = device == "cuda", dataset[0][0]
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    started, batches = time.perf_counter(), iter(DataLoader(dataset, count, device=device))
    is_exact = bool((next(batches)[0].cpu() == expected).all())
    seconds = time.perf_counter() - started
    for _ in range(30):
        next(batches)
    peak, later = (torch.cuda.max_memory_allocated(), torch.cuda.memory_allocated())
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{count} x {name}: exact {is_exact}, {seconds:.1f} s; GPU peak {peak / 1e9:.2f} GB, and "
        f"{later / 1e9:.2f} GB 30 small batches later; host peak so far {host:.1f} GB"
    )
    return is_exact and peak <= 4e9 and later <= 1e9


def check_delay(name: str, file: Path, photos: list[str], device: str) -> bool:
    usual = np.resize(photos, 256).tolist()
    loaders = [
        DataLoader(dataset_of(files, file.parents[1]), 256, device=device)
        for files in (usual, [str(file), *usual[1:]])
    ]
    is_exact = torch.equal(next(iter(loaders[1]))[0][0].cpu(), loaders[1].dataset[0][0])
    plain, delayed = (seconds_for(lambda own=loader: list(own)) for loader in loaders)
    contents = file.read_bytes()
    pillow = seconds_for(lambda: Image.open(io.BytesIO(contents)).convert("RGB"))
    allowed = 2 * pillow + 0.02
    print(
        f"{name}: exact {is_exact}, delay {1e3 * (delayed - plain):.0f} ms, "
        f"Pillow {1e3 * pillow:.0f} ms, allowed {1e3 * allowed:.0f} ms"
    )
    return is_exact and delayed - plain <= allowed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--scale", type=float, default=1.0, help="of each side, for a quick run")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    device, photos = "cuda" if torch.cuda.is_available() else "cpu", find_images(options.folder)
    side, width, height = (int(size * options.scale) for size in (10_000, 6000, 4000))
    with tempfile.TemporaryDirectory() as root:
        os.mkdir(f"{root}/class")
        file, results = Path(root, "class", "file.jpg"), []
        if "memory" in options.parts:
            large = mosaic(photos, width, height)
            for name, count in ("24 MP", 256), ("24 MP, progressive", 32):
                large.save(file, quality=90, progressive="progressive" in name)
                results.append(check_memory(name, file, count, photos, device))
        if "delay" in options.parts:
            for size, kind in itertools.product((500, 2000, side), ("dense", "flat")):
                file.write_bytes(never_in_step(size, size, kind == "dense"))
                name = f"{size} x {size}, never in step, {kind}"
                results.append(check_delay(name, file, photos, device))
            huge = mosaic(photos, side, side)
            for name in "100 MP", "100 MP, progressive":
                huge.save(file, quality=90, progressive="progressive" in name)
                results.append(check_delay(name, file, photos, device))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
