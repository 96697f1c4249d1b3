"""How the host and the GPU share progressive JPEGs."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.writers.images import assert_identical, encode, picture, pillow_pixels

from torchdali._engine import sharing as sharing_module
from torchdali._engine.context import Context
from torchdali._engine.devices import choose_device
from torchdali._engine.engine import Engine
from torchdali._engine.job import Job
from torchdali._engine.lanes import IndexNeeds, Lanes, ScratchSizes
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.recipe import Recipe
from torchdali._engine.sharing import Balance, Sharing
from torchdali._io.sources import InMemory
from torchdali._program.programs import Program, Programs, identity_table

SMALL, LARGE = (encode(picture(side, side), progressive=True) for side in (40, 200))


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    """The loops below are simulated, so this process's own work must not count."""
    monkeypatch.setattr(sharing_module, "share_of_cores", lambda: 1 << 20)


@pytest.fixture
def indexed(monkeypatch):
    """The tickets of the batches for which the GPU made an index."""
    tickets, start = [], Job._start_index

    def spy(job, *arguments):
        tickets.append(job.ticket)
        start(job, *arguments)

    monkeypatch.setattr(Job, "_start_index", spy)
    return tickets


def decode_batches(batches, sharing, monkeypatch, queued=None):
    """With so many queued at a time. Checks the pixels, and returns the engine."""
    monkeypatch.setattr(Context, "sharing", sharing)
    engine, programs = Engine(choose_device("cuda"), 1), Programs([Program([], identity_table())])
    waiting, expected = list(batches), {file: pillow_pixels(file) for file in set().union(*batches)}
    for files in batches:
        while waiting and len(engine) != queued:
            sources = [
                InMemory(np.frombuffer(file, np.uint8), str(len(file))) for file in waiting.pop(0)
            ]
            engine.add(
                Recipe(sources, programs, programs.rows([0] * len(sources)), SeparateBytes())
            )
        for file, image in zip(files, engine.take().images, strict=True):
            assert_identical(image, expected[file])
    return engine


@pytest.mark.gpu
def test_costly_files_stay_on_the_host(indexed, monkeypatch):
    sharing = Sharing("gpu", most_cost=len(SMALL))
    decode_batches([[LARGE], [LARGE, SMALL], [LARGE], [SMALL]], sharing, monkeypatch)
    assert sorted(indexed) == [1, 3]


@pytest.mark.gpu
def test_each_batch_goes_where_the_balance_was_when_it_was_queued(indexed, monkeypatch):
    def alternate(balance, *_):
        balance.uses_gpu = not balance.uses_gpu

    monkeypatch.setattr(Balance, "note_batch", alternate)
    engine = decode_batches([[SMALL, LARGE]] * 8, Sharing(), monkeypatch, queued=3)
    assert sorted(indexed) == [3, 5, 7]
    assert engine.depth >= engine._context.depth_for_indexes == 16


def uses_of_the_gpu(steps, host=50, gpu=7, burst=1, sharing=None):
    """For a loop with steps of these lengths, and decoders that take so long for a batch, in ms."""
    balance, now, uses = Balance(sharing or Sharing()), 0.0, []
    for step in steps:
        uses.append(balance.most_cost > 0)
        decoding = (gpu if uses[-1] else host) * (burst if (len(uses) - 1) % burst == 0 else 0)
        asked, now = now + step, now + max(step, decoding)
        balance.note_batch(asked / 1000, now / 1000)
    return uses


def uses_on_busy_cores(monkeypatch, cores_busy, step_beside_gpu):
    """The loop never waits, and its step takes 75 ms while the host decodes."""
    balance, now, used, uses = Balance(Sharing()), 0.0, 0.0, []
    monkeypatch.setattr(sharing_module, "share_of_cores", lambda: 16)
    monkeypatch.setattr(sharing_module, "time", SimpleNamespace(process_time=lambda: used))
    for _ in range(5000):
        uses.append(balance.uses_gpu)
        step, busy = (step_beside_gpu, 3) if balance.uses_gpu else (0.075, cores_busy)
        now, used = now + step, used + busy * step
        balance.note_batch(now, now)
    return uses


def test_the_gpu_takes_over_from_a_host_that_slows_the_step(monkeypatch):
    uses = uses_on_busy_cores(monkeypatch, 10, 0.06)
    assert uses.index(True) == 20 and sum(uses) > 0.98 * len(uses)


