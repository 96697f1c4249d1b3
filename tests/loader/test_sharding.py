"""The loader's `shard`."""

import itertools
import json

import pytest
import torch
import torchvision.transforms as v1
from support.oracles.loading import labels_of, numbered, output_of, torchrun
from torch.utils.data import DistributedSampler, SubsetRandomSampler

from torchdali import DataLoader
from torchdali._loader.state.distributed import ranks, sharding

SMALL = v1.Compose([v1.CenterCrop(8), v1.ToTensor()])


@pytest.fixture
def on_each_rank(folder, monkeypatch):
    """Gives, by epoch and then by rank, the batches' labels."""

    def run(world_size, arguments, epochs=2):
        shared, by_rank = [], []
        monkeypatch.setattr(ranks, "world_size", lambda: world_size)
        monkeypatch.setattr(ranks, "from_first_rank", lambda value: [*shared, value][0])
        for rank in range(world_size):
            monkeypatch.setenv("RANK", str(rank))
            torch.manual_seed(rank)
            dataset = numbered(folder, SMALL)
            loader = DataLoader(dataset, device="cpu", **arguments(dataset, rank))
            by_rank.append([[labels.tolist() for _, labels in loader] for _ in range(epochs)])
            assert [len(batches) for batches in by_rank[-1]] == [len(loader)] * epochs
            shared.append(loader.state_dict()["shard_seed"])
        return list(zip(*by_rank, strict=True))

    return run


def flat(batches):
    return [label for batch in batches for label in batch]


def everything(epoch):
    return sorted(flat(map(flat, epoch)))


@pytest.mark.parametrize("route", ["compiled", "stock"])
@pytest.mark.parametrize("world_size", [1, 2, 4, 5, 50])
def test_equal_pads_as_distributed_sampler_does(world_size, route, on_each_rank):
    options = {"batch_size": 3, "shard": "equal", "route": route}
    (epoch,) = on_each_rank(world_size, lambda *_: options, epochs=1)
    expected = [
        list(DistributedSampler(range(23), world_size, rank, shuffle=False))
        for rank in range(world_size)
    ]
    assert list(map(flat, epoch)) == expected


@pytest.mark.parametrize("world_size", [2, 5, 30])
def test_exact_gives_every_sample_once_and_reshuffles(world_size, on_each_rank):
    epochs = on_each_rank(
        world_size, lambda *_: {"batch_size": 2, "shuffle": True, "shard": "exact"}
    )
    assert everything(epochs[0]) == everything(epochs[1]) == list(range(23))
    assert epochs[0] != epochs[1]


def test_the_users_sampler_decides_what_is_dealt(on_each_rank):
    def arguments(dataset, rank):
        sampler = SubsetRandomSampler(range(10), torch.Generator().manual_seed(rank))
        return {"batch_size": 2, "sampler": sampler, "shard": "exact"}

    assert [everything(epoch) for epoch in on_each_rank(3, arguments)] == [list(range(10))] * 2


def test_a_batch_samplers_batches_are_dealt_whole(on_each_rank):
    options = {"batch_sampler": [[0, 1], [2], [3, 4, 5]], "shard": "equal"}
    assert on_each_rank(2, lambda *_: options)[0] == ([[0, 1], [3, 4, 5]], [[2], [0, 1]])


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_distributed_sampler_is_not_sharded_again(batch_size, on_each_rank):
    def arguments(mode):
        return lambda dataset, rank: {
            "batch_size": batch_size,
            "sampler": DistributedSampler(dataset, 4, rank),
            "shard": mode,
        }

    first, second = on_each_rank(4, arguments("exact"))
    assert everything(first) == everything(second) == list(range(23))
    assert first != second
    assert [len(flat(batches)) for batches in on_each_rank(4, arguments("equal"))[0]] == [6] * 4


def test_the_seed_changes_the_order(folder):
    def order(seed):
        torch.manual_seed(seed)
        return labels_of(DataLoader(numbered(folder, SMALL), 8, shuffle=True, shard="equal"))

    assert order(1) == order(1) != order(2)


def test_contradictions_are_refused(folder, monkeypatch):
    dataset = numbered(folder, SMALL)
    with pytest.raises(ValueError, match="drop_last"):
        DataLoader(dataset, shard="exact", drop_last=True)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        iter(DataLoader(dataset, shard="equal"))


TWO_RANKS = """
import json, sys, torch, torch.distributed as dist, torchdali
from torchvision import datasets, transforms as t

torch.multiprocessing.set_start_method("fork")
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.CenterCrop(8), t.ToTensor()]))
dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
seen = {}
for shard in ("equal", "exact", None):
    traced = {"route": "traced", "num_workers": 1} if shard == "equal" else {}
    loader = torchdali.DataLoader(dataset, 4, True, shard=shard, device=sys.argv[2], **traced)
    seen[str(shard)] = [[labels.tolist() for _, labels in loader] for _ in range(2)]
gathered = [None, None]
dist.all_gather_object(gathered, seen)
if dist.get_rank() == 0:
    print(json.dumps(gathered))
dist.destroy_process_group()
"""


