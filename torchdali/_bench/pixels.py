"""No rate counts unless the pixels are right."""

from typing import Any

import numpy as np
import torch

from torchdali._bench.isolation import in_new_process
from torchdali._bench.workload import Workload, dataset_of, find_images, transform_for
from torchdali._engine.decode import decode_images
from torchdali._loader.dataloader import DataLoader

_MOST_FILES = 200


def check_pixels(workload: Workload) -> str:
    """Compares a sample of the files with Pillow and torchvision, and sums up what it found."""
    # A CUDA context in this process would count towards every contender's memory.
    return in_new_process(_check, workload)


def _check(workload: Workload) -> str:
    files = find_images(workload.folder)
    files = files[:: max(1, len(files) // _MOST_FILES)][:_MOST_FILES]
    dataset = dataset_of(files, transform_for("eval"))
    loader: DataLoader[Any] = DataLoader(dataset, batch_size=32, device=workload.device)
    transformed = (image for images, _ in loader for image in images.cpu())
    for file, image in zip(files, transformed, strict=True):
        original = dataset.loader(file)
        decoded = decode_images([file], workload.device)[0].cpu().numpy()
        if not (
            np.array_equal(decoded, original) and torch.equal(image, dataset.transform(original))
        ):
            raise RuntimeError(f"torchdali's pixels differ from Pillow's for {file}")
    return (
        f"Pixels equal Pillow's and torchvision's on {len(files)} files, "
        f"of which {loader.report().pillow_decoded} took the Pillow path."
    )
