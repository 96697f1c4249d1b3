"""The traced route against the stock loader and DALI, on datasets that are written by hand."""

import argparse
import dataclasses
import functools
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import torch
import traced_jobs as jobs
from photo_sets import copy_images

from torchdali import DataLoader
from torchdali._bench.contenders import DALI, STOCK, TORCHDALI, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.workload import Task, Workload, find_images


@dataclasses.dataclass(frozen=True)
class Job:
    transform: Any
    batch_size: int = 256
    task_for_dali: Task | None = None
    zipped: bool = False


TRACED = dataclasses.replace(
    TORCHDALI, batches=functools.partial(TORCHDALI.batches, route="traced")
)
JOBS = {
    "standard": Job(jobs.standard, task_for_dali="train"),
    "archive": Job(jobs.standard, zipped=True),
    "rand-augment": Job(jobs.rand_augment, task_for_dali="rand_augment"),
    "multi-crop": Job(jobs.multi_crop, batch_size=64),
}


def make_dataset(name: str, version: str, archive: Path, files: list[str]) -> Any:
    transform = JOBS[name].transform(jobs.VERSIONS[version])
    if JOBS[name].zipped:
        return jobs.ZippedPhotos(files, transform, archive)
    return jobs.Photos(files, transform)


def check_pixels(workloads: list[Workload]) -> None:
    for workload in workloads:
        dataset, batches = workload.make_dataset(find_images(workload.folder)), []
        ours = DataLoader(dataset, 48, shuffle=True, device=workload.device, route="traced")
        for loader in (ours, torch.utils.data.DataLoader(dataset, 48, shuffle=True)):
            torch.manual_seed(0)
            random.seed(0)
            batches.append(next(iter(loader)))
        torch.testing.assert_close(*batches, rtol=0, atol=0, check_device=False)
        if ours.report().pillow_decoded:
            raise RuntimeError(f"the job is not wholly accelerated:\n{ours.report()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--versions", nargs="+", choices=jobs.VERSIONS, default=["v1", "v2"])
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        folder, archive, figures = Path(scratch), Path(scratch) / "all.zip", {}
        copy_images(folder, options.folder, options.copies)
        if "archive" in options.jobs:
            jobs.write_archive(find_images(folder), archive)
        workloads = {
            (name, version): Workload(
                folder,
                JOBS[name].task_for_dali or "train",
                device,
                JOBS[name].batch_size,
                seconds=options.seconds,
                dataset=functools.partial(make_dataset, name, version, archive),
            )
            for version in options.versions
            for name in options.jobs
        }
        in_new_process(check_pixels, list(workloads.values()))
        print("The first batch of each job equals the stock loader's.", flush=True)
        for (name, version), workload in workloads.items():
            peers = [] if options.no_peers else [STOCK]
            if peers and JOBS[name].task_for_dali and version == "v1" and dali_is_installed():
                peers.append(DALI)
            results = [measure_at_best(contender, workload) for contender in (TRACED, *peers)]
            print(f"\n{name}, {version}\n{format_table(results)}", flush=True)
            figures[f"{name}, {version}"] = list(map(dataclasses.asdict, results))
            if options.json:
                options.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
