"""The README's figures: the training job on each route, beside DALI and the stock loader.

The batch is {batch_size}. A run lasts {seconds:g} seconds. The first two jobs have the median of
{runs} runs, and the others one run. With `cache='gpu'` a later epoch is timed, and GPU memory
includes the cache. DALI has the best of 8 and 16 threads with a `hw_decoder_load` of 0.75 and 0.9,
and on 2 cores of 0.9 and 1.0. It takes no `Dataset`, so the third job has its figure from the
first.
"""

from benchmarks.contenders import COMPILED, DALI_ON_PHOTOS, STOCK_LOADER, TRACED, cached, trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run, with_ratios
from benchmarks.suites import pipelines, traced
from torchdali._cli.bench.contenders import DALI

SETTINGS = ON_PHOTOS | {"seconds": 2.0, "runs": 3}
JOBS = {
    "train": "Training",
    "two-cores": "Training on few cores",
    "traced": "Training from a hand-written `Dataset`",
    "pipeline": "ResNet-50's training pipeline",
}


def prepare(run: Run, job: str) -> None:
    run.copies()
    if job == "traced":
        traced.prepare(run, "standard-v1")
    elif job == "pipeline":
        pipelines.prepare(run, "training")
    else:
        run.check_pixels(run.photos)


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(run.copies())
    if job == "traced":
        by_hand = traced.workload_of(run, "standard-v1", runs=1)
        ours, dali = run.time(by_hand, [TRACED]), run.time_peers(workload, [DALI_ON_PHOTOS])
        return with_ratios(ours, dali + run.time_peers(by_hand, [STOCK_LOADER]))
    if job == "pipeline":
        return pipelines.measure(run, "training", runs=1)
    if job == "train":
        cache = "gpu" if run.device == "cuda" else "ram"
        ours, dali = [COMPILED, trying(COMPILED, cores=8), cached(cache)], DALI_ON_PHOTOS
    else:
        ours = [trying(COMPILED, cores=2)]
        dali = trying(DALI, cores=2, num_threads=[2], hw_decoder_load=(1.0, 0.9))
    return run.compare(workload, ours, [dali])
