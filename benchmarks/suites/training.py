"""What loading costs a training run: its rate, as a share of the rate on a constant batch.

The training job feeds the model in bfloat16 and channels-last, at batch {batch_size}. Each figure
is the median of {runs} runs of {seconds:g} seconds. Both loaders have 8 threads, and DALI has
`hw_decoder_load=0.75`.
"""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

import torch
import torchvision

from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI, TORCHDALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import Workload

SETTINGS = ON_PHOTOS | {"runs": 3}
JOBS = {"resnet18": "ResNet-18", "resnet50": "ResNet-50"}
WARM_UP_STEPS = 6


def images_per_second(
    model: torch.nn.Module, batches: Iterator[torch.Tensor], workload: Workload
) -> float:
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
    warm = time.perf_counter() + (workload.warm_up_seconds or 0)
    while time.perf_counter() < warm:
        train()
    started, steps = now(), 0
    while time.perf_counter() - started < workload.seconds:
        train()
        steps += 1
    return steps * workload.batch_size / (now() - started)


def sources(workload: Workload, with_dali: bool) -> Iterator[tuple[str, Iterator[torch.Tensor]]]:
    constant = torch.randn(workload.batch_size, 3, 224, 224, device=workload.device)
    yield "constant", itertools.repeat(constant)
    yield "torchdali", (images for images, _ in TORCHDALI.batches(workload, num_workers=8))
    if with_dali:
        outputs = DALI.batches(workload, num_threads=8, hw_decoder_load=0.75)
        yield "DALI", (torch.from_dlpack(images.as_tensor()) for images, _ in outputs)


def train_in_turns(name: str, workload: Workload, with_dali: bool) -> dict[str, float]:
    model = torchvision.models.get_model(name).to(
        workload.device, memory_format=torch.channels_last
    )
    rates: dict[str, list[float]] = defaultdict(list)
    # In turns, so that a GPU that slows as it warms up favours none.
    for _ in range(workload.runs):
        for source, batches in sources(workload, with_dali):
            rates[source].append(images_per_second(model, batches, workload))
    return {source: statistics.median(own) for source, own in rates.items()}


def prepare(run: Run, job: str) -> None:
    run.copies()
    run.check_pixels(run.photos)


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(run.copies(), beyond_any_rate=40_000)
    with_dali = bool(run.present([DALI]))
    rates = in_new_process(train_in_turns, job, workload, with_dali)
    constant = rates.pop("constant")
    shares = [{"loader": name, "of_that_rate_share": own / constant} for name, own in rates.items()]
    return [{"loader": "A constant batch", "rate": constant}, *shares]
