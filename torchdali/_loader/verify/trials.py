"""Compares a loader's batches with those of torch's loader."""

import bisect
import contextlib
import itertools
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset
from torch.utils.data import DataLoader as StockDataLoader

from torchdali._datasets.image_files import ImageFiles
from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.video_clips import VideoClips, VideoShards
from torchdali._engine.engine import without_frames
from torchdali._loader.compile.compiling import compile_loader
from torchdali._loader.compile.refusal import class_name
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.state.distributed.sharding import Shard
from torchdali._loader.state.samplers import samplers_of
from torchdali._loader.verify.blur import WorkerWithoutBlur, narrowed_blurs, without_blur
from torchdali._loader.verify.comparing import Difference, Part, first_difference, take_apart
from torchdali._loader.verify.replaying import Positioned, Replay, Replayed
from torchdali._loader.verify.snapshot import Snapshot, holds_running_iterator
from torchdali._loader.wrapping import BATCHING, arguments_of
from torchdali._tracing.hooks.pillow.colours import BLUR

# An inexact step on bytes changes few values, which a later resize or warp spreads. One on floats
# changes the last bits of many.
_MOST_INEXACT_SHARE = 0.01
_MOST_FLOAT_ERROR = 1e-4
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Verification:
    """What :func:`verify` found. It is true if the batches are equal, and prints as a sentence.

    Attributes:
        equal: Whether all the batches that were compared are equal.
        route: The route that the loader took.
        batches: The number of equal batches, before any difference.
        repeatable: False if torch's loader does not give the same batches twice, so that nothing
            can be compared with it.
        difference: What differs first: a type, length, dtype, shape or values, or an error.
        batch: The number of that batch, from zero.
        sample: The sample's place in that batch, if known.
        path: The place within the batch, such as ``batch[1]['boxes']``.
        file: The sample's file, if known.
        largest_difference: The largest difference between the values at that place.
        notes: What was compared in a special way, or not at all.
    """

    equal: bool
    route: str
    batches: int
    repeatable: bool = True
    difference: str | None = None
    batch: int | None = None
    sample: int | None = None
    path: str | None = None
    file: str | None = None
    largest_difference: float | None = None
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.equal

    def __str__(self) -> str:
        places = {"batch {}": self.batch, "sample {}": self.sample, "{}": self.file}
        places["at {}"] = self.path
        place = ", ".join(form.format(value) for form, value in places.items() if value is not None)
        found = f"{place}: {self.difference}" if place else self.difference
        if self.equal:
            count = f"{self.batches} batch{'' if self.batches == 1 else 'es'}"
            verdict = f"the {self.route} route equals torch's loader in {count}"
        elif self.repeatable:
            verdict = f"the {self.route} route differs from torch's loader in {found}"
        else:
            verdict = f"cannot compare, as torch's loader does not repeat its own batches: {found}"
        return "\n".join([verdict, *(f"note: {note}" for note in self.notes)])


def verify(loader: object, batches: int = 4) -> Verification:
    """Runs the first batches of an epoch through torch's loader as well, and compares them.

    Where the compiled route makes draws, the transforms are given the same ones. The loader,
    its samplers and the global generators are left as they were. An error that both loaders raise
    is raised.

    Args:
        loader: A :class:`DataLoader`, or anything that :func:`wrap` returns.
        batches: The most batches to compare. They are held in the host's memory.
    """
    if isinstance(batches, bool) or not hasattr(batches, "__index__") or batches < 1:
        raise ValueError(f"batches must be a whole number from 1 on, got {batches!r}")
    inner = getattr(getattr(loader, "report", None), "__self__", None)
    if not isinstance(inner, DataLoader):
        raise TypeError(
            f"cannot verify {class_name(loader)}: it is neither a torchdali.DataLoader nor a "
            "result of torchdali.wrap"
        )
    # The trials would repeat the warnings that the loader itself gives.
    with warnings.catch_warnings(), _Trials(inner, operator.index(batches)) as trials:
        warnings.simplefilter("ignore")
        return trials.verify()


