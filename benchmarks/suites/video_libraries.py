"""Unchanged video datasets that use torchcodec or decord, beside the stock loader.

The data are {files} generated H.264 files of {frames} frames, {height} pixels high, with a key
frame every 250, under {names} names. A sample is 16 frames at a stride of 4 from a random start,
with a random crop to 224, a flip and normalization. Both loaders have {workers} workers and a batch
of {batch_size} clips, and a run lasts {seconds:g} seconds, after {warm_up:g} in which decoders
start. decord has `trace_arrays=True`. Seeded first batches are compared beforehand. The job
of single frames keeps its decoders, reads AV1 of 640x480 with a key frame every 2, and has a batch
of {single_frames}.
"""

import dataclasses
import functools
import random
import shutil
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks import clients
from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from benchmarks.suites.libraries import Client, check_client, measure_client
from torchdali._cli.bench.videos import FRAMES, STRIDE, find_videos, generate_videos
from torchdali._cli.bench.workload import MEAN, STD

SETTINGS = {
    **{"seconds": 2.0, "warm_up": 2.5, "batch_size": 4, "workers": 16},
    **{"files": 2, "names": 500, "frames": 300, "height": 256, "single_frames": 32},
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


def write_episode(folder: Path) -> None:
    encode_video = import_test_support("writers.videos").encode_video
    (folder / "0.mp4").write_bytes(encode_video("mp4", "av1", 48, (640, 480), key_every=2))


def with_single_frames(setup: clients.Setup) -> DataLoader:
    from torchcodec.decoders import VideoDecoder

    decoder_of = functools.cache(functools.partial(VideoDecoder, seek_mode="approximate"))

    def read(path: str) -> torch.Tensor:
        return decoder_of(path).get_frames_at([random.randrange(len(decoder_of(path)))]).data[0]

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
    "frames": Client("torchcodec's single frames, as in LeRobot", with_single_frames),
}
JOBS = {job: client.title for job, client in CLIENTS.items()}


def for_job(run: Run, job: str) -> Run:
    if job != "frames":
        return run
    settings = vars(run.settings) | {"batch_size": run.settings.single_frames}
    return dataclasses.replace(run, settings=SimpleNamespace(**settings))


def files_of(run: Run, job: str) -> Path:
    if job == "frames":
        return run.folder(write_episode)
    sizes = (getattr(run.settings, name) for name in ("files", "names", "frames", "height"))
    return run.folder(write_files, *sizes)


def prepare(run: Run, job: str) -> None:
    check_client(for_job(run, job), CLIENTS[job], files_of(run, job))


def measure(run: Run, job: str) -> list[Row]:
    return measure_client(for_job(run, job), CLIENTS[job], files_of(run, job), run.settings.warm_up)
