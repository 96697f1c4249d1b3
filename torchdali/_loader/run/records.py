"""Remembers every loader that a process uses under `torchdali run`, and reports them at exit.

It keeps no loader alive, and none of a loader's data or batches.
"""

import itertools
import multiprocessing.util
import os
import sys
import weakref

import torch

from torchdali._engine.devices import default_device, parse_device
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.options import Options
from torchdali._loader.report import LoaderStats
from torchdali._loader.routes.choosing import Choice
from torchdali._loader.run.host_errors import NOTE, FailureWatch
from torchdali._loader.run.report_file import add_to_report
from torchdali._loader.run.settings import RunSettings
from torchdali._loader.run.summary import Outcome, summary
from torchdali._loader.state.distributed import ranks

_LIGHT = (type(None), int, float, str, frozenset, Choice, Options)


def current_rank() -> int | None:
    if ranks.has_group():
        return ranks.rank()
    names = "RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"
    return next((int(text) for name in names if (text := os.getenv(name, "")).isdecimal()), None)


def say(lines: list[str]) -> None:
    """Prints the lines in one write, so that those of different ranks do not mix."""
    if sys.stderr is not None and not sys.stderr.closed:
        sys.stderr.write("".join(f"{line}\n" for line in lines))
        sys.stderr.flush()


class _Record:
    """An iterator may go on counting after its loader is gone, so a copy makes the report then."""

    def __init__(self, loader: DataLoader[object], plain_class: type[DataLoader[object]]) -> None:
        self._dataset = type(loader.dataset).__name__
        self._copy = object.__new__(plain_class)
        # It has the same counts, without keeping the real stats from being collected.
        self._stats = object.__new__(LoaderStats)
        self._stats.__dict__ = vars(loader._stats)
        self._own_draws = False

    def update(self, loader: DataLoader[object]) -> None:
        self._loader = weakref.ref(loader)
        self._rank = current_rank()  # The process group may be gone at exit.
        self._own_draws |= loader._draws_differ()
        given = loader._options.device
        self._device = parse_device(default_device() if given is None else given)
        light = {
            name: value if isinstance(value, _LIGHT) else ...
            for name, value in vars(loader).items()
        }
        vars(self._copy).update(light, _stats=self._stats, _file_cache=None)

    def outcome(self) -> Outcome:
        loader = self._loader()
        report = DataLoader.report(self._copy if loader is None else loader)
        made = report.samples if report.route == "compiled" else report.accelerated
        wants_host = self._device is not None and self._device.type == "cpu"
        on_gpu = made > 0 and not wants_host and torch.cuda.is_initialized()
        return Outcome(self._rank, self._dataset, on_gpu, self._own_draws and made > 0, report)


class Records:
    """The records of one process's loaders, in the order of first use."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._numbers = itertools.count()
        self._entries: dict[int, _Record | Outcome] = {}
        self._open: dict[int, _Record] = {}  # By the id of the loader's stats.
        self._failure = FailureWatch()
        # Unlike atexit, this runs in multiprocessing's forked children too, and only in this one.
        multiprocessing.util.Finalize(None, self._finish, exitpriority=0)

    def knows(self, loader: DataLoader[object]) -> bool:
        return id(loader._stats) in self._open

    def note(self, loader: DataLoader[object], plain_class: type[DataLoader[object]]) -> None:
        """Called when the loader has chosen an epoch's route."""
        key = id(loader._stats)
        record = self._open.get(key) or _Record(loader, plain_class)
        record.update(loader)
        if key not in self._open:
            place = next(self._numbers)
            self._open[key] = self._entries[place] = record
            weakref.finalize(loader._stats, self._close, key, place).atexit = False

    def _close(self, key: int, place: int) -> None:
        self._entries[place] = self._open.pop(key).outcome()

    def _finish(self) -> None:
        entries = list(self._entries.values())
        outcomes = [entry.outcome() if isinstance(entry, _Record) else entry for entry in entries]
        needs_note = any(outcome.on_gpu for outcome in outcomes) and self._failure.saw_host_error()
        lines = [NOTE] * needs_note + summary(outcomes)
        if (path := self._settings.report) and outcomes:
            try:
                add_to_report(path, [outcome.as_dict() for outcome in outcomes])
            except (OSError, ValueError, LookupError) as error:
                lines.append(f"torchdali: cannot add to the report {path}: {error!r}")
        say(lines)


_records: dict[int, Records] = {}  # By process, since a forked child has loaders of its own.


def records_of_process(settings: RunSettings) -> Records:
    if (process := os.getpid()) not in _records:
        _records[process] = Records(settings)
    return _records[process]
