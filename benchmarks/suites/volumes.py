"""nnU-Net's training chain, from examples/segment_volumes.py, on both packages.

Patches of {patch} voxels a side are cut from {scans} generated scans. The batch is {batch_size},
and a run lasts {seconds:g} seconds. DALI has the best of 4, 8 and 16 threads, with and without
`dont_use_mmap`.
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import graphs
from benchmarks.contenders import on_both_packages, trying
from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import Pipeline
from torchdali._cli.bench.contenders import DALI
from torchdali._cli.bench.workload import Workload

SETTINGS = {"seconds": 2.0, "runs": 1, "batch_size": 2, "scans": 8, "patch": 128}
JOBS = {"volumes": "3-D patches"}
THEIRS = trying(DALI, num_threads=(16, 8, 4), dont_use_mmap=(False, True))
# For a patch of 128, like a scan of BraTS that is cropped to the brain.
SCAN_IN_PATCHES = (136 / 128, 165 / 128, 136 / 128)
example_on = functools.partial(graphs.example_on, name="segment_volumes")


def make_pipeline(
    patch: int, package: str, workload: Workload, num_threads: int, **reading: bool
) -> Pipeline:
    on_gpu = workload.device == "cuda"
    return example_on(package)["patches"](
        *(workload.folder, patch, on_gpu),
        reading={"shuffle_after_epoch": True, **reading},
        batch_size=workload.batch_size,
        device_id=0 if on_gpu else None,
        num_threads=num_threads,
    )


def fixed_batch(package: str, folder: Path, patch: int, on_gpu: bool) -> list[np.ndarray]:
    """Takes every branch, with constants in place of the random numbers."""
    example = example_on(package)
    types = example["types"]

    def constant(value: object, dtype: object) -> object:
        return types.Constant(np.array(value), dtype=dtype, device="cpu")

    example.update(
        coin=lambda _: constant(1, types.INT32),
        between=lambda low, high: constant(low + 0.7 * (high - low), types.FLOAT),
        noise_like=lambda image: 0.1 * image,
        patch_start=lambda *_: constant([1, patch // 3, -1], types.INT64),
    )
    pipeline = example["patches"](
        folder, patch, on_gpu, {}, batch_size=2, num_threads=8, device_id=0 if on_gpu else None
    )
    return [batch.as_cpu().as_array() for batch in pipeline.run()]


def check_values(folder: Path, patch: int, on_gpu: bool) -> float:
    """The largest difference from DALI's images, as a share of their peak."""
    image, mask = fixed_batch("torchdali", folder, patch, on_gpu)
    their_image, their_mask = fixed_batch("nvidia.dali", folder, patch, False)
    difference = float(np.abs(image - their_image).max() / np.abs(their_image).max())
    if not difference < 1e-4 or not np.array_equal(mask, their_mask):
        raise RuntimeError(
            f"the images differ from DALI's by {difference:.1e} of their peak, and the masks in "
            f"{np.count_nonzero(mask != their_mask)} places"
        )
    return difference


def check(folder: Path, patch: int, on_gpu: bool) -> str:
    difference = check_values(folder, patch, on_gpu)
    return f"Masks equal DALI's on the CPU, and images are within {difference:.0e} of their peak."


def write_scans(folder: Path, count: int, patch: int) -> None:
    shape = tuple(round(patch * share) for share in SCAN_IN_PATCHES)
    example_on("torchdali")["generate_scans"](folder, count, shape)


def scans_of(run: Run) -> Path:
    return run.folder(write_scans, run.settings.scans, run.settings.patch)


def prepare(run: Run, job: str) -> None:
    run.check_with_dali(check, scans_of(run), run.settings.patch, run.device == "cuda")


def measure(run: Run, job: str) -> list[Row]:
    make = functools.partial(make_pipeline, run.settings.patch)
    return run.compare(run.workload(scans_of(run)), *on_both_packages(make, theirs=THEIRS))
