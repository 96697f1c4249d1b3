"""GPU microseconds per image for each kernel and copy, with one batch on the GPU at a time."""

import argparse
import re
from collections import Counter
from pathlib import Path

import torch

from torchdali import DataLoader
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Task, Workload, dataset_of, find_images, transform_for

BATCHES = 20


def profile(folder: Path, task: Task, batch_size: int) -> Counter[str]:
    files = find_images(folder)
    dataset = dataset_of(files * -(-batch_size // len(files)), transform_for(task))
    # An epoch of one batch: kernels that overlap would each seem slower.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=batch_size)
    loader = DataLoader(dataset, batch_size, sampler=sampler, device="cuda")
    list(loader)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(BATCHES):
            list(loader)
    microseconds: Counter[str] = Counter()
    for event in profiler.key_averages():
        if name := re.search(r"\w+_kernel|Memcpy \w+", event.key):
            microseconds[name[0]] += event.device_time_total / (BATCHES * batch_size)
    return microseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[256, 2048])
    options = parser.parse_args()
    print(check_pixels(Workload(options.folder)))
    columns = {
        f"{task} {size}": profile(options.folder, task, size)
        for task in ("train", "eval")
        for size in options.batch_sizes
    }
    names = list(next(iter(columns.values())))
    for times in columns.values():
        times["all kernels"] = sum(times[name] for name in names if name.endswith("_kernel"))
    print(f"{'task and batch size':20}" + "".join(f"{title:>12}" for title in columns))
    for name in [*names, "all kernels"]:
        print(f"{name:20}" + "".join(f"{times[name]:12.2f}" for times in columns.values()))


if __name__ == "__main__":
    main()
