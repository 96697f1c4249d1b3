"""From iter() to an epoch's first batch, once warm, beyond what the sampler itself takes."""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.utils.data import RandomSampler

from torchdali import DataLoader
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Workload, dataset_of, find_images, transform_for

WARM_UP_EPOCHS = 2


class TimedSampler(RandomSampler):
    """Notes the time of its first draw, in which it shuffles."""

    seconds = 0.0

    def __iter__(self) -> Iterator[int]:
        started, indices = time.perf_counter(), super().__iter__()
        first = next(indices)
        self.seconds = time.perf_counter() - started
        yield first
        yield from indices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--samples", type=int, default=1_281_167)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--runs", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    print(check_pixels(Workload(options.folder, device=device)))
    files = find_images(options.folder)
    files = [files[index % len(files)] for index in range(options.samples)]
    dataset = dataset_of(files, transform_for("train"))
    sampler = TimedSampler(dataset)
    loader = DataLoader(dataset, options.batch_size, sampler=sampler, device=device)
    times = []
    for _ in range(WARM_UP_EPOCHS + options.runs):
        started = time.perf_counter()
        batches = iter(loader)
        next(batches)
        times.append((sampler.seconds, time.perf_counter() - started - sampler.seconds))
        del batches
    own, beyond = map(statistics.median, zip(*times[WARM_UP_EPOCHS:], strict=True))
    print(f"sampler {1e3 * own:.1f} ms, and {1e3 * beyond:.1f} ms beyond it")


if __name__ == "__main__":
    main()
