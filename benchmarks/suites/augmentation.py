"""RandAugment(2, 9) on two cores, on each route, beside DALI's `rand_augment`.

The chain is the training job with torchvision's v1 RandAugment after the flip. The batch is
{batch_size}, and a run lasts {seconds:g} seconds. Every loader is held to the same {cores} cores.
With a cache, a later epoch is timed. DALI has the best of a `hw_decoder_load` of 0.9 and 1.0.
"""

import torchdali
from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI, TORCHDALI
from torchdali._cli.bench.pixels import check_first_batch
from torchdali._cli.bench.workload import Workload, find_images

SETTINGS = ON_PHOTOS | {"cores": 2}
JOBS = {"rand-augment": "RandAugment(2, 9)"}


def check_replay(workload: Workload) -> str:
    dataset = workload.make_dataset(find_images(workload.folder))
    size = min(128, workload.batch_size)
    result = torchdali.verify(
        torchdali.DataLoader(dataset, size, True, device=workload.device, route="compiled"), 1
    )
    if not result:
        raise RuntimeError(str(result))
    return "Given its draws, torchvision makes the first batch of the compiled route."


def prepare(run: Run, job: str) -> None:
    run.copies()
    on_photos = run.workload(run.photos, task="rand_augment")
    run.check(check_replay, on_photos)
    run.check(check_first_batch, on_photos, "traced")


def measure(run: Run, job: str) -> list[Row]:
    cores, cache = run.settings.cores, "gpu" if run.device == "cuda" else "ram"
    workload = run.workload(run.copies(), task="rand_augment", beyond_any_rate=300_000)
    ours = [
        trying(TORCHDALI, cores, num_workers=[cores], route=["compiled"]),
        trying(TORCHDALI, cores, num_workers=[0], cache=[cache]),
        trying(TORCHDALI, cores, num_workers=[cores], route=["traced"]),
    ]
    dali = trying(DALI, cores, num_threads=[cores], hw_decoder_load=(1.0, 0.9))
    return run.compare(workload, ours, [dali])
