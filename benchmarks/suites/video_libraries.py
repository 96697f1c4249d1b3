"""Unchanged video datasets that use torchcodec or decord, beside the stock loader.

The data are {files} generated H.264 files of {frames} frames, {height} pixels high, with a key
frame every 250, under {names} names. A sample is 16 frames at a stride of 4 from a random start,
with a random crop to 224, a flip and normalization. Both loaders have {workers} workers and a batch
of {batch_size} clips, and a run lasts {seconds:g} seconds, after {warm_up:g} in which decoders
start. decord has `trace_arrays=True`. Seeded first batches are compared beforehand.
"""

import functools
import random
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks import clients
from benchmarks.results import Row
from benchmarks.run import Run
from benchmarks.suites.libraries import Client, check_client, measure_client
from torchdali._cli.bench.videos import FRAMES, STRIDE, find_videos, generate_videos
from torchdali._cli.bench.workload import MEAN, STD

SETTINGS = {
    **{"seconds": 2.0, "warm_up": 2.5, "batch_size": 4, "workers": 16},
    **{"files": 2, "names": 500, "frames": 300, "height": 256},
}


def write_files(folder: Path, files: int, names: int, frames: int, height: int) -> None:
    """With so many copies a worker seldom meets one again, and must index nearly each."""
    generate_videos(folder, files, frames, height)
    for number in range(files, names):
        shutil.copy(folder / f"{number % files}.mp4", folder / f"{number}.mp4")


def frames_among(length: int) -> list[int]:
    start = random.randrange(length - (FRAMES - 1) * STRIDE)
    return list(range(start, start + FRAMES * STRIDE, STRIDE))


def loader_for(setup: clients.Setup, load: Callable[[str], object]) -> DataLoader:
    return clients.loader(clients.Files(setup.folder, load, find_videos), setup)


def with_torchcodec(seek_mode: str, setup: clients.Setup) -> DataLoader:
    from torchcodec.decoders import VideoDecoder

    def read(path: str) -> torch.Tensor:
        decoder = VideoDecoder(path, seek_mode=seek_mode)
        return decoder.get_frames_at(frames_among(len(decoder))).data

    return loader_for(setup, clients.v2_chain(read))


def with_decord(setup: clients.Setup) -> DataLoader:
    """It converts to floats first, and resizes them with torch, as V-JEPA 2 does."""
    import decord
    from torchvision.transforms import RandomResizedCrop

    mean, std = (255 * torch.tensor(each).view(3, 1, 1, 1) for each in (MEAN, STD))

    def load(path: str) -> torch.Tensor:
        reader = decord.VideoReader(path, num_threads=1)
        frames = reader.get_batch(frames_among(len(reader))).asnumpy()
        clip = torch.tensor(frames, dtype=torch.float32).permute(3, 0, 1, 2)
        top, left, height, width = RandomResizedCrop.get_params(clip, (0.3, 1), (3 / 4, 4 / 3))
        clip = clip[:, :, top : top + height, left : left + width]
        clip = torch.nn.functional.interpolate(clip, (224, 224), mode="bilinear")
        return ((clip.flip(-1) if np.random.uniform() < 0.5 else clip) - mean) / std

    return loader_for(setup, load)


CLIENTS = {
    "torchcodec": Client("torchcodec and v2", functools.partial(with_torchcodec, "exact")),
    "approximate": Client(
        "torchcodec and v2, with approximate seeks",
        functools.partial(with_torchcodec, "approximate"),
    ),
    "decord": Client("decord, as in V-JEPA 2", with_decord, trace_arrays=True),
}
JOBS = {job: client.title for job, client in CLIENTS.items()}


def files_of(run: Run) -> Path:
    sizes = (getattr(run.settings, name) for name in ("files", "names", "frames", "height"))
    return run.folder(write_files, *sizes)


def prepare(run: Run, job: str) -> None:
    check_client(run, CLIENTS[job], files_of(run))


def measure(run: Run, job: str) -> list[Row]:
    return measure_client(run, CLIENTS[job], files_of(run), run.settings.warm_up)
