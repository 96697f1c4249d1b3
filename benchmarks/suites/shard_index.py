"""What a very long data set of shards costs a rank.

The data set has {shards:,} links to one tar of {samples:,} small images, whose index is as
wide as ImageNet's would be. The clock runs in a new process, from the dataset's construction to the
first batch of a shuffled epoch with `shard="equal"`. Memory is the growth of the resident set,
after all of the index has been touched; its shared part counts once for a node.
"""

import os
import time
from pathlib import Path

import numpy as np
from torchvision import transforms

from benchmarks.results import Row
from benchmarks.run import Run, import_test_support, once
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._datasets import indexing
from torchdali._io.stores.objects import stat
from torchdali.datasets import ImageShards

DEVICE = "cpu"
SETTINGS = {"shards": 10_000, "samples": 10_000}
JOBS = {"start": "Starting an epoch"}


def write_links(folder: Path, shards: int, samples: int) -> None:
    """The links share the one shard's index too, so that only the joining is left."""
    os.environ["TORCHDALI_CACHE"] = str(folder / "cache")
    writers = import_test_support("writers.shards")
    images = [writers.image_file(0) + bytes(100_000 * (row == 0)) for row in range(samples)]
    original = writers.write_shard("tar", folder / "original", images, np.arange(samples) % 1000)
    columns = ImageShards(original, fields="cls")._index.columns
    for number in range(shards):
        (link := folder / f"{number:06}.tar").symlink_to(original)
        parts = (indexing.path_of([stat(str(path))], columns, "part") for path in (original, link))
        os.link(*parts)
    ImageShards(folder / "*.tar", fields="cls")


def resident_gb() -> np.ndarray:
    """All of it, and its shared part."""
    pages = Path("/proc/self/statm").read_text().split()[1:3]
    return np.array(pages, float) * os.sysconf("SC_PAGE_SIZE") / 1e9


def start(folder: Path, shuffle_bytes: int | None) -> Row:
    os.environ["TORCHDALI_CACHE"] = str(folder / "cache")
    transform = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
    before, started, cpu = resident_gb(), time.perf_counter(), time.process_time()
    dataset = ImageShards(folder / "*.tar", "jpg", "cls", transform, shuffle_bytes=shuffle_bytes)
    batches = iter(DataLoader(dataset, 256, True, shard="equal", device="cpu", route="compiled"))
    next(batches)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    dataset._index.cells_of(np.arange(0, len(dataset), 2000))  # A fault maps 64 KiB.
    memory, shared = (resident_gb() - before).round(2).tolist()
    return {
        "samples_count": len(dataset),
        "start_s": round(seconds, 2),
        "processor_time_s": round(cpu, 2),
        "memory_gb": memory,
        "shared_gb": shared,
        "settings": f"`shuffle_bytes={shuffle_bytes}`",
    }


def prepare(run: Run, job: str) -> None:
    once(in_new_process, write_links, run.folder(Path), run.settings.shards, run.settings.samples)


def measure(run: Run, job: str) -> list[Row]:
    return [in_new_process(start, run.folder(Path), budget) for budget in (None, 1 << 28)]
