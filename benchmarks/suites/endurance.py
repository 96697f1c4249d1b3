"""Whether abandoning, rebuilding and long use leave threads, descriptors and memory flat.

A soak loads {epochs} equal epochs, which must have one checksum, and its growth is counted after
the first fifth of them. `fused` and `workers` are the two kinds of pipeline.
"""

import ctypes
import gc
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
import torchvision.transforms as v1

from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import DataLoader, Pipeline, fn
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import MEAN, STD, dataset_of, find_images
from torchdali._engine.devices import usable_cores
from torchdali.plugin.pytorch import DALIClassificationIterator

SETTINGS = {
    "ways": "compiled,fused,workers",  # Of WAYS.
    "iterators": 2000,
    "rebuilds": 200,
    "forking_cycles": 20,  # In place of those two, where each cycle forks.
    "images": 10_000_000,  # In the soak of the compiled route.
    "pipeline_images": 100_000,
    "epochs": 25,
    "batch": 256,  # In a soak.
    "small_batch": 8,
    "wait": True,  # For the GPU at each step of a soak, as loss.item() does.
    "size": 224,
}
JOBS = {"abandon": "Abandoned iterators", "rebuild": "Rebuilt loaders", "soak": "Soak"}
WAYS = ("compiled", "traced", "stock", "fused", "workers", "parallel")
Source = DataLoader | DALIClassificationIterator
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


def usage(on_gpu: bool, empty_caches: bool) -> Usage:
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
    return usage(on_gpu, empty_caches=True)


class Job:
    """ImageNet's training transform over a folder of photos, repeated to `length` images."""

    def __init__(
        self, options: SimpleNamespace, batch_size: int, length: int, threads: int
    ) -> None:
        self._options, self._batch_size, self._threads = options, batch_size, threads
        photos = find_images(options.photos)
        self._paths = list(itertools.islice(itertools.cycle(photos), length))

    def build(self, way: str) -> Source:
        return self._loader(way) if way in ("compiled", "traced", "stock") else self._iterator(way)

    def _loader(self, route: str) -> Source:
        geometry = v1.RandomResizedCrop(self._options.size), v1.RandomHorizontalFlip()
        transform = v1.Compose([*geometry, v1.ToTensor(), v1.Normalize(MEAN, STD)])
        dataset = dataset_of([], transform)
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

    def _iterator(self, way: str) -> Source:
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


def steps_of(source: Source) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    if isinstance(source, DataLoader):
        source.generator.manual_seed(1)
        yield from source
    else:
        yield from ((step["data"], step["label"]) for (step,) in source)


def take(source: Source, steps: int) -> None:
    for _ in itertools.islice(steps_of(source), steps):
        pass


def checksum_of_an_epoch(source: Source, waits: bool) -> torch.Tensor:
    """Every bit counts, as do the places of rows, images and batches."""
    total = 0
    for images, labels in steps_of(source):
        rows = images.view(torch.int32).sum(-1, dtype=torch.int32).flatten()
        parts = torch.cat([rows.long(), labels.flatten().long()])
        weights = torch.arange(1, 2 * len(parts), 2, device=parts.device)
        total = total * 1_000_003 + (parts * weights).sum()
        if waits:
            total.item()
    return total


def growth(before: Usage, after: Usage, allowed: Usage) -> Row:
    limits = zip(Usage._fields, before, after, allowed, strict=True)
    grown = [f"{name} from {a:.0f} to {b:.0f}" for name, a, b, most in limits if b > a + most]
    return {
        "resident_growth_mib": after.resident - before.resident,
        "undue_growth": ", ".join(grown) or "none",
    }


def repeat(count: int, run: Callable[[int], None], on_gpu: bool) -> Row:
    run(max(count // 20, 2))  # Libraries load their kernels, and start their own threads.
    before = measure_idle(on_gpu)
    run(count)
    return {"cycles_count": count, **growth(before, measure_idle(on_gpu), ALLOWED_WHEN_IDLE)}


def abandon(way: str, options: SimpleNamespace) -> Row:
    """A loader outlives its iterators. So does a pipeline, with its one queue."""
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        source = job.build(way)
        for _ in range(count):
            if not isinstance(source, DataLoader):
                source = DALIClassificationIterator(source._pipes, reader_name="Reader")
            take(source, 1)

    count = options.forking_cycles if way in ("traced", "stock") else options.iterators
    return repeat(count, run, options.device == "cuda")


def rebuild(way: str, options: SimpleNamespace) -> Row:
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        for _ in range(count):
            take(job.build(way), 3)

    count = options.forking_cycles if way in FORKING else options.rebuilds
    return repeat(count, run, options.device == "cuda")


def soak(way: str, options: SimpleNamespace) -> Row:
    images = options.images if way == "compiled" else options.pipeline_images
    length = max(images // options.epochs // options.batch, 1) * options.batch
    length += options.batch * (length * options.epochs < images)
    source = Job(options, options.batch, length, min(usable_cores(), 16)).build(way)
    on_gpu = options.device == "cuda"
    checksums, usages = [], []
    for epoch in range(1, options.epochs + 1):
        checksums.append(checksum_of_an_epoch(source, options.wait))
        if epoch in (max(options.epochs // 5, 1), options.epochs):
            time.sleep(0.1)  # What runs ahead comes to rest.
            usages.append(usage(on_gpu, empty_caches=False))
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
    return {
        "images_count": length * options.epochs,
        "checksums_count": len(set(map(int, checksums))),
        "gpu_cache_mib": usages[-1].gpu or None,
        **growth(before, usages[-1], allowed),
    }


def run_ways(job: str, ways: list[str], options: SimpleNamespace) -> list[Row]:
    gc.freeze()  # Collections need not walk through what was imported.
    part = {"abandon": abandon, "rebuild": rebuild, "soak": soak}[job]
    unfit = {"abandon": ["parallel"], "rebuild": [], "soak": FORKING}[job]
    return [{"way": way, **part(way, options)} for way in ways if way not in unfit]


def measure(run: Run, job: str) -> list[Row]:
    ways = run.settings.ways.split(",")
    if not set(ways) <= set(WAYS):
        raise ValueError(f"ways={run.settings.ways} must be among {', '.join(WAYS)}")
    options = SimpleNamespace(**vars(run.settings), photos=run.photos, device=run.device)
    rows = in_new_process(run_ways, job, ways, options)
    for row in rows:
        grown = row["undue_growth"]
        run.require(grown == "none", f"{job} {row['way']}: grew in {grown}")
        run.require(row.get("checksums_count", 1) == 1, f"{job} {row['way']}: the epochs differ")
    return rows
