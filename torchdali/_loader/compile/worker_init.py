"""Decides whether the compiled route, which has no workers, may leave a worker_init_fn out.

First its code is read. One that cannot be ruled out that way is tried in a forked process.
"""

import io
import sys
import weakref
from types import ModuleType

import torch
from torch.utils.data import DataLoader

from torchdali._loader.compile.datasets import CompiledDataset
from torchdali._loader.compile.reach import PLAIN, Reach
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.worker_trial import try_in_a_worker

_IMAGE_PACKAGES = {"PIL", "torchvision"}
_SETTERS = {"chdir", "fchdir", "set_default_dtype", "set_default_tensor_type"}
_SHARING_PACKAGES = ("multiprocessing", "socket", "mmap", "torch.multiprocessing")

# What each loader's function referred to when it was tried, and what it was found to do.
_verdicts: "weakref.WeakKeyDictionary[object, tuple[list[object], str | None]]"
_verdicts = weakref.WeakKeyDictionary()


def check_worker_init(loader: DataLoader[object], dataset: CompiledDataset) -> None:
    """Raises NotCompilable, unless the function does nothing that bears on the batches."""
    function = loader.worker_init_fn
    if function is None or loader.num_workers == 0:
        return
    if effect := _effect_of(function, loader, dataset):
        raise NotCompilable(
            f"worker_init_fn {class_name(function)} {effect}, and the compiled route has no "
            "workers to run it in; keep only seeding there to have it compiled"
        )


def _effect_of(
    function: object, loader: DataLoader[object], dataset: CompiledDataset
) -> str | None:
    reach = Reach(function)
    if any(map(_is_shared, reach.values)):
        return "uses memory, a queue or a file that it shares with this process"
    touched = _touched(reach, dataset)
    # A trial would miss an assignment that depends on the seed or the time.
    if touched and reach.assigns:
        return f"may change {touched}"
    if touched or not reach.is_complete:
        return try_in_a_worker(loader, dataset, each_time=True)
    used = [*reach.values, loader.num_workers, *dataset.parts, *dataset.target_transforms]
    # Identities and not objects, which might keep the loader alive.
    key = [value if type(value) in PLAIN else (id(value),) for value in used]
    if loader not in _verdicts or _verdicts[loader][0] != key:
        _verdicts[loader] = key, try_in_a_worker(loader, dataset, each_time=False)
    return _verdicts[loader][1]


def _is_shared(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return bool(value.is_shared())
    if isinstance(value, io.IOBase):
        return value not in (sys.stdout, sys.stderr)
    is_context = type(value).__module__ == "multiprocessing.context"
    return str(type(value).__module__).startswith(_SHARING_PACKAGES) and not is_context


def _touched(reach: Reach, dataset: CompiledDataset) -> str | None:
    """What the function gets hold of, among the things that the batches depend on."""
    items = [item for chain in dataset.chains for item in chain.items]
    parts = [*dataset.parts, *items, *dataset.target_transforms]
    inner = [value for part in parts for value in getattr(part, "__dict__", {}).values()]
    lists = [value for value in inner if isinstance(value, list)]
    watched = {id(value) for value in parts + lists if value is not None}
    if "dataset" in reach.names or not watched.isdisjoint(map(id, reach.values)):
        return "the dataset"
    packages = {home.partition(".")[0] for home in [*reach.names, *map(_home, reach.values)]}
    if package := min(packages & _IMAGE_PACKAGES, default=None):
        return f"something in {package}"
    if setter := min(reach.names & _SETTERS, default=None):
        return f"what {setter} sets"
    return None


def _home(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(value.__module__ if isinstance(value, type) else type(value).__module__)
