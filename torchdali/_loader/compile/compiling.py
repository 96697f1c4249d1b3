"""Decides whether a loader can take the compiled route, and compiles it."""

from dataclasses import dataclass

from torch.utils.data import DataLoader

from torchdali._compat import torch_names
from torchdali._compat.modes import has_custom_modes
from torchdali._engine.probe import describe_mismatch, differing_examples, pillow_pass_order
from torchdali._loader.compile.checking.probe import probe_chain
from torchdali._loader.compile.datasets import CompiledDataset
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.transforms import is_plain_geometry
from torchdali._loader.compile.worker_init import check_worker_init
from torchdali._program import operations as ops
from torchdali._program.types import PassOrder


@dataclass(frozen=True)
class Compiled:
    dataset: CompiledDataset
    pass_order: PassOrder
    is_random: bool  # The engine makes draws, which are not the stock loader's.
    # Seeded programs keep their batches, so some chains are compiled only on request.
    why_not_by_default: str | None = None

    @property
    def inexact(self) -> list[str]:
        """The operations that may differ slightly from their libraries'."""
        return sorted({name for chain in self.dataset.programs for name in chain.inexact})


def compile_loader(loader: DataLoader[object]) -> Compiled:
    """Compiles a loader's dataset, or raises NotCompilable. It draws no random numbers."""
    if has_custom_modes():
        raise NotCompilable("a torch function or dispatch mode may change what the transform gives")
    dataset = CompiledDataset(loader.dataset, copies=loader.num_workers > 0)
    if loader.batch_sampler is None:
        raise NotCompilable("batch_size=None turns batching off; give a batch size")
    if loader.collate_fn is not torch_names.default_collate():
        raise NotCompilable(f"collate_fn {class_name(loader.collate_fn)} is not the default one")
    check_worker_init(loader, dataset)
    pass_order = pillow_pass_order()
    if pass_order is None:
        raise NotCompilable(describe_mismatch())
    is_random = any(chain.is_random for chain in dataset.chains)
    if dataset.frames:
        draws_starts = any(not own._spacing.fixed_clips for own in dataset.clip_datasets)
        return Compiled(dataset, pass_order, is_random or draws_starts)
    later = next(filter(None, (chain.later_filter for chain in dataset.chains)), None)
    if later is not None and ops.resize.name in differing_examples():
        raise NotCompilable(f"the {later.name.lower()} filter differs from the installed Pillow's")
    if added := [chain.augmentation for chain in dataset.chains if chain.augmentation is not None]:
        place = " after the conversion to a tensor" if is_plain_geometry(added[0]) else ""
        kept = "draws" if is_random else "workers"
        why = f"a chain with {type(added[0]).__name__}{place} keeps the stock loader's {kept}"
        return Compiled(dataset, pass_order, is_random, why)
    if later is None or not is_random:
        return Compiled(dataset, pass_order, is_random)
    why = f"a random chain with the {later.name.lower()} filter keeps the stock loader's draws"
    return Compiled(dataset, pass_order, is_random, why)


def confirm(compiled: Compiled, exact: bool) -> None:
    """Raises NotCompilable. These checks are made only for a loader that is to be compiled."""
    if exact and compiled.inexact:
        raise NotCompilable(f"exact=True leaves {compiled.inexact[0]} to its library")
    for chain in compiled.dataset.programs:
        probe_chain(chain, compiled.pass_order)
