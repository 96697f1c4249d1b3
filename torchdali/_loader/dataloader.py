"""The drop-in DataLoader, which picks a route for each epoch."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
import torch.utils.data

from torchdali._engine.devices import DeviceLike, choose_device, parse_device
from torchdali._loader.compiled import (
    Compiled,
    CompiledEpoch,
    RecipeWriter,
    Seed,
    compile_loader,
    start_sampling,
)
from torchdali._loader.formats import ImageFormat
from torchdali._loader.report import Ledger, Report
from torchdali._loader.stock import StockEpoch
from torchdali._loader.transforms import NotCompilable

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Sample]):
    """``torch.utils.data.DataLoader``, with batches that arrive on the device.

    An ``ImageFolder`` with a standard torchvision transform is decoded and transformed by
    torchdali's kernels, with ``num_workers`` native threads (0: chosen from the usable cores).
    Anything else is loaded by torch's workers, with a warning. :meth:`report` tells which.

    Args:
        device: Where batches go. By default: the current CUDA device if CUDA has started, else
            ``LOCAL_RANK``'s, and without a GPU the CPU. It is chosen at each ``iter()``.
        dtype: Casts the images, after the transform, to uint8, float16, bfloat16 or float32.
        memory_format: ``torch.contiguous_format`` or ``torch.channels_last``, for the images.

    The other arguments are torch's.
    """

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: DeviceLike = None,
        dtype: torch.dtype | None = None,
        memory_format: torch.memory_format | None = None,
    ) -> None:
        parse_device(device)
        ImageFormat(dtype, memory_format)
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        # Under their own names, which is how Lightning finds them when it rebuilds a loader.
        self.device = device
        self.dtype = dtype
        self.memory_format = memory_format
        self._ledger = Ledger()
        self._reasons: list[str] | None = None  # Those of the latest epoch.
        self._kept_seed: Seed | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Starts a fresh epoch. The dataset and its transform are examined anew."""
        format = ImageFormat(self.dtype, self.memory_format)
        device = choose_device(self.device)
        compiled, reasons = self._compile()
        if reasons and reasons != self._reasons:
            warnings.warn(
                f"torchdali cannot accelerate this loader, and uses torch's: {'; '.join(reasons)}",
                stacklevel=2,
            )
        self._reasons = reasons
        if compiled is None:
            return StockEpoch(self, format, device, self._ledger)

        index_batches, seed = start_sampling(self, self._kept_seed)
        self._kept_seed = seed if self.persistent_workers else None
        pin = self.pin_memory and device.type == "cpu" and torch.cuda.is_available()
        writer = RecipeWriter(compiled, format, pin, seed.for_this_rank())
        return CompiledEpoch(self, index_batches, writer, device, self._ledger)

    def report(self) -> Report:
        """The route, what prevented acceleration, and counts of what was delivered."""
        reasons = self._compile()[1] if self._reasons is None else self._reasons
        unused = [
            f"{name} is not used, as the compiled route has no worker processes"
            for name in ("worker_init_fn", "multiprocessing_context")
            if not reasons and getattr(self, name) is not None
        ]
        return Report(
            route="stock" if reasons else "compiled",
            reasons=list(reasons),
            notes=unused,
            samples=self._ledger.samples,
            pillow_decoded=self._ledger.pillow_decoded,
            wait_seconds=self._ledger.wait_seconds,
        )

    def _compile(self) -> tuple[Compiled | None, list[str]]:
        try:
            return compile_loader(self), []
        except NotCompilable as obstacle:
            return None, [str(obstacle)]
