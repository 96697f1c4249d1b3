"""How the host and the GPU share progressive JPEGs."""

import numpy as np
import pytest
from support.writers.images import assert_identical, encode, picture, pillow_pixels

from torchdali._engine.context import Context
from torchdali._engine.devices import choose_device
from torchdali._engine.engine import Engine
from torchdali._engine.job import Job
from torchdali._engine.lanes import IndexNeeds, Lanes, ScratchSizes
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.recipe import Recipe
from torchdali._engine.sharing import Sharing
from torchdali._io.sources import InMemory
from torchdali._program.programs import Program, Programs, identity_table

SMALL, LARGE = (encode(picture(side, side), progressive=True) for side in (40, 200))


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
def test_by_default_the_host_decodes_them_all(indexed, monkeypatch):
    engine = decode_batches([[SMALL, LARGE]] * 6, Context.sharing, monkeypatch)
    assert indexed == [] and engine._context.depth_for_indexes == 0


@pytest.mark.gpu
def test_costly_files_stay_on_the_host(indexed, monkeypatch):
    sharing = Sharing("gpu", most_cost=len(SMALL))
    decode_batches([[LARGE], [LARGE, SMALL], [LARGE], [SMALL]], sharing, monkeypatch)
    assert sorted(indexed) == [1, 3]


@pytest.mark.gpu
def test_a_host_that_keeps_up_leaves_the_gpu_alone(indexed, monkeypatch):
    decode_batches([[SMALL, LARGE]] * 6, Sharing("shared"), monkeypatch, queued=2)
    assert indexed == []


@pytest.mark.gpu
@pytest.mark.large
def test_the_gpu_takes_what_the_host_has_no_time_for(indexed, monkeypatch):
    # The one host thread has hardly begun on the first batch when the others are queued.
    engine = decode_batches([[LARGE] * 1024, [SMALL], [SMALL]], Sharing("shared"), monkeypatch)
    assert indexed == [0]
    assert engine.depth >= engine._context.depth_for_indexes == 5


@pytest.mark.gpu
def test_a_batch_of_every_kind(indexed, monkeypatch, sent_to_pillow):
    sequential, png, gif = (encode(picture(50, 30), kind) for kind in ("JPEG", "PNG", "GIF"))
    runs_out = SMALL[:-12] + SMALL[-2:]
    files = [SMALL, sequential, runs_out, png, LARGE, gif, SMALL]
    decode_batches([files, [runs_out], files], Sharing("gpu"), monkeypatch)
    assert sorted(indexed) == [0, 1, 2]
    assert set(sent_to_pillow) == {str(len(runs_out)), str(len(gif))}


@pytest.mark.parametrize(("batch_size", "depth"), [(32, 16), (256, 8), (4096, 5)])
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
