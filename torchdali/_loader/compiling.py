"""Decides whether a loader can take the compiled route, and compiles it."""

from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, _utils

from torchdali._engine.modes import has_custom_modes
from torchdali._engine.probe import describe_mismatch, pillow_pass_order
from torchdali._engine.steps import PassOrder
from torchdali._loader.datasets import CompiledDataset
from torchdali._loader.transforms import NotCompilable, class_name
from torchdali._loader.worker_init import check_worker_init


@dataclass(frozen=True)
class Compiled:
    dataset: CompiledDataset
    pass_order: PassOrder
    is_random: bool  # The engine draws crops or flips, which are not the stock loader's draws.


def compile_loader(loader: DataLoader[Any]) -> Compiled:
    """Raises NotCompilable. It draws no random numbers."""
    if has_custom_modes():
        raise NotCompilable("a torch function or dispatch mode may change what the transform gives")
    dataset = CompiledDataset(loader.dataset, copies=loader.num_workers > 0)
    if loader.batch_sampler is None:
        raise NotCompilable("batch_size=None turns batching off; give a batch size")
    if loader.collate_fn is not _utils.collate.default_collate:
        raise NotCompilable(f"collate_fn {class_name(loader.collate_fn)} is not the default one")
    check_worker_init(loader, dataset)
    pass_order = pillow_pass_order()
    if pass_order is None:
        raise NotCompilable(describe_mismatch())
    return Compiled(dataset, pass_order, any(chain.is_random for chain in dataset.chains))
