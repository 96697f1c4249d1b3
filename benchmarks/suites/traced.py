"""The traced route on hand-written datasets, beside the stock loader and DALI.

The batch is {batch_size}, and a quarter of that for multi-crop. The stock loader has a quarter of
our batch, so that a round of its workers fits a run, which lasts {seconds:g} seconds. DALI has the
best of 8 and 16 threads with a `hw_decoder_load` of 0.75 and 0.9. v1 and v2 are the versions of
torchvision's transforms. Multi-crop makes 2 views of 224 pixels, and 8 of 96.
"""

import dataclasses
from pathlib import Path

from benchmarks import datasets_by_hand as by_hand
from benchmarks.contenders import DALI_ON_PHOTOS, STOCK_LOADER, TRACED
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run, for_stock, with_ratios
from torchdali._cli.bench.pixels import check_first_batch
from torchdali._cli.bench.workload import Workload

SETTINGS = ON_PHOTOS
JOBS = {
    "standard-v2": "The training job, v2",  # The headline suite has v1.
    "archive-v1": "From a zip archive, v1",
    "rand-augment-v1": "With RandAugment(2, 9), v1",
    "multi-crop-v1": "DINO's multi-crop, v1",
}
CHAINS = {
    "standard": by_hand.standard,
    "archive": by_hand.standard,
    "rand-augment": by_hand.rand_augment,
    "multi-crop": by_hand.multi_crop,
}


@dataclasses.dataclass(frozen=True)
class DatasetMaker:
    chain: str
    version: str
    archive: Path | None

    def __call__(self, files: list[str]) -> object:
        transform = CHAINS[self.chain](by_hand.VERSIONS[self.version])
        if self.archive:
            return by_hand.ZippedPhotos(files, transform, self.archive)
        return by_hand.Photos(files, transform)


def workload_of(run: Run, job: str, **changes: object) -> Workload:
    chain, version = job.rsplit("-", 1)
    archive = run.folder(by_hand.write_archive, run.copies()) if chain == "archive" else None
    if chain == "multi-crop":
        changes["batch_size"] = max(run.settings.batch_size // 4, 1)
    if chain == "rand-augment":
        changes["task"] = "rand_augment"
    dataset = DatasetMaker(chain, version, archive)
    return run.workload(run.copies(), dataset=dataset, beyond_any_rate=150_000, **changes)


def prepare(run: Run, job: str) -> None:
    run.check(check_first_batch, workload_of(run, job), "traced")


def measure(run: Run, job: str) -> list[Row]:
    workload = workload_of(run, job)
    ours = run.time(workload, [TRACED])
    dali = run.time_peers(workload, [DALI_ON_PHOTOS] if workload.task == "rand_augment" else [])
    return with_ratios(ours, dali + run.time_peers(for_stock(workload), [STOCK_LOADER]))
