"""This process's place in a distributed run."""

import os

import torch.distributed as dist


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if has_group() else int(os.environ.get("RANK", 0))


def job_size() -> int:
    return dist.get_world_size() if has_group() else int(os.environ.get("WORLD_SIZE", 1))


def world_size() -> int:
    if has_group():
        return dist.get_world_size()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise RuntimeError(
            f"shard needs torch.distributed.init_process_group() first: WORLD_SIZE is "
            f"{os.environ['WORLD_SIZE']}, but there is no process group"
        )
    return 1


def from_first_rank(value: int) -> int:
    """Returns rank 0's value. Every rank must call this."""
    values = [value]
    if world_size() > 1:
        dist.broadcast_object_list(values)
    return values[0]
