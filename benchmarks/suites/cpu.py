"""The compiled route without a GPU, on two cores.

The batch is {batch_size}. Each figure is the median of {runs} runs of {seconds:g} seconds.
"""

from benchmarks.contenders import trying
from benchmarks.photo_sets import copy_images, web_mix
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI, STOCK, TORCHDALI

DEVICE = "cpu"
SETTINGS = ON_PHOTOS | {"runs": 3}
JOBS = {"train": "Training", "web-mix": "Training on the web mix"}


def measure(run: Run, job: str) -> list[Row]:
    folder = run.copies(web_mix if job == "web-mix" else copy_images)
    run.check_pixels(folder / "0")
    ours, *peers = (trying(contender, cores=2) for contender in (TORCHDALI, DALI, STOCK))
    return run.compare(run.workload(folder), [ours], peers)
