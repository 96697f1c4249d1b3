"""The compiled route without a GPU, on two cores.

The batch is {batch_size}. A run lasts {seconds:g} seconds.
"""

from benchmarks.contenders import trying
from benchmarks.photo_sets import copy_images, web_mix
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI, STOCK, TORCHDALI

DEVICE = "cpu"
SETTINGS = ON_PHOTOS | {"seconds": 3.0}
JOBS = {"train": "Training", "web-mix": "Training on the web mix"}
WRITERS = {"train": copy_images, "web-mix": web_mix}


def prepare(run: Run, job: str) -> None:
    run.check_pixels(run.copies(WRITERS[job]) / "0")


def measure(run: Run, job: str) -> list[Row]:
    ours, *peers = (trying(contender, cores=2) for contender in (TORCHDALI, DALI, STOCK))
    return run.compare(run.workload(run.copies(WRITERS[job])), [ours], peers)
