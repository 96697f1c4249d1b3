"""The operators on points and boxes, against the real DALI."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from support.oracles.pipelines import assert_close, feed, feed_each, largest_gap, run_graph
from support.oracles.tolerances import EXACT, FLOAT, POSITIONS

from torchdali._dali.data.algorithms import crop_search

pytestmark = pytest.mark.filterwarnings("ignore")
random = np.random.default_rng(0)


def some_boxes(count, rank=2):
    return np.sort(random.random((count, 2, rank), np.float32), 1).reshape(count, 2 * rank)


def floats(*shapes):
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


ANCHORS = some_boxes(3000)
BOXES = [some_boxes(count) for count in (3, 0, 60)]
# Equal boxes, an IoU of exactly a half, and a box that meets no anchor.
TIES = [
    [[0, 0, 0.5, 0.5]] * 2,
    [[0, 0, 0.5, 0.25], [0.9, 0, 1, 0.1]],
    [[0, 0, 1, 1], [0, 0, 0.1, 0.1]],
]
DATA = {
    "boxes": (BOXES, None),
    "flat boxes": ([boxes.ravel() for boxes in BOXES], None),
    "no boxes": ([some_boxes(0)] * 3, None),
    "ties": (np.float32(TIES), None),
    "1-D": (floats((4, 1), (0, 1), (2, 1)), None),
    "2-D": (floats((4, 2), (0, 2), (7, 2)), None),
    "3-D": (floats((5, 3), (5, 3), (5, 3)), None),
    "images": ([random.integers(256, size=(h, 4, 3), dtype=np.uint8) for h in (2, 3, 5)], "HWC"),
    "integers": ([random.integers(-99, 99, (n, 2), np.int16) for n in (2, 3, 5)], None),
    "frames": (floats((2, 3, 2), (1, 4, 2), (3, 1, 2)), "F**"),
}
CALLS = {
    "boxes; flat boxes; no boxes": """
        fn.bb_flip(x)
        fn.bb_flip(x, ltrb=True, vertical=1)
        fn.bb_flip(x, horizontal=each(1, 0, 0), vertical=each(0, 1, 1))
        ops.BbFlip(ltrb=True)(x, horizontal=each(0, 1, 2))
    """,
    "boxes; no boxes; ties": """
        fn.box_encoder(x, labels, anchors=anchors)
        fn.box_encoder(x, labels[:, newaxis], anchors=anchors, criteria=0.2, scale=300.0)
        fn.box_encoder(x, labels, anchors=anchors[:40], criteria=0.0, offset=True)
        fn.box_encoder(x, labels, anchors=anchors, criteria=1.0)
        fn.box_encoder(x, labels, anchors=[0, 0, .5, .5, 0, 0, .5, 1, 0, 0, .5, .5, 0, .5, 1, 1])
        ops.BoxEncoder(anchors=anchors, offset=True, scale=300.0, **ssd)(x, labels)
    """,
    "1-D; 2-D; 3-D": """
        fn.coord_flip(x)
        fn.coord_flip(x, flip_x=0, flip_y=1, flip_z=1, center_y=2.0, center_z=-1.0)
        fn.coord_flip(x, flip_x=each(1, 0, 1), flip_z=each(0, 1, 1), center_x=each(1.0, 2.0, 3.0))
        fn.coord_transform(x)
        fn.coord_transform(x, M=2.0, T=0.5)
        fn.coord_transform(x, MT=-3.0)
        fn.coord_transform(x, M=[1.0, 2, 3, 4, 5, 6], T=1.0)
        fn.coord_transform(x, M=each(1.0, 2.0, 3.0), T=each(4.0, 5.0, 6.0))
    """,
    "2-D": """
        ops.CoordFlip(layout="yx", center_x=3.0)(x)
        fn.coord_transform(x, MT=fn.transforms.rotation(angle=each(9.0, 20.0, 30.0), center=[1, 2]))
        fn.coord_transform(x, M=np.float32([[1, 2], [3, 4], [5, 6]]), T=[1.0, 2, 3])
        fn.coord_transform(x, M=each(*floats((1, 2), (1, 2), (1, 2))))
        ops.CoordTransform(MT=[1.0, 2, 3, 4, 5, 6])(x)
    """,
    "3-D": 'fn.coord_flip(x, layout="zxy", flip_z=1, center_z=2.0)',
    "images": """
        fn.coord_transform(x, M=[0.25, 0.5, 0.125])
        fn.coord_transform(x, M=1.5, T=[-50.0, 0, 50], dtype=types.UINT8)
    """,
    "integers": "fn.coord_transform(x, M=[0.5, 0, 900, 1], dtype=types.INT16)",
    "frames": """
        fn.coord_transform(x, T=fn.per_frame(each(*floats((2, 2), (1, 2), (3, 2)))), M=2.0)
        fn.coord_transform(x, MT=fn.per_frame(each(*floats((2, 1, 3), (1, 1, 3), (3, 1, 3)))))
    """,
}
CASES = [
    (data, call.strip())
    for names, calls in CALLS.items()
    for data in names.split("; ")
    for call in calls.strip().splitlines()
]


def run_case(data, call, package="torchdali", where="cpu"):
    def graph(dali):
        each = functools.partial(feed_each, dali)
        samples, layout = DATA[data]
        names = {
            "np": np,
            "each": each,
            "floats": lambda *shapes: [
                np.sin(np.arange(np.prod(s)) + s[0]).reshape(s) for s in shapes
            ],
            "x": feed(dali, samples, layout, where),
            "labels": each(*(np.arange(len(sample)) + 1 for sample in samples)),
            "anchors": ANCHORS.ravel().tolist(),
            "ssd": {"means": [0, 0.1, 0.2, 0.3], "stds": [0.1, 0.1, 0.2, 0.2]},
        }
        return eval(call, {**vars(dali), **names})

    return run_graph(graph, 3, package)[0]


def tolerance_of(call, otherwise):
    if "offset=True" in call:
        return replace(FLOAT, share=POSITIONS.share)
    adds_up = "coord_transform(x, " in call or "CoordTransform" in call
    return FLOAT if adds_up or ("bb_flip" in call and "ltrb" not in call) else otherwise


@pytest.mark.parametrize(("data", "call"), CASES)
def test_against_dali(data, call):
    assert_close(
        run_case(data, call), run_case(data, call, "nvidia.dali"), tolerance_of(call, EXACT)
    )


@pytest.mark.gpu
@pytest.mark.parametrize(("data", "call"), CASES)
def test_the_gpu_against_the_cpu(data, call):
    # torch may fuse a product and a sum on one device only.
    assert_close(run_case(data, call, where="gpu"), run_case(data, call), tolerance_of(call, FLOAT))


@pytest.mark.parametrize(
    ("data", "call", "message"),
    [
        ("images", "fn.bb_flip(x)", "must be float32"),
        ("3-D", "fn.bb_flip(x)", r"multiple of 4 values, got \[5, 3\]"),
        ("2-D", "fn.coord_flip(x, layout='xz')", "'xz' does not fit 2"),
        ("flat boxes", "fn.coord_flip(x)", "same number of coordinates"),
        ("2-D", "fn.coord_transform(x, M=[1, 2, 3])", "M must have 2 columns"),
        ("2-D", "fn.coord_transform(x, T=[1, 2, 3])", "T must have 1 or 2 values"),
        ("2-D", "fn.coord_transform(x, MT=1, T=1)", "exclude each other"),
        ("boxes", "fn.box_encoder(x, labels[1:], anchors=anchors)", r"equal, got \[3, 2\]"),
        ("boxes", "fn.box_encoder(x, labels, anchors=[0, 1])", "4 values for each box"),
        ("boxes", "fn.box_encoder(x, labels, anchors=anchors, criteria=2)", "between 0 and 1"),
        ("2-D", "fn.random_bbox_crop(x)", r"\[n, 4\] or \[n, 6\]"),
        ("boxes", "fn.random_bbox_crop(x * 9)", "sample 0 of the batch has"),
        ("boxes", "fn.random_bbox_crop(x, bbox_layout='xyXH')", "permutation of xyXY or xyWH"),
        ("boxes", "fn.random_bbox_crop(x, crop_shape=[2, 2])", "needs input_shape"),
        ("boxes", "fn.random_bbox_crop(x, input_shape=[2, 2, 3])", "2 positive sizes"),
        ("boxes", "fn.random_bbox_crop(x, scaling=[1, 0.5])", "scaling must be"),
        ("boxes", "fn.random_bbox_crop(x, thresholds=[])", "thresholds must be"),
        ("ties", "fn.random_bbox_crop(x, thresholds=1, allow_no_crop=False)", "no window suits"),
    ],
)
def test_errors(data, call, message, monkeypatch):
    monkeypatch.setattr(crop_search, "_MOST_ATTEMPTS", 1000)
    with pytest.raises((TypeError, ValueError), match=message):
        run_case(data, call)


FEW = np.float32([[0.1, 0.2, 0.5, 0.6], [0.3, 0.3, 0.9, 0.7], [0.6, 0.05, 0.8, 0.25]])
SOLID = np.float32([[0.1, 0.2, 0.1, 0.5, 0.6, 0.7], [0.3, 0.3, 0.4, 0.9, 0.7, 0.8]])
FREE = {"scaling": [0.3, 1], "aspect_ratio": [0.5, 2]}
SSD = {**FREE, "thresholds": [0, 0.1, 0.3, 0.5, 0.7, 0.9]}
ALWAYS = {**FREE, "allow_no_crop": False}
BOUNDED = {"scaling": [0.2, 0.6], "allow_no_crop": False, "quiet": True}
CROPS = [
    (FEW, SSD),
    (FEW[:1], {**SSD, "num_attempts": 50}),
    (FEW[:0], {**SSD, "num_attempts": 2}),
    (FEW, {**SSD, "all_boxes_above_threshold": False, "num_attempts": 5}),
    (FEW, {**ALWAYS, "thresholds": [0.2, 1], "threshold_type": "overlap"}),
    (FEW, {**ALWAYS, "bbox_prune_threshold": 0.0}),
    (FEW, {**ALWAYS, "bbox_prune_threshold": 0.6}),
    (FEW, {**ALWAYS, "bbox_prune_threshold": 1.0}),
    (FEW / 2, {**ALWAYS, "ltrb": False}),
    (FEW / 2, {**ALWAYS, "bbox_layout": "HxWy"}),
    (FEW[:, [1, 0, 3, 2]].copy(), {**ALWAYS, "bbox_layout": "yxYX", "scaling": [0.8, 1.6]}),
    (FEW, {**ALWAYS, "input_shape": [100, 200], "shape_layout": "HW"}),
    (FEW, {**ALWAYS, "input_shape": [128, 256], "aspect_ratio": [2, 2]}),
    (FEW, {"scaling": [0.2, 0.9]}),
    (FEW, {"input_shape": [50, 20], "crop_shape": [21, 25], "thresholds": [0, 0.01]}),
    (FEW[:1], {**BOUNDED, "thresholds": [0.9], "total_num_attempts": 30}),
    (FEW[:1], {**BOUNDED, "thresholds": [0.4, 0.9], "total_num_attempts": 9, "num_attempts": 7}),
    (FEW[:1] / 3, {**BOUNDED, "thresholds": [0, 0.2], "total_num_attempts": 15}),
    # Windows that pass the threshold, but keep no box.
    (FEW[:1] / 2, {"scaling": [0.2, 0.6], "aspect_ratio": [0.5, 2], "num_attempts": 50}),
    (FEW[:1] / 2, {**ALWAYS, "scaling": [0.2, 0.6], "num_attempts": 2000}),
    (FEW[:1] / 2, {**BOUNDED, "thresholds": [0, 0.1], "total_num_attempts": 9, "num_attempts": 3}),
    (FEW[:1] / 2, {**BOUNDED, "total_num_attempts": 120, "num_attempts": 50}),
    (SOLID, SSD),
    (SOLID, {**ALWAYS, "aspect_ratio": [0.5, 1, 1, 3, 2, 2]}),
    (SOLID, {"input_shape": [9, 20, 30], "crop_shape": [5, 9, 20], "shape_layout": "DHW"}),
]


def crop_features(boxes, arguments, package):
    """A row for each of many crops: its window, and each box's new place or -1."""

    def graph(dali):
        numbers = np.arange(len(boxes), dtype=np.int32)
        inputs = feed(dali, [boxes] * 1000), feed(dali, [numbers + 10] * 1000)
        return dali.ops.RandomBBoxCrop(output_bbox_indices=True, **arguments)(*inputs)

    rows = []
    (outputs,) = run_graph(graph, 1000, package, seed=1, prefetch_queue_depth=1)
    for anchor, shape, kept, labels, indices in zip(*(o[1] for o in outputs), strict=True):
        assert labels.tolist() == (indices + 10).tolist()
        places = np.full_like(boxes, -1)
        places[indices] = kept
        rows.append([*anchor, *shape, shape[0] / shape[1], len(kept), *places.ravel()])
    return np.round(rows, 4), [(layout, s[0].dtype, s[0].ndim) for layout, s in outputs]


