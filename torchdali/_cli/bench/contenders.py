"""Each contender turns a workload and its settings into an iterator of batches on the device."""

import importlib.util
import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torchdali._cli.bench.workload import MEAN, STD, Workload
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.options import RouteName
from torchdali._loader.routes.caching import CacheMode
from torchdali._runtime.nested import map_tensors

Settings = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    name: str
    batches: Callable[..., Iterator[object]]
    # The settings worth trying on a device with so many cores, the likeliest first.
    choices: Callable[[str, int], list[Settings]]
    cores: int | None = None  # Holds the process to this many.


def _torchdali_batches(
    workload: Workload,
    num_workers: int,
    cache: CacheMode | None = None,
    route: RouteName = "compiled",
) -> Iterator[object]:
    dataset = workload.make_dataset(workload.files())
    loader: DataLoader[object] = DataLoader(
        dataset,
        workload.batch_size,
        shuffle=True,
        num_workers=num_workers,
        device=workload.device,
        route=route,
        cache=cache,
    )
    if cache:  # What is timed is a later epoch.
        repeated, dataset.samples = dataset.samples, list(dict.fromkeys(dataset.samples))
        delivered = sum(len(labels) for _, labels in loader)
        if loader.report().cached_files < delivered:
            raise RuntimeError(f"the cache has no room for the files under {workload.folder}")
        dataset.samples = repeated
    return iter(loader)


def _stock_batches(workload: Workload, num_workers: int) -> Iterator[object]:
    loader: torch.utils.data.DataLoader[object] = torch.utils.data.DataLoader(
        workload.make_dataset(workload.files()),
        workload.batch_size,
        shuffle=True,
        num_workers=num_workers,
        pin_memory=workload.device == "cuda",
    )
    return (
        map_tensors(batch, lambda t: t.to(workload.device, non_blocking=True)) for batch in loader
    )


def _dali_batches(
    workload: Workload, num_threads: int, hw_decoder_load: float | None = None
) -> Iterator[object]:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment

    on_gpu = workload.device == "cuda"
    decoding: Settings = {"device": "cpu"}
    if on_gpu:
        decoding = {"device": "mixed", "hw_decoder_load": hw_decoder_load}
    # For millions of files, DALI reads a list much faster than it takes an argument.
    listing = tempfile.NamedTemporaryFile("w")  # noqa: SIM115
    listing.writelines(f"{file} 0\n" for file in workload.files())
    listing.flush()

    def graph() -> tuple[object, object]:
        encoded, labels = fn.readers.file(file_list=listing.name, random_shuffle=True)
        if workload.task != "eval":
            images = fn.decoders.image_random_crop(
                encoded, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3], **decoding
            )
            images, mirror = fn.resize(images, size=[224, 224]), fn.random.coin_flip()
        else:
            images = fn.resize(fn.decoders.image(encoded, **decoding), resize_shorter=256)
            mirror = False
        if workload.task == "rand_augment":
            images = rand_augment.rand_augment(images, 2, 9, shape=[224, 224])
        images = fn.crop_mirror_normalize(
            images,
            dtype=types.FLOAT,
            crop=(224, 224),
            mean=[255 * mean for mean in MEAN],
            std=[255 * std for std in STD],
            mirror=mirror,
        )
        return images, labels

    pipeline = pipeline_def(enable_conditionals=workload.task == "rand_augment")(graph)(
        batch_size=workload.batch_size, num_threads=num_threads, device_id=0 if on_gpu else None
    )
    with listing:
        pipeline.build()
    # The bare pipeline, which spares DALI the cost of its PyTorch iterator.
    return (pipeline.run() for _ in itertools.count())


def _dali_choices(device: str, cores: int) -> list[Settings]:
    if device == "cpu":
        return [{"num_threads": threads} for threads in (cores, cores + 1)]
    return [
        {"num_threads": threads, "hw_decoder_load": load}
        for threads in dict.fromkeys(min(cores, most) for most in (8, 16, 4))
        for load in (0.75, 0.9, 0.65, 1.0)
    ]


def _one_worker_a_core(device: str, cores: int) -> list[Settings]:
    return [{"num_workers": cores}]


TORCHDALI = Contender("torchdali", _torchdali_batches, _one_worker_a_core)
STOCK = Contender("stock", _stock_batches, _one_worker_a_core)
DALI = Contender("DALI", _dali_batches, _dali_choices)


def dali_is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("nvidia", "nvidia.dali"))
