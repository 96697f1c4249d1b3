"""The value of the loader's `shard`: how an epoch is split, and between which ranks."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from torchdali._compat import torch_names
from torchdali._loader.state.distributed import ranks
from torchdali._loader.warning import warn

ShardMode = Literal["equal", "exact"]
_Ranks: TypeAlias = "dist.ProcessGroup | DeviceMesh"
ShardLike: TypeAlias = "ShardMode | _Ranks | tuple[ShardMode, _Ranks]"

_SECONDS_FOR_RANK_0 = 10.0
_POLL_SECONDS = 0.01
_seeds_agreed = Counter[str]()


@dataclass(frozen=True)
class Sharding:
    mode: ShardMode
    between: "_Ranks | None" = None  # None stands for the whole job.

    @classmethod
    def parse(cls, shard: object) -> "Sharding | None":
        if shard is None:
            return None
        if isinstance(shard, str) and shard in get_args(ShardMode):
            return cls(shard)  # type: ignore[arg-type]
        mode, group = shard if isinstance(shard, tuple) and len(shard) == 2 else ("equal", shard)
        if isinstance(group, DeviceMesh):
            _check_mesh(group)
        if isinstance(group, int) and group == dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError(f"shard is a process group that rank {ranks.rank()} is not in")
        is_mode = isinstance(mode, str) and mode in get_args(ShardMode)
        if not is_mode or not isinstance(group, (dist.ProcessGroup, DeviceMesh)):
            raise ValueError(
                "shard must be None, 'equal', 'exact', a process group, a dimension of a "
                f"DeviceMesh, or a pair such as ('exact', group), got {shard!r}"
            )
        return cls(mode, group)  # type: ignore[arg-type]

    @property
    def group(self) -> "dist.ProcessGroup | None":
        """Found on use, so that a loader still reports once its groups are destroyed."""
        return self.between.get_group() if isinstance(self.between, DeviceMesh) else self.between

    @property
    def rank(self) -> int:
        return ranks.rank() if self.group is None else self.group.rank()

    @property
    def world_size(self) -> int:
        return ranks.world_size() if self.group is None else self.group.size()

    def agree_on_seed(self, own: int, dataset_length: int | None) -> int:
        """Returns rank 0's seed. Every rank that takes a share must call this.

        Tensor-parallel ranks are in different groups, and need one seed too. No collective call
        can reach them, since a pipeline's middle stages have no loader. So the job's store holds
        the seed, and the first to be offered stands. Rank 0 has a head start.
        """
        if self.group is None:
            return ranks.from_first_rank(own)
        kind = f"torchdali/seed/{self.world_size}/{dataset_length}"
        _seeds_agreed[kind] += 1
        key, store = f"{kind}/{_seeds_agreed[kind]}", torch_names.default_store()
        turn = 0 if ranks.rank() == 0 else 1 if self.rank == 0 else 2
        deadline = time.monotonic() + turn * _SECONDS_FOR_RANK_0
        while time.monotonic() < deadline and not store.check([key]):
            time.sleep(_POLL_SECONDS)
        giver, seed = map(int, store.compare_set(key, "", f"{ranks.rank()} {own}").split())
        if ranks.rank() == 0 and giver != 0 and seed != own:
            warn(
                f"the order follows rank {giver}'s seed, since rank 0 called iter() over "
                f"{_SECONDS_FOR_RANK_0:.0f} s after it. For a repeatable order, seed all ranks "
                "alike, or put a barrier before the loop."
            )
        return seed


def _check_mesh(mesh: DeviceMesh) -> None:
    if mesh.ndim != 1:
        raise ValueError(
            f"shard takes the data-parallel dimension of a DeviceMesh, such as mesh['dp'], but got "
            f"a mesh of {mesh.ndim} dimensions"
        )
    if mesh.get_coordinate() is None:
        raise ValueError(f"shard is a DeviceMesh that rank {ranks.rank()} is not in")
