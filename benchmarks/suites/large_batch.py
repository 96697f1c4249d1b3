"""The memory that a batch of very large photos takes, outputs included.

The photos have {width} by {height} pixels, and the loader has 8 threads. The later figure is what
is in use after 100 ordinary batches.
"""

import resource
from pathlib import Path

import torch

from benchmarks.photo_sets import mosaic
from benchmarks.results import Row
from benchmarks.run import Run
from benchmarks.suites.large_file import WHOLE
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import dataset_of, find_images

SETTINGS = {"width": 6000, "height": 4000, "batch_size": 256}
JOBS = {"sequential": "Sequential JPEGs", "progressive": "Progressive JPEGs"}
MOST_GB, MOST_GB_LATER = 4, 1
THREADS, LATER = 8, 100  # More threads would decode further ahead, in more memory.


def load(file: Path, count: int, ordinary: str, device: str) -> Row:
    dataset = dataset_of([str(file)] * count + [ordinary] * ((LATER + 10) * count), WHOLE)
    expected = dataset[0][0]
    batches = iter(DataLoader(dataset, count, num_workers=THREADS, device=device))
    if not (next(batches)[0].cpu() == expected).all():
        raise RuntimeError("the pixels differ from Pillow's")
    for _ in range(LATER):
        next(batches)
    return {
        "batch": count,
        "peak_gpu_memory_gb": torch.cuda.max_memory_allocated() / 1e9,
        "later_gpu_memory_gb": torch.cuda.memory_allocated() / 1e9,
        "peak_host_memory_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def write_photo(folder: Path, photos: Path, width: int, height: int, progressive: bool) -> None:
    image = mosaic(find_images(photos), width, height)
    image.save(folder / "large.jpg", quality=90, progressive=progressive)


def measure(run: Run, job: str) -> list[Row]:
    photos, settings = find_images(run.photos), run.settings
    shape = settings.width, settings.height, job == "progressive"
    file = run.folder(write_photo, run.photos, *shape) / "large.jpg"
    count = max(settings.batch_size // 8, 1) if job == "progressive" else settings.batch_size
    row = in_new_process(load, file, count, photos[0], run.device)
    is_small = row["peak_gpu_memory_gb"] <= MOST_GB and row["later_gpu_memory_gb"] <= MOST_GB_LATER
    run.require(is_small, f"{job}: over {MOST_GB} GB at the peak, or {MOST_GB_LATER} GB later")
    return [row]
