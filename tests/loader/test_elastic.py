"""Resuming within an epoch on another world size or batch size."""

import io
import itertools
import lzma
import random

import pytest
import torch
import torchvision.transforms as v1
from released import programs
from support.oracles.loading import labels_of, numbered, through_a_file
from support.writers.images import assert_identical, encode, picture
from support.writers.records import write_tar
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

from torchdali import DataLoader
from torchdali._loader.state.distributed import ranks, sharding
from torchdali.datasets import ImageShards

pytestmark = pytest.mark.filterwarnings("error:.*(order|new epoch)")
SMALL = v1.Compose([v1.CenterCrop(8), v1.ToTensor()])
NUMBERS = [(0, number) for number in range(61)]
PLAIN = {"route": "stock", "device": "cpu"}


@pytest.fixture
def job(monkeypatch):
    """Runs each rank in turn, and gives their batches' labels and their states."""

    def run(build, world_size, batch_size, state=None, steps=None):
        monkeypatch.setattr(ranks, "world_size", lambda: world_size)
        monkeypatch.setattr(ranks, "from_first_rank", lambda value: 5)
        seen, states = [], []
        for rank in range(world_size):
            monkeypatch.setenv("RANK", str(rank))
            torch.manual_seed(100 * world_size + rank)
            loader = build(batch_size, world_size, rank)
            if state is not None:
                loader.load_state_dict(state)
            seen.append([labels.tolist() for _, labels in itertools.islice(loader, steps)])
            states.append(loader.state_dict())
        return seen, states

    return run


def in_turn(seen):
    """The samples in the order in which they were dealt."""
    shares = [list(itertools.chain(*batches)) for batches in seen]
    return [label for turn in itertools.zip_longest(*shares) for label in turn if label is not None]


class Lazy:
    def __len__(self):
        return len(NUMBERS)

    def __iter__(self):
        pool = list(range(len(NUMBERS)))
        while pool:
            yield pool.pop(random.randrange(len(pool)))


class Rotating:
    """Deals itself, in an order that depends on the number of ranks."""

    def __init__(self, window=1):
        self.fingerprint = (window,)

    def __len__(self):
        return len(NUMBERS)

    def __iter__(self):
        raise AssertionError

    def share(self, seed, rank, world_size, history=()):
        rest = random.Random(seed).sample(range(len(self)), len(self))
        for size, samples in history:
            rest = [*rest[size:], *rest[:size]][samples:]
        return [*rest[world_size:], *rest[:world_size]][rank::world_size]


def sampled(data, shard=None, **options):
    def build(batch_size, world_size, rank):
        sampler = DistributedSampler(data, world_size, rank, **options)
        return DataLoader(data, batch_size, sampler=sampler, shard=shard, **PLAIN)

    return build


def sharded(shard, **options):
    return lambda size, *_: DataLoader(NUMBERS, size, shard=shard, **options, **PLAIN)


EXACT = {
    "shuffled": sharded("exact", shuffle=True),
    "in order": sharded("exact"),
    "own sampler": sharded("exact", sampler=Lazy()),
    "self-dealing": sharded("exact", sampler=Rotating()),
    "DistributedSampler": sampled(NUMBERS, "exact"),
}
PADDED = {
    "shuffled": sharded("equal", shuffle=True),
    "self-dealing": sharded("equal", sampler=Rotating()),
    "DistributedSampler": sampled(NUMBERS),
    "both": sampled(NUMBERS, "equal"),
}
# World size, batch size and steps. They take 48 samples, and the sizes also stay as they are once.
CHANGES = [(2, 3, 2), (3, 3, 1), (3, 3, 1), (4, 2, 0), (3, 2, 2), (1, 6, 1)]


def after_changes(job, build):
    state, seen = None, []
    for number, (world_size, batch_size, steps) in enumerate(CHANGES):
        batches, states = job(build, world_size, batch_size, state, steps)
        seen += in_turn(batches)
        state = through_a_file(states[(number + 1) % world_size])
    return state, seen


@pytest.mark.thinned
@pytest.mark.parametrize("world_size", [1, 4, 15])
@pytest.mark.parametrize("name", EXACT)
def test_every_sample_comes_once(name, world_size, job):
    state, seen = after_changes(job, EXACT[name])
    batches, states = job(EXACT[name], world_size, 2, state)
    seen += in_turn(batches)
    assert sorted(seen) == list(range(61))
    if name != "self-dealing":
        assert seen == in_turn(job(EXACT[name], 1, 61)[0])
    following = in_turn(job(EXACT[name], 2, 8, states[-1])[0])
    assert sorted(following) == list(range(61))
    assert (following == seen) == (name == "in order")