@pytest.mark.large
@pytest.mark.slow
def test_two_ranks_with_different_seeds(folder, tmp_path, device, free_port):
    (tmp_path / "script.py").write_text(TWO_RANKS)
    output = output_of(*torchrun(free_port), tmp_path / "script.py", folder, device)
    first, second = json.loads(output.splitlines()[-1])
    for epoch in (0, 1):
        assert everything([first["exact"][epoch], second["exact"][epoch]]) == list(range(23))
        equal = everything([first["equal"][epoch], second["equal"][epoch]])
        assert (len(equal), set(equal)) == (24, set(range(23)))
        assert everything([second["None"][epoch]]) == list(range(23))
    assert first["equal"][0] != first["equal"][1]


def test_an_endless_sampler_is_dealt_without_end(folder, monkeypatch):
    monkeypatch.setattr(sharding, "_LEAST_DRAWN_AT_ONCE", 5)
    monkeypatch.setattr(ranks, "world_size", lambda: 2)
    monkeypatch.setattr(ranks, "from_first_rank", lambda value: 1)

    class Endless:
        def __iter__(self):
            while True:
                yield from torch.randperm(23).tolist()

    def take(rank):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(rank)
        loader = DataLoader(numbered(folder, SMALL), 1, sampler=Endless(), shard="equal")
        return labels_of(
            batch for batch in itertools.islice(loader, 46) if torch.rand(rank + 1)[0] < 2
        )

    assert sorted(take(0) + take(1)) == sorted([*range(23)] * 4)


DISAGREEING = """
import json, random, sys, torch, torch.distributed as dist, torchdali
from torch.utils.data import DistributedSampler
from torchdali._loader.state.distributed import rank_check

rank_check._SECONDS_BETWEEN_LOOKS = 0
dist.init_process_group("gloo")
rank, data = dist.get_rank(), range(24)

class Own:
    def __init__(self, seed):
        self.draws = random.Random(seed)
    def __iter__(self):
        return iter(self.draws.sample(data, 24))

def build(**order):
    return torchdali.DataLoader(data, 2, shard="exact", route="stock", device="cpu", **order)

def own_seeds():
    list(build(sampler=Own(rank)))

def later_epoch():
    loader = build(sampler=Own(0))
    list(loader)
    loader.sampler.draws.seed(rank)
    list(loader)

def sampler_seeds():
    list(build(sampler=DistributedSampler(data, seed=rank)))

def epochs():
    loader = build(sampler=DistributedSampler(data))
    loader.sampler.set_epoch(rank + 1)
    list(loader)

def breaks():
    loader = build(shuffle=True)
    for _ in zip(range(1 + 5 * rank), loader):
        pass
    list(loader)

def peek():
    rank_check._WAIT_SECONDS = 0.2
    loader = build(shuffle=True)
    list(loader)
    if rank == 0:
        next(iter(loader))
    batches = iter(loader)
    next(batches)
    dist.barrier()
    next(batches)

def peek_at_one_order():
    rank_check._WAIT_SECONDS = 0.2
    loader = build()
    if rank == 0:
        next(iter(loader))
    list(build(shuffle=True))
    for _ in loader:
        dist.barrier()

def uneven_cycle():
    loader = torchdali.DataLoader(range(5), 1, True, shard="exact", route="stock", device="cpu")
    for _ in zip(range(6), (batch for _ in range(3) for batch in loader)):
        dist.barrier()

found = {}
harmless = breaks, peek_at_one_order, uneven_cycle
for case in own_seeds, later_epoch, sampler_seeds, epochs, *harmless, peek:
    try:
        found[case.__name__] = case()
    except RuntimeError as error:
        found[case.__name__] = str(error)
    dist.barrier()
dist.all_gather_object(both := [None, None], found)
if rank == 0:
    print(json.dumps(both))
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_ranks_that_disagree_get_an_error(tmp_path, free_port):
    (tmp_path / "script.py").write_text(DISAGREEING)
    both = json.loads(output_of(*torchrun(free_port), tmp_path / "script.py").splitlines()[-1])
    for found in both:
        for case in "own_seeds", "later_epoch", "sampler_seeds":
            assert "give different orders" in found[case]
        assert "is in epoch" in found["epochs"]
        for case in "breaks", "peek_at_one_order", "uneven_cycle":
            assert found[case] is None
    assert "rank 0 has started more epochs than rank 1" in both[1]["peek"]
