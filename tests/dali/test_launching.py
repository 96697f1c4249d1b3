"""Graphs whose data is on the GPU already run on the caller's thread, with the workers' results."""

import threading

import numpy as np
import pytest
import torch

from torchdali import Pipeline, fn
from torchdali._dali.execution import launching
from torchdali._dali.execution.plan import Plan

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 3, 20, 24, 3), np.uint8)


def augmented(images):
    masked = fn.grid_mask(images, tile=5, angle=fn.random.uniform(range=(0.0, 1.0)))
    return fn.flip(masked, horizontal=fn.random.coin_flip()) + fn.random.normal(images)


def pipeline_of(graph, batches):
    with Pipeline(3, 2, 0, seed=1) as pipeline:
        pipeline.set_outputs(graph(fn.external_source(iter(batches), device="gpu", layout="HWC")))
    return pipeline


def on_gpu(batches=IMAGES):
    return (torch.from_numpy(batch).cuda() for batch in batches)


def take(pipeline):
    return pipeline.run()[0].as_cpu().as_array()


def results_of(graph, batches):
    pipeline = pipeline_of(graph, batches)
    return [take(pipeline) for _ in IMAGES]


@pytest.fixture
def ran_here(monkeypatch):
    """For each iteration, whether the test's thread ran it."""
    found, evaluate = {}, Plan.evaluate

    def noting(plan, context, work):
        found[work.number] = threading.current_thread() is threading.main_thread()
        return evaluate(plan, context, work)

    monkeypatch.setattr(Plan, "evaluate", noting)
    return found


@pytest.mark.gpu
@pytest.mark.parametrize("count", [0, 3, len(IMAGES)])
def test_the_workers_take_over_at_the_first_batch_from_the_host(count, ran_here):
    expected = results_of(augmented, IMAGES)
    with torch.inference_mode(), torch.autocast("cuda"), torch.device("cuda"):
        found = results_of(augmented, [*on_gpu(IMAGES[:count]), *IMAGES[count:]])
    assert np.array_equal(found, expected)
    assert ran_here == {number: number < count for number in range(len(IMAGES))}


@pytest.mark.gpu
def test_they_take_over_from_an_operator_that_waits(ran_here):
    def graph(images):
        return fn.resize(images, size=[9, 7])

    expected = results_of(graph, IMAGES)
    assert np.array_equal(results_of(graph, on_gpu()), expected)
    assert [number for number, is_here in ran_here.items() if is_here] == [0]


@pytest.mark.gpu
def test_outputs_are_complete_though_the_inputs_were_late():
    def late():
        for batch in on_gpu():
            torch.cuda._sleep(20_000_000)
            yield batch + 1

    pipeline, side = pipeline_of(lambda images: images + 0, late()), torch.cuda.Stream()
    for batch in IMAGES:
        (output,) = pipeline.run()
        with torch.cuda.stream(side):
            assert np.array_equal(output._batch.dense().cpu(), batch + 1)


@pytest.mark.gpu
def test_an_error_comes_at_its_turn_and_loses_no_other_batch():
    batches = [IMAGES[0], IMAGES[1][..., :2], IMAGES[2]]
    pipeline = pipeline_of(lambda images: images[:, :, 2], on_gpu(batches))
    assert np.array_equal(take(pipeline), IMAGES[0][..., 2])
    with pytest.raises(IndexError):
        pipeline.run()
    assert np.array_equal(take(pipeline), IMAGES[2][..., 2])


@pytest.mark.gpu
@pytest.mark.parametrize("struck", [0, 1, 4])
def test_ctrl_c_loses_no_batch(struck, monkeypatch):
    expected, evaluate, left = results_of(augmented, IMAGES), Plan.evaluate, {struck}

    def interrupted(plan, context, work):
        if work.number in left:
            left.clear()
            raise KeyboardInterrupt
        return evaluate(plan, context, work)

    monkeypatch.setattr(Plan, "evaluate", interrupted)
    pipeline, found = pipeline_of(augmented, on_gpu()), []
    while len(found) < len(IMAGES):
        try:
            found.append(take(pipeline))
        except KeyboardInterrupt:
            assert not left
    assert not left and np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("graph", "launches"),
    [
        (augmented, True),
        (lambda images: images * images.shape()[0], True),
        (lambda images: images.cpu() + 1, False),
        (lambda images: fn.python_function(images, function=abs, device="gpu"), False),
    ],
)
def test_which_graphs_only_launch_kernels(graph, launches):
    assert all(map(launching._only_launches, pipeline_of(graph, [])._plan().ops)) == launches
