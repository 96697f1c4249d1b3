"""Small programs whose results must not change between releases. They use only public names.

They run in this folder, since stored pipelines name their files relative to it. The records of
earlier releases depend on every program here, so add programs and do not edit them.
"""

import hashlib
import itertools
import multiprocessing
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler, TensorDataset, WeightedRandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

import torchdali
from torchdali import fn, types
from torchdali.plugin.pytorch import DALIGenericIterator

HERE = Path(__file__).parent
IMAGES, BROKEN = "inputs/images", "inputs/broken.jpg"
COUNT = 14  # Of the images. Batches of 3 leave a short one.


def digest(*arrays):
    described = hashlib.sha256()
    for array in arrays:
        described.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return described.hexdigest()[:12]


def seed_everything(seed):
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def _images(broken=()):
    """Each sample's label is its index."""
    crop, flip = transforms.RandomResizedCrop(16), transforms.RandomHorizontalFlip()
    dataset = ImageFolder(IMAGES, transforms.Compose([crop, flip, transforms.PILToTensor()]))
    dataset.samples = [
        (BROKEN if index in broken else path, index)
        for index, (path, _) in enumerate(dataset.samples)
    ]
    return dataset


def _numbers():
    return TensorDataset(torch.arange(COUNT * 2).view(COUNT, 2), torch.arange(COUNT))


def _generator():
    return torch.Generator().manual_seed(7)


def _weighted():
    return WeightedRandomSampler(range(1, COUNT + 1), COUNT, generator=_generator())


def _second_of_three():
    return DistributedSampler(range(COUNT), num_replicas=3, rank=1, seed=5)


_PERSISTENT = {"num_workers": 2, "persistent_workers": True}
# Each gives the arguments in which it differs from a shuffling loader of the images.
LOADERS = {
    "compiled": lambda: {},
    "compiled, persistent": lambda: _PERSISTENT,
    "compiled, generator": lambda: {"generator": _generator(), "drop_last": True},
    "compiled, weighted": lambda: {"shuffle": None, "sampler": _weighted()},
    "compiled, shard": lambda: {"shard": "equal"},
    "compiled, DistributedSampler": lambda: {
        "shuffle": None,
        "sampler": _second_of_three(),
        "shard": "equal",
    },
    "compiled, replace": lambda: {"dataset": _images((2, 5, 11)), "on_error": "replace"},
    "compiled, skip": lambda: {"dataset": _images((2, 5)), "on_error": "skip"},
    "traced": lambda: {},
    "traced, workers": lambda: {"num_workers": 2},
    "traced, persistent": lambda: {**_PERSISTENT, "generator": _generator()},
    "traced, shard": lambda: {"shard": "exact"},
    "traced, replace": lambda: {"dataset": _images((2, 5, 11)), "on_error": "replace"},
    "stock": lambda: {},
    "stock, workers": lambda: {"dataset": _numbers(), "num_workers": 2},
}
# How many batches of the second epoch come before the state is taken. None runs it to its end.
STOPS = {"within an epoch": 2, "between epochs": None}


def make_loader(name, device):
    arguments = {"dataset": _images(), "batch_size": 3, "shuffle": True, **LOADERS[name]()}
    return torchdali.DataLoader(**arguments, route=name.split(",")[0], device=device)


def two_epochs(loader):
    return [
        [f"{labels.tolist()} {digest(images.cpu().numpy())}" for images, labels in loader]
        for _ in range(2)
    ]


def seeded_loader(name, device, seed=1):
    seed_everything(seed)
    return two_epochs(make_loader(name, device))


def loader_state(name, stop, seed=1):
    seed_everything(seed)
    loader = make_loader(name, "cpu")
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, STOPS[stop]))
    return loader.state_dict()


def resumed_loader(name, device, state):
    seed_everything(99)
    loader = make_loader(name, device)
    loader.load_state_dict(state)
    return two_epochs(loader)


SHARDED = ("compiled, shard", "traced, shard")


def states_of_rank():
    seed = 1 + dist.get_rank()
    return {name: loader_state(name, "between epochs", seed) for name in SHARDED} | {
        "within an epoch": _state_after_one_batch(seed)
    }


def _state_after_one_batch(seed):
    seed_everything(seed)
    loader = make_loader(SHARDED[0], "cpu")
    next(iter(loader))
    return loader.state_dict()


def batches_of_rank(states):
    rank = dist.get_rank()
    own = states[rank]
    return {
        **{f"seeded: {name}": seeded_loader(name, "cpu", 1 + rank) for name in SHARDED},
        **{f"resumed: {name}": resumed_loader(name, "cpu", own[name]) for name in SHARDED},
        "resumed within an epoch": resumed_loader(SHARDED[0], "cpu", own["within an epoch"]),
    }


def _as_rank(rank, store, function, arguments):
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    try:
        result = function(*arguments)
        dist.barrier()
        torch.save(result, f"{store}.{rank}")
    finally:
        dist.destroy_process_group()


def on_two_ranks(function, *arguments):
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, context) as pool:
        store = f"{folder}/store"
        for future in [pool.submit(_as_rank, rank, store, function, arguments) for rank in (0, 1)]:
            future.result()
        return [torch.load(f"{store}.{rank}", weights_only=True) for rank in (0, 1)]


def _read():
    return fn.readers.file(file_root=IMAGES, random_shuffle=True, initial_fill=5, name="Reader")


def _training(device):
    files, labels = _read()
    images = fn.decoders.image_random_crop(files, device="mixed" if device == "cuda" else "cpu")
    images = fn.resize(images, resize_x=16, resize_y=12)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), dtype=types.UINT8), labels


def _branching(device):
    files, labels = _read()
    images = fn.decoders.image(files, device="mixed" if device == "cuda" else "cpu")
    images = fn.crop(images, crop=(12, 12), crop_pos_x=fn.random.uniform(range=(0.0, 1.0)))
    if fn.random.coin_flip(dtype=types.BOOL):
        images = fn.flip(images, horizontal=0, vertical=1)
    numbers = fn.cast(fn.random.normal(shape=[3], stddev=100.0), dtype=types.INT32)
    return images, labels + types.Constant(np.array([10], np.int32)), numbers


PIPELINES = {"training": _training, "branching": _branching}


def make_pipeline(name, device, seed=3, checkpoint=None):
    define = torchdali.pipeline_def(PIPELINES[name], enable_conditionals=name == "branching")
    return define(
        device,
        batch_size=4,
        num_threads=2,
        device_id=0 if device == "cuda" else None,
        seed=seed,
        checkpoint=checkpoint,
    )


def iterations(pipeline, count=8):
    """A digest of each output of each iteration."""
    return [
        " ".join(digest(*map(np.array, output.as_cpu())) for output in pipeline.run())
        for _ in range(count)
    ]


def make_iterator(device, seed=3, checkpoint=None):
    pipeline = make_pipeline("training", device, seed, checkpoint)
    return DALIGenericIterator(pipeline, ["data", "label"], reader_name="Reader", auto_reset=True)


def iterator_epochs(iterator):
    return two_epochs(_Pairs(iterator))


class _Pairs:
    def __init__(self, iterator):
        self._iterator = iterator

    def __iter__(self):
        return ((step[0]["data"], step[0]["label"].flatten()) for step in self._iterator)


def coco(masks, **source):
    """`masks` is the reader's argument that asks for one kind of them."""
    pipeline = torchdali.Pipeline(3, 1, None, seed=3)
    with pipeline:
        outputs = fn.readers.coco(file_root=IMAGES, image_ids=True, **{masks: True}, **source)
        pipeline.set_outputs(*outputs)
    return iterations(pipeline, 2)