@pytest.mark.parametrize(("world_size", "padding"), [(1, 0), (4, 3), (15, 2)])
@pytest.mark.parametrize("name", PADDED)
@pytest.mark.slow
def test_only_the_padding_is_repeated(name, world_size, padding, job):
    state, seen = after_changes(job, PADDED[name])
    batches, _ = job(PADDED[name], world_size, 2, state)
    assert len({tuple(map(len, share)) for share in batches}) == 1
    seen += in_turn(batches)
    assert (sorted(seen[:61]), len(seen)) == (list(range(61)), 61 + padding)


def test_a_distributed_sampler_keeps_its_epoch_and_drops_its_tail(job):
    def in_epoch_three(*sizes):
        loader = sampled(NUMBERS, drop_last=True)(*sizes)
        loader.sampler.set_epoch(3)
        return loader

    before, states = job(in_epoch_three, 2, 4, steps=2)
    after, _ = job(sampled(NUMBERS, drop_last=True), 7, 3, states[1])
    assert in_turn(before) + in_turn(after) == in_turn(job(in_epoch_three, 1, 61)[0])[:58]


@pytest.mark.thinned
@pytest.mark.parametrize("dealing", ["shard", "DistributedSampler"])
@pytest.mark.parametrize(
    "route",
    [{"route": "compiled"}, {"route": "traced", "num_workers": 1}, {"route": "stock"}],
    ids=lambda route: route["route"],
)
def test_every_route(route, dealing, folder, device, job):
    data = numbered(folder, SMALL)

    def build(batch_size, world_size, rank):
        order = {"sampler": DistributedSampler(data, world_size, rank)}
        order = {"shuffle": True, "shard": "equal"} if dealing == "shard" else order
        return DataLoader(data, batch_size, device=device, **order, **route)

    first, states = job(build, 2, 2, steps=2)
    second, states = job(build, 1, 3, states[1], steps=1)
    third, _ = job(build, 2, 4, states[0])
    assert sorted(in_turn(first) + in_turn(second) + in_turn(third)) == list(range(23))


