"""The contenders that several suites share, and the settings at which each is tried."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from benchmarks.results import Value
from torchdali._cli.bench.contenders import DALI, STOCK, TORCHDALI, Contender, Settings
from torchdali._cli.bench.workload import Workload

if TYPE_CHECKING:
    from torchdali import Pipeline


def trying(contender: Contender, cores: int | None = None, **choices: Sequence[Value]) -> Contender:
    """The contender, held to so many cores, at the best of these settings, likeliest first."""
    combinations = functools.partial(_combinations, choices) if choices else contender.choices
    return dataclasses.replace(contender, cores=cores, choices=combinations)


def _combinations(choices: dict[str, Sequence[Value]], device: str, cores: int) -> list[Settings]:
    """Threads beyond the cores are cut to those."""
    options = {
        name: dict.fromkeys(min(n, cores) for n in values) if name.startswith("num_") else values
        for name, values in choices.items()
    }
    return [dict(zip(options, row, strict=True)) for row in itertools.product(*options.values())]


COMPILED = trying(TORCHDALI, num_workers=[16])
TRACED = trying(TORCHDALI, num_workers=[16], route=["traced"])
STOCK_LOADER = trying(STOCK, num_workers=[16])
TWELVE_THREADS = trying(TORCHDALI, num_threads=[12])
DALI_ON_PHOTOS = trying(DALI, num_threads=(8, 16), hw_decoder_load=(0.75, 0.9))


def cached(cache: str) -> Contender:
    return trying(TORCHDALI, cores=2, num_workers=[0], cache=[cache])


def on_both_packages(
    make: Callable[..., "Pipeline"],
    ours: Contender = TWELVE_THREADS,
    theirs: Contender = DALI_ON_PHOTOS,
) -> tuple[list[Contender], list[Contender]]:
    """Ours and the peer, for the pipeline that `make(package, workload, **settings)` gives."""
    return (
        [dataclasses.replace(ours, batches=functools.partial(_outputs, make, "torchdali"))],
        [dataclasses.replace(theirs, batches=functools.partial(_outputs, make, "nvidia.dali"))],
    )


def _outputs(
    make: Callable[..., "Pipeline"], package: str, workload: Workload, **settings: Value
) -> Iterator[object]:
    pipeline = make(package, workload, **settings)
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())
