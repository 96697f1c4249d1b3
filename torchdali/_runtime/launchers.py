"""Counts the ranks that share this node, from what their launcher puts in the environment."""

import os
import re
from typing import NamedTuple

import torch
import torch.distributed as dist

# The tasks on this node and in all: of Open MPI, MPICH and Intel MPI, MVAPICH, and Cray's PALS.
_MPI_SIZES = (
    ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"),
    ("MPI_LOCALNRANKS", "PMI_SIZE"),
    ("MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_SIZE"),
    ("PALS_LOCAL_SIZE", "PMI_SIZE"),
)
_USUAL_MOST_GPUS = 8


class _Tasks(NamedTuple):
    """The processes that srun or mpirun started."""

    here: int
    in_all: int


def ranks_on_node() -> int:
    """The processes of this job on this machine, this one included."""
    if told := _number("LOCAL_WORLD_SIZE"):
        return told
    tasks = _mpi_tasks() or _slurm_tasks()
    if tasks and tasks.here > 1:
        return tasks.here
    # Lightning's launcher and torch.multiprocessing.spawn tell only the size of the whole job.
    has_group = dist.is_available() and dist.is_initialized()
    world_size = dist.get_world_size() if has_group else _number("WORLD_SIZE")
    if world_size <= 1:
        return 1
    if tasks and tasks.in_all:  # One task on each node has started that node's ranks.
        return -(-world_size // tasks.in_all)
    return _estimate(world_size)


def cores_of_all_tasks() -> int:
    """The cores of this node's tasks together, if their launcher may have bound each to its own.

    Otherwise 0: the ranks then share this process's cores.
    """
    if (tasks := _mpi_tasks()) and tasks.here > 1:
        try:
            return len(os.sched_getaffinity(os.getppid()))
        except OSError:
            return 0
    if (tasks := _slurm_tasks()) and tasks.here > 1:
        return _number("SLURM_CPUS_PER_TASK") * tasks.here or _number("SLURM_CPUS_ON_NODE")
    return 0


def _number(name: str) -> int:
    """0 unless the variable holds a count."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def _mpi_tasks() -> _Tasks | None:
    found = (_Tasks(_number(here), _number(in_all)) for here, in_all in _MPI_SIZES)
    return next((tasks for tasks in found if tasks.here), None)


def _slurm_tasks() -> _Tasks | None:
    listed = os.environ.get("SLURM_STEP_TASKS_PER_NODE")
    if listed is None:
        # A batch script has the job's counts too, but is one process until it calls srun.
        is_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
        if "SLURM_PROCID" not in os.environ or (is_script and not _number("SLURM_PROCID")):
            return None
        listed = os.environ.get("SLURM_TASKS_PER_NODE", "")
    # "4(x2),3" is two nodes with four tasks each, and one with three.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed)
    counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    if counts:
        return _Tasks(counts[min(_number("SLURM_NODEID"), len(counts) - 1)], sum(counts))
    in_all, nodes = _number("SLURM_NTASKS"), _number("SLURM_NNODES") or 1
    return _Tasks(_number("SLURM_NTASKS_PER_NODE") or -(-in_all // nodes), in_all)


def _estimate(world_size: int) -> int:
    """The most that can be here, given that a rank usually has a GPU of its own."""
    least = _number("LOCAL_RANK") + 1
    most = world_size // (_number("NODE_RANK") + 1)
    gpus = torch.cuda.device_count()
    if gpus >= max(least, 2):
        most = min(most, gpus)
    elif gpus:  # The ranks share GPUs, or each is shown only its own.
        most = min(most, _USUAL_MOST_GPUS)
    return max(least, most)
