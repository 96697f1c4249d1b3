"""The job on videos: clips of 16 frames at a stride of 4, cropped, flipped and normalized."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision.transforms import v2

from torchdali._cli.bench.contenders import DALI, Contender, Settings
from torchdali._cli.bench.workload import MEAN, STD, Workload
from torchdali._cli.folders import files_under
from torchdali._datasets.video_clips import VideoClips
from torchdali._io.video.encoding import encode
from torchdali._io.video.files import is_video_file
from torchdali._io.video.library import av
from torchdali._loader.dataloader import DataLoader

FRAMES, STRIDE = 16, 4
_MOST_CHECKED_FILES = 16
_MOST_DALI_FILES = 1000  # Its reader opens every file before the first batch.
_BEYOND_ANY_RATE = 5000  # In clips a second.


@dataclass(frozen=True)
class VideoWorkload(Workload):
    """Its batch size and its rates count clips."""

    def make_dataset(self, files: list[str]) -> VideoClips:
        geometry = v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()
        return VideoClips(files, [0] * len(files), FRAMES, STRIDE, _to_floats(*geometry))

    def files(self) -> list[str]:
        files = find_videos(self.folder)
        # The workers' first rounds come on top of what is timed.
        needed = _BEYOND_ANY_RATE * (self.seconds + (self.warm_up_seconds or 0) + 1)
        needed += 1000 * self.batch_size
        return files * -(-int(needed) // len(files))


def _to_floats(*geometry: v2.Transform) -> v2.Compose:
    return v2.Compose([*geometry, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


def find_videos(place: Path) -> list[str]:
    """Those under a folder, or the one file."""
    root = str(place.absolute())
    paths = [root] if place.is_file() else files_under(root, lambda error: None)
    files = list(filter(is_video_file, paths))
    if not files:
        raise FileNotFoundError(f"no videos found under {place}")
    return files


def generate_videos(root: Path, count: int = 4, frames: int = 300, height: int = 256) -> None:
    """Writes H.264 files of about the weight of Kinetics', in which a camera pans over a scene."""
    width, random = 2 * round(height * 8 / 9), np.random.default_rng(0)
    for number in range(count):
        scene = np.zeros((height + frames, width + 2 * frames, 3), np.uint8)
        for detail in (6, 40, 160):
            field = Image.fromarray(random.integers(0, 70, (detail, detail, 3), np.uint8))
            scene += np.asarray(field.resize(scene.shape[1::-1], Image.Resampling.BICUBIC))
        views = (scene[n : n + height, 2 * n : 2 * n + width] for n in range(frames))
        # Without grain, the encoder would leave the decoder next to nothing to do.
        grainy = (view + random.integers(0, 12, (height, width, 1), np.uint8) for view in views)
        data = encode(map(_as_planes, grainy), bit_rate=5 * width * height)
        (root / f"{number}.mp4").write_bytes(data)


def _as_planes(pixels: NDArray[np.uint8]) -> "av.VideoFrame":
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
    return av.video.reformatter.VideoReformatter().reformat(frame, format="yuv420p", threads=1)


def check_clips(workload: Workload) -> str:
    """Compares a sample of the files with PyAV and torchvision, and sums up what it found."""
    files = find_videos(workload.folder)
    files = files[:: max(1, len(files) // _MOST_CHECKED_FILES)][:_MOST_CHECKED_FILES]
    transform = _to_floats(v2.Resize(256), v2.CenterCrop(224))
    dataset = VideoClips(files, None, FRAMES, STRIDE, transform, fixed_clips=1)
    loader: DataLoader[torch.Tensor] = DataLoader(dataset, batch_size=4, device=workload.device)
    # The host decodes the first clips of each kind, so only a second epoch is sure to use the GPU.
    for _ in range(2 if workload.device == "cuda" else 1):
        for number, clip in enumerate(clip for batch in loader for clip in batch.cpu()):
            if not torch.equal(clip, dataset[number]):
                raise RuntimeError(f"torchdali's pixels differ from PyAV's for {files[number]}")
    found = f"Pixels equal PyAV's and torchvision's on {len(files)} files."
    return "\n  ".join([found, *loader.report().notes])


def _dali_clips(workload: Workload, num_threads: int) -> Iterator[object]:
    from nvidia.dali import Pipeline, fn, types

    with Pipeline(workload.batch_size, num_threads, device_id=0) as pipeline:
        clips = fn.readers.video(
            device="gpu",
            filenames=find_videos(workload.folder)[:_MOST_DALI_FILES],
            sequence_length=FRAMES,
            stride=STRIDE,
            step=STRIDE,
            random_shuffle=True,
            initial_fill=workload.batch_size,
        )
        clips = fn.crop_mirror_normalize(
            fn.random_resized_crop(clips, size=[224, 224]),
            dtype=types.FLOAT,
            mean=[255 * mean for mean in MEAN],
            std=[255 * std for std in STD],
            mirror=fn.random.coin_flip(),
            output_layout="FCHW",
        )
        pipeline.set_outputs(clips)
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())


def _one_thread_a_core(device: str, cores: int) -> list[Settings]:
    return [{"num_threads": cores}]


DALI_ON_VIDEOS = Contender(DALI.name, _dali_clips, _one_thread_a_core)
