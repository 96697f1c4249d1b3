"""What loading costs a training run: its rate, as a share of that on a constant batch."""

import argparse
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from photo_sets import copy_images

from torchdali._bench.contenders import DALI, TORCHDALI, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Workload

WARM_UP_STEPS = 6


def images_per_second(model: Any, batches: Iterator[Any], workload: Workload) -> float:
    """In bfloat16 and channels-last, with SGD."""
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    labels = torch.arange(workload.batch_size, device=workload.device) % 1000

    def train() -> None:
        images = next(batches).contiguous(memory_format=torch.channels_last)
        with torch.autocast(workload.device, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def now() -> float:
        if workload.device == "cuda":
            torch.cuda.current_stream().synchronize()
        return time.perf_counter()

    for _ in range(WARM_UP_STEPS):
        train()
    started, steps = now(), 0
    while time.perf_counter() - started < workload.seconds:
        train()
        steps += 1
    return steps * workload.batch_size / (now() - started)


def sources(workload: Workload) -> Iterator[tuple[str, Iterator[Any]]]:
    constant = torch.randn(workload.batch_size, 3, 224, 224, device=workload.device)
    yield "constant", itertools.repeat(constant)
    yield "torchdali", (images for images, _ in TORCHDALI.batches(workload, num_workers=8))
    if dali_is_installed():
        outputs = DALI.batches(workload, num_threads=8, hw_decoder_load=0.75)
        yield "DALI", (torch.from_dlpack(images.as_tensor()) for images, _ in outputs)


def measure(name: str, workload: Workload) -> dict[str, float]:
    model = torchvision.models.get_model(name).to(
        workload.device, memory_format=torch.channels_last
    )
    rates: dict[str, list[float]] = defaultdict(list)
    # In turns, so that a GPU that slows as it warms up favours none.
    for _ in range(workload.runs):
        for source, batches in sources(workload):
            rates[source].append(images_per_second(model, batches, workload))
    return {source: statistics.median(own) for source, own in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--runs", type=int, default=3, help="the median counts")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--models", nargs="+", default=["resnet18", "resnet50"])
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    print(check_pixels(Workload(options.folder, device=device)), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        copy_images(Path(scratch), options.folder, options.copies)
        workload = Workload(
            Path(scratch),
            device=device,
            batch_size=options.batch_size,
            seconds=options.seconds,
            runs=options.runs,
        )
        for name in options.models:
            rates = in_new_process(measure, name, workload)
            for source, rate in rates.items():
                share = rate / rates["constant"]
                print(f"{name:10}{source:10}{rate:9,.0f} img/s {share:7.1%}", flush=True)


if __name__ == "__main__":
    main()
