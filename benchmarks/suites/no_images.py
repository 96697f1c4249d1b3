"""A dataset of tokens, which nothing can accelerate, beside the stock loader.

Both loaders have {workers} workers and bring their batches of {batch_size} to the device. A run
lasts {seconds:g} seconds.
"""

from benchmarks import clients
from benchmarks.results import Row
from benchmarks.run import Run
from benchmarks.suites import libraries

SETTINGS = {"seconds": 1.5, "batch_size": 128, "workers": 16}
CLIENT = libraries.Client("A dataset without images", clients.no_images, is_accelerated=False)
JOBS = {"tokens": CLIENT.title}


def prepare(run: Run, job: str) -> None:
    libraries.check_client(run, CLIENT, run.photos)


def measure(run: Run, job: str) -> list[Row]:
    return libraries.measure_client(run, CLIENT, run.photos)