class _Batch(NamedTuple):
    parts: list[Part]
    indices: list[object] | None = None
    replaced: tuple[int, ...] = ()


@dataclass
class _Run:
    batches: list[_Batch] = field(default_factory=list)
    error: Exception | None = None  # It came after the batches.


class _Trials:
    """Runs of fresh loaders that have the user's arguments, each from the same state."""

    def __init__(self, loader: DataLoader[object], count: int) -> None:
        self._count = count
        self._arguments = arguments_of(loader)
        self._arguments.update(in_order=True, persistent_workers=False)
        self._options = loader._options
        self._format = self._options.format.for_dataset(loader.dataset)
        self._loader = loader
        self._snapshot = Snapshot(*self._arguments.values())
        self._route = "stock"
        self._skipped = False
        self._inexact: list[str] = []
        self._seed = 0
        self._notes: list[str] = []
        if not loader.in_order and loader.num_workers:
            self._notes.append("both loaders ran with in_order=True")

    def __enter__(self) -> "_Trials":
        return self

    def __exit__(self, *error: object) -> None:
        self._snapshot.restore()

    def verify(self) -> Verification:
        self._route = self._ours().report().route
        if (owner := self._owner_of_running_iterator()) is not None:
            reason = f"{class_name(owner)} is or holds an iterator, which a trial would use up"
            return Verification(False, self._route, 0, repeatable=False, difference=reason)
        self._take_share()
        if self._route == "compiled":
            ours = self._run_ours()
            compiled = compile_loader(self._loader)
            replays = compiled.is_random or self._skipped or compiled.why_not_by_default
            reference = self._run_replay if replays else self._run_torch
            theirs = reference()
            if compiled.is_random:
                self._notes.append("the transforms were given the draws that torchdali made")
        else:
            # torch's goes first, so that nothing which the dataset caches comes from tracing.
            theirs, ours, reference = self._run_torch(), self._run_ours(), self._run_torch
            if self._skipped:
                reference = self._run_forgiving_torch
                theirs = reference()
        if any(batch.replaced for batch in theirs.batches):
            self._notes.append("the samples that replace bad files were not compared")
        return self._judge(ours, theirs, reference)

    def _judge(self, ours: _Run, theirs: _Run, reference: Callable[[], _Run]) -> Verification:
        found = list(self._differences(ours, theirs))
        if found and (unsteady := next(self._differences(reference(), theirs), None)):
            self._notes.append(
                "the dataset or sampler has a source of change that no seed controls, such as "
                "numpy.random.default_rng() without a seed, or the clock"
            )
            return self._verdict(*unsteady, theirs, repeatable=False)
        inexact = self._inexact
        if found and not self._is_only_inexact(found, reference):
            return self._verdict(*found[0], theirs)
        if theirs.error is not None:
            raise theirs.error
        largest = max((difference.largest or 0 for _, difference in found), default=None)
        if found:
            self._notes.append(
                f"inexact steps ({', '.join(inexact)}) changed values by up to {largest:.6g}; "
                "apart from them, the batches are identical"
            )
        count = len(theirs.batches)
        return Verification(
            True, self._route, count, largest_difference=largest, notes=tuple(self._notes)
        )

    def _verdict(
        self, number: int, difference: Difference, theirs: _Run, repeatable: bool = True
    ) -> Verification:
        indices = theirs.batches[number].indices if number < len(theirs.batches) else None
        file = None
        if indices is not None and difference.sample is not None:
            file = _file_of(self._loader.dataset, indices[difference.sample])
        return Verification(
            equal=False,
            route=self._route,
            batches=number,
            repeatable=repeatable,
            difference=difference.what,
            batch=number,
            sample=difference.sample,
            path=difference.path,
            file=file,
            largest_difference=difference.largest,
            notes=tuple(self._notes),
        )

    def _differences(self, ours: _Run, theirs: _Run) -> Iterator[tuple[int, Difference]]:
        """The first of each batch."""
        unbatched = self._loader.batch_sampler is None
        for number, (batch, expected) in enumerate(zip(ours.batches, theirs.batches, strict=False)):
            if not expected.parts:  # It holds nothing but replacements.
                continue
            samples = len(expected.indices) if expected.indices else self._loader.batch_size
            difference = first_difference(
                batch.parts, expected.parts, None if unbatched else samples, expected.replaced
            )
            if difference := difference or self._wrong_layout(batch):
                yield number, difference._replace(sample=0) if unbatched else difference
        number = min(len(ours.batches), len(theirs.batches))
        if len(ours.batches) != len(theirs.batches) or type(ours.error) is not type(theirs.error):
            outcomes = (_outcome(run, number) for run in (ours, theirs))
            yield number, Difference("it gives {}, not {}".format(*outcomes))

    def _wrong_layout(self, batch: _Batch) -> Difference | None:
        wanted = self._format.memory_format
        for path, _, value, _ in batch.parts:
            if not (isinstance(value, torch.Tensor) and self._format.applies_to(value)):
                continue
            if wanted and not value.flatten(0, -4).is_contiguous(memory_format=wanted):
                return Difference(f"the memory format is not {wanted}", path)
        return None

    def _is_only_inexact(
        self, found: list[tuple[int, Difference]], reference: Callable[[], _Run]
    ) -> bool:
        if self._inexact and self._route == "compiled":  # It cannot leave a step to its library.
            return self._is_alike_without_blur(reference)
        if not self._inexact or not all(_is_slight(difference) for _, difference in found):
            return False
        if self._inexact != [BLUR]:
            self._options = self._options.replace(exact=True)
            return not any(self._differences(self._run_ours(), reference()))
        self._arguments["worker_init_fn"] = WorkerWithoutBlur(self._arguments["worker_init_fn"])
        with without_blur():
            theirs, ours = reference(), self._run_ours()
        return not any(self._differences(ours, theirs))

    def _is_alike_without_blur(self, reference: Callable[[], _Run]) -> bool:
        with narrowed_blurs(compile_loader(self._loader).dataset.chains):
            whole, self._snapshot = self._snapshot, Snapshot(*self._arguments.values())
            try:
                left = [found for _, found in self._differences(self._run_ours(), reference())]
            finally:
                self._snapshot = whole
        return not left or (bool(self._inexact) and all(map(_is_slight, left)))

    def _owner_of_running_iterator(self) -> object:
        """Workers would use up only their own copies of a dataset's."""
        owners: list[object] = [*samplers_of(self._loader)]
        if not self._loader.num_workers and isinstance(self._loader.dataset, IterableDataset):
            owners.append(self._loader.dataset)
        return next(filter(holds_running_iterator, owners), None)

    def _take_share(self) -> None:
        """The trials are not sharded loaders, which would wait for the other ranks."""
        if (sharding := self._options.sharding) is not None:
            with self._snapshot.restoring():
                share = Shard(self._loader, sharding).deal(epoch=0, seed=0)
            self._arguments = self._with_order(share)
            self._notes.append("both loaders were given this rank's share of one epoch")

    def _with_order(self, order: Iterable[object]) -> dict[str, Any]:
        others = {name: value for name, value in self._arguments.items() if name not in BATCHING}
        if self._loader.batch_sampler is None:
            return others | {"sampler": order, "batch_size": None}
        return others | {"batch_sampler": order}

    def _order(self) -> Iterable[Any]:
        plain = StockDataLoader(**self._arguments)
        return plain.sampler if plain.batch_sampler is None else plain.batch_sampler

    def _ours(self, **changes: object) -> DataLoader[object]:
        arguments: dict[str, Any] = {**self._arguments, **self._options.given(), "shard": None}
        arguments.update(changes)
        return DataLoader(**arguments)

    def _run_ours(self) -> _Run:
        trial = self._ours()
        run = self._run(trial, lambda batch: _Batch(list(take_apart(batch))))
        report = trial.report()
        self._route, self._skipped = report.route, bool(report.skipped)
        self._inexact = sorted(report.inexact)
        if trial._sampling.latest is not None:
            self._seed = trial._sampling.latest.seed_for_this_rank()
        return run

    def _run_torch(self) -> _Run:
        if isinstance(self._loader.dataset, IterableDataset):
            return self._run(StockDataLoader(**self._arguments), self._expected)
        order = _Noting(self._order(), batched=self._loader.batch_sampler is not None)
        loader = StockDataLoader(**self._with_order(order))
        return self._run(loader, lambda batch: self._expected(batch, order.given.pop(0)))

    def _run_forgiving_torch(self) -> _Run:
        """torch's loader has no on_error. The stock route adds only that to it."""
        trial = self._ours(route="stock", device="cpu", dtype=None, memory_format=None)
        return self._run(trial, self._expected)

    def _run_replay(self) -> _Run:
        arguments = self._with_order(Positioned(self._order()))
        on_error = self._options.on_error if self._skipped else "raise"
        replay = Replay(arguments["dataset"], self._seed, on_error, arguments["worker_init_fn"])
        arguments |= {
            "dataset": replay,
            "collate_fn": replay.collate,
            "worker_init_fn": replay.start_worker,
            "pin_memory": False,
        }

        def expected(replayed: Replayed) -> _Batch | None:
            if replayed.batch is None:
                return _Batch([], None, tuple(replayed.replaced)) if replayed.indices else None
            batch = self._expected(replayed.batch, replayed.indices)
            return batch._replace(replaced=tuple(replayed.replaced))

        return self._run(StockDataLoader(**arguments), expected)

    def _expected(self, batch: object, indices: list[object] | None = None) -> _Batch:
        def convert(tensor: torch.Tensor) -> torch.Tensor:
            return self._format.apply(tensor) if self._format.applies_to(tensor) else tensor

        return _Batch(list(take_apart(batch, convert)), indices)

    def _run(self, loader: Iterable[_Item], keep: Callable[[_Item], _Batch | None]) -> _Run:
        run = _Run()
        with self._snapshot.restoring():
            try:
                for batch in itertools.islice(filter(None, map(keep, loader)), self._count):
                    run.batches.append(batch)
            except Exception as error:
                run.error = without_frames(error)  # They would keep the workers alive.
        return run


