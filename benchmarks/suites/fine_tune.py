"""Whether a model learns the same from each route as from the stock loader.

A pretrained ResNet-18 (timm's `resnet18.a1_in1k`) is fine-tuned to tell the photos apart by their
random crops of {size} pixels, under deterministic settings. It takes {epochs} epochs at batch
{batch_size}, with each photo {repeats} times in an epoch. An epoch's loss is the mean of its steps.
The gap is the root mean square of the differences from the stock loader's losses, averaged over
four steps.
"""

import functools
import os
from collections.abc import Callable

import numpy as np
import torch
from torchvision import transforms

import torchdali
from benchmarks.results import Row
from benchmarks.run import Run
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import dataset_of, find_images, transform_for
from torchdali._engine.devices import usable_cores

# Without a file of weights, they come from the hub.
SETTINGS = {"epochs": 5, "repeats": 8, "batch_size": 32, "size": 224, "weights": ""}
JOBS = {"fine-tune": "Fine-tuning"}
MODEL = "resnet18.a1_in1k"
# Two runs that differ only in their crops lie about equally far from a third.
MOST_GAP_RATIO = 1.5
SMOOTHED_STEPS = 4


def other_crops(worker: int) -> None:
    torch.manual_seed(torch.initial_seed() + 1000)


LOADERS: dict[str, Callable[..., torch.utils.data.DataLoader]] = {
    "Stock": torch.utils.data.DataLoader,
    "Traced route": functools.partial(torchdali.DataLoader, route="traced"),
    "Compiled route": functools.partial(torchdali.DataLoader, route="compiled"),
    "Stock, with other crops": functools.partial(
        torch.utils.data.DataLoader, worker_init_fn=other_crops
    ),
}


def make_model(weights: str, classes: int) -> torch.nn.Module:
    import timm

    file = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    return timm.create_model(MODEL, pretrained=True, num_classes=classes, **file)


def losses_with(name: str, run: Run) -> np.ndarray:
    """By epoch and step."""
    torch.manual_seed(0)
    device, options = run.device, run.settings
    files, transform = find_images(run.photos), transform_for("train")
    transform.transforms[0] = transforms.RandomResizedCrop(options.size)
    dataset = dataset_of([], transform)
    dataset.samples = [(file, label) for label, file in enumerate(files)] * options.repeats
    loader = LOADERS[name](
        dataset, options.batch_size, shuffle=True, drop_last=True, num_workers=usable_cores()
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


def train_with_each(run: Run) -> dict[str, np.ndarray]:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    return {name: losses_with(name, run) for name in LOADERS}


def gap(losses: np.ndarray, others: np.ndarray) -> float:
    """Root mean square, of curves smoothed so that a steady offset outweighs the steps' noise."""
    window = np.full(SMOOTHED_STEPS, 1 / SMOOTHED_STEPS)
    return float(np.sqrt(np.mean(np.convolve((losses - others).ravel(), window, "valid") ** 2)))


def measure(run: Run, job: str) -> list[Row]:
    curves = in_new_process(train_with_each, run)
    stock, traced, compiled, control = curves.values()
    run.require(np.array_equal(traced, stock), "the traced route's losses are not the stock ones")
    is_near = gap(compiled, stock) <= MOST_GAP_RATIO * gap(control, stock)
    run.require(is_near, "the compiled route's losses lie further off than other crops explain")
    return [
        {
            "loader": name,
            "first_epoch_loss": float(losses[0].mean()),
            "middle_epoch_loss": float(losses[len(losses) // 2].mean()),
            "last_epoch_loss": float(losses[-1].mean()),
            "steps_with_the_stock_loss": f"{(losses == stock).sum()} of {stock.size}",
            "gap": gap(losses, stock),
        }
        for name, losses in curves.items()
    ]
