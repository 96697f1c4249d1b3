"""Two pipelines with DALI's video reader, on both packages.

The data are {files} generated files of {frames} frames, {height} pixels high, with a key frame
every {key_every}. A clip has 16 frames. Shuffled clips have a stride of 4 and a batch of
{batch_size}. The second job is lightning-pose's prediction, which reads each file in order, a clip
at a time, and works in floats. A run lasts {seconds:g} seconds, after {warm_up:g} in which decoders
start.
"""

import functools
import importlib
import shutil
from pathlib import Path

import numpy as np

from benchmarks.contenders import on_both_packages, trying
from benchmarks.graphs import MEAN, STD
from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from torchdali import Pipeline, fn
from torchdali._cli.bench.contenders import DALI, TORCHDALI
from torchdali._cli.bench.workload import Workload

SETTINGS = {"seconds": 2.0, "warm_up": 2.5, "runs": 1, "batch_size": 8}
SETTINGS |= {"files": 16, "frames": 300, "height": 256, "key_every": 250}
JOBS = {"clips": "Shuffled clips", "prediction": "Clips in order"}


def write_files(
    folder: Path, count: int, frames: int, height: int, key_every: int, codec: str
) -> None:
    size = 2 * round(height * 8 / 9), height
    how = {"key_every": key_every, "bit_rate": 5 * size[0] * size[1]}
    write_video = import_test_support("writers.videos").write_video
    first = write_video(folder / "0.mp4", codec, frames, size, **how)
    for number in range(1, count):
        shutil.copy(first, folder / f"{number}.mp4")


def make_pipeline(job: str, package: str, workload: Workload, num_threads: int) -> Pipeline:
    dali, on_gpu = importlib.import_module(package), workload.device == "cuda"
    # On the CPU, DALI has only its experimental reader, and that only for VP9.
    reader = dali.fn.readers.video if on_gpu else dali.fn.experimental.readers.video
    how = {"stride": 4, "step": 8, "random_shuffle": True} if job == "clips" else {}
    how |= {"dtype": dali.types.FLOAT} if on_gpu and job == "prediction" else {}
    with dali.Pipeline(workload.batch_size, num_threads, 0 if on_gpu else None) as pipeline:
        video = reader(
            device="gpu" if on_gpu else "cpu",
            filenames=sorted(map(str, workload.folder.iterdir())),
            sequence_length=16,
            initial_fill=16,
            **how,
        )
        if job == "clips":
            video = dali.fn.random_resized_crop(video, size=[224, 224])
        else:
            video = dali.fn.resize(video, size=[256, 256], dtype=dali.types.FLOAT) / 255.0
        mirror, unit = (dali.fn.random.coin_flip(), 1) if job == "clips" else (0, 255)
        moments = {"mean": np.divide(MEAN, unit).tolist(), "std": np.divide(STD, unit).tolist()}
        pipeline.set_outputs(
            dali.fn.crop_mirror_normalize(video, mirror=mirror, output_layout="FCHW", **moments)
        )
    return pipeline


def check(folder: Path, on_gpu: bool) -> str:
    path = str(folder / "0.mp4")
    frames = import_test_support("writers.videos").decode_video(path)
    for shuffles in (False, True):
        with Pipeline(4, 8, 0 if on_gpu else None) as pipeline:
            how = {"random_shuffle": shuffles, "enable_frame_num": "sequence", "step": 8}
            device = "gpu" if on_gpu else "cpu"
            nodes = fn.readers.video(device=device, filenames=path, sequence_length=16, **how)
            pipeline.set_outputs(
                *nodes, fn.flip(fn.crop(nodes[0], crop=(99, 99), crop_pos_x=0, crop_pos_y=0))
            )
        for _ in range(4):
            clips, numbers, corners = (batch.as_cpu().as_array() for batch in pipeline.run())
            wanted = frames[numbers]
            if (clips != wanted).any() or (corners != wanted[:, :, :99, 98::-1]).any():
                raise RuntimeError(f"the frames from {numbers[:, 0]} on differ from PyAV's")
    return "The frames equal PyAV's, shuffled and in order."


def files_of(run: Run) -> Path:
    sizes = (getattr(run.settings, name) for name in ("files", "frames", "height", "key_every"))
    return run.folder(write_files, *sizes, "h264" if run.device == "cuda" else "vp9")


def prepare(run: Run, job: str) -> None:
    run.check(check, files_of(run), run.device == "cuda")


def measure(run: Run, job: str) -> list[Row]:
    size = run.settings.batch_size if job == "clips" else 1
    workload = run.workload(files_of(run), batch_size=size, warm_up_seconds=run.settings.warm_up)
    contenders = (trying(contender, num_threads=[16]) for contender in (TORCHDALI, DALI))
    pipelines = functools.partial(make_pipeline, job)
    return run.compare(workload, *on_both_packages(pipelines, *contenders))