@pytest.mark.parametrize(("boxes", "arguments"), CROPS)
@pytest.mark.slow
def test_random_bbox_crop_has_dalis_distribution(boxes, arguments):
    ours, kinds = crop_features(boxes, arguments, "torchdali")
    theirs, their_kinds = crop_features(boxes, arguments, "nvidia.dali")
    assert kinds == their_kinds
    for column, pair in enumerate(zip(ours.T, theirs.T, strict=True)):
        assert largest_gap(*pair) < 0.1, column  # At a level of 1e-4.


def test_random_bbox_crop_with_two_fixed_ratios():
    """DALI's windows avoid some places here, so they are no reference."""
    arguments = {**ALWAYS, "aspect_ratio": [0.5, 4, 2, 2, 1, 1]}
    rows, _ = crop_features(SOLID[:0], arguments, "torchdali")
    np.testing.assert_allclose(rows[:, 3:6], rows[:, 3:4] * [1, 0.5, 0.5], atol=2e-4)
    assert np.histogram(rows[:, 0] / (1.0001 - rows[:, 3]), 6, (0, 1))[0].min() > 120


def test_random_bbox_crop_moves_each_samples_own_boxes(anywhere):
    samples = [some_boxes(count) for count in (5, 0, 1, 30, 0, 2)]
    labels = [np.arange(2 * len(boxes)).reshape(-1, 2) for boxes in samples]
    sizes = np.int32([[40 + 10 * row, 90 - row] for row in range(6)])

    def graph(dali):
        return dali.fn.random_bbox_crop(
            feed(dali, samples, where=anywhere),
            feed(dali, labels),
            input_shape=feed(dali, sizes),
            crop_shape=feed(dali, sizes // 2 + 9),
            device=anywhere,
        )

    for outputs in run_graph(graph, 6, steps=4, seed=0):
        for row, (anchor, shape, boxes, kept) in enumerate(
            zip(*(o[1] for o in outputs), strict=True)
        ):
            assert shape.tolist() == (sizes[row] // 2 + 9).tolist()
            moved = (samples[row].reshape(-1, 2, 2) * sizes[row] - anchor) / shape
            inside = (np.abs(moved.mean(1) - 0.5) < 0.5).all(1)
            assert inside.any() == bool(len(moved))
            np.testing.assert_array_equal(kept, labels[row][inside])
            np.testing.assert_allclose(boxes, moved[inside].clip(0, 1).reshape(-1, 4), atol=1e-5)


def test_random_bbox_crop_warns_and_keeps_the_image_if_no_window_has_the_ratio():
    arguments = "aspect_ratio=[5, 6], allow_no_crop=False, total_num_attempts=3"
    with pytest.warns(UserWarning, match="no valid window in 3 attempts"):
        _, (_, shapes), (_, boxes) = run_case("boxes", f"fn.random_bbox_crop(x, {arguments})")
    assert np.array(shapes).tolist() == [[1, 1]] * 3
    np.testing.assert_array_equal(np.concatenate(boxes), np.concatenate(BOXES))
