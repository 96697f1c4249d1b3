"""Building, running, storing and ending pipelines."""

import gc
import json
import os
import sys
import threading
import time

import numpy as np
import pytest
import torch
from support.oracles.loading import output_of
from support.oracles.pipelines import mixed, samples_of
from support.sources import KeywordPickler, counting, generating

import torchdali
from torchdali import Pipeline, fn, ops, pipeline_def, types
from torchdali.plugin.pytorch.fn import torch_python_function


def values(pipeline, steps=1):
    return [
        [[s.tolist() for s in samples_of(batch)] for batch in pipeline.run()] for _ in range(steps)
    ]


@pipeline_def(batch_size=4, num_threads=2)
def training(root, where="cpu"):
    encoded, labels = fn.readers.file(file_root=root, random_shuffle=True, name="Reader")
    images = fn.decoders.image_random_crop(encoded, device=mixed(where))
    images = fn.resize(images, size=[5, 6]) + np.float32([1, 2, 3])
    return fn.noise.gaussian(images), labels


def test_constructing_opens_nothing_and_dropping_ends_the_threads(folder):
    def threads():
        return len(os.listdir("/proc/self/task"))

    training("no such folder")
    values(training(folder))  # torch starts threads of its own.
    gc.collect()
    time.sleep(0.2)
    before, pipeline = threads(), training(folder)
    assert threads() == before
    values(pipeline)
    assert threads() > before
    del pipeline
    deadline = time.monotonic() + 10
    while threads() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threads() <= before


def test_work_goes_on_while_the_caller_is_busy():
    second_call, calls = threading.Event(), []

    def note(sample):
        calls.append(sample)
        if len(calls) == 2:
            second_call.set()
        return sample

    pipeline = pipeline_def(lambda: fn.python_function(fn.zeros(), function=note))(batch_size=1)
    pipeline.run()
    assert second_call.wait(10)


def test_results_depend_on_the_seed_alone(folder, anywhere):
    runs = [
        values(training(folder, anywhere, seed=5, prefetch_queue_depth=depth), 8)
        for depth in (1, 4)
    ]
    assert runs[0] == runs[1] != values(training(folder, anywhere, seed=6), 8)


def test_a_checkpoint_goes_on_exactly(folder, anywhere, tmp_path):
    pipeline = training(folder, anywhere)
    values(pipeline, 7)
    pipeline.checkpoint(tmp_path / "state")
    restored = training(folder, anywhere, checkpoint=(tmp_path / "state").read_bytes())
    assert values(restored, 7) == values(pipeline, 7)
    with pytest.raises(ValueError, match="stateful operators"):
        pipeline_def(fn.zeros)(batch_size=1, checkpoint=pipeline.checkpoint()).build()


def test_debug_mode_refuses_checkpoints(folder):
    with pytest.raises(NotImplementedError, match="debug=True"):
        training(folder, debug=True, checkpoint=training(folder).checkpoint())
    with pytest.raises(NotImplementedError, match="debug=True"):
        training(folder, debug=True).checkpoint()


def test_serializing(folder, anywhere, tmp_path):
    pipeline = training(folder, anywhere)
    pipeline.serialize(filename=tmp_path / "graph")
    assert values(Pipeline.deserialize(filename=tmp_path / "graph"), 3) == values(pipeline, 3)
    assert len(Pipeline.deserialize(pipeline.serialize(), batch_size=2).run()[0]) == 2
    with pytest.raises(TypeError, match="calls Python"):
        pipeline_def(lambda: fn.external_source(list))().serialize()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored | {"version": 2}, "upgrade torchdali"),
        (lambda stored: [stored], "not a whole"),
        (lambda stored: stored | {"outputs": [[99, 0]]}, "damaged"),
        (
            lambda stored: stored | {"operators": [stored["operators"][0] | {"operator": "exec"}]},
            "damaged",
        ),
    ],
)
def test_bad_serialized_pipelines(change, message, folder):
    with pytest.raises(ValueError, match=message):
        Pipeline.deserialize(json.dumps(change(json.loads(training(folder).serialize()))))


