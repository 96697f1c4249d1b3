"""The traced route on hand-written datasets, beside the stock loader and DALI.

The batch is {batch_size}, and a quarter of that for multi-crop. A run lasts {seconds:g} seconds.
v1 and v2 are the versions of torchvision's transforms.
"""

import functools
from pathlib import Path

from benchmarks import datasets_by_hand as by_hand
from benchmarks.contenders import DALI_ON_PHOTOS, TRACED, trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import STOCK
from torchdali._cli.bench.pixels import check_first_batch

SETTINGS = ON_PHOTOS
# The title, the transform, and the same task for DALI.
CHAINS = {
    "standard": ("The training job", by_hand.standard, "train"),
    "archive": ("From a zip archive", by_hand.standard, None),
    "rand-augment": ("With RandAugment(2, 9)", by_hand.rand_augment, "rand_augment"),
    "multi-crop": ("DINO's multi-crop: 2 views of 224 pixels, 8 of 96", by_hand.multi_crop, None),
}
JOBS = {
    f"{chain}-{version}": f"{title}, {version}"
    for chain, (title, _, _) in CHAINS.items()
    for version in by_hand.VERSIONS
    if (chain, version) != ("standard", "v1")  # The headline suite has it.
}


def make_dataset(chain: str, version: str, archive: Path | None, files: list[str]) -> object:
    transform = CHAINS[chain][1](by_hand.VERSIONS[version])
    if archive:
        return by_hand.ZippedPhotos(files, transform, archive)
    return by_hand.Photos(files, transform)


def compare(run: Run, chain: str, version: str, **changes: object) -> list[Row]:
    task = CHAINS[chain][2]
    archive = run.folder(by_hand.write_archive, run.copies()) if chain == "archive" else None
    if chain == "multi-crop":
        changes["batch_size"] = max(run.settings.batch_size // 4, 1)
    dataset = functools.partial(make_dataset, chain, version, archive)
    workload = run.workload(run.copies(), task=task or "train", dataset=dataset, **changes)
    run.check(check_first_batch, workload, "traced")
    dali = [DALI_ON_PHOTOS] if task and version == "v1" else []
    return run.compare(workload, [TRACED], [*dali, trying(STOCK, num_workers=[16])])


def measure(run: Run, job: str) -> list[Row]:
    return compare(run, *job.rsplit("-", 1))
