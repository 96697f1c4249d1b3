"""Batches of every way are right on every stream, and nothing else is written to."""

import contextlib
import time

import pytest
import torch
from support.cases.ways import BATCH, SIDE, STEPS, WAYS, build, check_batches

pytestmark = [pytest.mark.parametrize("way", WAYS), pytest.mark.filterwarnings("ignore:This proc")]


@pytest.fixture
def epochs(way, root, device):
    return build(way, root, device, num_workers=0)


def slow_kernel(device):
    if device == "cuda":
        torch.cuda._sleep(20_000_000)


def side_stream(device):
    return torch.cuda.Stream() if device == "cuda" else None


def on(stream):
    return torch.cuda.stream(stream) if stream else contextlib.nullcontext()


def finish(device):
    if device == "cuda":
        torch.cuda.synchronize()


def test_kept_batches_never_change(epochs, crops, device):
    kept = [list(epochs) for _ in range(3)]
    for images, labels in epochs:
        assert images.device.type == device
        images.zero_(), labels.zero_()
    for batches in kept:
        check_batches(batches, crops)


def test_training_and_validation_interleaved(way, epochs, root, crops, device):
    others = [build(name, root, device, num_workers=0) for name in (way, "compiled", "workers")]
    training = []
    for step, batch in enumerate(epochs):
        training.append(batch)
        check_batches(others[step % len(others)], crops)
    check_batches(training, crops)


def test_each_batch_read_twice_around_a_slow_kernel(epochs, crops, device):
    for stream in (None, side_stream(device)):
        early, late = [], []
        with on(stream):
            for images, labels in epochs:
                early.append((images.clone(), labels.clone()))
                slow_kernel(device)
                late.append((images.clone(), labels.clone()))
        finish(device)
        check_batches(early, crops)
        check_batches(late, crops)


def test_freed_tensors_that_queued_kernels_have_yet_to_read(epochs, crops, device):
    size, batches = BATCH * 3 * SIDE * SIDE, []
    for stream in (None, side_stream(device)):
        sums = []
        with on(stream):
            for batch in epochs:
                batches.append(batch)
                known = [torch.full([size], k, dtype=torch.uint8, device=device) for k in range(4)]
                slow_kernel(device)
                sums += [tensor.sum() for tensor in known]
                del known
        finish(device)
        assert list(map(int, sums)) == [k * size for k in range(4)] * STEPS
    check_batches(batches[:STEPS], crops)
    check_batches(batches[STEPS:], crops)


def prefetched(epochs, device):
    """As timm's does: it converts a batch on a side stream while the one before is in use."""
    side, earlier = side_stream(device), None
    for images, labels in epochs:
        with on(side):
            slow_kernel(device)
            upcoming = images.float(), labels.clone()
        del images, labels
        if earlier:
            yield earlier
        if side:
            torch.cuda.current_stream().wait_stream(side)
        earlier = upcoming
    yield earlier


def test_a_prefetcher_on_a_side_stream(epochs, crops, device):
    batches = list(prefetched(epochs, device))
    finish(device)
    check_batches(batches, crops.float())


@pytest.mark.gpu
@pytest.mark.large
def test_beside_graph_capture_and_replay(way, root, crops):
    static = torch.zeros(BATCH, 3, SIDE, SIDE, dtype=torch.uint8, device="cuda")
    static.float() * 2  # Loads the kernels.
    # The hook keeps a pipeline's thread at work into the capture, and a fresh loader allocates.
    epochs = build(way, root, "cuda", lambda _: time.sleep(0.005), num_workers=0)
    for _ in range(2):
        graph, results = None, []
        for images, labels in epochs:
            if graph is None:
                graph = torch.cuda.CUDAGraph()
                # Unlike torch.cuda.graph, this does not first wait for the work in flight.
                with torch.cuda.stream(torch.cuda.Stream()):
                    graph.capture_begin()
                    time.sleep(0.1)
                    doubled = static.float() * 2
                    graph.capture_end()
                torch.cuda.synchronize()
            static.copy_(images)
            slow_kernel("cuda")
            graph.replay()
            results.append((doubled.clone(), labels))
        check_batches(results, crops.float() * 2)
