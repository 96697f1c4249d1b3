"""`torchdali preview`."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torchvision import transforms

from torchdali._bench.workload import dataset_of, find_images
from torchdali._cli.arguments import positive
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.previews import preview


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "preview",
        help="write a contact sheet of augmented samples",
        description="Draws images from a folder, crops and flips them as for training, and writes "
        "them to one picture.",
    )
    parser.add_argument("folder", type=Path, help="searched for images")
    parser.add_argument("-o", "--output", type=Path, default="preview.png", help="(%(default)s)")
    parser.add_argument("--count", type=positive(int), default=64, help="images (%(default)s)")
    parser.add_argument("--size", type=positive(int), default=224, help="pixels (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="(%(default)s)")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    crop, flip = transforms.RandomResizedCrop(options.size), transforms.RandomHorizontalFlip()
    transform = transforms.Compose([crop, flip, transforms.PILToTensor()])
    dataset = dataset_of(find_images(options.folder), transform)
    torch.default_generator.manual_seed(options.seed)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=options.count)
    loader: DataLoader[Any] = DataLoader(dataset, options.count, sampler=sampler, device="cpu")
    preview(loader, options.output, count=options.count)
    print(f"Wrote {options.count} samples to {options.output}")
