"""The training job from tar shards behind a slow server, beside webdataset with the stock loader.

The server is on the loopback address and has cores of its own. It delays each request by
{latency_ms:g} ms, and gives each connection {connection_mb:g} MB a second. Each loader has {cores}
cores, for its child processes too. The batch is {batch_size}, and a run lasts {seconds:g} seconds.
An epoch names each shard many times, and each is downloaded as often. Indexing is not timed.
"""

import collections
import dataclasses
import functools
import os
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from benchmarks.slow_server import avoid_proxies, serving
from benchmarks.suites.shards import write_shards
from torchdali import DataLoader
from torchdali._cli.bench.contenders import STOCK, TORCHDALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import cpu_seconds, hold_to_cores
from torchdali._cli.bench.workload import Task, Workload, find_images, transform_for
from torchdali._io.stores.objects import stat_all
from torchdali._io.stores.read_ahead import ReadAhead
from torchdali.datasets import ImageFiles, ImageShards

SETTINGS = ON_PHOTOS | {
    "seconds": 4.0,
    "copies": 16,
    "cores": 8,
    "latency_ms": 30.0,
    "connection_mb": 50.0,
    "reading_gb": 6.0,
}
JOBS = {
    "train": "Training from the server",
    "disk-cache": "Training from a warm disk cache",
    "reading": "Reading alone, in order",
}
_BEYOND_ANY_RATE = {"cuda": 150_000, "cpu": 10_000}
_MOST_SERVER_CORES = 4
_SAMPLE_BYTES = 110_000


def urls_of(server: str, folder: Path) -> list[str]:
    avoid_proxies()
    return [f"{server}/{path.name}" for path in sorted(folder.glob("*.tar"))]


def dataset_of(urls: list[str], folder: Path, task: Task) -> ImageShards:
    os.environ["TORCHDALI_CACHE"] = str(folder / "cache")
    return ImageShards(urls, "jpg", "cls", transform_for(task))


def check_against_files(folder: Path, photos: Path, device: str, *limits: float) -> str:
    files = find_images(photos)
    plain = ImageFiles(files, range(len(files)), transform_for("eval"))
    with serving(folder, *limits, sorted(os.sched_getaffinity(0))[-_MOST_SERVER_CORES:]) as server:
        dataset = dataset_of(urls_of(server, folder), folder, "eval")
        for cache in None, "disk", "disk":
            loader = DataLoader(dataset, 32, True, device=device, route="compiled", cache=cache)
            images, labels = next(iter(loader))
            expected = torch.stack([plain[label][0] for label in labels.tolist()])
            torch.testing.assert_close(images.cpu(), expected, rtol=0, atol=0)
    return (
        "Shuffled remote samples have the pixels that Pillow gives for the files of their labels."
    )


def our_batches(
    server: str, workload: Workload, num_workers: int, cache: str | None = None
) -> Iterator[object]:
    urls = urls_of(server, workload.folder)
    once = dataset_of(urls, workload.folder, "train")
    settings = {"num_workers": num_workers, "device": workload.device, "cache": cache}
    if cache:
        collections.deque(DataLoader(once, workload.batch_size, **settings), 0)
    times = int(_BEYOND_ANY_RATE[workload.device] * (workload.seconds + 1)) // len(once) + 1
    dataset = dataset_of(urls * times, workload.folder, "train")
    return iter(DataLoader(dataset, workload.batch_size, True, route="compiled", **settings))


def webdataset_batches(server: str, workload: Workload, num_workers: int) -> Iterator[object]:
    import webdataset

    # By default it starts curl for each shard, which costs more, and is not on every machine.
    webdataset.gopen_schemes["http"] = lambda url, *_, **__: urllib.request.urlopen(url)
    samples = webdataset.WebDataset(
        urls_of(server, workload.folder), resampled=True, shardshuffle=False
    )
    samples = samples.shuffle(1000).decode("pil").to_tuple("jpg", "cls")
    loader = torch.utils.data.DataLoader(
        samples.map_tuple(transform_for("train"), None),
        workload.batch_size,
        num_workers=num_workers,
        pin_memory=workload.device == "cuda",
    )
    return ([part.to(workload.device, non_blocking=True) for part in batch] for batch in loader)


def reading_row(server: str, folder: Path, cores: int, batch_size: int, total: float) -> Row:
    """Ranges of a photo's size, as the loader asks for them."""
    hold_to_cores(cores)
    objects = stat_all(urls_of(server, folder))
    objects *= int(total // sum(found.size for found in objects)) + 1
    per_shard = objects[0].size // _SAMPLE_BYTES
    samples = np.arange(len(objects) * per_shard)[: int(total // _SAMPLE_BYTES)]
    batches = collections.deque(np.split(samples, range(batch_size, len(samples), batch_size)))
    started, cpu_started = time.perf_counter(), cpu_seconds()
    ahead, tickets = ReadAhead(objects), collections.deque()
    while batches or tickets:
        while batches and ahead.wants_more:
            batch = batches.popleft()
            numbers, places = np.divmod(batch, per_shard)
            sizes = np.full(len(batch), _SAMPLE_BYTES)
            tickets.append(ahead.add(numbers, places * _SAMPLE_BYTES, sizes))
            if not batches:
                ahead.finish()
        tickets.popleft().result()
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu_started
    gigabytes = len(samples) * _SAMPLE_BYTES / 1e9
    return {
        "loader": "torchdali",
        "rate": round(len(samples) / seconds, 1),
        "read_in_a_second_gb": round(gigabytes / seconds, 2),
        "processor_time_for_a_gigabyte_ms": round(1000 * cpu / gigabytes),
    }


def files_of(run: Run) -> Path:
    return run.folder(write_shards, run.photos, run.settings.copies, ("tar",))


def limits_of(run: Run) -> tuple[float, float]:
    return run.settings.latency_ms / 1e3, run.settings.connection_mb * 1e6


def prepare(run: Run, job: str) -> None:
    run.check(check_against_files, files_of(run), run.photos, run.device, *limits_of(run))


def measure(run: Run, job: str) -> list[Row]:
    settings, cores = run.settings, sorted(os.sched_getaffinity(0))
    folder = files_of(run)
    if not (spare := cores[settings.cores :][-_MOST_SERVER_CORES:]):
        run.note("The machine has too few cores, so the server shares one with the loaders.")
    with serving(folder, *limits_of(run), spare or cores[-1:]) as server:
        if job == "reading":
            sizes = settings.cores, settings.batch_size, settings.reading_gb * 1e9
            return [in_new_process(reading_row, server, folder, *sizes)]
        ours = dataclasses.replace(TORCHDALI, batches=functools.partial(our_batches, server))
        peer = dataclasses.replace(STOCK, batches=functools.partial(webdataset_batches, server))
        threads = [4 if run.device == "cuda" else settings.cores]
        if job == "disk-cache":
            cached = trying(ours, settings.cores, num_workers=threads, cache=["disk"])
            return run.compare(run.workload(folder), [cached], [])
        contenders = (
            [trying(ours, settings.cores, num_workers=threads)],
            [trying(peer, settings.cores, num_workers=[settings.cores])],
        )
        return run.compare(run.workload(folder), *contenders)
