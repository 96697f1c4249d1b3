"""Clips of videos, beside DALI, the stock loader with PyAV, and PyNvVideoCodec.

A clip is 16 frames at a stride of 4 from a random start, with RandomResizedCrop(224), a flip and
normalization; PyNvVideoCodec only decodes it. The data are {files} copies of a generated H.264
file of 10 seconds: 456x256 at 600 kbit/s with key frames 250 apart, or 1280x720 at 2.5 Mbit/s with
key frames 60 apart. The batch is {batch_size}, and a run lasts {seconds:g} seconds, after
{warm_up:g} in which decoders and processes start.
"""

import dataclasses
import importlib.util
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from benchmarks.video_peers import SPAN, PyAVClips, decode_with_pynvvideocodec, read_with_pyav
from torchdali._cli.bench.contenders import STOCK, TORCHDALI, Contender
from torchdali._cli.bench.videos import (
    DALI_ON_VIDEOS,
    FRAMES,
    STRIDE,
    VideoWorkload,
    check_clips,
    find_videos,
)
from torchdali._cli.bench.workload import Workload
from torchdali._engine.devices import usable_cores
from torchdali.datasets import VideoClips

SETTINGS = {"seconds": 2.0, "warm_up": 2.5, "runs": 1, "batch_size": 4, "files": 12}
JOBS = {
    "256p": "256p",
    "720p": "720p",
    "four_cores": "256p, on 4 cores",
    "no_gpu": "256p, on 2 cores without a GPU",
}
LENGTH = 300
# By height: the width, the bits a second, and the distance of key frames.
KINDS = {256: (456, 600_000, 250), 720: (1280, 2_500_000, 60)}


def pictures(width: int, height: int) -> Iterator[NDArray[np.uint8]]:
    """A camera that pans over a scene, with grain."""
    random = np.random.default_rng(0)
    scene = np.zeros((height + LENGTH, width + 2 * LENGTH, 3), np.uint8)
    for detail in (6, 40, 160):
        field = Image.fromarray(random.integers(0, 70, (detail, detail, 3), np.uint8))
        scene += np.asarray(field.resize(scene.shape[1::-1], Image.Resampling.BICUBIC))
    grains = itertools.cycle(random.integers(0, 12, (23, height, width, 1), np.uint8).repeat(3, 3))
    return (scene[n : n + height, 2 * n : 2 * n + width] + next(grains) for n in range(LENGTH))


def write_files(folder: Path, height: int, count: int) -> None:
    width, bit_rate, key_every = KINDS[height]
    first = import_test_support("writers.videos").write_video(
        folder / "0.mp4",
        frames=pictures(width, height),
        size=(width, height),
        key_every=key_every,
        bit_rate=bit_rate,
        options={"preset": "fast", "x264-params": f"b-adapt=1:threads={usable_cores()}"},
    )
    for number in range(1, count):
        shutil.copy(first, folder / f"{number}.mp4")


def check(workload: Workload) -> str:
    path = find_videos(workload.folder)[0]
    last = VideoClips([path], None, FRAMES, STRIDE, fixed_clips=2)[1]
    if not torch.equal(read_with_pyav(path, LENGTH - SPAN), last):
        raise RuntimeError("the stock loader's dataset gives other frames than VideoClips")
    return check_clips(workload).splitlines()[0]  # The rest is about the check's own loader.


class WithPyAV(VideoWorkload):
    def make_dataset(self, files: list[str]) -> PyAVClips:
        return PyAVClips(files, super().make_dataset(files[:1]).transform)


def stock_batches(workload: Workload, num_workers: int) -> Iterator[object]:
    return STOCK.batches(WithPyAV(**vars(workload)), num_workers)


def peers_for(run: Run, job: str) -> list[Contender]:
    stock = dataclasses.replace(STOCK, batches=stock_batches)
    if job == "no_gpu" or run.device == "cpu":
        return [stock]
    peers = [] if job == "four_cores" else [DALI_ON_VIDEOS, stock]
    if importlib.util.find_spec("PyNvVideoCodec") is None:
        run.note("PyNvVideoCodec is not installed, and is left out.")
        return peers
    alone = Contender("PyNvVideoCodec", decode_with_pynvvideocodec, STOCK.choices)
    return [*peers, trying(alone, decoders=[14])]


def workload_of(run: Run, job: str) -> Workload:
    folder = run.folder(write_files, 720 if job == "720p" else 256, run.settings.files)
    workload = VideoWorkload(**vars(run.workload(folder, warm_up_seconds=run.settings.warm_up)))
    return dataclasses.replace(workload, device="cpu") if job == "no_gpu" else workload


def prepare(run: Run, job: str) -> None:
    run.check(check, workload_of(run, job))


def measure(run: Run, job: str) -> list[Row]:
    cores = {"four_cores": 4, "no_gpu": 2}.get(job, 16)
    ours, *peers = (trying(own, cores) for own in (TORCHDALI, *peers_for(run, job)))
    return run.compare(workload_of(run, job), [ours], peers)