def _is_slight(difference: Difference) -> bool:
    largest = difference.largest
    is_tiny = largest is not None and largest / difference.scale <= _MOST_FLOAT_ERROR
    return is_tiny or difference.share <= _MOST_INEXACT_SHARE


class _Noting:
    """A sampler that passes another's output on, and keeps the indices of each batch."""

    def __init__(self, order: Iterable[object], batched: bool) -> None:
        self._order = order
        self._batched = batched
        self.given: list[list[object]] = []

    def __iter__(self) -> Iterator[object]:
        return map(self._note, iter(self._order))

    def _note(self, item: Any) -> object:
        if self._batched and isinstance(item, Iterator):
            item = list(item)
        self.given.append(list(item) if self._batched else [item])
        return item


def _outcome(run: _Run, number: int) -> str:
    if number < len(run.batches):
        return "a batch"
    if run.error is None:
        return "the end of the epoch"
    last_line = str(run.error).strip().rpartition("\n")[2]  # A worker's has its traceback.
    return f"{type(run.error).__name__} ({last_line})"


def _file_of(dataset: Any, index: Any) -> str | None:
    """Datasets in the style of ImageFolder list their files in `samples`."""
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        if isinstance(dataset, Subset):
            return _file_of(dataset.dataset, dataset.indices[index])
        if isinstance(dataset, ConcatDataset):
            index %= len(dataset)
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            return _file_of(dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part])
        if type(dataset) in (ImageFiles, ImageShards, VideoClips, VideoShards):
            return str(dataset._name_of(index))
        if len(dataset.samples) == len(dataset):
            entry = dataset.samples[index]
            path = os.fsdecode(entry[0] if isinstance(entry, (tuple, list)) else entry)
            return path if os.path.exists(path) else None
    return None
