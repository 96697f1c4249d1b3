"""`torchdali preview`."""

import argparse
import math
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

from torchdali._cli import shards
from torchdali._cli.arguments import Commands, positive
from torchdali._cli.bench.videos import find_videos
from torchdali._cli.bench.workload import dataset_of, find_images
from torchdali._cli.folders import has_mostly_videos
from torchdali._cli.overwriting import check_replaceable
from torchdali._datasets.image_files import ImageFiles
from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.sampler import MOST_LISTED_SAMPLES
from torchdali._datasets.video_clips import VideoClips, VideoShards
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.previews import columns_for, preview

_Dataset = ImageFiles | ImageShards
_GAP = 2  # Between the cells of a sheet.
_NEARLY_WHITE = 235  # JPEG blurs the gaps.


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "preview",
        help="write a contact sheet of augmented samples",
        description="Draws images or videos from a folder or from shards, crops and flips them as "
        "for training, and writes them to one picture. A video fills a row with its frames.",
    )
    parser.add_argument("data", metavar="DATA", help=shards.HELP)
    shards.add_names(parser, with_fields=False)
    parser.add_argument("-o", "--output", type=Path, default="preview.png", help="(%(default)s)")
    parser.add_argument("--count", type=positive(int), default=64, help="cells (%(default)s)")
    parser.add_argument("--size", type=positive(int), default=224, help="pixels (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="(%(default)s)")
    parser.set_defaults(run=_run)


def _is_sheet(path: Path) -> bool:
    """Whether it is a grid of squares with white gaps, as this command draws."""
    try:
        with Image.open(path) as image:
            grey = np.asarray(image.convert("L"))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    height, width = (side - _GAP for side in grey.shape)
    common = math.gcd(height, width)
    for step in (step for step in range(_GAP + 1, common + 1) if common % step == 0):
        columns, rows = width // step, height // step
        gaps = [line for k in range(_GAP) for line in (grey[k::step], grey[:, k::step])]
        is_grid = columns > 1 and columns - rows in (0, 1)
        if is_grid and all(line.mean() >= _NEARLY_WHITE for line in gaps):
            return True
    return False


def _images(options: argparse.Namespace) -> tuple[_Dataset, list[str]]:
    """Returns the dataset to preview, and the files that it reads."""
    crop, flip = transforms.RandomResizedCrop(options.size), transforms.RandomHorizontalFlip()
    transform = transforms.Compose([crop, flip, transforms.PILToTensor()])
    if shards.names_shards(options):
        dataset = ImageShards(options.data, shards.medium_name(options), (), transform)
        return dataset, [shard.url for shard in dataset._index.shards]
    files = find_images(Path(options.data))
    return dataset_of(files, transform), files


def _videos(options: argparse.Namespace, frames: int) -> tuple[_Dataset, list[str]]:
    transform = v2.Compose([v2.RandomResizedCrop(options.size), v2.RandomHorizontalFlip()])
    if shards.names_shards(options):
        dataset = VideoShards(options.data, options.video, (), frames, "even", transform)
        return dataset, [shard.url for shard in dataset._index.shards]
    files = find_videos(Path(options.data))
    return VideoClips(files, None, frames, "even", transform), files


def _run(options: argparse.Namespace) -> None:
    count, columns = options.count, columns_for(options.count)
    if options.video or has_mostly_videos(options.data):
        (dataset, files), samples, kind = _videos(options, columns), -(-count // columns), "clips"
    else:
        (dataset, files), samples, kind = _images(options), count, "samples"
    output = options.output
    if output.exists() and os.path.realpath(output) in map(os.path.realpath, files):
        check_replaceable(output, "a contact sheet but one of the images", _is_sheet)
    torch.default_generator.manual_seed(options.seed)
    is_long = len(dataset) > MOST_LISTED_SAMPLES  # Without replacement, it lists all indices.
    sampler = torch.utils.data.RandomSampler(dataset, is_long, samples)
    loader: DataLoader[object] = DataLoader(dataset, samples, sampler=sampler, device="cpu")
    # Pillow empties its file before it finds that it cannot write a format, such as HDF5.
    with tempfile.TemporaryDirectory(prefix="torchdali-preview-") as scratch:
        preview(loader, sheet := Path(scratch, output.name), count=count)
        shutil.copyfile(sheet, output)
    print(f"Wrote {samples} {kind} to {output}")
