"""Checks that abandoning, rebuilding and long use leave threads, descriptors and memory flat."""

import argparse
import ctypes
import gc
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision
import torchvision.transforms as v1
from torchvision.datasets import ImageFolder

from torchdali import DataLoader, Pipeline, fn
from torchdali._bench.workload import MEAN, STD
from torchdali._engine.devices import usable_cores
from torchdali.plugin.pytorch import DALIClassificationIterator

PARTS = ("abandon", "rebuild", "soak")
WAYS = ("compiled", "traced", "stock", "fused", "workers", "parallel")
# Cycles of the ways that fork cost a hundred times as much, and have counts of their own.
FORKING = ("traced", "stock", "parallel")
MIB = 1 << 20


class Usage(NamedTuple):
    """Memory is in MiB. On the GPU, `tensors` are within torch's cache (`gpu`), and that within all
    that is in use on the `device`."""

    threads: float
    processes: float
    descriptors: float
    resident: float
    pinned: float
    tensors: float
    gpu: float
    device: float


# With everything dropped and torch's caches emptied.
ALLOWED_WHEN_IDLE = Usage(0, 0, 0, resident=48, pinned=0, tensors=0, gpu=0, device=16)
# Caches hold a block more or less, as timing has it. A leak of 1 KB an image would be 10 GB.
SHARE_FOR_CACHES = 0.25


def measure(on_gpu: bool, empty_caches: bool) -> Usage:
    gc.collect()
    pinned = tensors = gpu = device = 0
    if on_gpu:
        torch.cuda.synchronize()
        if empty_caches:
            torch.cuda.empty_cache()
            torch._C._host_emptyCache()
        pinned = torch.cuda.host_memory_stats().get("allocated_bytes.current", 0)
        tensors, gpu = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
        free, total = torch.cuda.mem_get_info()
        device = total - free
    ctypes.CDLL(None).malloc_trim(0)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    counts = len(os.listdir("/proc/self/task")), count_children(), len(os.listdir("/proc/self/fd"))
    return Usage(*counts, *(size / MIB for size in (resident, pinned, tensors, gpu, device)))


def count_children() -> int:
    count = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            count += int(path.read_text().rpartition(")")[2].split()[1]) == os.getpid()
        except OSError:  # It has just ended.
            continue
    return count


def measure_idle(on_gpu: bool) -> Usage:
    """Dropped threads end within moments, and then let go of their memory."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        names = [thread.name for thread in threading.enumerate()]
        if not any(name.startswith(("torchdali", "QueueFeeder")) for name in names):
            break
        time.sleep(0.02)
    time.sleep(0.05)
    return measure(on_gpu, empty_caches=True)


class Job:
    """ImageNet's training transform over a folder of photos, repeated to `length` images."""

    def __init__(
        self, options: argparse.Namespace, batch_size: int, length: int, threads: int
    ) -> None:
        self._options, self._batch_size, self._threads = options, batch_size, threads
        suffixes = ".jpg", ".jpeg"
        photos = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in suffixes)
        if not photos:
            sys.exit(f"there are no JPEG files in {options.photos}")
        self._paths = list(itertools.islice(itertools.cycle(map(str, photos)), length))

    def build(self, way: str) -> Any:
        return self._loader(way) if way in ("compiled", "traced", "stock") else self._iterator(way)

    def _loader(self, route: str) -> Any:
        geometry = v1.RandomResizedCrop(self._options.size), v1.RandomHorizontalFlip()
        transform = v1.Compose([*geometry, v1.ToTensor(), v1.Normalize(MEAN, STD)])
        dataset = ImageFolder.__new__(ImageFolder)  # With no folders of classes to list.
        torchvision.datasets.VisionDataset.__init__(dataset, "", transform=transform)
        dataset.loader = torchvision.datasets.folder.default_loader
        dataset.samples = [(path, index) for index, path in enumerate(self._paths)]
        return DataLoader(
            dataset,
            self._batch_size,
            shuffle=True,
            num_workers=self._threads if route == "compiled" else 2,
            generator=torch.Generator(),
            device=self._options.device,
            route=route,
        )

    def _iterator(self, way: str) -> Any:
        on_gpu, size, paths = self._options.device == "cuda", self._options.size, self._paths
        with Pipeline(self._batch_size, self._threads, seed=1) as pipeline:
            files, labels = fn.readers.file(files=paths, name="Reader")
            if way == "parallel":
                read = lambda info: np.fromfile(paths[info.idx_in_epoch % len(paths)], "u1")  # noqa: E731
                files = fn.external_source(read, batch=False, parallel=True)
            # Nothing is random, since a pipeline's draws differ from epoch to epoch.
            images = fn.decoders.image(files, device="mixed" if on_gpu else "cpu")
            images = fn.crop_mirror_normalize(fn.resize(images, size=[size, size]), std=255)
            images = images + 1 if way == "workers" else images  # No recipe holds a sum.
            pipeline.set_outputs(images, labels.gpu() if on_gpu else labels)
        return DALIClassificationIterator(pipeline, reader_name="Reader", auto_reset=True)


def steps_of(source: Any) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    if isinstance(source, DataLoader):
        source.generator.manual_seed(1)
        yield from source
    else:
        yield from ((step["data"], step["label"]) for (step,) in source)


def take(source: Any, steps: int) -> None:
    for _ in itertools.islice(steps_of(source), steps):
        pass