@pytest.mark.parametrize("route", ["compiled", "traced"])
def test_shards_that_are_shuffled_by_block(route, job, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHDALI_CACHE", str(tmp_path))
    jpeg = encode(picture(32, 32))
    members = [item for n in range(61) for item in ((f"{n}.jpg", jpeg), (f"{n}.cls", b"%d" % n))]
    tar = write_tar(tmp_path / "a.tar", members)
    data = ImageShards(tar, fields="cls", transform=SMALL, shuffle_bytes=1 << 17)

    def build(batch_size, *_):
        return DataLoader(data, batch_size, True, shard="exact", route=route, device="cpu")

    state, seen = after_changes(job, build)
    assert sorted(seen + in_turn(job(build, 2, 4, state)[0])) == list(range(61))


def test_one_process_keeps_its_pixels_with_another_batch_size(folder, device):
    data = numbered(folder, v1.Compose([v1.RandomResizedCrop(12), v1.ToTensor()]))
    torch.manual_seed(0)
    unbroken = list(DataLoader(data, 4, shuffle=True, device=device))
    torch.manual_seed(0)
    state, batches = None, []
    for batch_size, steps in (4, 2), (3, 1), (3, 1), (5, None):
        loader = DataLoader(data, batch_size, shuffle=True, device=device)
        if state is not None:
            loader.load_state_dict(state)
        batches += itertools.islice(loader, steps)
        state = through_a_file(loader.state_dict())
    assert labels_of(batches) == labels_of(unbroken)
    assert_identical(*(torch.cat([images for images, _ in run]) for run in (batches, unbroken)))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sampler_that_draws_beside_the_training_loop(workers):
    state, seen = None, []
    for batch_size, steps in (4, 3), (7, 2), (7, 1), (2, 3), (5, None):
        random.seed(batch_size)
        loader = DataLoader(NUMBERS, batch_size, sampler=Lazy(), num_workers=workers, **PLAIN)
        if state is not None:
            loader.load_state_dict(state)
        seen += labels_of(batch for batch in itertools.islice(loader, steps) if random.random() < 2)
        state = loader.state_dict()
    assert sorted(seen) == list(range(61))


def test_an_endless_batch_sampler_goes_on(job, monkeypatch):
    monkeypatch.setattr(sharding, "_LEAST_DRAWN_AT_ONCE", 5)

    class Endless:
        def __iter__(self):
            while True:
                yield from BatchSampler(RandomSampler(NUMBERS), 4, False)

    def build(*_):
        return DataLoader(NUMBERS, batch_sampler=Endless(), shard="equal", **PLAIN)

    before, states = job(build, 3, None, steps=4)
    after, _ = job(build, 2, None, states[2], steps=5)
    steps = [*zip(*before, strict=True), *zip(*after, strict=True)]
    assert [list(itertools.chain(*steps))] == job(build, 1, None, steps=22)[0]


@pytest.mark.parametrize("route", ["compiled", "stock"])
@pytest.mark.parametrize("world_size", [2, 3])
def test_a_short_rank_knows_that_others_have_a_batch_left(world_size, route, folder, job):
    def build(batch_size, *_):
        return DataLoader(numbered(folder, SMALL), batch_size, shard="exact", route=route)

    _, states = job(build, 2, 11, steps=1)
    rest, _ = job(build, world_size, 11, states[1])
    assert rest == [[[22]], [], []][:world_size]


def test_a_rest_that_drop_last_drops_is_an_empty_epoch(job):
    build = sharded("equal", drop_last=True)
    _, states = job(build, 2, 5, steps=5)
    rest, states = job(build, 3, 5, states[0])
    assert rest == [[], [], []]
    assert len(in_turn(job(build, 3, 5, states[0])[0])) == 60


def test_a_state_can_be_stored_again_before_the_first_batch(job):
    build = EXACT["shuffled"]
    before, states = job(build, 2, 5, steps=2)
    (loader := build(7)).load_state_dict(states[0])
    after, _ = job(build, 3, 4, loader.state_dict())
    assert sorted(in_turn(before) + in_turn(after)) == list(range(61))


def test_a_released_state_resumes_on_another_world_size(job, monkeypatch):
    monkeypatch.chdir(programs.HERE)
    stored = lzma.decompress((programs.HERE / "0.1.0" / "loader_states.pt.xz").read_bytes())
    state = torch.load(io.BytesIO(stored), weights_only=True)["two ranks"][1]["within an epoch"]
    assert state["version"] < 3

    def build(*_):
        return programs.make_loader(programs.SHARDED[0], "cpu")

    rest = in_turn(job(build, 2, None, state)[0])
    assert len(rest) == 8
    assert in_turn(job(build, 4, None, state)[0]) == rest


class Reversed(DistributedSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


class Sized(Lazy):
    def __init__(self, **sizes):
        vars(self).update(sizes)


class Batches(Sized):
    def __iter__(self):
        return iter(BatchSampler(range(61), self.batch_size, False))


# The arguments, by batch size, world size and rank.
REFUSED = {
    "Reversed deals in its own way": lambda b, w, r: {"sampler": Reversed(NUMBERS, w, r)},
    "Batches makes its own batches": lambda b, w, r: {"batch_sampler": Batches(batch_size=b)},
    "Sized.batch_size is 4, and this loader's is 5": lambda b, w, r: {
        "sampler": Sized(batch_size=b),
        "batch_size": b,
    },
    "Sized.world_size is 2": lambda b, w, r: {"sampler": Sized(world_size=w)},
    "DistributedSampler.seed is 2": lambda b, w, r: {
        "sampler": DistributedSampler(NUMBERS, w, r, seed=w)
    },
    "world size is 2, and this loader's is None": lambda b, w, r: {
        "sampler": DistributedSampler(NUMBERS, w, r) if w > 1 else None
    },
    "block order": lambda b, w, r: {"sampler": Rotating(window=w), "shard": "equal"},
    "another order": lambda b, w, r: {"shuffle": w > 1, "shard": "equal"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_dealt_anew_is_refused(message, job):
    def build(*sizes):
        return DataLoader(NUMBERS, **REFUSED[message](*sizes), **PLAIN)

    _, states = job(build, 2, 4, steps=2)
    with pytest.raises(ValueError, match=f"cannot resume .*{message}"):
        job(build, 1, 5, states[0])


def test_a_sampler_that_deals_in_its_own_way_may_change_its_batch_size(job):
    def build(batch_size, *place):
        return DataLoader(NUMBERS, batch_size, sampler=Reversed(NUMBERS, *place), **PLAIN)

    before, states = job(build, 2, 4, steps=2)
    after, _ = job(build, 2, 3, states[0])
    assert in_turn(before) + in_turn(after) == in_turn(job(build, 2, 9)[0])