def test_busy_cores_give_a_slower_gpu_one_try(monkeypatch):
    assert sum(uses_on_busy_cores(monkeypatch, 10, 0.08)) == 32


def test_free_cores_keep_the_files(monkeypatch):
    assert not any(uses_on_busy_cores(monkeypatch, 7, 0.06))


def test_a_host_that_keeps_up_leaves_the_gpu_alone():
    assert not any(uses_of_the_gpu([48] * 500))


def test_the_gpu_takes_over_from_a_host_that_falls_behind():
    assert uses_of_the_gpu([40] * 500) == [False] * 20 + [True] * 480


def test_it_does_so_sooner_if_the_host_is_far_behind():
    assert uses_of_the_gpu([0] * 500) == [False] * 8 + [True] * 492


def test_one_stall_does_not_keep_the_gpu_busy_for_good():
    balance, now, uses = Balance(Sharing()), 0.0, []
    for batch in range(3000):
        asked, now = now + 0.06, now + 0.06 + (batch == 50)
        balance.note_batch(asked, now)
        uses.append(balance.uses_gpu)
    assert uses[100] and not any(uses[2200:])


@pytest.mark.parametrize("burst", range(2, 9))
def test_bursts_do_not_hide_a_gpu_that_is_twice_as_fast(burst):
    assert all(uses_of_the_gpu([0] * 500, host=11, gpu=5.5, burst=burst)[20:])


@pytest.mark.parametrize("burst", range(2, 9))
def test_nor_do_they_mislead_an_early_review(burst):
    assert all(uses_of_the_gpu([0] * 500, burst=burst)[12:])


def test_the_host_takes_over_again_when_the_loop_slows_down():
    uses = uses_of_the_gpu([20] * 100 + [60] * 100 + [20] * 100)
    assert uses[99] and not any(uses[132:200]) and all(uses[232:])


def test_a_gpu_that_is_slower_is_seldom_tried():
    assert 0 < sum(uses_of_the_gpu([0] * 20_000, gpu=80)) < 0.03 * 20_000


@pytest.mark.parametrize("mode", ["host", "gpu"])
def test_a_fixed_mode_stays(mode):
    uses = uses_of_the_gpu([0] * 100 + [99] * 100, sharing=Sharing(mode))
    assert set(uses) == {mode == "gpu"}


@pytest.mark.gpu
def test_a_batch_of_every_kind(indexed, monkeypatch, sent_to_pillow):
    sequential, png, gif = (encode(picture(50, 30), kind) for kind in ("JPEG", "PNG", "GIF"))
    runs_out = SMALL[:-12] + SMALL[-2:]
    files = [SMALL, sequential, runs_out, png, LARGE, gif, SMALL]
    decode_batches([files, [runs_out], files], Sharing("gpu"), monkeypatch)
    assert sorted(indexed) == [0, 1, 2]
    assert set(sent_to_pillow) == {str(len(runs_out)), str(len(gif))}


@pytest.mark.parametrize(("batch_size", "depth"), [(32, 16), (256, 6), (4096, 3)])
def test_enough_batches_are_queued_for_the_images_ahead(batch_size, depth):
    assert Sharing("shared", images_ahead=1024).depth(batch_size) == depth


def test_indexes_leave_two_lanes_to_the_next_batches():
    lanes, needs = Lanes(range(8), ScratchSizes()), IndexNeeds(1)
    for stream in range(7, 1, -1):
        lane = lanes.idle_lane_for_index(needs, 0, 0)
        assert lane.stream == stream
        lane.is_busy = True
    assert lanes.idle_lane_for_index(needs, 0, 0) is None
    assert Lanes(["own"], ScratchSizes()).idle_lane_for_index(needs, 0, 0).stream == "own"


def test_only_the_next_batches_may_pass_the_bound_on_indexes():
    lanes, needs = Lanes(range(8), ScratchSizes()), IndexNeeds(64 << 20)
    assert lanes.idle_lane_for_index(needs, 5, 512 << 20)
    assert not lanes.idle_lane_for_index(needs, 2, 576 << 20)
    assert lanes.idle_lane_for_index(needs, 1, 576 << 20)