def test_format_version_1_still_opens():
    common = {"device": "cpu", "name": None, "seed": None, "scope": None, "branches": []}
    array = {"type": 5, "shape": [2], "bytes": "AQACAA=="}
    reading = {"files": [__file__] * 5}
    stored = {
        "format": "torchdali.Pipeline",
        "version": 1,
        "settings": {
            "batch_size": 2,
            "num_threads": 1,
            "device_id": None,
            "seed": 3,
            "prefetch_queue_depth": 2,
        },
        "operators": [
            {"operator": "readers.file", "inputs": [], "arguments": reading, **common},
            {"operator": "_array", "inputs": [], "arguments": {"value": array}, **common},
            {
                "operator": "_arithmetic",
                "inputs": [[0, 1], [1, 0]],
                "arguments": {"function": "*", "operands": [None, None]},
                **common,
            },
        ],
        "outputs": [[2, 0]],
        "sinks": [],
    }
    place = {"iteration": 4, "states": [[1, 3]], "iterator": None}
    checkpoint = {
        "format": "torchdali.checkpoint",
        "version": 1,
        "operators": ["readers.file"],
        "seeds": [7],
        **place,
    }
    pipeline = Pipeline.deserialize(json.dumps(stored), checkpoint=json.dumps(checkpoint))
    assert values(pipeline) == [[[[3, 6], [4, 8]]]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("source", [counting, generating])
@pytest.mark.slow
def test_parallel_sources(method, source):
    @pipeline_def(batch_size=3, py_num_workers=2, py_start_method=method)
    def graph():
        if source is generating:
            return fn.external_source(source, 2, parallel=True, cycle="raise")
        return fn.external_source(lambda info: counting(info), 2, batch=False, parallel=True)

    pipeline = graph()
    pipeline.start_py_workers()
    for epoch in range(2):
        steps = values(pipeline, 2)
        assert [row for rows, _ in steps for row in rows] == [
            [epoch * (source is counting), k] for k in range(6)
        ]
        assert os.getpid() not in steps[0][1]
        with pytest.raises(StopIteration):
            pipeline.run()
        pipeline.reset()


@pytest.mark.slow
def test_a_pickler_gets_its_keywords():
    pickler = KeywordPickler, {"tag": b"tagged"}, {"skip": len(b"tagged")}

    @pipeline_def(batch_size=2, py_start_method="spawn", py_callback_pickler=pickler)
    def graph():
        return fn.external_source(counting, 2, batch=False, parallel=True)[0]

    assert values(graph()) == [[[[0, 0], [0, 1]]]]


def test_a_killed_worker_is_an_error():
    def graph():
        return fn.external_source(lambda info: os._exit(1), batch=False, parallel=True)

    with pytest.raises(RuntimeError, match=r"external_source.*terminated"):
        pipeline_def(graph)(batch_size=2).run()


def test_feeding(where):
    @pipeline_def(batch_size=2)
    def graph():
        return fn.external_source(name="x", device=where) * fn.external_source(
            name="k", repeat_last=True
        )

    pipeline, data = graph(), torch.ones(2, 1, device="cuda" if where == "gpu" else "cpu")
    with pytest.raises(RuntimeError, match=r"x .*feed_input"):
        pipeline.run()
    pipeline.feed_input("k", [np.int32(2), np.int32(3)])
    for _ in range(2):
        pipeline.feed_input("x", data)
        data += 1
    assert values(pipeline, 2) == [[[[2], [3]]], [[[4], [6]]]]
    with pytest.raises(KeyError, match="'y'"):
        pipeline.feed_input("y", data)


def test_scheduling_by_hand_as_dlio_does():
    pipeline = Pipeline(2, 1, None, prefetch_queue_depth=3)
    with pipeline:
        pipeline.set_outputs(fn.external_source(lambda step: np.int32([step, step])))
    pipeline.build()
    pipeline.schedule_run()
    for step in range(5):
        assert pipeline.share_outputs()[0].at(1) == step
        pipeline.release_outputs()
        pipeline.schedule_run()


def test_python_functions(where):
    seen = []

    @pipeline_def(batch_size=2)
    def graph():
        data = fn.external_source(lambda: np.int32([[1, 2], [3, 4]]))
        fn.python_function(data, function=lambda sample: seen.append(sample.sum()), num_outputs=0)
        swapped = fn.python_function(
            data, function=lambda batch: batch[::-1], batch_processing=True
        )
        moved = data.gpu() if where == "gpu" else data
        return swapped, torch_python_function(moved, function=lambda sample: sample.mul_(2)), data

    assert values(graph()) == [[[[3, 4], [1, 2]], [[2, 4], [6, 8]], [[1, 2], [3, 4]]]]
    assert seen[:2] == [3, 7]


@pytest.mark.gpu
def test_a_python_function_on_the_gpu_gets_cupy_arrays():
    cupy = pytest.importorskip("cupy")

    @pipeline_def(batch_size=2)
    def graph():
        data = fn.external_source(lambda: np.int32([[1, 2], [3, 4]])).gpu() * 10
        return fn.python_function(data, function=lambda sample: cupy.flip(sample) + 1)

    assert values(graph(), 3) == [[[[21, 11], [41, 31]]]] * 3


@pytest.mark.gpu
def test_a_python_function_on_the_gpu_says_how_to_install_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    @pipeline_def(batch_size=2)
    def graph():
        data = fn.external_source(lambda: np.int32([[1, 2], [3, 4]])).gpu()
        return fn.python_function(data, function=lambda sample: sample)

    with pytest.raises(ImportError, match=r"pip install cupy-cuda1\dx"):
        graph().run()


def test_nodes_and_operators_made_before_the_pipeline():
    uniform = ops.random.Uniform(range=(0, 1))
    early = uniform()

    class Module:
        @pipeline_def
        def graph(self, scale):
            return early * scale, uniform(), *fn.cast([early, early], dtype=types.FLOAT16)

    ((first, second, third, fourth),) = values(Module().graph(1, batch_size=3))
    assert first != second
    assert third == fourth == np.float16(first).tolist()


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda x: fn.flip(x, sideways=1), KeyError, "flip.*'sideways'"),
        (
            lambda x: fn.resize(x, size=3, interp_type="cubic"),
            TypeError,
            "resize.*interp_type.*'cubic'",
        ),
        (lambda x: fn.resize(x, size=3, mode="fit"), ValueError, "resize.*not_larger.*'fit'"),
        (lambda x: fn.resize(x, size=3, resize_x=4), ValueError, "size and resize_x exclude"),
        (lambda x: fn.cast(x, dtype=x), TypeError, "cast.*dtype must be a constant"),
        (lambda x: fn.flip(x.gpu(), device="cpu"), ValueError, "flip.*input on the GPU"),
        (lambda x: fn.decoders.image(x, device="gpu"), ValueError, "decoders.image.*'gpu'"),
        (lambda x: fn.flip(x, x), ValueError, "flip.*got 2"),
        (lambda x: ops.Rotate(angel=3), KeyError, "rotate.*'angel'"),
        (lambda x: fn.optical_flow, NotImplementedError, "optical_flow.*does not have"),
        (lambda x: ops.OpticalFlow, NotImplementedError, "OpticalFlow.*does not have"),
    ],
)
def test_mistakes_fail_where_they_are_written(mistake, kind, message):
    with pytest.raises(kind, match=message) as caught:
        mistake(fn.zeros())
    assert f"test_running.py:{mistake.__code__.co_firstlineno}" in str(caught.value)


