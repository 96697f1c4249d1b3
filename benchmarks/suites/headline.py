"""The README's figures: the training job on each route, beside DALI and the stock loader.

The batch is {batch_size}. A run lasts {seconds:g} seconds. The first two jobs have the median of
{runs} runs, and the others one run. With `cache='gpu'` a later epoch is timed, and GPU memory
includes the cache. The compiled route has the best of 8, 12 and 16 threads. DALI has the best of
8 and 16 threads with a `hw_decoder_load` of 0.75 and 0.9, and on 2 cores of 0.9 and 1.0.
"""

from benchmarks.contenders import COMPILED, DALI_ON_PHOTOS, cached, trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from benchmarks.suites import pipelines, traced
from torchdali._cli.bench.contenders import DALI

SETTINGS = ON_PHOTOS | {"seconds": 3.0, "runs": 3}
JOBS = {
    "train": "Training",
    "two-cores": "Training on few cores",
    "traced": "Training from a hand-written `Dataset`",
    "pipeline": "ResNet-50's training pipeline",
}


def measure(run: Run, job: str) -> list[Row]:
    if job == "traced":
        return traced.compare(run, "standard", "v1", runs=1)
    if job == "pipeline":
        return pipelines.compare(run, "training", runs=1)
    run.check_pixels(run.photos)
    if job == "train":
        cache = "gpu" if run.device == "cuda" else "ram"
        ours, dali = [COMPILED, trying(COMPILED, cores=8), cached(cache)], DALI_ON_PHOTOS
    else:
        ours = [trying(COMPILED, cores=2)]
        dali = trying(DALI, cores=2, num_threads=[2], hw_decoder_load=(0.9, 1.0))
    return run.compare(run.workload(run.copies()), ours, [dali])
