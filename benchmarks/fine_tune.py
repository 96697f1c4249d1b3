"""Fine-tunes a ResNet-18 with the stock loader and with ours, and compares every step's loss.

Each photo is a class, to be told from its random crops. The traced route must give the stock
loader's very losses. The compiled route draws other crops, so it is held to a control: the stock
loader with other crops. Exits with 1 if either fails.
"""

import argparse
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torchvision import transforms

import torchdali
from torchdali._bench.workload import dataset_of, find_images, transform_for

MODEL = "resnet18.a1_in1k"
# Two runs that differ only in their crops lie about equally far from a third.
MOST_GAP_RATIO = 1.5
SMOOTHED_STEPS = 4


def other_crops(worker: int) -> None:
    torch.manual_seed(torch.initial_seed() + 1000)


LOADERS: dict[str, Callable[..., Any]] = {
    "stock": torch.utils.data.DataLoader,
    "traced": functools.partial(torchdali.DataLoader, route="traced"),
    "compiled": functools.partial(torchdali.DataLoader, route="compiled"),
    "control": functools.partial(torch.utils.data.DataLoader, worker_init_fn=other_crops),
}


def make_model(weights: str | None, classes: int) -> Any:
    file = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    return timm.create_model(MODEL, pretrained=True, num_classes=classes, **file)


def losses_with(make_loader: Callable[..., Any], options: argparse.Namespace) -> NDArray[Any]:
    """By epoch and step."""
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    files, transform = find_images(options.folder), transform_for("train")
    transform.transforms[0] = transforms.RandomResizedCrop(options.size)
    dataset = dataset_of([], transform)
    dataset.samples = [(file, label) for label, file in enumerate(files)] * options.repeats
    loader = make_loader(
        dataset, options.batch_size, shuffle=True, drop_last=True, num_workers=options.workers
    )
    model = make_model(options.weights, len(files)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)
    losses = []
    for _ in range(options.epochs):
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    if isinstance(loader, torchdali.DataLoader) and loader.report().reasons:
        raise RuntimeError(f"the loader was not accelerated:\n{loader.report()}")
    return torch.stack(losses).cpu().numpy().reshape(options.epochs, -1)


def gap(losses: NDArray[Any], others: NDArray[Any]) -> float:
    """Root mean square, of curves smoothed so that a steady offset outweighs the steps' noise."""
    window = np.full(SMOOTHED_STEPS, 1 / SMOOTHED_STEPS)
    return float(np.sqrt(np.mean(np.convolve((losses - others).ravel(), window, "valid") ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--weights", help=f"a file of timm/{MODEL} (default: from the hub)")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=8, help="of each photo in an epoch")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)

    runs = {}
    print(f"{'':10}mean loss by epoch")
    for name, make_loader in LOADERS.items():
        runs[name] = losses_with(make_loader, options)
        print(f"{name:10}{'  '.join(f'{loss:.4f}' for loss in runs[name].mean(1))}", flush=True)
    equal = runs["traced"] == runs["stock"]
    compiled, control = (gap(runs[name], runs["stock"]) for name in ("compiled", "control"))
    print(f"traced: {equal.sum()} of {equal.size} losses equal the stock loader's")
    print(f"gap to the stock curve: compiled {compiled:.4f}, control {control:.4f}")
    sys.exit(not (equal.all() and compiled <= MOST_GAP_RATIO * control))


if __name__ == "__main__":
    main()
