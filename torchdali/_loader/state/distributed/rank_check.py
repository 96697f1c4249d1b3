"""Finds ranks whose shards come from different orders or epochs.

Each rank leaves a note for every epoch in the process group's store, and compares it with those of
its two neighbours in the group. A collective call would hang, or pair up with one of the training
step's, in the very case that this is to report.
"""

import contextlib
import json
import time
import zlib
from collections import Counter
from typing import NamedTuple

import torch.distributed as dist

from torchdali._compat import torch_names
from torchdali._loader.state.distributed import ranks

_WAIT_SECONDS = 3.0  # A rank that comes later is compared during the epoch.
_POLL_SECONDS = 0.002
_SECONDS_BETWEEN_LOOKS = 0.5
_ADVICE = "All ranks must call iter(), set_epoch and load_state_dict alike."
# By group, and by whether they reshuffle. One rank alone may look into a loader that does not.
_loaders = Counter[str]()
# torchrun's store outlives a restart, with the notes of the processes before. Its count of restarts
# cannot tell those apart, as each node keeps its own.
_OLDEST_NOTE = time.time()


class _Start(NamedTuple):
    epoch: int
    checksum: int | None
    collectives: int  # How many the rank had called by then.


class RankCheck:
    """Checks that ranks agree on a loader's epochs. `count` numbers the calls of iter().

    If all epochs have one order, their count does not matter, and only the first is compared.
    """

    def __init__(self, reshuffles: bool, group: "dist.ProcessGroup | None") -> None:
        self._reshuffles, self._group = reshuffles, group
        members = dist.get_process_group_ranks(group or dist.group.WORLD)
        kind = f"{zlib.crc32(repr(members).encode())}/{reshuffles}"
        _loaders[kind] += 1
        self._prefix = f"torchdali/{kind}/{_loaders[kind]}"
        self._rank = dist.get_rank()
        place = members.index(self._rank)
        self._neighbours = {members[place - 1], members[(place + 1) % len(members)]}
        self._count = 0
        self._start = _Start(0, None, 0)
        self._unseen: set[int] = set()
        self._ended = self._left_last_early = False
        self._next_look = 0.0

    @classmethod
    def for_new_loader(
        cls, reshuffles: bool, group: "dist.ProcessGroup | None"
    ) -> "RankCheck | None":
        is_needed = ranks.has_group() and dist.get_world_size(group) > 1
        return cls(reshuffles, group) if is_needed else None

    def begin(self, epoch: int, checksum: int | None) -> None:
        if self._count and not self._reshuffles:
            return
        self._left_last_early = self._count > 0 and not self._ended
        self._count, self._ended = self._count + 1, False
        collectives = torch_names.collectives_so_far(self._group)
        self._start = _Start(epoch if self._reshuffles else 0, checksum, collectives)
        self._unseen = set(self._neighbours)
        self._write("start", json.dumps(self._start))
        self._compare(_WAIT_SECONDS)

    def step(self) -> None:
        if time.monotonic() >= self._next_look:
            self._look()

    def end(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._write("end", "")
        self._look()
        if not self._left_last_early:
            return
        for rank in self._unseen:
            if self._has_ended(rank, self._count - 1):
                self._compare(_WAIT_SECONDS)
                if rank in self._unseen:
                    raise self._out_of_step(ahead=self._rank, behind=rank)

    def _look(self) -> None:
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        self._compare(0)
        for rank in self._neighbours:
            if not (note := self._read("start", self._count + 1, rank)):
                continue
            later = _Start(*json.loads(note)).collectives
            # In a loop that counts steps, a rank with a shorter share rightly goes on sooner.
            shared_epoch = later > self._start.collectives and self._has_ended(rank, self._count)
            # This rank has joined a step that the other took in its next epoch.
            if later < torch_names.collectives_so_far(self._group) and not shared_epoch:
                raise self._out_of_step(ahead=rank, behind=self._rank)

    def _compare(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while True:
            for rank in sorted(self._unseen):
                if note := self._read("start", self._count, rank):
                    self._unseen = self._unseen - {rank}
                    self._require_same(rank, _Start(*json.loads(note)))
            if not self._unseen or time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS)

    def _require_same(self, rank: int, theirs: _Start) -> None:
        if theirs.epoch != self._start.epoch:
            raise RuntimeError(
                f"shard would repeat and miss samples: rank {self._rank} is in epoch "
                f"{self._start.epoch}, and rank {rank} in epoch {theirs.epoch}. {_ADVICE}"
            )
        if theirs.checksum != self._start.checksum:
            raise RuntimeError(
                f"shard would repeat and miss samples: the samplers of ranks {self._rank} and "
                f"{rank} give different orders. Give all ranks the same dataset, and the same seed "
                "for any generator that the sampler owns."
            )

    def _out_of_step(self, ahead: int, behind: int) -> RuntimeError:
        return RuntimeError(
            f"shard would repeat and miss samples: rank {ahead} has started more epochs than rank "
            f"{behind}. {_ADVICE}"
        )

    def _has_ended(self, rank: int, count: int) -> bool:
        return self._read("end", count, rank) is not None

    def _write(self, kind: str, note: str) -> None:
        with contextlib.suppress(dist.DistError):
            if ranks.has_group():
                torch_names.default_store().set(
                    f"{self._prefix}/{kind}/{self._count}/{self._rank}", f"{time.time()} {note}"
                )

    def _read(self, kind: str, count: int, rank: int) -> bytes | None:
        key = f"{self._prefix}/{kind}/{count}/{rank}"
        # The store ends with rank 0, which may have finished its share. Nothing is left to check.
        with contextlib.suppress(dist.DistError):
            if ranks.has_group() and torch_names.default_store().check([key]):
                written, _, note = bytes(torch_names.default_store().get(key)).partition(b" ")
                return note if float(written) >= _OLDEST_NOTE else None
        return None
