"""Resumes an iterable dataset by its `state_dict`, or its iterator's, as torchdata defines them.

Workers run ahead, so each batch brings along the state that its worker had just after it.
"""

import dataclasses
import inspect
import itertools
import operator
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypedDict, TypeGuard

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from torchdali._compat.frameworks.hugging_face_streams import using_loaded_state
from torchdali._loader.state.plain_data import NotPlain, from_plain, to_plain

# A larger state is taken less often, and a resume reads the samples since then again.
_STATE_BYTES_PER_BATCH = 64 << 10
_NOTHING = object()


class _Stateful(Protocol):
    def state_dict(self) -> object: ...

    def load_state_dict(self, state: object, /) -> object: ...


class Place(NamedTuple):
    """Where one worker's copy of the dataset stands."""

    worker: int
    given: int  # Samples, since its iterator was made.
    state: bytes | None = None  # Pickled. In a batch, None means that the last one still holds.
    given_at_state: int = 0
    dataset_epoch: int | None = None  # What `set_epoch` has set.
    has_ended: bool = False  # Many datasets start over then, so their state does not show it.
    is_from_last_epoch: bool = False
    problem: str | None = None  # Why there is no state.


class _StoredStreams(TypedDict):
    workers: int
    generator_state: torch.Tensor
    places: list[dict[str, object]]
    next_worker: int
    before: "_StoredStreams | None"


@dataclass(frozen=True)
class Streams:
    """The places of all workers, as of the last batch that was delivered."""

    workers: int
    # Gives the workers their seeds, which a dataset may shuffle by.
    generator_state: torch.Tensor
    places: Mapping[int, Place] = dataclasses.field(default_factory=dict)
    next_worker: int = 0
    # A batch earlier, since Lightning fetches one ahead of its checkpoints.
    before: "Streams | None" = None

    def after(self, place: Place) -> "Streams":
        if place.state is None and (old := self.places.get(place.worker)) is not None:
            kept = {"state": old.state, "given_at_state": old.given_at_state}
            place = place._replace(**kept, problem=place.problem or old.problem)  # type: ignore[arg-type]
        before = Streams(self.workers, self.generator_state, self.places, self.next_worker)
        places = {**self.places, place.worker: place}
        following = (place.worker + 1) % max(self.workers, 1)
        return Streams(self.workers, self.generator_state, places, following, before)

    def carried_over(self) -> "Streams":
        """The places for the next epoch of the same workers, whose datasets may count epochs."""
        places = {
            worker: place._replace(is_from_last_epoch=True)
            for worker, place in self.places.items()
            if not place.problem
        }
        return Streams(self.workers, self.generator_state, places)

    def is_behind(self, dataset: object) -> bool:
        """Whether `set_epoch` has moved the dataset on to a later epoch."""
        return _is_past(dataset, self._dataset_epoch)

    def set_epoch_of(self, dataset: Any) -> None:
        """Hugging Face's datasets ignore the state of another epoch."""
        if _epoch_of(dataset) is not None and self._dataset_epoch is not None:
            dataset.set_epoch(self._dataset_epoch)

    @property
    def _dataset_epoch(self) -> int | None:
        epochs = (place.dataset_epoch for place in self.places.values())
        return max((epoch for epoch in epochs if epoch is not None), default=None)

    @property
    def problem(self) -> str | None:
        return next((place.problem for place in self.places.values() if place.problem), None)

    def to_stored(self) -> dict[str, object]:
        places = list(map(_place_to_stored, self.places.values()))
        return {**vars(self), "places": places, "before": self.before and self.before.to_stored()}

    @classmethod
    def from_stored(cls, stored: _StoredStreams) -> "Streams":
        """Raises if it is damaged."""
        places = {place.worker: place for place in map(_place_from_stored, stored["places"])}
        generator = torch.Generator()
        generator.set_state(stored["generator_state"].cpu())
        before = stored["before"] and cls.from_stored({**stored["before"], "before": None})
        workers, next_worker = (operator.index(stored[key]) for key in ("workers", "next_worker"))
        return cls(workers, generator.get_state(), places, next_worker, before or None)


def _place_to_stored(place: Place) -> dict[str, object]:
    """No pickle is stored, as loading it would defeat `weights_only`."""
    try:
        state = None if place.state is None else to_plain(pickle.loads(place.state))
    except NotPlain as error:
        state, place = None, place._replace(problem=f"in the dataset's state, {error}")
    return {**place._asdict(), "state": state}


def _place_from_stored(stored: Mapping[str, Any]) -> Place:
    place = Place(**stored)
    if not 0 <= operator.index(place.given_at_state) <= operator.index(place.given) < 2**63:
        raise ValueError(f"a worker cannot have given {place.given} samples")
    operator.index(place.worker), operator.index(place.dataset_epoch or 0)
    if place.problem:
        return place._replace(state=None)
    return place._replace(state=pickle.dumps(dict(from_plain(stored["state"]))))  # type: ignore[call-overload]


class Filler:
    """Fills a batch that is dropped. torch starts with worker 0, whoever's turn it was."""


