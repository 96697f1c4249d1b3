"""Unchanged data code of other libraries, beside the stock loader.

Both loaders have {workers} workers and bring their batches to the device, and a run lasts
{seconds:g} seconds. The batch is {batch_size}, and a quarter of that for Qwen2-VL and YOLO.
albumentations and YOLO have `trace_arrays=True`. Seeded first batches are compared beforehand.
"""

import functools
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import torchdali
from benchmarks import clients
from benchmarks.results import Row
from benchmarks.run import Run, checked
from torchdali._cli.bench.contenders import STOCK, TORCHDALI, Contender
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import measure_once
from torchdali._cli.bench.workload import Workload
from torchdali._engine.devices import usable_cores
from torchdali._runtime.nested import map_tensors, tensors_in

SETTINGS = {"seconds": 1.5, "copies": 32, "batch_size": 128, "workers": 16}
# Where the report names an inexact operation, at most this share of the values may differ.
MOST_DIFFERING = 1e-3


class Client(NamedTuple):
    title: str
    make: Callable[[clients.Setup], Iterable[object]]
    trace_arrays: bool = False
    is_large: bool = False  # Its samples are.
    is_accelerated: bool = True


CLIENTS = {
    "decode-image": Client("torchvision v2, `decode_image` first", clients.v2_decode_image),
    "to-image": Client("torchvision v2, `ToImage` first", clients.v2_to_image),
    "clip": Client("transformers' CLIP processor", clients.clip),
    "qwen": Client("transformers' Qwen2-VL processor", clients.qwen, is_large=True),
    "timm": Client("timm with RandAugment, mixup and CutMix", clients.timm_mixup),
    "albumentations": Client("OpenCV and albumentations", clients.albumentations, True),
    "yolo": Client("ultralytics' detection set, with mosaic", clients.yolo, True, is_large=True),
    "pixels": Client("A dataset that needs its pixels", clients.needs_pixels, is_accelerated=False),
}
JOBS = {job: client.title for job, client in CLIENTS.items()}


def loader_of(client: Client, setup: clients.Setup, is_ours: bool) -> Iterable[object]:
    warnings.filterwarnings("ignore", "torchdali|This DataLoader will create")
    torch.zeros(1, device=setup.device)  # CUDA starts before the library loads its own runtimes.
    for seed in torch.manual_seed, random.seed, np.random.seed:
        seed(0)
    loader = client.make(setup)
    if not is_ours:
        return loader
    return torchdali.wrap(loader, device=setup.device, trace_arrays=client.trace_arrays)


def check(client: Client, setup: clients.Setup) -> Row:
    small = setup._replace(batch_size=min(setup.batch_size, 16), workers=1)
    expected = tensors_in(next(iter(loader_of(client, small, False))))
    batches = iter(ours := loader_of(client, small, True))
    found = tensors_in(next(batches))
    pairs = [(one.cpu(), other.cpu()) for one, other in zip(found, expected, strict=True)]
    if any((one.shape, one.dtype) != (other.shape, other.dtype) for one, other in pairs):
        raise RuntimeError("the first batch has other shapes or dtypes than the stock loader's")
    differing = max(float((one != other).float().mean()) for one, other in pairs if one.numel())
    report = ours.report()
    if differing > (MOST_DIFFERING if report.inexact else 0):
        raise RuntimeError(f"{differing:.2%} of the first batch differs from the stock loader's")
    if client.is_accelerated and not report.accelerated:
        raise RuntimeError(f"the job is not accelerated:\n{report}")
    return {"values_that_differ": f"{differing * 1e6:,.0f} in a million" if differing else "None"}


def on_device(loader: Iterable[object], workload: Workload, num_workers: int) -> Iterator[object]:
    move = functools.partial(torch.Tensor.to, device=workload.device, non_blocking=True)
    return (map_tensors(batch, move) for batch in loader)


def compare(
    client: Client, setup: clients.Setup, workload: Workload, with_stock: bool
) -> list[Row]:
    """One process serves both loaders, since the libraries are slow to import."""
    rows: list[Row] = []
    for name in (TORCHDALI.name, *[STOCK.name] * with_stock):
        loader = loader_of(client, setup, name == TORCHDALI.name)
        contender = Contender(name, functools.partial(on_device, loader), STOCK.choices)
        result = measure_once(contender, workload, {"num_workers": setup.workers}, bursts=True)
        rate, busy = round(result.images_per_second, 1), round(result.cores_busy, 2)
        rows.append({"loader": name, "rate": rate, "times_stock": None, "cores_busy": busy})
        if name == TORCHDALI.name:
            report = loader.report()
            share = report.accelerated / report.images if report.images else None
            rows[0]["accelerated_share"] = share
    if with_stock:
        rows[0]["times_stock"] = round(rows[0]["rate"] / rows[1]["rate"], 3)
    return rows


def setup_of(run: Run, client: Client, folder: Path) -> clients.Setup:
    settings = run.settings
    batch_size = max(settings.batch_size // 4, 1) if client.is_large else settings.batch_size
    return clients.Setup(folder, batch_size, min(settings.workers, usable_cores()), run.device)


def check_client(run: Run, client: Client, folder: Path) -> Row:
    return checked(check, client, setup_of(run, client, folder))


def measure_client(
    run: Run, client: Client, folder: Path, warm_up: float | None = None
) -> list[Row]:
    setup = setup_of(run, client, folder)
    workload = Workload(
        folder, "train", run.device, setup.batch_size, run.settings.seconds, warm_up
    )
    ours, *stock = in_new_process(compare, client, setup, workload, run.with_peers)
    return [ours | check_client(run, client, folder), *stock]


def files_of(run: Run, job: str) -> Path:
    return run.folder(clients.write_detection_set, run.photos) if job == "yolo" else run.copies()


def prepare(run: Run, job: str) -> None:
    check_client(run, CLIENTS[job], files_of(run, job))


def measure(run: Run, job: str) -> list[Row]:
    return measure_client(run, CLIENTS[job], files_of(run, job))
