"""The nnU-Net training chain of examples/segment_volumes.py, on torchdali and on DALI."""

import argparse
import dataclasses
import functools
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch

from torchdali._bench.contenders import Contender, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.workload import Workload

# For a patch of 128, like a scan of BraTS that is cropped to the brain.
SCAN_IN_PATCHES = (136 / 128, 165 / 128, 136 / 128)
example_on = functools.partial(peers.example_on, name="segment_volumes")


def batches(
    package: str, patch: int, workload: Workload, num_threads: int, **reading: Any
) -> Iterator[Any]:
    on_gpu = workload.device == "cuda"
    pipeline = example_on(package)["patches"](
        *(workload.folder, patch, on_gpu),
        reading={"shuffle_after_epoch": True, **reading},
        batch_size=workload.batch_size,
        device_id=0 if on_gpu else None,
        num_threads=num_threads,
    )
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())


def fixed_batch(package: str, folder: Path, patch: int, on_gpu: bool) -> list[Any]:
    """Takes every branch, with constants in place of the random numbers."""
    example = example_on(package)
    types = example["types"]

    def constant(value: Any, dtype: Any) -> Any:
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


def our_choices(device: str, cores: int) -> list[dict[str, Any]]:
    return [{"num_threads": min(cores, 12)}]


def dali_choices(device: str, cores: int) -> list[dict[str, Any]]:
    return [
        {"num_threads": threads, "dont_use_mmap": plain}
        for threads in sorted({min(cores, most) for most in (4, 8, 16)})
        for plain in (False, True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=12)
    parser.add_argument("--patch", type=int, default=128, help="the side of a patch")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device, patch = "cuda" if torch.cuda.device_count() else "cpu", options.patch
    contenders = [
        Contender("torchdali", functools.partial(batches, "torchdali", patch), our_choices)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder, shape = Path(scratch), tuple(round(patch * share) for share in SCAN_IN_PATCHES)
        example_on("torchdali")["generate_scans"](folder, options.scans, shape)
        if dali_is_installed():
            difference = in_new_process(check_values, folder, patch, device == "cuda")
            print(
                f"Masks equal DALI's on the CPU; images are within {difference:.0e} of their peak."
            )
        else:
            print("DALI is not installed, so it is left out, and the values are not checked.")
        if dali_is_installed() and not options.no_peers:
            theirs = functools.partial(batches, "nvidia.dali", patch)
            contenders.append(Contender("DALI", theirs, dali_choices))
        workload = Workload(
            folder, device=device, batch_size=options.batch_size, seconds=options.seconds
        )
        results = [measure_at_best(contender, workload) for contender in contenders]
    print(format_table(results))
    if options.json:
        options.json.write_text(json.dumps(list(map(dataclasses.asdict, results)), indent=2))


if __name__ == "__main__":
    main()
