"""The loader's `on_error`: what stands in for a sample that cannot be read."""

import io
import os
import random
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    get_worker_info,
)

from torchdali._loader import randomness

OnError = Literal["raise", "skip", "replace"]
MOST_REPLACEMENTS = 100  # For one sample. Beyond this, the data set is broken, not a file.


def drawable_samples(loader: DataLoader[Any]) -> int:
    """The dataset's length if the sampler may give any of it, and otherwise zero.

    Other samplers may be what keeps a validation split out of training, so their batches take
    replacements only from what they have given.
    """
    *outer, innermost = randomness.samplers_of(loader)
    if any(type(sampler) is not BatchSampler for sampler in outer):
        return 0
    if type(innermost) in (RandomSampler, SequentialSampler):
        return len(innermost.data_source)
    dataset: Any = innermost.dataset if type(innermost) is DistributedSampler else ()
    return len(dataset)


def replacements(drawable: int, neighbours: Sequence[Any], seed: int | str) -> Iterator[Any]:
    pool = range(drawable) if drawable else neighbours
    draws = random.Random(seed)
    while True:
        yield draws.choice(pool)


class Fetched(list[Any]):
    """A batch's samples, with the names of those that failed."""

    skipped: list[str]


class ForgivingDataset:
    """Applies `on_error` inside torch's workers."""

    def __init__(self, dataset: Any, on_error: OnError, drawable: int) -> None:
        self.dataset = dataset
        self._on_error = on_error
        self._drawable = drawable
        self._previous: list[Any] = []

    def __getitem__(self, index: Any) -> Fetched:
        return self.__getitems__([index])

    def __getitems__(self, indices: Sequence[Any]) -> Fetched:
        fetched = Fetched()
        fetched.skipped = []
        neighbours, self._previous = [*self._previous, *indices], list(indices)
        others = replacements(self._drawable, neighbours, str(indices))
        for index in indices:
            for attempts_left in reversed(range(MOST_REPLACEMENTS + 1)):
                try:
                    fetched.append(self._sample(index))
                    break
                except Exception as error:
                    if not _is_about_a_file(error) or attempts_left == 0:
                        raise
                    fetched.skipped.append(_file_behind(error) or f"sample {index}")
                if self._on_error == "skip":
                    break
                index = next(others)
        return fetched

    def _sample(self, index: Any) -> Any:
        fetch_many = getattr(self.dataset, "__getitems__", None)
        return fetch_many([index])[0] if fetch_many else self.dataset[index]


@dataclass(frozen=True)
class ShowUsersDataset:
    """A worker_init_fn that keeps our wrapper out of get_worker_info()."""

    worker_init_fn: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        info: Any = get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)


def _is_about_a_file(error: Exception) -> bool:
    """A bug in a transform must not empty the data set one sample at a time."""
    decoding = any(
        frame.f_code.co_name in ("open", "load")
        and frame.f_globals.get("__name__", "").startswith("PIL.")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return isinstance(error, OSError) or (decoding and not isinstance(error, MemoryError))


def _file_behind(error: Exception) -> str | None:
    """Pillow's errors often lack the name, but its frames have the file, as do our hooks'."""
    files = [getattr(error, "filename", None)]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(("PIL.", "torchdali._tracing.")):
            known = frame.f_locals
            of_image = getattr(known.get("self"), "__dict__", {})
            files += [*map(of_image.get, ("filename", "fp", "_fp")), known.get("filename")]
            # After a failed load, only a method of the file may be left.
            files += [known.get("fp"), getattr(known.get("seek"), "__self__", None)]
    names = (getattr(file, "name", None) if isinstance(file, io.IOBase) else file for file in files)
    paths = (name for name in names if isinstance(name, (str, bytes, os.PathLike)) and name)
    return next(map(os.fsdecode, paths), None)
