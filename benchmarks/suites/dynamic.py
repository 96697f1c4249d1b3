"""ResNet-50's training input in dynamic mode, with the same loop on both packages.

The loop takes images and labels as torch tensors on the device. The batch is {batch_size}, and a
run lasts {seconds:g} seconds. DALI has the best of 8 and 16 threads with a `hw_decoder_load` of
0.75 and 0.9. With `capture=True`, DALI turns the loop into a pipeline.
"""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.contenders import DALI_ON_PHOTOS, TWELVE_THREADS, trying
from benchmarks.graphs import MEAN, STD
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.workload import Workload, find_images
from torchdali.experimental import dynamic

SETTINGS = ON_PHOTOS
JOBS = {"training": "The plain loop", "captured": "With `capture=True`"}
DALI_ON_MORE_THREADS = trying(DALI_ON_PHOTOS, num_threads=(16, 8), hw_decoder_load=(0.75, 0.9))


def batches(
    job: str, package: str, workload: Workload, num_threads: int, hw_decoder_load: float = 0.65
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """`validation` is a job too, for the check."""
    ndd = importlib.import_module(f"{package}.experimental.dynamic")
    smooth = importlib.import_module(f"{package}.types").INTERP_TRIANGULAR
    device, size = "gpu" if workload.device == "cuda" else "cpu", workload.batch_size
    files, context = find_images(workload.folder), ndd.EvalContext(num_threads=num_threads)
    reader = ndd.readers.File(files=files, random_shuffle=job != "validation", seed=1)
    # DALI captures a call only if it knows that its arguments stay the same.
    constants = device, size, smooth, hw_decoder_load, tuple(MEAN), tuple(STD)
    device, size, smooth, load, mean, std = (
        map(ndd.capture.invariant, constants) if job == "captured" else constants
    )
    while True:
        for encoded, labels in reader.next_epoch(workload.batch_size, context, job == "captured"):
            if job == "validation":
                images, mirror = ndd.decoders.image(encoded, device=device), 0
                images = ndd.resize(images, size=256, mode="not_smaller", interp_type=smooth)
            else:
                images = ndd.decoders.image_random_crop(
                    encoded,
                    device=device,
                    hw_decoder_load=load,
                    random_aspect_ratio=[0.8, 1.25],
                    random_area=[0.1, 1.0],
                    num_attempts=100,
                )
                images = ndd.resize(images, resize_x=224, resize_y=224, interp_type=smooth)
                mirror = ndd.random.coin_flip(batch_size=size)
            images = ndd.crop_mirror_normalize(
                images, crop=(224, 224), mirror=mirror, mean=mean, std=std
            )
            yield images.torch(), (labels.gpu() if workload.device == "cuda" else labels).torch()


def check_against_dali(photos: Path, device: str) -> str:
    ours = batches("validation", "torchdali", Workload(photos, device=device, batch_size=16), 4)
    theirs = batches("validation", "nvidia.dali", Workload(photos, device="cpu", batch_size=16), 4)
    levels = 0.0
    for _, (images, labels), expected in zip(range(5), ours, theirs, strict=False):
        errors = (images.cpu() - expected[0]).abs() * torch.tensor(STD).view(3, 1, 1)
        levels = max(levels, float(errors.max()))
        if not (levels <= 1.01 and labels.cpu().equal(expected[1])):
            raise RuntimeError(f"the labels differ from DALI's, or pixels by {levels:.2f} levels")
    return f"The validation loop is within {levels:.2f} grey levels of DALI's on the CPU."


def check_batches_made_ahead(photos: Path, device: str) -> str:
    def first_batches(mode: dynamic.EvalMode) -> list[tuple[torch.Tensor, torch.Tensor]]:
        dynamic.random.set_seed(1)
        loop = batches("training", "torchdali", Workload(photos, device=device, batch_size=16), 4)
        with mode:
            return list(itertools.islice(loop, 8))

    ahead, in_steps = map(first_batches, (dynamic.EvalMode.default, dynamic.EvalMode.sync_full))
    torch.testing.assert_close(ahead, in_steps, rtol=0, atol=0)
    return "The training batches equal those that are made an operator at a time."


def prepare(run: Run, job: str) -> None:
    run.copies()
    run.check(check_batches_made_ahead, run.photos, run.device)
    run.check_with_dali(check_against_dali, run.photos, run.device)


def measure(run: Run, job: str) -> list[Row]:
    dali = DALI_ON_PHOTOS if job == "captured" else DALI_ON_MORE_THREADS
    ours, theirs = (
        [dataclasses.replace(contender, batches=functools.partial(batches, job, package))]
        for contender, package in ((TWELVE_THREADS, "torchdali"), (dali, "nvidia.dali"))
    )
    return run.compare(run.workload(run.copies()), ours, theirs)
