"""The compiled route on other jobs and files, beside DALI.

The batch is {batch_size}, unless the job says otherwise. A run lasts {seconds:g} seconds. DALI has
the best of 8 and 16 threads with a `hw_decoder_load` of 0.75 and 0.9. On the large photos it has 16
threads, and the best of 0.5, 0.65 and 0.75. With the cache a later epoch is timed, of the job that
the headline figures have.
"""

from pathlib import Path

from benchmarks.contenders import COMPILED, DALI_ON_PHOTOS, cached, trying
from benchmarks.photo_sets import copy_images, twelve_megapixels
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI

SETTINGS = ON_PHOTOS
JOBS = {
    "batch-32": "Batch 32",
    "12-megapixels": "12-megapixel photos in 4:2:0",
    "eval": "Evaluation",
    "ram-cache": "Training from a cache in RAM",
}
EIGHT_THREADS = trying(COMPILED, num_workers=[8])
ON_SMALL_BATCHES = trying(DALI, num_threads=(16, 8), hw_decoder_load=(0.75, 0.9))
ON_LARGE_PHOTOS = trying(DALI, num_threads=[16], hw_decoder_load=(0.65, 0.5, 0.75))
# The changes to the workload, our contender, and the peers.
CASES = {
    "batch-32": ({"batch_size": 32, "beyond_any_rate": 250_000}, EIGHT_THREADS, [ON_SMALL_BATCHES]),
    "12-megapixels": ({"beyond_any_rate": 20_000}, EIGHT_THREADS, [ON_LARGE_PHOTOS]),
    "eval": ({"task": "eval"}, trying(COMPILED, cores=8), [DALI_ON_PHOTOS]),
    "ram-cache": ({}, cached("ram"), []),
}


def files_of(run: Run, job: str) -> Path:
    return run.copies(twelve_megapixels if job == "12-megapixels" else copy_images)


def prepare(run: Run, job: str) -> None:
    folder = files_of(run, job)
    run.check_pixels(folder / "0" if job == "12-megapixels" else run.photos)


def measure(run: Run, job: str) -> list[Row]:
    changes, ours, peers = CASES[job]
    return run.compare(run.workload(files_of(run, job), **changes), [ours], peers)
