"""Operators on labelled boxes."""

import contextlib
import functools
import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.algorithms import crop_search
from torchdali._dali.data.algorithms.crop_search import Boxes
from torchdali._dali.data.algorithms.matching import match_anchors
from torchdali._dali.data.algorithms.rows import batch_of_rows, width_of
from torchdali._dali.data.array_types import FloatArray, IntArray, NumberArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import op_context
from torchdali._dali.data.source_info import name_in_errors
from torchdali._dali.ops.arguments import (
    Bool,
    Float,
    Floats,
    Int,
    IntsEach,
    Kind,
    Text,
    require,
    require_floats,
)
from torchdali._dali.ops.declaring import GivenArguments, exclusive, operator

Overlap = Annotated[str, Kind("str", choices=("iou", "overlap"))]
_ROUNDING = 1e-5  # By which a box may leave the unit square.


def box_counts(boxes: Batch, labels: Batch | None, widths: tuple[int, ...]) -> IntArray:
    require_floats(boxes, "boxes")
    if boxes.ndim != 2 or width_of(boxes, "boxes") not in widths:
        allowed = " or ".join(f"[n, {width}]" for width in widths)
        raise ValueError(f"the boxes must have the shape {allowed}, got {boxes.shapes[0].tolist()}")
    counts = boxes.shapes[:, 0]
    if labels is not None:
        rows = labels.shapes[:, 0] if labels.ndim else labels.sizes
        both = np.stack([counts, rows], 1)
        require(rows == counts, "the numbers of boxes and labels", both, "equal")
    return counts


def warn_unless_finite(boxes: Batch) -> None:
    """Boxes on a GPU are not looked at, since that would wait for its stream."""
    if boxes.data.is_cpu and not (finite := np.isfinite(boxes.elements())).all():
        row = int(boxes.sizes.cumsum().searchsorted(finite.argmin(), "right"))
        warnings.warn(f"{name_in_errors(boxes, row)} has a box that is not finite", stacklevel=1)


def kept_rows(labels: Batch, kept: NDArray[np.bool_]) -> Batch:
    """The labels of the boxes that stay. `kept` has a value for each box of the batch."""
    owners = np.arange(len(labels)).repeat(labels.shapes[:, 0] if labels.ndim else 1)
    left = np.bincount(owners[kept], minlength=len(labels))
    shapes = np.concatenate([left[:, None], labels.shapes[:, 1:]], 1)
    elements = np.repeat(kept, labels.shapes[owners, 1:].prod(1))
    return batch_of_rows(labels.data.numpy()[elements], left).reshaped(shapes)


def _check_fractions(given: GivenArguments, *names: str) -> None:
    for name in given.keys() & names:
        values = np.asarray(given[name])
        if not values.size or not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"{name} must be between 0 and 1, got {given[name]}")


def _check_crop(given: GivenArguments) -> None:
    exclusive("crop_shape", "scaling aspect_ratio")(given)
    exclusive("ltrb", "bbox_layout")(given)
    if "crop_shape" in given and "input_shape" not in given:
        raise ValueError("crop_shape needs input_shape")
    _check_fractions(given, "thresholds", "bbox_prune_threshold")
    for name in ("num_attempts", "total_num_attempts"):
        if given.get(name, 1) < 1:
            raise ValueError(f"{name} must be positive, got {given[name]}")
    for name, lengths in (("scaling", (2,)), ("aspect_ratio", (2, 6))):
        values = given.get(name, [1, 1])
        pairs = zip(values[::2], values[1::2], strict=False)
        if len(values) not in lengths or not all(0 <= low <= high > 0 for low, high in pairs):
            raise ValueError(f"{name} must be (min, max), with 0 <= min <= max > 0, got {values}")


def _columns(layout: str, *orders: str, name: str) -> tuple[list[int], str]:
    """Where the letters of one of these orders stand in the layout, and which order it is."""
    for order in orders:
        if sorted(layout) == sorted(order):
            return list(map(layout.index, order)), order
    raise ValueError(f"{name} must be a permutation of {' or '.join(orders)}, got {layout!r}")


def _sizes(rows: IntArray, name: str, axes: list[int]) -> IntArray:
    require((rows > 0) & (rows.shape[1] == len(axes)), name, rows, f"{len(axes)} positive sizes")
    return rows.T[axes]


