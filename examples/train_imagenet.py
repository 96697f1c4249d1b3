"""Trains a classifier on ROOT/train and validates it on ROOT/val, with a folder for each class.

python examples/train_imagenet.py ROOT
torchrun --nproc-per-node 8 examples/train_imagenet.py ROOT
"""

import argparse
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision
from torch import nn
from torch.utils.data import DistributedSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from torchdali import DataLoader  # was: from torch.utils.data import DataLoader

RANK = int(os.environ.get("RANK", 0))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", 1))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument("--model", default="resnet50", help="a torchvision model")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256, help="for each rank")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--lr", type=float, default=0.1, help="for a total batch of 256")
    parser.add_argument("--workers", type=int, default=0, help="0: this rank's share of the cores")
    parser.add_argument("--backend", help="default: nccl with GPUs, else gloo")
    parser.add_argument("--save", type=Path, help="where the weights go after each epoch")
    return parser.parse_args()


def make_loaders(options: argparse.Namespace) -> tuple[DataLoader, DataLoader]:
    size = options.image_size
    finish = [
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    augment = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    centre = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size)]
    train_set = ImageFolder(options.root / "train", transforms.Compose(augment + finish))
    val_set = ImageFolder(options.root / "val", transforms.Compose(centre + finish))
    common = {
        "batch_size": options.batch_size,
        "num_workers": options.workers,
        "memory_format": torch.channels_last,
    }
    return (
        DataLoader(train_set, sampler=DistributedSampler(train_set, WORLD_SIZE, RANK), **common),
        # A DistributedSampler would pad the shards, and count some images twice.
        DataLoader(val_set, sampler=range(RANK, len(val_set), WORLD_SIZE), **common),
    )


def run_epoch(
    model: nn.Module,
    loader: DataLoader,
    device: torch.device,
    optimizer: torch.optim.Optimizer | None = None,
) -> tuple[float, float, int]:
    """Trains if there is an optimizer. Returns the loss, accuracy and image count of all ranks."""
    model.train(optimizer is not None)
    totals = torch.zeros(3, dtype=torch.float64, device=device)
    for images, labels in loader:
        mixed_precision = torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda")
        with torch.set_grad_enabled(optimizer is not None), mixed_precision:
            scores = model(images)
            loss = nn.functional.cross_entropy(scores, labels)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        totals[0] += loss.detach() * len(labels)
        totals[1] += (scores.argmax(1) == labels).sum()
        totals[2] += len(labels)
    if dist.is_initialized():
        dist.all_reduce(totals)
    loss_sum, correct, count = totals.tolist()
    return loss_sum / count, correct / count, int(count)


def train(options: argparse.Namespace, device: torch.device) -> None:
    train_loader, val_loader = make_loaders(options)
    model = torchvision.models.get_model(
        options.model, num_classes=len(train_loader.dataset.classes)
    ).to(device, memory_format=torch.channels_last)
    trained = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    rate = options.lr * options.batch_size * WORLD_SIZE / 256
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)

    for epoch in range(options.epochs):
        train_loader.sampler.set_epoch(epoch)
        started = time.perf_counter()
        loss, _, seen = run_epoch(trained, train_loader, device, optimizer)
        seconds = time.perf_counter() - started
        _, accuracy, validated = run_epoch(model, val_loader, device)
        schedule.step()
        if RANK == 0:
            print(
                f"epoch {epoch}: loss {loss:.3f} on {seen} images ({seen / seconds:,.0f} img/s), "
                f"accuracy {accuracy:.2%} on {validated} images",
                flush=True,
            )
            if options.save:
                torch.save(model.state_dict(), options.save)
    if RANK == 0:
        print(train_loader.report())


def main() -> None:
    options = parse_options()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    if WORLD_SIZE > 1:
        dist.init_process_group(options.backend or ("nccl" if device.type == "cuda" else "gloo"))
    train(options, device)
    # After the model has gone: on torch 2.11, one that outlives a gloo group can hang at exit.
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
