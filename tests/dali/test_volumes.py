"""Crops that aim at objects, and the nnU-Net chain."""

import os
import re
import runpy
import sys
import time
from collections import Counter

import numpy as np
import pytest
from support.oracles.loading import ROOT, environment_for, output_of
from support.oracles.pipelines import assert_close, feed, run_graph, samples_of
from support.oracles.tolerances import FLOAT

from torchdali._dali.data import stored
from torchdali._dali.data.algorithms import blobs

DRAWS = 450
LINE = np.array([1, 0, 1, 1, 0, 2, 2, 2, 0, 3, 0, 1], np.int32)
PLANE = np.array(
    [[1, 1, 1, 1, 1, 0, 1, 1], [0, 0, 0, 0, 0, 2, 1, 1], [2, 0, 1, 0, 2, 0, 0, 0]], "u1"
)
VOLUME = np.random.default_rng(0).choice(np.array([0, 0, 0, 1, 1, -4], "i2"), (1, 4, 5, 6))


def outcomes(graph, package):
    outputs = [samples for _, samples in run_graph(graph, DRAWS, package, seed=3)[0]]
    return Counter(str([(s.dtype, s.tolist()) for s in row]) for row in zip(*outputs, strict=True))


def assert_same_distribution(graph):
    ours, theirs = outcomes(graph, "torchdali"), outcomes(graph, "nvidia.dali")
    assert ours.keys() == theirs.keys()
    for outcome in ours:  # Four standard deviations.
        assert abs(ours[outcome] - theirs[outcome]) <= 4 * (ours[outcome] + theirs[outcome]) ** 0.5


@pytest.mark.parametrize(
    ("mask", "arguments"),
    [
        (LINE, {"format": "box", "output_class": True}),
        (LINE, {"ignore_class": True, "format": "start_end"}),
        (LINE, {"ignore_class": True, "k_largest": 2}),
        (LINE, {"k_largest": 1, "output_class": True, "cache_objects": True}),
        (LINE, {"classes": [0, 1], "foreground_prob": 0.4, "output_class": True}),
        (LINE, {"classes": [-1, 0, 7], "foreground_prob": 0.5, "output_class": True}),
        (LINE, {"classes": [], "output_class": True}),
        (LINE, {"classes": [1, 7], "class_weights": [0, 1], "output_class": True}),
        (LINE, {"classes": [3, 7, 2], "class_weights": [1, 9, 4]}),
        (LINE, {"class_weights": [1, 3], "output_class": True}),
        (LINE, {"class_weights": [1, 3], "background": 1, "output_class": True}),
        (LINE, {"class_weights": [1, 3], "background": 5, "output_class": True}),
        (LINE, {"background": 1, "output_class": True, "cache_objects": True}),
        (LINE, {"threshold": [2], "output_class": True}),
        (LINE, {"threshold": [9], "output_class": True}),
        (LINE > 1, {"output_class": True}),
        (LINE[:0], {}),
        (PLANE, {}),
        (PLANE, {"threshold": [2]}),
        (PLANE, {"threshold": [1, 2], "k_largest": 1}),
        (PLANE, {"classes": [-1, 257], "output_class": True}),
        (PLANE * 0, {"ignore_class": True}),
        (VOLUME, {"format": "start_end", "output_class": True, "cache_objects": True}),
    ],
)
@pytest.mark.slow
def test_object_boxes_against_dali(mask, arguments):
    assert_same_distribution(
        lambda dali: dali.fn.segmentation.random_object_bbox(
            feed(dali, [mask] * DRAWS), **arguments
        )
    )