@operator(
    "random_bbox_crop",
    outputs=lambda given: 3 + bool(given.get("output_bbox_indices")),
    output_for_each_optional_input=True,
    random=True,
    host_inputs=(0, 1),
    check=_check_crop,
    differences="Where DALI would search for ever, it raises an error after 2²⁰ attempts. If none "
    "of `total_num_attempts` has a valid aspect ratio, it gives the whole image, not an empty "
    'window. With `device="gpu"` it still searches on the host.',
)
def random_bbox_crop(
    boxes: Batch,
    labels: Batch | None = None,
    *,
    thresholds: Floats = (0.0,),
    threshold_type: Overlap = "iou",
    all_boxes_above_threshold: Bool = True,
    allow_no_crop: Bool = True,
    scaling: Floats = (1.0, 1.0),
    aspect_ratio: Floats = (1.0, 1.0),
    crop_shape: IntsEach | None = None,
    input_shape: IntsEach | None = None,
    shape_layout: Text | None = None,
    num_attempts: Int = 1,
    total_num_attempts: Int | None = None,
    bbox_layout: Text | None = None,
    ltrb: Bool = True,
    bbox_prune_threshold: Float | None = None,
    output_bbox_indices: Bool = False,
    quiet: Bool = False,
) -> tuple[Batch, ...]:
    """Draws a window that overlaps the boxes by one of `thresholds`, and keeps at least one.

    Gives its anchor and shape, for `slice`; the boxes that stay, relative to it; their labels; and
    their indices. The window is in pixels with `crop_shape`, which always crops, and else relative.
    """
    counts = box_counts(boxes, labels, (4, 6))
    rank = int(boxes.shapes[0, 1]) // 2
    starts, extents = "xyz"[:rank], "WHD"[:rank]
    orders = starts + starts.upper(), starts + extents
    columns, order = _columns(bbox_layout or orders[not ltrb], *orders, name="bbox_layout")
    table, owners = boxes.data.numpy().reshape(-1, 2 * rank), np.arange(len(boxes)).repeat(counts)
    low, high = table.T[columns].reshape(2, rank, -1)
    corners = Boxes(low, high if order == orders[0] else low + high)
    is_inside = ((corners.low >= -_ROUNDING) & (corners.high <= 1 + _ROUNDING)).all(0)
    if not is_inside.all():
        row = is_inside.argmin()
        raise ValueError(
            f"boxes must lie between 0 and 1, and {name_in_errors(boxes, owners[row])} has "
            f"{table[row].tolist()} as {bbox_layout or order}"
        )

    random = op_context().random()
    image: NumberArray = np.ones((rank, len(boxes)))
    axes, _ = _columns(shape_layout or extents, extents, name="shape_layout")
    if input_shape is not None:
        image = _sizes(input_shape, "input_shape", axes)
    if crop_shape is not None:
        crop = _sizes(crop_shape, "crop_shape", axes)
        propose = crop_search.fixed_windows(random, crop, image)
    elif len(aspect_ratio) > 2 and rank == 2:
        raise ValueError(f"2-D boxes take one range as aspect_ratio, got {aspect_ratio}")
    else:
        aspects = np.resize(aspect_ratio, (rank * (rank - 1) // 2, 2))
        propose = crop_search.random_windows(random, scaling, aspects, image)
    may_skip = allow_no_crop and crop_shape is None
    search = crop_search.Search(
        np.array([*thresholds, *[crop_search.NO_CROP] * may_skip], np.float32),
        threshold_type == "iou",
        all_boxes_above_threshold,
        bbox_prune_threshold,
        num_attempts,
        total_num_attempts,
    )
    windows, is_cropped, has_failed = search.run(corners, counts, propose, random)
    if has_failed.any() and total_num_attempts is None:
        raise ValueError(
            f"no window suits the boxes of {name_in_errors(boxes, int(has_failed.argmax()))}; "
            "relax thresholds, scaling or aspect_ratio, or give total_num_attempts"
        )
    if has_failed.any() and not quiet:
        warnings.warn(
            f"random_bbox_crop found no valid window in {total_num_attempts} attempts, and took "
            "the best one; quiet=True silences this",
            stacklevel=1,
        )

    own = Boxes(windows.low[:, owners], windows.high[:, owners])
    kept = crop_search.stays(corners, own, bbox_prune_threshold) | ~is_cropped[owners]
    low, high = (np.clip((corner - own.low) / (own.high - own.low), 0, 1) for corner in corners)
    moved = np.empty_like(table)
    moved[:, columns] = np.concatenate([low, high if order == orders[0] else high - low]).T
    shape: NumberArray
    anchor, shape = windows.low, windows.high - windows.low
    if crop_shape is not None:
        anchor, shape = np.rint(anchor * image), crop
    left = np.bincount(owners[kept], minlength=len(boxes))
    outputs = [Batch.of_dense(part.T.astype(np.float32)) for part in (anchor, shape)]
    outputs.append(boxes.passing_info_to(batch_of_rows(moved[kept], left)))
    if labels is not None:
        outputs.append(kept_rows(labels, kept))
    if output_bbox_indices:
        indices = np.flatnonzero(kept) - (counts.cumsum() - counts)[owners[kept]]
        outputs.append(batch_of_rows(indices.astype(np.int32), left))
    return tuple(output.to(op_context().device) for output in outputs)


@dataclass(frozen=True)
class Anchors:
    anchors: Floats

    @functools.cached_property
    def corners(self) -> FloatArray:
        return np.array(self.anchors, np.float32).reshape(-1, 4)


def _check_encoder(given: GivenArguments) -> None:
    _check_fractions(given, "criteria")
    if not given["anchors"] or len(given["anchors"]) % 4:
        raise ValueError(f"anchors must have 4 values for each box, got {len(given['anchors'])}")
    for name in given.keys() & {"means", "stds"}:
        if len(given[name]) != 4:
            raise ValueError(f"{name} must have 4 values, got {given[name]}")
    if 0 in given.get("stds", ()):
        raise ValueError(f"stds must not be zero, got {given['stds']}")


def _centred(corners: torch.Tensor) -> torch.Tensor:
    low, high = corners[:, :2], corners[:, 2:]
    return torch.cat([(low + high) / 2, high - low], 1)


@operator("box_encoder", outputs=2, check=_check_encoder, is_heavy=True)
def box_encoder(
    boxes: Batch,
    labels: Batch,
    *,
    grid: Anchors,
    criteria: Float = 0.5,
    offset: Bool = False,
    scale: Float = 1.0,
    means: Floats = (0.0, 0.0, 0.0, 0.0),
    stds: Floats = (1.0, 1.0, 1.0, 1.0),
) -> tuple[Batch, Batch]:
    """Gives each anchor a box and its label, as SSD does. Both come as (left, top, right, bottom).

    A box takes its best anchor, and any other anchor takes its best box if their IoU exceeds
    `criteria`. The result is the box's centre and size, or its `offset` from the anchor. An anchor
    without a box has the label 0, and itself or zeros as its box.
    """
    counts = box_counts(boxes, labels, (4,))
    require(labels.sizes == counts, "the shape of the labels", labels.shapes, "[n] or [n, 1]")
    warn_unless_finite(boxes)
    anchors, table = boxes.constant(grid.corners), boxes.data.view(-1, 4)
    with op_context().waiting() if table.is_cpu else contextlib.nullcontext():
        matches = match_anchors(table, counts, anchors, criteria)
    # The match of an anchor without a box is the place after the last box.
    chosen_labels = torch.cat([labels.data, labels.data.new_zeros(1)])[matches]
    centred, own = torch.cat([_centred(table), table.new_ones(1, 4)]), _centred(anchors)
    if offset:
        centred, own = centred * scale, own * scale
        # With logarithms as sizes, all four offsets are a difference over a unit.
        units = torch.cat([own[:, 2:], torch.ones_like(own[:, 2:])], 1)
        centred[:, 2:].log_()
        own[:, 2:].log_()
    chosen = centred.index_select(0, matches.view(-1)).view(*matches.shape, 4)
    if offset:
        mean, deviation = boxes.constant([means, stds], torch.float32)
        chosen.sub_(own.addcmul(units, mean)).div_(units * deviation)
        own.zero_()
    encoded = torch.where((matches < len(table))[..., None], chosen, own)
    return Batch.of_dense(encoded), Batch.of_dense(chosen_labels)
