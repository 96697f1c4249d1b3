"""Reading an epoch ahead: the right bytes, few requests, and bounded memory."""

import collections
import gc

import numpy as np
import pytest

from torchdali._io.stores.memory import Pool
from torchdali._io.stores.objects import stat_all
from torchdali._io.stores.read_ahead import FilesAhead, ReadAhead

SHARDS, SHARD_BYTES, STRIDE, BATCH, BUDGET = 4, 2_000_000, 10_000, 10, 3_000_000


@pytest.fixture
def objects(server, data):
    urls = [server.put(f"{k}", data[k * SHARD_BYTES :][:SHARD_BYTES]) for k in range(SHARDS)]
    found = stat_all(urls)
    server.requests.clear()
    return found


def ranges_of(samples):
    numbers, offsets = np.divmod(samples * STRIDE, SHARD_BYTES)
    return numbers, offsets, STRIDE - 500 - samples % 7


def check(fetched, samples, data):
    for row, (sample, size) in enumerate(zip(samples, ranges_of(samples)[2], strict=True)):
        assert bytes(fetched.view(row)) == data[sample * STRIDE : sample * STRIDE + size]


def order_of(kind):
    random, count = np.random.default_rng(0), SHARDS * SHARD_BYTES // STRIDE
    if kind == "blocks":  # 20 samples to a block, and 5 blocks to a window.
        windows = random.permutation(np.arange(count).reshape(-1, 20)).reshape(-1, 100)
        return random.permuted(windows, axis=1).ravel()
    return np.arange(count) if kind == "sequential" else random.integers(count, size=count // 2)


@pytest.mark.parametrize(
    ("kind", "most_requests"), [("sequential", 60), ("blocks", 60), ("random", 400)]
)
def test_an_epoch(server, objects, data, kind, most_requests):
    ahead = ReadAhead(objects, BUDGET)
    batches = collections.deque(order_of(kind).reshape(-1, BATCH))
    tickets, held, peak = collections.deque(), collections.deque(), 0
    while batches or tickets:
        while batches and ahead.wants_more:
            tickets.append((batches[0], ahead.add(*ranges_of(batches.popleft()))))
            if not batches:
                ahead.finish()
        samples, ticket = tickets.popleft()
        held.append((ticket.result(), samples))
        peak = max(peak, ahead._pool.used)
        if len(held) > 3:  # Later reads must not have overwritten it.
            check(*held.popleft(), data)
    ahead.close()
    for batch in held:
        check(*batch, data)
    assert len(server.requests) <= most_requests
    assert server.bytes_sent <= SHARDS * SHARD_BYTES * 1.01  # A gap may be another window's.
    assert peak <= BUDGET


def test_tickets_in_any_order_without_a_finish(objects, data):
    ahead = ReadAhead(objects, 100_000)
    batches = [*order_of("blocks")[:100].reshape(-1, BATCH), np.array([], int), np.array([5, 5])]
    tickets = [ahead.add(*ranges_of(samples)) for samples in batches]
    del tickets[3], batches[3]
    for ticket, samples in zip(tickets[::-1], batches[::-1], strict=True):
        check(ticket.result(), samples, data)


def test_little_is_asked_for_until_something_has_come(server, objects, abandons_reads):
    server.fail("0", "stall", times=100)
    ahead, batches = ReadAhead(objects, 8_000_000), order_of("sequential").reshape(-1, BATCH)
    tickets = [ahead.add(*ranges_of(samples)) for samples in batches]
    ahead.finish()
    assert ahead._pool.used < 3_000_000
    ahead.close()
    with pytest.raises(RuntimeError, match="closed"):
        tickets[1].result()


def test_an_error_strikes_the_batches_that_need_the_read(server, objects, data):
    server.delete("1")
    ahead = ReadAhead(objects, 100_000)
    batches = np.array([[0, 1], [200, 201], [400, 401]])
    tickets = [ahead.add(*ranges_of(samples)) for samples in batches]
    beyond = ahead.add([3], [SHARD_BYTES - 1], [2])
    check(tickets[0].result(), batches[0], data)
    with pytest.raises(FileNotFoundError, match="bucket/1"):
        tickets[1].result()
    check(tickets[2].result(), batches[2], data)
    with pytest.raises(ValueError, match="bucket/3 is cut off"):
        beyond.result()


def test_a_timeout(server, objects, abandons_reads):
    server.fail("0", "stall")
    ticket = ReadAhead(objects).add([0], [0], [10])
    assert not ticket.done()
    with pytest.raises(TimeoutError, match="bucket/0"):
        ticket.result(timeout=0.01)


def test_whole_files(server, data):
    urls = [server.put(f"{k}", data[k : 2 * k]) for k in range(40)]
    server.delete("13")
    ahead = FilesAhead()
    tickets = [ahead.add(urls[k : k + 2]) for k in range(0, 40, 2)]
    assert not ahead.wants_more
    for number, ticket in enumerate(tickets):
        fetched = ticket.result()
        assert list(fetched.errors) == ([1] if number == 6 else [])
        assert bytes(fetched.view(0)) == data[2 * number : 4 * number]
    assert len(server.requests) == 40


def test_slots_never_overlap_and_are_joined_again():
    class Holder:
        pass

    pool, random, live = Pool(1000), np.random.default_rng(0), {}
    for _ in range(500):
        holder, size = Holder(), int(random.integers(1, 300))
        start = pool.lend(size, holder)[0]
        assert all(start + size <= low or high <= start for low, high in live)
        live[start, start + size] = pool.view(holder)[start : start + size]
        if len(live) > 8:
            del live[list(live)[random.integers(8)]]
    del holder
    live.clear()
    gc.collect()
    assert (pool.used, pool.lend(5000, Holder())[0]) == (0, 0)