def test_object_boxes_with_arguments_for_each_sample():
    def graph(dali):
        def each(*values, dtype="i4"):
            return feed(dali, values * (DRAWS // 3), dtype=dtype)

        boxes = dali.fn.segmentation.random_object_bbox(
            feed(dali, [LINE] * DRAWS),
            classes=each([1], [3, 2, 0], [2, 1]),
            class_weights=each([1], [1, 2, 1], [1, 1], dtype="f4"),
            background=each(0, 9, 3),
            threshold=each([1], [1], [2]),
            foreground_prob=each(1, 1, 0.5, dtype="f4"),
            output_class=True,
        )
        return [*boxes, each(0, 1, 2)]

    assert_same_distribution(graph)


def test_cached_objects_follow_the_content(monkeypatch):
    searches, search = [], blobs._boxes_of
    monkeypatch.setattr(
        blobs, "_boxes_of", lambda chosen: searches.append(chosen) or search(chosen)
    )
    first, moved = np.eye(12, dtype="u1")[[5, 6]].reshape(2, 3, 4) * 77
    masks = [first, moved, first.reshape(4, 3), first]

    def graph(dali):
        find = dali.fn.segmentation.random_object_bbox
        return find(feed(dali, masks), format="box", cache_objects=True)

    for ((_, boxes),) in run_graph(graph, 4, steps=3):
        assert np.array_equal(boxes, [[1, 1, 2, 2], [1, 2, 2, 3], [1, 2, 2, 3], [1, 1, 2, 2]])
    assert len(searches) == 3


@pytest.mark.parametrize("tick", [0, 10**12])
def test_cached_objects_follow_the_file(tick, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_COARSEST_TICK_NS", tick)
    reads, read = [], stored.read_boxes
    monkeypatch.setattr(stored, "read_boxes", lambda *given: reads.append(1) or read(*given))
    path = tmp_path / "mask.npy"

    def graph(dali):
        mask = dali.fn.readers.numpy(files=[str(path)])
        masks = [mask, *(dali.fn.slice(mask, start=[at], shape=[6], axes=[0]) for at in (1, 2))]
        return dali.fn.segmentation.random_object_bbox(masks, format="box", cache_objects=True)

    for place in (3, 5):
        time.sleep(0.03)
        np.save(path, np.eye(9, dtype="u1")[place])
        os.utime(path, ns=(1, 1))
        reads.clear()
        for outputs in run_graph(graph, 1, steps=4):
            assert [boxes[0][0] for _, boxes in outputs] == [place, place - 1, place - 2]
        assert len(reads) >= 12 if tick else len(reads) <= 6


@pytest.mark.parametrize(
    "arguments",
    [
        "roi_start=[2, 2], roi_end=[4, 10], crop_shape=[5, 5]",
        "roi_start=[2, 0], roi_shape=[2, 0], crop_shape=[5, 3], in_shape=[6, 9]",
        "feed(dali, [PLANE] * DRAWS), roi_start=[0, 5], roi_end=[3, 7], crop_shape=[2, 5]",
        "roi_start=feed(dali, [[-3], [20]] * (DRAWS // 2), dtype='i4'), roi_shape=1, crop_shape=3",
    ],
)
def test_region_crops_against_dali(arguments):
    call = f"dali.fn.roi_random_crop({arguments})"
    assert_same_distribution(lambda dali: eval(call, {**globals(), "dali": dali}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("find(x, classes=[0, 1], background=0)", "the background 0 is one of the classes"),
        ("find(x, classes=[1, 2], class_weights=[1])", "class_weights must have a weight"),
        ("find(x, class_weights=[-1, 1])", "class_weights must have a weight"),
        ("find(x, ignore_class=True, output_class=True)", "ignore_class excludes"),
        ("find(x, k_largest=0)", "k_largest must be at least 1"),
        ("find(x, threshold=[1, 2, 3])", "threshold must have 1 or 2 values"),
        ("find(x, format='corners')", "format must be"),
        ("find(x * 1.0)", "a mask must have integers"),
        ("crop(roi_start=[0], crop_shape=[1])", "one of roi_end, roi_shape is needed"),
        ("crop(x, roi_start=[0], roi_end=[1], crop_shape=[1])", "in_shape has 2 axes"),
        ("crop(x, roi_start=[0], roi_end=[1], crop_shape=[1], in_shape=[3])", "in_shape excludes"),
        ("crop(roi_start=[2], roi_end=[1], crop_shape=[1])", "at or after its start"),
        ("crop(roi_start=[0], roi_end=[4], crop_shape=[1], in_shape=[3])", "within the input"),
        ("crop(roi_start=[0], roi_end=[1], crop_shape=[4], in_shape=[3])", "at least crop_shape"),
    ],
)
def test_mistakes(call, message):
    def graph(dali):
        find, crop = dali.fn.segmentation.random_object_bbox, dali.fn.roi_random_crop
        return eval(call, {"find": find, "crop": crop, "x": feed(dali, [PLANE])})

    with pytest.raises((TypeError, ValueError), match=message):
        run_graph(graph, 1)


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.ndimage", None)
    with pytest.raises(ImportError, match=r"torchdali\[volumes\]"):
        run_graph(lambda dali: dali.fn.segmentation.random_object_bbox(feed(dali, [LINE])), 1)


@pytest.mark.parametrize("shuffling", ["shuffle_after_epoch", "random_shuffle"])
def test_readers_with_one_seed_stay_aligned(shuffling, tmp_path, anywhere):
    for number in range(11):
        for name in "wxyz":
            np.save(tmp_path / f"{number:02}{name}.npy", np.full(1 + ord(name) % 3, number))
    settings = {"seed": 5, "num_shards": 2, "shard_id": 1, "pad_last_batch": True, shuffling: True}

    def graph(dali):
        readers = [
            dali.ops.readers.Numpy(files=sorted(tmp_path.glob(f"*{n}.npy")), device=on, **settings)
            for n, on in zip("wxyz", ["cpu", anywhere] * 2, strict=True)
        ]
        return [reader() for reader in readers]

    steps = run_graph(graph, 3, steps=8)
    orders = [[int(sample[0]) for step in steps for sample in step[k][1]] for k in range(4)]
    assert orders == [orders[0]] * 4
    assert len({tuple(orders[0][start : start + 6]) for start in range(0, 24, 6)}) == 4


@pytest.fixture(scope="module")
def volumes():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        return runpy.run_path(ROOT / "benchmarks" / "suites" / "volumes.py")


def test_an_image_and_its_mask_share_their_patch_and_flips(volumes, tmp_path, anywhere):
    places = np.arange(1, 1 + 9 * 10 * 11, dtype=np.int32).reshape(1, 9, 10, 11)
    for number in range(3):
        np.save(tmp_path / f"{number}_x.npy", np.repeat(places + 1000 * number, 2, 0).astype("f4"))
        np.save(tmp_path / f"{number}_y.npy", places + 1000 * number)
    example = volumes["example_on"]("torchdali")
    example["sometimes"] = lambda changed, unchanged: unchanged
    example["patch_start"] = lambda *_: example["fn"].random.choice(3, shape=3)
    settings = {"batch_size": 8, "num_threads": 2, "seed": 1, "reading": {"random_shuffle": True}}
    pipeline, directions = example["patches"](tmp_path, 6, anywhere == "gpu", **settings), set()
    for _ in range(8):
        for image, mask in zip(*map(samples_of, pipeline.run()), strict=True):
            assert np.array_equal(image, np.repeat(mask, 2, 0))
            directions.add(tuple(np.diff(mask, axis=k).flat[0] > 0 for k in (1, 2, 3)))
    assert len(directions) == 8


def test_a_patch_holds_the_object_that_it_aims_at(anywhere):
    mask = np.zeros((1, 20, 20, 20), np.uint8)
    mask[0, 1:4, 15:19, 9:11] = 2

    def graph(dali):
        masks = feed(dali, [mask] * 32)
        start, shape = dali.fn.segmentation.random_object_bbox(masks)
        masks = masks.gpu() if anywhere == "gpu" else masks
        size = [1, 6, 6, 6]
        corner = dali.fn.roi_random_crop(masks, roi_start=start, roi_shape=shape, crop_shape=size)
        return dali.fn.slice(masks, start=corner, shape=size, axes=[0, 1, 2, 3])

    ((_, patches),) = run_graph(graph, 32)[0]
    assert {int(patch.sum()) for patch in patches} == {int(mask.sum())}
    assert len({patch.tobytes() for patch in patches}) > 10


def test_the_chain_against_dali(volumes, tmp_path, anywhere):
    pytest.importorskip("nvidia.dali")
    volumes["example_on"]("torchdali")["generate_scans"](tmp_path, 2, (18, 22, 18))
    assert volumes["check_values"](tmp_path, 16, anywhere == "gpu") < 1e-4


@pytest.mark.parametrize("interpolation", ["NN", "LINEAR", "CUBIC", "LANCZOS3"])
@pytest.mark.parametrize("size", [[4, 5, 6], [4, 9, 6], [3, 5, 6]])
def test_a_resize_that_keeps_some_axes(interpolation, size, where):
    def run(package, device):
        def graph(dali):
            data = feed(dali, [VOLUME, -VOLUME], "CDHW", device, "f4")
            kind = getattr(dali.types, f"INTERP_{interpolation}")
            return dali.fn.resize(data, size=size, interp_type=kind)

        return run_graph(graph, 2, package)[0]

    assert_close(run("torchdali", where), run("nvidia.dali", "cpu"), FLOAT)


@pytest.mark.large
def test_the_example_learns(device):
    hidden = environment_for(device)
    output = output_of(
        ROOT / "examples" / "segment_volumes.py", "--epochs=3", "--patch=16", **hidden
    )
    first, _, last = map(float, re.findall(r"loss ([\d.]+) on 8 batches", output))
    assert last < first / 2
