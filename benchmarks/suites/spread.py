"""How far the compiled route's rate on the training job varies.

These are the slowest and the fastest of {runs} runs of {seconds:g} s, each in a new process.
"""

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import TORCHDALI
from torchdali._cli.bench.measure import measure_at_best

SETTINGS = ON_PHOTOS | {"seconds": 1.0, "runs": 10}
JOBS = {"8-threads": "Training with 8 threads", "all-cores": "Training on all cores"}


def measure(run: Run, job: str) -> list[Row]:
    run.check_pixels(run.photos)
    ours = trying(TORCHDALI, num_workers=[8]) if job == "8-threads" else TORCHDALI
    workload = run.workload(run.copies(), runs=1)
    rates = [measure_at_best(ours, workload).images_per_second for _ in range(run.settings.runs)]
    return [{"slowest_rate": min(rates), "fastest_rate": max(rates)}]
