"""A batch is complete on every stream, and its memory is not reused while it may be read."""

import pytest
import torch
import torchvision.transforms as v1
from support.writers.images import assert_identical
from torchvision.datasets import ImageFolder

from torchdali import DataLoader
from torchdali._runtime.streams import streams_on

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:torchdali cannot accelerate")]

SLOW_CYCLES = 20_000_000


@pytest.fixture(params=["compiled", "stock"])
def loader(request, folder):
    obstacle = [v1.Lambda(lambda image: image)] if request.param == "stock" else []
    transform = v1.Compose([v1.Resize((64, 64)), *obstacle, v1.ToTensor()])
    return DataLoader(ImageFolder(folder, transform), batch_size=2, pin_memory=True)


def check(batches, loader):
    torch.cuda.synchronize()
    assert_identical(torch.cat(batches), torch.stack([image for image, _ in loader.dataset]))


def test_kept_batches_never_change(loader):
    kept = [images for images, _ in loader]
    list(loader)
    check(kept, loader)


@pytest.mark.parametrize("side_stream", [False, True])
def test_a_batch_read_late_behind_a_slow_kernel(side_stream, loader):
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for images, _ in loader:
            torch.cuda._sleep(SLOW_CYCLES)
            copies.append(images.clone())
    check(copies, loader)


def test_a_prefetcher_that_reads_on_a_side_stream_and_drops_the_batch(loader):
    side, copies = torch.cuda.Stream(), []
    for images, _ in loader:
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW_CYCLES)
            copies.append(images.clone())
        del images
        torch.cuda.current_stream().wait_stream(side)
    check(copies, loader)


@pytest.mark.large
def test_the_loader_does_not_wait_for_the_training_stream(loader):
    list(loader)
    torch.cuda._sleep(200 * SLOW_CYCLES)
    batches = [images for images, _ in loader]
    assert not torch.cuda.current_stream().query()
    check(batches, loader)


@pytest.mark.large
def test_no_lane_shares_a_hardware_queue_with_the_training_stream():
    streams = streams_on(torch.device("cuda", 0))
    counts = torch.zeros(32, device="cuda")

    def streams_that_end_before(cycles):
        torch.cuda._sleep(cycles)
        counts[0].add_(1)  # It waits at the head of its queue.
        ended = 0
        for number, stream in enumerate([streams.allocation, *streams.lanes], 1):
            with torch.cuda.stream(stream):
                counts[number].add_(1)
            stream.synchronize()
            ended += not torch.cuda.current_stream().query()
        torch.cuda.synchronize()
        return ended

    streams_that_end_before(1)  # Loading a kernel for its first use waits for the whole device.
    assert streams_that_end_before(200 * SLOW_CYCLES) == 1 + len(streams.lanes)


def test_deterministic_mode_which_fills_new_tensors(loader):
    torch.use_deterministic_algorithms(True)
    try:
        check([images for images, _ in loader], loader)
    finally:
        torch.use_deterministic_algorithms(False)


def test_pin_memory_with_batches_on_the_cpu(loader):
    loader.device = "cpu"
    images, labels = next(iter(loader))
    assert images.is_pinned() and labels.is_pinned()
