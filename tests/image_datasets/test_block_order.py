"""The order in which ranks read whole blocks."""

import itertools

import numpy as np
import pytest
import torch
from support.writers.shards import write_shard
from torch.utils.data import ConcatDataset, RandomSampler, SequentialSampler, Subset

import torchdali
from torchdali._datasets import sampler
from torchdali._io.block_order import BlockOrder
from torchdali.datasets import BlockSampler, ImageShards


def share(order, rank, world_size, history=()):
    return [n for window in order.windows(rank, world_size, history) for n in window.tolist()]


def runs_in(samples):
    return 1 + np.count_nonzero(np.diff(np.sort(samples)) != 1)


@pytest.mark.parametrize("seed", [None, 0, 2**63 - 1])
def test_each_sample_comes_once_however_the_world_changes(seed):
    random = np.random.default_rng(0)
    for count, block, window in (1, 1, 1), (7, 9, 20), (100, 1, 8), (331, 5, 17), (500, 8, 32):
        order, history, seen = BlockOrder(count, block, window, seed), [], []
        for world_size in random.integers(1, 8, 5).tolist():
            shares = [share(order, rank, world_size, history) for rank in range(world_size)]
            left = range(count - len(seen))
            assert list(map(len, shares)) == [len(left[r::world_size]) for r in range(world_size)]
            assert sorted(itertools.chain(seen, *shares)) == list(range(count))
            steps = int(random.integers(len(shares[-1]) // 2 + 1))
            seen += [sample for own in shares for sample in own[:steps]]
            history.append((world_size, steps * world_size))
            assert share(order, 0, world_size, history) == shares[0][steps:]


@pytest.mark.parametrize("history", [[], [(3, 1500)], [(8, 800), (1, 7)]])
def test_a_window_is_made_of_whole_blocks(history):
    for rank in range(5):
        *_, before_last, last = BlockOrder(20_000, 25, 400, 1).windows(rank, 5, history)
        for window in before_last, last:
            assert len(window) <= 400
            assert runs_in(window) <= 400 // 25 + 2


def test_any_sample_may_come_anywhere():
    places = np.array([np.argsort(share(BlockOrder(22, 4, 8, seed), 0, 1)) for seed in range(300)])
    counts = np.array([np.bincount(own, minlength=22) for own in places.T])
    assert ((counts - 300 / 22) ** 2 / (300 / 22)).sum() < 1.25 * 21 * 22  # Chi-squared.


def test_batches_of_sorted_classes_are_mixed():
    order = BlockOrder(1_281_167, *sampler.block_and_window(2 << 30, 115_000), 0)
    window = next(order.windows(0, 8))
    assert len(set((window[:256] // 1282).tolist())) > 100


def test_the_order_is_a_stored_format():
    assert share(BlockOrder(24, 3, 6, 5), 1, 2, [(3, 6)]) == [3, 17, 21, 16, 15, 8, 0, 1, 2]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_shard("tar", tmp_path_factory.mktemp("a") / "a.tar", [b"x"] * 600, range(600))


def test_subsets_are_cut_into_blocks_as_they_are_stored(path):
    shards = ImageShards(path, shuffle_bytes=1 << 20)
    chosen = torch.randperm(1200)[:1100].tolist()
    blocks = BlockSampler(Subset(ConcatDataset([shards, shards]), chosen))
    _, count, block, window, _ = blocks.fingerprint
    order = list(blocks)
    assert (count, block > 8, sorted(order)) == (1100, True, list(range(1100)))
    size = len(next(BlockOrder(count, block, window, 0).windows(0, 1)))
    assert runs_in(np.argsort(np.argsort(chosen))[order[:size]]) <= window // block + 2


def test_the_loader_takes_it_only_where_it_must(path, monkeypatch):
    local, in_blocks = ImageShards(path), ImageShards(path, shuffle_bytes=1 << 20)
    assert type(torchdali.DataLoader(local, shuffle=True).sampler) is RandomSampler
    assert list(torchdali.DataLoader(in_blocks).sampler) == list(range(600))
    monkeypatch.setattr(sampler, "MOST_LISTED_SAMPLES", 599)
    for dataset in local, in_blocks:
        generator = torch.Generator().manual_seed(1)
        loader = torchdali.DataLoader(dataset, shuffle=True, generator=generator)
        first, second = list(loader.sampler), list(loader.sampler)
        generator.manual_seed(1)
        assert type(loader.sampler) is BlockSampler
        assert list(loader.sampler) == first != second


@pytest.mark.parametrize("shuffle", [False, True])
def test_trainers_know_it_for_one_of_torchs_samplers(shuffle, path):
    """Lightning would otherwise run it on each rank, with each rank's own seed."""
    loader = torchdali.DataLoader(ImageShards(path, shuffle_bytes=1 << 20), shuffle=shuffle)
    assert isinstance(loader.sampler, RandomSampler if shuffle else SequentialSampler)
    shares = [list(loader.sampler.share(0, rank, 3)) for rank in range(3)]
    assert sorted(itertools.chain(*shares)) == list(range(600))
    assert max(map(runs_in, shares)) < 30
