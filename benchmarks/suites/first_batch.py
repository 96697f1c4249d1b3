"""The time from `iter()` to an epoch's first batch, apart from the time of torch's sampler.

The clock starts at `iter()`, when torch's sampler shuffles {samples:,} samples. The batch is
{batch_size}. Each figure is the median of {runs} epochs, after two for warming up.
"""

import statistics
import time
from collections.abc import Iterator

from torch.utils.data import RandomSampler

from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import dataset_of, find_images, transform_for

SETTINGS = {"samples": 1_281_167, "batch_size": 256, "runs": 3}
JOBS = {"first-batch": "Training"}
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


def time_epochs(run: Run) -> Row:
    files, options = find_images(run.photos), run.settings
    files = [files[index % len(files)] for index in range(options.samples)]
    dataset = dataset_of(files, transform_for("train"))
    sampler = TimedSampler(dataset)
    loader = DataLoader(dataset, options.batch_size, sampler=sampler, device=run.device)
    times = []
    for _ in range(WARM_UP_EPOCHS + options.runs):
        started = time.perf_counter()
        batches = iter(loader)
        next(batches)
        times.append((sampler.seconds, time.perf_counter() - started - sampler.seconds))
        del batches
    own, beyond = map(statistics.median, zip(*times[WARM_UP_EPOCHS:], strict=True))
    return {"shuffling_ms": 1e3 * own, "first_batch_after_that_ms": 1e3 * beyond}


def prepare(run: Run, job: str) -> None:
    run.check_pixels(run.photos)


def measure(run: Run, job: str) -> list[Row]:
    return [in_new_process(time_epochs, run)]