def test_mistakes_in_the_data_name_the_line_too():
    pipeline = pipeline_def(lambda: fn.hsv(fn.zeros(shape=[3, 4, 4], layout="CHW")))(batch_size=1)
    with pytest.raises(ValueError, match=r"hsv \(at .*test_running.py:\d+\).*'CHW'"):
        pipeline.run()


def branching_on_a_vector(_):
    return 1 if fn.zeros(shape=[2]) else 2


@pytest.mark.parametrize(
    ("graph", "kind", "message"),
    [
        (branching_on_a_vector, ValueError, r"scalar, got the shape \[2\]"),
        (lambda root: fn.readers.numpy(file_root=root), FileNotFoundError, r"matches '\*.npy'"),
        (
            lambda root: fn.readers.file(
                file_root=root, random_shuffle=True, shuffle_after_epoch=True
            ),
            ValueError,
            "excludes random_shuffle",
        ),
    ],
)
def test_mistakes_that_show_when_the_pipeline_starts(graph, kind, message, folder):
    with pytest.raises(kind, match=message):
        pipeline_def(graph, enable_conditionals=True)(folder, batch_size=1).run()


def test_operators_show_in_the_profiler(folder, where):
    pipeline = training(folder, where)
    pipeline.run()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        pipeline.run()
    names = {event.name for event in profiler.events()}
    assert {"torchdali::readers.file", "torchdali::resize", "torchdali::noise.gaussian"} <= names


UNEDITED = """
import nvidia.dali as dali
import nvidia.dali.fn as fn
import nvidia.dali.plugin.pytorch.experimental.proxy
from nvidia import dali as same
from nvidia.dali.pipeline.experimental import pipeline_def
from nvidia.dali.plugin.base_iterator import LastBatchPolicy
from nvidia.dali.fn.random import coin_flip

pipeline = pipeline_def(lambda: fn.ones() + dali.ops.Ones()())(batch_size=1)
print(dali.__name__, same is dali, type(pipeline).__module__, pipeline.run()[0].at(0))
print(dali.__version__, __import__("torchdali").__version__)
try:
    from nvidia.dali.plugin.jax import data_iterator
except ImportError as error:
    print("nearest" in str(error))
"""


def test_torchdali_run_takes_the_place_of_dali(tmp_path):
    (tmp_path / "script.py").write_text(UNEDITED)
    output = output_of("-m", "torchdali", "run", tmp_path / "script.py")
    assert output.split() == [
        *("torchdali", "True", Pipeline.__module__, "2"),
        *("2.4.0", torchdali.__version__, "True"),
    ]
    assert torchdali.pipeline.experimental.pipeline_def is pipeline_def
