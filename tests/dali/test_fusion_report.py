"""What Pipeline.report() says about a graph, before any file is opened."""

import dataclasses
import inspect

import numpy as np
import pytest

from torchdali import Pipeline, fn, pipeline_def, types
from torchdali.pipeline import PipelineReport
from torchdali.pipeline.experimental import pipeline_def as debuggable_def

FILES = ["/no/such/file.jpg"]


def report_of(outputs):
    with Pipeline(2, 1) as pipeline:
        files, labels = fn.readers.file(files=FILES)
        images = fn.decoders.image(files)
        names = {name: getattr(fn, name) for name in dir(fn)}
        names |= {"files": files, "labels": labels, "images": images, "types": types, "np": np}
        names["small"] = fn.resize(images, size=(20, 30))
        pipeline.set_outputs(*eval(f"[{outputs}]", names))
    return pipeline.report()


@pytest.mark.parametrize(
    "outputs",
    [
        "small, one_hot(labels, num_classes=1000), files.source_info(), small.shape()",
        "resize(images, size=9, interp_type=types.INTERP_CUBIC)",
        "cast(copy(crop_mirror_normalize(small)), dtype=types.FLOAT)",
        "crop(small, crop=(20, 30), out_of_bounds_policy='pad')",
        "*resize(small, resize_x=9, save_attrs=True)[:1],",
        "resize_crop_mirror(small, resize_shorter=9, crop=(9, 9))",
    ],
)
def test_a_fused_graph_has_no_obstacle(outputs):
    assert report_of(outputs) == PipelineReport(fused=True)


@pytest.mark.parametrize(
    ("outputs", "operator", "argument"),
    [
        ("labels", None, None),
        ("images", "decoders.image", None),
        ("small.shape()", "decoders.image", None),
        ("small, small", "resize", None),
        ("small, files", "readers.file", None),
        ("small, files.shape()", "shapes", None),
        ("small, images.shape()", "shapes", None),
        ("small, peek_image_shape(files)", "peek_image_shape", None),
        ("small, decoders.image_crop(files, crop=(2, 2))", "decoders.image_crop", None),
        ("flip(small), hue(small)", "resize", None),
        ("small.gpu()", "decoders.image", "device"),
        ("small, external_source(np.ones, batch=False)", "external_source", None),
        ("small, one_hot(labels, num_classes=5000)", "one_hot", "num_classes"),
        ("rotate(small, angle=9)", "rotate", None),
        ("pad(small, axes=(0, 1), shape=40)", "pad", None),
        ("small * 2", "arithmetic", None),
        ("flip(crop_mirror_normalize(small))", "flip", None),
        ("resize(images, size=9, dtype=types.FLOAT)", "resize", "dtype"),
        ("resize(images, size=9, mag_filter=types.INTERP_CUBIC)", "resize", "mag_filter"),
        ("crop(small, crop=(21, 30), out_of_bounds_policy='pad')", "crop", "out_of_bounds_policy"),
        ("crop_mirror_normalize(small, pad_output=True)", "crop_mirror_normalize", "pad_output"),
        ("crop_mirror_normalize(images)", "crop_mirror_normalize", None),
        ("gaussian_blur(small, window_size=35)", "gaussian_blur", "window_size"),
        (
            "decoders.image_crop(files, crop=(2, 2), dtype=types.FLOAT)",
            "decoders.image_crop",
            "dtype",
        ),
    ],
)
def test_the_obstacle_is_named(outputs, operator, argument):
    report = report_of(outputs)
    assert (report.fused, report.operator, report.argument) == (False, operator, argument)
    assert report.reason and report.remedy


@pytest.mark.parametrize("is_sized", [True, False])
def test_a_branch_needs_sizes(is_sized):
    @pipeline_def(batch_size=2, enable_conditionals=True)
    def graph():
        images = fn.decoders.image(fn.readers.file(files=FILES)[0])
        if is_sized:
            images = fn.resize(images, size=9)
        if fn.random.coin_flip():
            images = fn.flip(images)
        return fn.resize(images, size=5)

    assert graph().report().operator == (None if is_sized else "flip")


def test_a_report_is_frozen_and_prints_the_users_line():
    with Pipeline(2, 1) as pipeline:
        images = fn.decoders.image(fn.readers.file(files=FILES)[0])
        line = inspect.currentframe().f_lineno + 1
        pipeline.set_outputs(fn.resize(images, size=9, dtype=types.FLOAT))
    report = pipeline.report()
    assert str(report).splitlines()[:4] == [
        "fused     no",
        "operator  resize",
        "argument  dtype",
        f"where     {__file__}:{line}",
    ]
    assert str(PipelineReport(fused=True)) == "fused     yes"
    pipeline.build()
    assert pipeline.report() == report
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.fused = True


def test_a_debugged_pipeline_says_why():
    graph = debuggable_def(lambda: fn.zeros(), batch_size=2, debug=True)
    assert "debug=True" in graph().report().reason