class ResumableDataset(IterableDataset[object]):
    """Stands between torch's fetcher and the user's dataset."""

    def __init__(self, loader: DataLoader[object], start: Streams | None) -> None:
        self.dataset: Any = loader.dataset
        self._has_workers = loader.num_workers > 0
        self._places = dict(start.places) if start else {}
        self._next_worker = start.next_worker if start else 0
        self._batch_size = loader.batch_size or 1
        self._reader: _Reader | None = None

    def __iter__(self) -> Iterator[object]:
        info = get_worker_info() if self._has_workers else None
        worker = 0 if info is None else info.id
        place = self._places.pop(worker, None)
        if place is not None and _is_past(self.dataset, place.dataset_epoch):
            place = None
        fillers = [Filler()] * (self._batch_size if worker < self._next_worker else 0)
        self._next_worker = 0
        if place is not None and place.has_ended and not place.is_from_last_epoch:
            self._places[worker] = place._replace(is_from_last_epoch=True)
            return iter(fillers)
        samples = iter(self.dataset) if place is None else _load(self.dataset, place)
        if not (_has_state(self.dataset) or _has_state(samples)):
            self._reader = None
            return samples
        self._reader = _Reader(self.dataset, samples, worker, place)
        return itertools.chain(fillers, self._reader) if fillers else self._reader

    def place(self) -> Place | None:
        """Call it after each batch."""
        return None if self._reader is None else self._reader.place()


class _Reader:
    """Counts the samples of one epoch. It is no generator, which an error would end."""

    def __init__(
        self, dataset: Iterable[object], samples: Iterator[object], worker: int, start: Place | None
    ) -> None:
        self._dataset, self._samples, self._worker = dataset, samples, worker
        self._owners = self._find_owners()
        self._start = start
        self._given, self._has_ended = 0, False
        self._batches_until_state = 0.0

    def __iter__(self) -> "_Reader":
        return self

    def __next__(self) -> object:
        try:
            sample = next(self._samples) if self._start is None else self._first(self._start)
        except StopIteration:
            self._has_ended = True
            raise
        self._given += 1
        return sample

    def _first(self, start: Place) -> object:
        self._start = None
        sample = _NOTHING
        with using_loaded_state(self._dataset):
            _discard(itertools.islice(self._samples, start.given - start.given_at_state))
            if start.is_from_last_epoch and not start.has_ended:
                _discard(self._samples)  # At most what drop_last dropped.
            else:
                # After its end, a dataset either has nothing left, or has started over by itself.
                sample = next(self._samples, _NOTHING)
        if sample is not _NOTHING:
            return sample
        if not start.is_from_last_epoch:
            raise StopIteration
        self._samples = iter(self._dataset)
        self._owners = self._find_owners()
        return next(self._samples)

    def _find_owners(self) -> dict[str, _Stateful]:
        found = {"dataset": self._dataset, "iterator": self._samples}
        if self._samples is self._dataset:
            del found["iterator"]
        return {name: item for name, item in found.items() if _has_state(item)}

    def place(self) -> Place:
        epoch = _epoch_of(self._dataset)
        place = Place(self._worker, self._given, None, self._given, epoch, self._has_ended)
        self._batches_until_state -= 1
        if self._batches_until_state > 0 and not self._has_ended:
            return place
        try:
            state = pickle.dumps({name: item.state_dict() for name, item in self._owners.items()})
        except Exception as error:  # A run that never resumes must not fail for it.
            self._batches_until_state = float("inf")
            return place._replace(problem=f"the dataset's state_dict() gave {error!r}")
        self._batches_until_state = len(state) / _STATE_BYTES_PER_BATCH
        return place._replace(state=state)


def _load(dataset: Iterable[object], place: Place) -> Iterator[object]:
    assert place.state is not None
    states = pickle.loads(place.state)
    if "dataset" in states:
        _loadable(dataset).load_state_dict(states["dataset"])
    samples: Iterator[object] = iter(dataset)
    if "iterator" in states:
        _loadable(samples).load_state_dict(states["iterator"])
    return samples


def _loadable(item: object) -> _Stateful:
    if not _has_state(item):
        raise ValueError(
            f"cannot resume within an epoch: the state is of another dataset, since "
            f"{type(item).__name__} has no state_dict and load_state_dict"
        )
    return item


def _discard(samples: Iterable[object]) -> None:
    deque(samples, maxlen=0)


def _has_state(item: Any) -> TypeGuard[_Stateful]:
    """The `state_dict` of Mosaic's and LitData's datasets needs what only their loaders know."""
    if not all(callable(getattr(item, name, None)) for name in ("state_dict", "load_state_dict")):
        return False
    try:
        inspect.signature(item.state_dict).bind()
    except TypeError:
        return False
    return True


def _is_past(dataset: object, epoch: int | None) -> bool:
    return epoch is not None and epoch < (_epoch_of(dataset) or 0)


def _epoch_of(dataset: object) -> int | None:
    epoch = getattr(dataset, "epoch", None) if hasattr(dataset, "set_epoch") else None
    return epoch if isinstance(epoch, int) else None
