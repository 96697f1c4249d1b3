"""Runs one graph on torchdali and on the real DALI."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

from support.oracles.tolerances import EXACT, difference


def api(package):
    if package == "nvidia.dali":
        pytest.importorskip(package)
    names = ("fn", "ops", "types", "math", "pipeline", "plugin.pytorch", "auto_aug.augmentations")
    names += ("tfrecord",)
    modules = {n.rpartition(".")[2]: importlib.import_module(f"{package}.{n}") for n in names}
    root = importlib.import_module(package)
    return SimpleNamespace(
        **modules, Pipeline=root.Pipeline, pipeline_def=root.pipeline_def, newaxis=root.newaxis
    )


def samples_of(batch):
    batch = batch.as_cpu()
    return [np.array(batch.at(row)) for row in range(len(batch))]


def pipeline_of(graph, batch_size, package="torchdali", **settings):
    dali = api(package)
    with dali.Pipeline(batch_size, 2, None, **settings) as pipeline:
        outputs = graph(dali)
        pipeline.set_outputs(*(outputs if isinstance(outputs, (list, tuple)) else [outputs]))
    return pipeline


def run_graph(graph, batch_size, package="torchdali", steps=1, **settings):
    """For each step and output: the layout, and the samples."""
    pipeline = pipeline_of(graph, batch_size, package, **settings)
    return [[(b.layout(), samples_of(b)) for b in pipeline.run()] for _ in range(steps)]


def feed(dali, samples, layout=None, where="cpu", dtype=None):
    batch = [np.array(sample, dtype) for sample in samples]
    node = dali.fn.external_source(lambda: batch, layout=layout)
    return node.gpu() if where == "gpu" else node


def feed_each(dali, *values, dtype=None):
    """An argument with a value for each sample: float32 or int32, unless `dtype` is given."""
    is_real = np.asarray(values[0]).dtype.kind == "f"
    return feed(dali, values, dtype=dtype or (np.float32 if is_real else np.int32))


def mixed(where):
    """The device of a decoder whose images are to end up there."""
    return "mixed" if where == "gpu" else "cpu"


def largest_gap(first, second):
    """Between the distribution functions of two sets of draws: the Kolmogorov-Smirnov statistic."""
    assert len(first) == len(second)
    levels = np.unique(np.concatenate([first, second]))
    ranks = [np.sort(draws).searchsorted(levels, "right") for draws in (first, second)]
    return np.abs(ranks[0] - ranks[1]).max() / len(first)


def assert_close(ours, theirs, tolerance=EXACT):
    """Compares one step of `run_graph` with another."""
    assert [layout for layout, _ in ours] == [layout for layout, _ in theirs]
    for place, ((_, samples), (_, expected)) in enumerate(zip(ours, theirs, strict=True)):
        problem = difference(samples, expected, tolerance)
        assert problem is None, f"output {place}: {problem}"
