"""A rank's share of the cores and the memory, under launchers and control groups."""

import os

import pytest
import torch
import torch.distributed as dist

from torchdali._engine.devices import default_threads, usable_cores
from torchdali._loader.routes.caching import cache_for_epoch
from torchdali._runtime import cgroups
from torchdali._runtime.launchers import ranks_on_node

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """96 cores and no GPU. Returns a function that changes it."""

    def describe(variables="", groups="0::/", files=None, cores=96, gpus=0):
        monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(96 if pid else cores))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        (tmp_path / "own").write_text(f"{groups}\n")
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "_ROOT", str(tmp_path))
    monkeypatch.setattr(cgroups, "_OWN_GROUPS", str(tmp_path / "own"))
    return describe


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 50000}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {}, 96),
        ("0::/", {"cpu.max": "max 100000"}, 96),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "20000000 100000"}, 96),
        ("0::/a/b:c", {"a/cpu.max": "400000 100000", "a/b:c/cpu.max": "max 100000"}, 4),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "10000 100000"}, 1),
        ("0::/a", {"other/cpu.max": "100000 100000"}, 96),
        ("3:cpu:/", v1("cpu", -1), 96),
        ("3:cpu,cpuacct:/job\n0::/", v1("cpu,cpuacct", -1) | v1("cpu,cpuacct/job", 100000), 2),
        ("3:cpuacct,cpu:/docker/hidden", v1("cpu", 300000), 6),
        ("4:cpuset:/job\n3:cpu:/", v1("cpuset/job", 50000) | v1("cpu/job", 50000), 96),
    ],
)
def test_cpu_quotas(groups, files, cores, machine):
    machine(groups=groups, files=files)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": 8000, "job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/hidden/by/the/container", {"memory/memory.limit_in_bytes": 8000}),
    ],
)
def test_memory_limits(groups, files, machine):
    machine(groups=groups, files=files)
    assert cache_for_epoch("ram", None, None, CPU).budget == 2000


JOB = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_NNODES=2 SLURM_NTASKS_PER_NODE=4 SLURM_PROCID=0"


@pytest.mark.parametrize(
    ("variables", "gpus", "ranks"),
    [
        ("", 8, 1),
        ("LOCAL_WORLD_SIZE= WORLD_SIZE=0 SLURM_NTASKS=many", 0, 1),
        ("LOCAL_WORLD_SIZE=4 WORLD_SIZE=16", 8, 4),
        ("LOCAL_WORLD_SIZE=8 SLURM_STEP_TASKS_PER_NODE=1(x2)", 8, 8),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=6 OMPI_COMM_WORLD_SIZE=12 SLURM_STEP_TASKS_PER_NODE=1", 0, 6),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=1 OMPI_COMM_WORLD_SIZE=12 WORLD_SIZE=12", 0, 1),
        ("MPI_LOCALNRANKS=3 PMI_SIZE=3", 0, 3),
        (f"{JOB} SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_NODEID=1", 0, 4),
        (f"{JOB} SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_NODEID=2", 0, 3),
        (f"{JOB} SLURM_STEP_ID=0", 0, 4),
        ("SLURM_PROCID=5 SLURM_NTASKS=6 SLURM_NNODES=2", 0, 3),
        (JOB, 0, 1),
        (f"{JOB} SLURM_STEP_TASKS_PER_NODE=1(x2) WORLD_SIZE=8 LOCAL_RANK=0", 8, 4),
        ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=0", 8, 2),
        ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=0", 1, 2),
        ("WORLD_SIZE=12 NODE_RANK=0 LOCAL_RANK=3", 0, 12),
        ("WORLD_SIZE=32 NODE_RANK=0 LOCAL_RANK=3", 4, 4),
        ("WORLD_SIZE=4 NODE_RANK=1 LOCAL_RANK=0", 8, 2),
        ("WORLD_SIZE=64 NODE_RANK=0 LOCAL_RANK=3", 1, 8),
    ],
)
def test_threads_and_the_cache_are_shared_between_a_nodes_ranks(variables, gpus, ranks, machine):
    machine(variables, files={"memory.max": 96_000}, gpus=gpus)
    assert ranks_on_node() == ranks
    assert default_threads(CPU) == 96 // ranks
    assert cache_for_epoch("ram", None, None, CPU).budget == 24_000 // ranks


def test_spawned_ranks_are_counted_by_their_group(machine, monkeypatch):
    machine()
    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_world_size", lambda: 3)
    assert ranks_on_node() == 3


@pytest.mark.parametrize(
    ("variables", "cores", "quota", "threads"),
    [
        ("SLURM_STEP_TASKS_PER_NODE=8 SLURM_CPUS_PER_TASK=12", 12, "max", 12),
        ("SLURM_STEP_TASKS_PER_NODE=8 SLURM_CPUS_PER_TASK=12", 96, "max", 12),
        ("SLURM_STEP_TASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=96", 12, "max", 12),
        ("SLURM_STEP_TASKS_PER_NODE=1 SLURM_CPUS_ON_NODE=96 LOCAL_WORLD_SIZE=4", 32, "max", 8),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 48, "max", 12),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 48, 32, 4),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=2", 1, "max", 1),
    ],
)
def test_bound_cores_are_not_divided_again(variables, cores, quota, threads, machine):
    machine(variables, files={"cpu.max": f"{quota} 1"}, cores=cores)
    assert default_threads(CPU) == threads
