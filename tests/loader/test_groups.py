"""A process group or a DeviceMesh's dimension as `shard`, on four real ranks."""

import itertools
import multiprocessing
import random
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torchvision.transforms as v1
from support.oracles.loading import numbered
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DistributedSampler

from torchdali import DataLoader
from torchdali._loader.state.distributed import groups, rank_check

TRAINING = v1.Compose([v1.RandomResizedCrop(8), v1.RandomHorizontalFlip(), v1.ToTensor()])
PLAIN = {"route": "stock", "device": "cpu"}
ROUTES = {
    "compiled": {"route": "compiled"},
    "traced": {"route": "traced"},
    "persistent workers": {"route": "traced", "num_workers": 1, "persistent_workers": True},
    "stock": {"route": "stock"},
}


class Drawing:
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.tensor([random.random(), np.random.rand(), torch.rand(())]), index


class Own:
    def __init__(self, seed):
        self.draws = random.Random(seed)

    def __iter__(self):
        return iter(self.draws.sample(range(24), 24))


def take(loader, steps=None):
    """Each sample's label and values. The ranks' own generators drift apart meanwhile."""
    samples = []
    for values, labels in itertools.islice(loader, steps):
        samples += zip(labels.tolist(), values.flatten(1).tolist(), strict=True)
        torch.rand(dist.get_rank())
    return samples


def error_of(function):
    try:
        function()
    except (ValueError, RuntimeError) as error:
        return str(error)


def after_a_restart(rank):
    """Rank 0 is first in its new life, and the store has the others' notes from the old."""
    for epoch in 1, 2:
        rank_check._loaders.clear()
        rank_check._OLDEST_NOTE, rank_check._WAIT_SECONDS = time.time(), 0
        dist.barrier()
        sampler = DistributedSampler(range(4))
        sampler.set_epoch(epoch)
        loader = DataLoader(range(4), sampler=sampler, shard="equal", **PLAIN)
        error = error_of(loader.__iter__) if epoch == 1 or rank == 0 else None
        dist.barrier()
    return error


def cases_of_rank(rank, store, folder):
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=4)
    rank_check._WAIT_SECONDS = groups._SECONDS_FOR_RANK_0 = 60
    warnings.filterwarnings("error", ".*order")
    random.seed(rank), np.random.seed(rank), torch.manual_seed(rank)
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    group, last_two = mesh["dp"].get_group(), dist.new_group([2, 3])
    images, found = numbered(folder, TRAINING), {}

    def shuffled(shard, batch_size=3, **options):
        return DataLoader(images, batch_size, True, shard=shard, device="cpu", **options)

    for name, route in ROUTES.items():
        loader = shuffled(("exact", mesh["dp"]), **route)
        found[name] = [take(loader), take(loader)]
    loader = DataLoader(Drawing(), 2, shard=group, **PLAIN)
    found["draws"] = [take(loader), take(loader), len(loader)]
    found["padded"] = take(shuffled(group))

    for name in "compiled", "stock":
        loader = shuffled("exact", 2, route=name)
        before, states = take(loader, 2), [loader.state_dict()]
        dist.broadcast_object_list(states, src=3)
        (loader := shuffled(("exact", group), route=name)).load_state_dict(states[0])
        found[f"regrouped, {name}"] = before, take(loader)

    def numbers(shard=group, **options):
        return list(DataLoader(range(24), 2, shard=shard, **options, **PLAIN))

    found["errors"] = {
        "own seeds": error_of(lambda: numbers(sampler=Own(rank if rank % 2 else 0))),
        "sampler": error_of(lambda: numbers(sampler=DistributedSampler(range(24)))),
        "mesh": error_of(lambda: numbers(mesh)),
    }
    found["after a restart"] = after_a_restart(rank)
    dist.barrier()
    groups._SECONDS_FOR_RANK_0 = 0.05
    if rank < 2:
        found["errors"]["outside"] = error_of(lambda: numbers(last_two))
    else:
        found["without rank 0"] = torch.cat(numbers(last_two, shuffle=True)).tolist()
    dist.barrier()
    loader = shuffled(mesh["dp"])
    dist.destroy_process_group()
    assert loader.report().route == "compiled"
    return found


@pytest.fixture(scope="module")
def by_rank(folder, tmp_path_factory):
    """Ranks 0 and 1 hold one model, and ranks 2 and 3 the other."""
    store = tmp_path_factory.mktemp("groups") / "store"
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        futures = [pool.submit(cases_of_rank, rank, store, folder) for rank in range(4)]
        return [future.result() for future in futures]


def labels(*shares):
    return sorted(label for share in shares for label, _ in share)


@pytest.mark.parametrize("route", ROUTES)
def test_ranks_of_one_model_get_the_same_samples_and_draws(route, by_rank):
    first, its_peer, second, other_peer = (found[route] for found in by_rank)
    assert (first, second) == (its_peer, other_peer)
    for epoch in 0, 1:
        assert labels(first[epoch], second[epoch]) == list(range(23))
    assert labels(first[0]) != labels(first[1])


def test_draws_differ_between_batches_epochs_and_models(by_rank):
    first, its_peer, second, _ = (found["draws"] for found in by_rank)
    assert first == its_peer and first[2] == 2
    draws = [draw for share in (*first[:2], *second[:2]) for _, row in share for draw in row]
    assert len(set(draws)) == len(draws) == 48


def test_a_group_alone_gives_equal_shares(by_rank):
    assert [len(found["padded"]) for found in by_rank] == [12] * 4


@pytest.mark.parametrize("route", ["compiled", "stock"])
def test_a_job_resumes_with_tensor_parallelism(route, by_rank):
    before, after = zip(*(found[f"regrouped, {route}"] for found in by_rank), strict=True)
    assert (after[0], after[2]) == (after[1], after[3])
    assert labels(*before, after[0], after[2]) == list(range(23))


def test_ranks_are_compared_within_their_group(by_rank):
    errors = [found["errors"]["own seeds"] for found in by_rank]
    assert errors[0] is errors[2] is None
    assert "ranks 1 and 3 give different orders" in errors[1]


def test_notes_from_before_a_restart_are_ignored(by_rank):
    assert by_rank[0]["after a restart"] is None


def test_a_group_needs_no_other_rank(by_rank):
    assert sorted(by_rank[2]["without rank 0"] + by_rank[3]["without rank 0"]) == list(range(24))


def test_contradictions_are_refused(by_rank):
    errors = by_rank[1]["errors"]
    assert "this rank 0 of 2, but its DistributedSampler makes it 1 of 4" in errors["sampler"]
    assert "such as mesh['dp']" in errors["mesh"]
    assert "that rank 1 is not in" in errors["outside"]
    for wrong in "both", True, ("exact", None), ("equal", "exact"), np.arange(2):
        with pytest.raises(ValueError, match="shard must be"):
            DataLoader(range(4), shard=wrong)