def checksum_of_an_epoch(source: Any, waits: bool) -> torch.Tensor:
    """Every bit counts, as do the places of rows, images and batches."""
    total: Any = 0
    for images, labels in steps_of(source):
        rows = images.view(torch.int32).sum(-1, dtype=torch.int32).flatten()
        parts = torch.cat([rows.long(), labels.flatten().long()])
        weights = torch.arange(1, 2 * len(parts), 2, device=parts.device)
        total = total * 1_000_003 + (parts * weights).sum()
        if waits:
            total.item()
    return total  # type: ignore[no-any-return]


def judge(title: str, before: Usage, after: Usage, allowed: Usage) -> bool:
    grown = [
        n for n, a, b, c in zip(Usage._fields, before, after, allowed, strict=True) if b > a + c
    ]
    figures = (f"{n} {a:.0f}>{b:.0f}" for n, a, b in zip(Usage._fields, before, after, strict=True))
    verdict = f"GREW: {', '.join(grown)}" if grown else "flat"
    print(f"{title}: {verdict}\n    {', '.join(figures)}", flush=True)
    return not grown


def repeat(title: str, count: int, run: Callable[[int], None], on_gpu: bool) -> bool:
    run(max(count // 20, 2))  # Libraries load their kernels, and start their own threads.
    before, started = measure_idle(on_gpu), time.monotonic()
    run(count)
    title = f"{title} {count:,} times in {time.monotonic() - started:.1f} s"
    return judge(title, before, measure_idle(on_gpu), ALLOWED_WHEN_IDLE)


def abandon(way: str, options: argparse.Namespace) -> bool:
    """A loader outlives its iterators. So does a pipeline, with its one queue."""
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        source = job.build(way)
        for _ in range(count):
            if not isinstance(source, DataLoader):
                source = DALIClassificationIterator(source._pipes, reader_name="Reader")
            take(source, 1)

    count = options.forking_cycles if way in ("traced", "stock") else options.iterators
    return repeat(f"abandon {way}", count, run, options.device == "cuda")


def rebuild(way: str, options: argparse.Namespace) -> bool:
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        for _ in range(count):
            take(job.build(way), 3)

    count = options.forking_cycles if way in FORKING else options.rebuilds
    return repeat(f"rebuild {way}", count, run, options.device == "cuda")


def soak(way: str, options: argparse.Namespace) -> bool:
    images = options.images if way == "compiled" else options.pipeline_images
    length = max(images // options.epochs // options.batch, 1) * options.batch
    length += options.batch * (length * options.epochs < images)
    source = Job(options, options.batch, length, min(usable_cores(), 16)).build(way)
    on_gpu = options.device == "cuda"
    checksums, usages, started = [], [], time.monotonic()
    for epoch in range(1, options.epochs + 1):
        checksums.append(checksum_of_an_epoch(source, options.wait))
        progress = f"soak {way}: epoch {epoch} after {time.monotonic() - started:.1f} s"
        print(f"{progress}, gpu {torch.cuda.memory_reserved() / MIB:.0f}", file=sys.stderr)
        if epoch in (max(options.epochs // 5, 1), options.epochs):
            time.sleep(0.1)  # What runs ahead comes to rest.
            usages.append(measure(on_gpu, empty_caches=False))
    distinct, seconds = set(map(int, checksums)), time.monotonic() - started
    title = (
        f"soak {way} {length * options.epochs:,} images in {seconds:.1f} s, "
        f"{options.epochs} epochs with {len(distinct)} checksum(s)"
    )
    before = usages[0]
    pinned, gpu = SHARE_FOR_CACHES * before.pinned, SHARE_FOR_CACHES * before.gpu
    idle = ALLOWED_WHEN_IDLE
    # A pipeline runs on into the next epoch. A loader keeps two batches, which torch rounds up.
    tensors = 3 if way == "compiled" else gpu
    allowed = idle._replace(
        resident=idle.resident + pinned,
        pinned=pinned,
        tensors=tensors,
        gpu=gpu,
        device=idle.device + gpu,
    )
    return judge(title, before, usages[-1], allowed) and len(distinct) == 1


def parse(arguments: list[str] | None) -> argparse.Namespace:
    formatter = argparse.ArgumentDefaultsHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add, threaded = parser.add_argument, [way for way in WAYS if way not in FORKING]
    add("photos", type=Path, help="a folder of JPEG files")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="where batches go")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to run")
    add("--ways", nargs="+", choices=WAYS, default=threaded, help="routes, and kinds of pipeline")
    add("--iterators", type=int, default=2000, help="to abandon, for each way")
    add("--rebuilds", type=int, default=200, help="for each way")
    add("--forking-cycles", type=int, default=20, help="instead of those, where each one forks")
    add("--images", type=int, default=10_000_000, help="in the soak of the compiled route")
    add("--pipeline-images", type=int, default=100_000, help="in those of fused and workers")
    add("--epochs", type=int, default=25, help="that a soak is cut into")
    add("--batch", type=int, default=256, help="in a soak")
    add("--wait", action="store_true", help="for the GPU at each step of a soak, like loss.item()")
    add("--small-batch", type=int, default=8, help="in the other parts")
    add("--size", type=int, default=224, help="of the output images")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> int:
    options, started = parse(arguments), time.monotonic()
    parts = {"abandon": abandon, "rebuild": rebuild, "soak": soak}
    passed = [
        parts[part](way, options)
        for part in options.parts
        for way in options.ways
        if part == "rebuild" or way not in (FORKING if part == "soak" else ("parallel",))
    ]
    print(f"{sum(passed)} of {len(passed)} passed in {time.monotonic() - started:.0f} s")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    gc.freeze()  # Collections need not walk through what was imported.
    sys.exit(main())
