"""Operators that aim a crop at the objects in a mask."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np

from torchdali._dali.data.algorithms.blobs import Boxes, Mask, ndimage
from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import op_context
from torchdali._dali.ops.arguments import (
    Bool,
    FloatEach,
    FloatLists,
    Int,
    IntEach,
    IntLists,
    IntsEach,
    Kind,
    require,
    widen,
)
from torchdali._dali.ops.declaring import GivenArguments, exclusive, operator

_Number = TypeVar("_Number", int, float)


@operator(
    "roi_random_crop",
    random=True,
    devices=("cpu",),
    shape_inputs=(0,),
    check=exclusive("roi_end", "roi_shape", needed=True),
    differences="A region that ends before it starts, or a negative `crop_shape`, is refused.",
)
def roi_random_crop(
    data: Batch | None = None,
    *,
    crop_shape: IntsEach,
    roi_start: IntsEach,
    roi_end: IntsEach | None = None,
    roi_shape: IntsEach | None = None,
    in_shape: IntsEach | None = None,
) -> Batch:
    """Gives the start of a random window that holds as much of the region as it can.

    With an input, or `in_shape`, the window stays within that shape.
    """
    if data is not None and in_shape is not None:
        raise ValueError("in_shape excludes an input to take the shape from")
    bounds, rank = in_shape if data is None else data.shapes, crop_shape.shape[1]
    named = {"roi_start": roi_start, "roi_end": roi_end, "roi_shape": roi_shape, "in_shape": bounds}
    for name, rows in named.items():
        if rows is not None and rows.shape[1] != rank:
            raise ValueError(f"{name} has {rows.shape[1]} axes, and crop_shape has {rank}")
    if roi_end is None:
        assert roi_shape is not None
        roi_end = roi_start + roi_shape
    require(crop_shape >= 0, "crop_shape", crop_shape, "free of negative extents")
    require(roi_end >= roi_start, "the region's end", roi_end, "at or after its start")
    # The window shares its start with the region at one extreme, and its end at the other.
    ends_together = roi_end - crop_shape
    low, high = np.minimum(roi_start, ends_together), np.maximum(roi_start, ends_together)
    if bounds is not None:
        require(crop_shape <= bounds, "the input's shape", bounds, "at least crop_shape")
        require(roi_start >= 0, "roi_start", roi_start, "within the input")
        require(roi_end <= bounds, "the region's end", roi_end, "within the input")
        low, high = np.maximum(low, 0), np.minimum(high, bounds - crop_shape)
    return Batch.of_dense(
        low + (op_context().random().random(low.shape) * (high - low + 1)).astype(int)
    )


@dataclass(frozen=True)
class Classes:
    background: IntEach | None = None
    classes: IntLists | None = None
    class_weights: FloatLists | None = None

    def of(self, row: int) -> tuple[int, list[int] | None, list[float] | None]:
        """A sample's background, and its classes and their weights where those are given."""
        classes, weights = (
            _list_of(self.classes, row, int),
            _list_of(self.class_weights, row, float),
        )
        if self.background is not None:
            background = int(self.background[row])
        else:
            background = min(classes) - 1 if classes and 0 in classes else 0
        if classes and background in classes:
            raise ValueError(f"the background {background} is one of the classes {classes}")
        if weights is None:
            return background, classes, None
        if classes is None:
            classes = [k for k in range(len(weights) + 1) if k != background][: len(weights)]
        if len(weights) != len(classes) or not all(0 <= weight < np.inf for weight in weights):
            raise ValueError(
                f"class_weights must have a weight of 0 or more for each of the classes {classes}, "
                f"got {weights}"
            )
        return background, classes, weights


def _list_of(
    given: IntLists | FloatLists | None, row: int, kind: type[_Number]
) -> list[_Number] | None:
    if isinstance(given, Batch):
        given = given.data[given.offsets[row] :][: given.sizes[row]].tolist()
    return None if given is None else list(map(kind, given))


@dataclass(frozen=True)
class Picking:
    ignore_class: Bool = False
    k_largest: Int | None = None
    threshold: IntsEach | None = None

    def pick(
        self,
        mask: Mask,
        row: int,
        classes: list[int],
        weights: list[float] | None,
        random: np.random.Generator,
    ) -> tuple[IntArray, int] | None:
        """A box and its class."""
        if self.ignore_class:
            groups = [classes] if classes else []
        else:
            # The first to end of exponential waits is a weighted draw, among any that are left.
            rates = np.ones(len(classes)) if weights is None else np.array(weights)
            rows = np.flatnonzero(rates)
            waits = random.standard_exponential(len(rows)) / rates[rows]
            groups = [[classes[k]] for k in rows[waits.argsort()]]
        for group in groups:
            boxes = self._eligible(np.concatenate(list(map(mask.boxes, group))), row)
            if len(boxes):
                return boxes[random.integers(len(boxes))], group[0]
        return None

    def _eligible(self, boxes: Boxes, row: int) -> Boxes:
        if self.threshold is not None:
            least = widen(self.threshold, boxes.shape[2], "threshold")[row]
            boxes = boxes[(boxes[:, 1] - boxes[:, 0] >= least).all(1)]
        if self.k_largest is None:
            return boxes
        volumes = (boxes[:, 1] - boxes[:, 0]).prod(1)
        return boxes[np.argsort(-volumes, kind="stable")[: self.k_largest]]


def _check_object_box(given: GivenArguments) -> None:
    ndimage()
    if given.get("k_largest", 1) < 1:
        raise ValueError(f"k_largest must be at least 1, got {given['k_largest']}")
    by_class = given.get("output_class") or given.keys() & {"classes", "class_weights"}
    if given.get("ignore_class") and by_class:
        raise ValueError("ignore_class excludes classes, class_weights and output_class")


@operator(
    "segmentation.random_object_bbox",
    random=True,
    devices=("cpu",),
    outputs=lambda given: 1 + (given.get("format") != "box") + given.get("output_class", False),
    check=_check_object_box,
    differences="It needs scipy, from the `volumes` extra. A negative class weight is refused.",
    is_heavy=True,
)
def random_object_bbox(
    masks: Batch,
    *,
    foreground_prob: FloatEach = 1.0,
    among: Classes,
    how: Picking,
    format: Annotated[str, Kind("str", choices=("anchor_shape", "start_end", "box"))] = (
        "anchor_shape"
    ),
    output_class: Bool = False,
    cache_objects: Bool = False,
) -> tuple[Batch, ...]:
    """Gives the box of a random connected object of a random class, or else the whole mask's."""
    if masks.dtype.is_floating_point or masks.ndim == 0:
        raise TypeError(
            f"a mask must have integers and at least one axis, got {masks.ndim}-D {masks.dtype}"
        )
    random, choices = op_context().random(), list(map(among.of, range(len(masks))))
    labels = np.array([background for background, _, _ in choices], np.int32)
    boxes = np.zeros((len(masks), 2, masks.ndim), np.int32)
    boxes[:, 1] = masks.shapes
    for row in (random.random(len(masks)) < foreground_prob).nonzero()[0].tolist():
        mask, (background, classes, weights) = Mask(masks, row, cache_objects), choices[row]
        classes = mask.classes(background) if classes is None else classes
        if picked := how.pick(mask, row, classes, weights, random):
            boxes[row], labels[row] = picked[0], np.array(picked[1]).astype(np.int32)
    if format == "anchor_shape":
        boxes[:, 1] -= boxes[:, 0]
    parts = [boxes.reshape(len(masks), -1)] if format == "box" else [boxes[:, 0], boxes[:, 1]]
    return tuple(map(Batch.of_dense, parts + [labels] * output_class))
