"""Whether abandoning, rebuilding and long use leave threads, descriptors and memory flat.

A soak loads {epochs} equal epochs, which must have one checksum. It has a row for the memory after
each fifth of them, and its growth is counted from the first row. `fused` and `workers` are the two
kinds of pipeline. `remote` reads tar shards from a server on the loopback address. The soak of
`traced` has persistent workers, which count as children, as does the process that reads for
`remote`.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import re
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
from benchmarks.slow_server import avoid_proxies, serving
from benchmarks.suites.shards import write_shards
from torchdali import DataLoader, Pipeline, fn
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import MEAN, STD, dataset_of, find_images
from torchdali._engine.devices import usable_cores
from torchdali.datasets import ImageShards
from torchdali.plugin.pytorch import DALIClassificationIterator

SETTINGS = {
    "ways": "compiled,fused,workers",  # Of WAYS.
    "iterators": 2000,
    "rebuilds": 200,
    "slow_cycles": 20,  # In place of those two, where each cycle forks or downloads.
    "images": 2_000_000,  # In the soak of a loader.
    "pipeline_images": 100_000,
    "epochs": 25,
    "batch": 256,  # In a soak.
    "small_batch": 8,
    "wait": True,  # For the GPU at each step of a soak, as loss.item() does.
    "size": 224,
}
JOBS = {"abandon": "Abandoned iterators", "rebuild": "Rebuilt loaders", "soak": "Soak"}
WAYS = ("compiled", "traced", "stock", "fused", "workers", "parallel", "remote")
Source = DataLoader | DALIClassificationIterator
PIPELINES = ("fused", "workers", "parallel")
UNFIT = {("abandon", "parallel"), ("soak", "parallel"), ("soak", "stock")}
SLOW = ("traced", "stock", "parallel", "remote")  # Their cycles cost a hundred times as much.
MIB = 1 << 20


class Usage(NamedTuple):
    """Memory is in MiB. On the GPU, `tensors` are within torch's cache (`gpu`), and that within all
    that is in use on the `device`."""

    threads: float
    processes: float
    descriptors: float  # Other than those of slabs.
    slabs: float
    resident: float
    children: float  # The private memory of child processes.
    pinned: float
    tensors: float
    gpu: float
    device: float


# With everything dropped and torch's caches emptied.
# A fetcher's allocator may keep the buffers of as many requests as it ever had in flight.
ALLOWED_WHEN_IDLE = Usage(0, 0, 0, 0, 48, children=1024, pinned=0, tensors=0, gpu=0, device=16)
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
    children = memory_of_children()
    files = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    slabs = sum("memfd:torchdali-slab" in file for file in files)
    counts = len(os.listdir("/proc/self/task")), len(children), len(files) - slabs, slabs
    sizes = resident, sum(children), pinned, tensors, gpu, device
    return Usage(*counts, *(size / MIB for size in sizes))


def memory_of_children() -> list[int]:
    sizes = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):  # It has just ended.
            fields = dict(re.findall(r"(PPid|RssAnon):\s*(\d+)", path.read_text()))
            if int(fields["PPid"]) == os.getpid():
                sizes.append(int(fields.get("RssAnon", 0)) << 10)
    return sizes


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


class SeededByIndex(torch.utils.data.Subset):
    """Persistent workers are seeded only once, so otherwise their epochs would differ."""

    __getitems__ = None

    def __getitem__(self, index: int) -> object:
        torch.default_generator.manual_seed(index)
        return self.dataset[index]


class Job:
    """ImageNet's training transform over a folder of photos, repeated to `length` images."""

    def __init__(
        self, options: SimpleNamespace, batch_size: int, length: int, threads: int
    ) -> None:
        self._options, self._batch_size, self._threads = options, batch_size, threads
        photos = find_images(options.photos)
        self._paths = list(itertools.islice(itertools.cycle(photos), length))

    def build(self, way: str) -> Source:
        return self._iterator(way) if way in PIPELINES else self._loader(way)

    def with_persistent_workers(self) -> Source:
        """On the traced route. A leak in a worker would otherwise end with each epoch."""
        dataset = SeededByIndex(self._loader("traced").dataset, range(len(self._paths)))
        return DataLoader(
            dataset,
            self._batch_size,
            num_workers=self._threads,
            persistent_workers=True,
            generator=torch.Generator(),
            device=self._options.device,
            route="traced",
        )

    def _loader(self, way: str) -> DataLoader:
        geometry = v1.RandomResizedCrop(self._options.size), v1.RandomHorizontalFlip()
        transform = v1.Compose([*geometry, v1.ToTensor(), v1.Normalize(MEAN, STD)])
        if way == "remote":
            urls = [self._options.shard] * -(-len(self._paths) // len(set(self._paths)))
            shards = ImageShards(urls, "jpg", "cls", transform)
            dataset, route = torch.utils.data.Subset(shards, range(len(self._paths))), "compiled"
        else:
            dataset, route = dataset_of([], transform), way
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


def repeat(count: int, run: Callable[[int], None], on_gpu: bool) -> list[Row]:
    run(max(count // 20, 2))  # Libraries load their kernels, and start their own threads.
    before = measure_idle(on_gpu)
    run(count)
    return [{"cycles_count": count, **growth(before, measure_idle(on_gpu), ALLOWED_WHEN_IDLE)}]


def abandon(way: str, options: SimpleNamespace) -> list[Row]:
    """A loader outlives its iterators. So does a pipeline, with its one queue."""
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        source = job.build(way)
        for _ in range(count):
            if not isinstance(source, DataLoader):
                source = DALIClassificationIterator(source._pipes, reader_name="Reader")
            take(source, 1)

    count = options.slow_cycles if way in SLOW else options.iterators
    return repeat(count, run, options.device == "cuda")


def rebuild(way: str, options: SimpleNamespace) -> list[Row]:
    job = Job(options, options.small_batch, 16 * options.small_batch, threads=4)

    def run(count: int) -> None:
        for _ in range(count):
            take(job.build(way), 3)

    count = options.slow_cycles if way in SLOW else options.rebuilds
    return repeat(count, run, options.device == "cuda")


def memory_row(images: int, used: Usage) -> Row:
    return {
        "images_count": images,
        "resident_mib": round(used.resident),
        "children_mib": round(used.children),
        "pinned_mib": round(used.pinned) or None,
        "gpu_cache_mib": round(used.gpu) or None,
        "whole_gpu_mib": round(used.device) or None,
    }


def allowed_in_a_soak(way: str, before: Usage) -> Usage:
    pinned, gpu = SHARE_FOR_CACHES * before.pinned, SHARE_FOR_CACHES * before.gpu
    idle = ALLOWED_WHEN_IDLE
    return idle._replace(
        slabs=SHARE_FOR_CACHES * before.slabs,
        resident=idle.resident + pinned,
        pinned=pinned,
        # A pipeline runs on into the next epoch. A loader keeps two batches, which torch rounds up.
        tensors=gpu if way in PIPELINES else 3,
        gpu=gpu,
        device=idle.device + gpu,
    )


def soak(way: str, options: SimpleNamespace) -> list[Row]:
    images, epochs = options.pipeline_images if way in PIPELINES else options.images, options.epochs
    length = -(-images // (epochs * options.batch)) * options.batch
    job = Job(options, options.batch, length, min(usable_cores(), 16))
    source = job.with_persistent_workers() if way == "traced" else job.build(way)
    fifths = {max(epochs * fifth // 5, 1) for fifth in range(1, 6)}
    checksums, usages, rows, started = set(), [], [], time.monotonic()
    for epoch in range(1, epochs + 1):
        checksums.add(int(checksum_of_an_epoch(source, options.wait)))
        if epoch in fifths:
            time.sleep(0.1)  # What runs ahead comes to rest.
            usages.append(usage(options.device == "cuda", empty_caches=False))
            rows.append(memory_row(length * epoch, usages[-1]))
            # In case the run is cut short.
            print(f"  {way}, after {time.monotonic() - started:.0f} s: {rows[-1]}", flush=True)
    if way not in PIPELINES and not (report := source.report()).accelerated:
        raise RuntimeError(f"the soak has accelerated nothing:\n{report}")
    rows[-1]["checksums_count"] = len(checksums)
    grown = growth(usages[0], usages[-1], allowed_in_a_soak(way, usages[0]))
    rows[-1]["undue_growth"] = grown["undue_growth"]
    return rows


def run_way(job: str, way: str, options: SimpleNamespace) -> list[Row]:
    if way == "remote":
        os.environ["TORCHDALI_CACHE"] = options.indexes
        avoid_proxies()
    gc.freeze()  # Collections need not walk through what was imported.
    part = {"abandon": abandon, "rebuild": rebuild, "soak": soak}[job]
    return [{"way": way, **row} for row in part(way, options)]


def measure(run: Run, job: str) -> list[Row]:
    ways = run.settings.ways.split(",")
    if not set(ways) <= set(WAYS):
        raise ValueError(f"ways={run.settings.ways} must be among {', '.join(WAYS)}")
    options = SimpleNamespace(**vars(run.settings), photos=run.photos, device=run.device)
    rows: list[Row] = []
    for way in ways:
        if (job, way) in UNFIT:
            run.note(f"The job `{job}` leaves out `{way}`.")
            continue
        with contextlib.ExitStack() as stack:
            if way == "remote":
                folder = run.folder(write_shards, run.photos, 1, ("tar",))
                cores = sorted(os.sched_getaffinity(0))[-4:]
                server = stack.enter_context(serving(folder, 0.03, 50e6, cores))
                options.shard, options.indexes = f"{server}/0000.tar", str(folder / "cache")
            rows += in_new_process(run_way, job, way, options)
        grown = rows[-1]["undue_growth"]
        run.require(grown == "none", f"{job} {way}: grew in {grown}")
        run.require(rows[-1].get("checksums_count", 1) == 1, f"{job} {way}: the epochs differ")
    return rows
