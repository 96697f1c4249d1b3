"""How many batches run at once, and the memory that they take."""

import pytest
import torch
import torchvision.transforms as v1
from support.images import encode, picture, write_folder
from support.loading import assert_same_batches
from torchvision.datasets import ImageFolder

from torchdali import DataLoader
from torchdali._engine.lanes import AMPLE_BYTES, LEAN_BYTES, Lane, Lanes
from torchdali._engine.native import Event


def planned(scratch, output_pixels=0, least_scratch=0):
    fields = dict.fromkeys(Event._fields, 0)
    sizes = {"full_scratch": scratch, "least_scratch": least_scratch}
    return Event(**{**fields, **sizes, "output_pixels": output_pixels})


def photos(count):
    return planned(count * 600_000, count * 224 * 224)


def lanes_within(budget):
    return Lanes([None] * 8, budget)


def start(lanes, event, place):
    if lane := lanes.idle_lane(event, place):
        lane.is_busy = True
    return lane


@pytest.mark.parametrize(
    ("budget", "batch_size", "running"),
    [(LEAN_BYTES, 32, 8), (LEAN_BYTES, 256, 2), (AMPLE_BYTES, 256, 4), (AMPLE_BYTES, 4096, 2)],
)
def test_smaller_batches_run_more_at_once(budget, batch_size, running):
    lanes = lanes_within(budget)
    assert (
        sum(start(lanes, photos(batch_size), place) is not None for place in range(16)) == running
    )
    assert lanes.width == running


def test_a_large_batch_waits_for_one_of_the_first_lanes():
    lanes = lanes_within(LEAN_BYTES)
    busy = [start(lanes, photos(8), place) for place in range(1, 4)]
    assert start(lanes, photos(512), 0) is None
    busy[1].is_busy = False
    assert start(lanes, photos(512), 0) is busy[1]


def test_batches_of_unlike_sizes_and_kinds_come_in_order(tmp_path, device):
    write_folder(tmp_path, 60)
    slow = [encode(picture(90, 70), "PNG"), encode(picture(90, 70), progressive=True)]
    for number, file in enumerate([*slow, encode(picture(2400, 1800))] * 3):
        (tmp_path / f"class{number % 3}" / f"0{number}x.jpg").write_bytes(file)
    dataset = ImageFolder(tmp_path, v1.Compose([v1.Resize((20, 30)), v1.PILToTensor()]))
    order = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(0))
    batches = [part.tolist() for part in order.split([1, 2, 30, 1, 1, 1, 9, *[1] * 24])]
    assert_same_batches(
        DataLoader(dataset, batch_sampler=batches, device=device),
        torch.utils.data.DataLoader(dataset, batch_sampler=batches),
    )


@pytest.mark.gpu
@pytest.mark.large
def test_scratch_memory_is_bounded_and_given_back():
    lane = Lane(torch.cuda.Stream())
    lane.make_room(planned(40 << 30, least_scratch=100 << 20))
    assert lane.scratch.numel() <= 1200 << 20
    for _ in range(10):
        lane.make_room(planned(80 << 20, least_scratch=1 << 20))
    assert lane.scratch.numel() == 100 << 20
