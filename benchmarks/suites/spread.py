"""How far the compiled route's rate on the training job varies.

These are the slowest and the fastest of {runs} runs of {seconds:g} s, each in a new process.
"""

from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import TORCHDALI
from torchdali._cli.bench.measure import measure_at_best

SETTINGS = ON_PHOTOS | {"seconds": 1.0, "runs": 5}
JOBS = {"all-cores": "Training on all cores"}


def prepare(run: Run, job: str) -> None:
    run.copies()
    run.check_pixels(run.photos)


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(run.copies(), runs=1)
    runs = [measure_at_best(TORCHDALI, workload) for _ in range(run.settings.runs)]
    rates = [round(result.images_per_second, 1) for result in runs]
    return [{"slowest_rate": min(rates), "fastest_rate": max(rates)}]
