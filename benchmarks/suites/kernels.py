"""The GPU's time for each image, by kernel.

One batch is on the GPU at a time, and each figure is the GPU's time for one image, as the mean of
{batches} batches.
"""

import re
from collections import Counter
from pathlib import Path

import torch

from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import Task, dataset_of, find_images, transform_for

DEVICE = "cuda"
SETTINGS = {"batches": 20}
JOBS = {"train": "Training", "eval": "Evaluation"}


def profile(photos: Path, task: Task, batch_size: int, batches: int) -> Row:
    files = find_images(photos)
    dataset = dataset_of(files * -(-batch_size // len(files)), transform_for(task))
    # An epoch of one batch: kernels that overlap would each seem slower.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=batch_size)
    loader = DataLoader(dataset, batch_size, sampler=sampler, device="cuda")
    list(loader)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(batches):
            list(loader)
    kernels: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    for event in profiler.key_averages():
        microseconds = event.device_time_total / (batches * batch_size)
        if name := re.search(r"(\w+)_kernel", event.key):
            kernels[f"{name[1]}_us"] += microseconds
        elif name := re.search(r"Memcpy (HtoD)", event.key):
            copies[f"copy_{name[1]}_us"] += microseconds
    return {"batch": batch_size, **kernels, "all_kernels_us": kernels.total(), **copies}


def prepare(run: Run, job: str) -> None:
    run.check_pixels(run.photos)


def measure(run: Run, job: Task) -> list[Row]:
    batches = run.settings.batches
    return [in_new_process(profile, run.photos, job, size, batches) for size in (256, 2048)]
