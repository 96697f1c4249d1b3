"""Operators that resize. The `plan_resize` operation has DALI's rules for the output's size."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.array_types import FloatArray
from torchdali._dali.data.batch import Batch, Shapes
from torchdali._dali.data.cache_by_identity import cache_by_identity
from torchdali._dali.data.images import SymbolicImages, unsized
from torchdali._dali.data.layouts import any_picture, spatial_axes
from torchdali._dali.ops.arguments import (
    Bool,
    FloatEach,
    Floats,
    FloatsEach,
    IntEach,
    Ints,
    Kind,
    require,
    widen,
)
from torchdali._dali.ops.declaring import exclusive, operator
from torchdali._dali.ops.fusion import NEEDS_SIZES, Answer, Misfit, Question
from torchdali._dali.ops.image.resampling import (
    RESAMPLING_DIFFERENCES,
    RESAMPLING_HINTS,
    Resampling,
    resampling_misfit,
)
from torchdali._dali.ops.image.windows import Crop, RandomArea
from torchdali._program import operations as ops
from torchdali._program.columns import Words, column, fields_of
from torchdali._program.types import Fit
from torchdali._runtime.native import evaluate

_FITS = {
    "default": Fit.STRETCH,
    "stretch": Fit.STRETCH,
    "not_larger": Fit.NOT_LARGER,
    "not_smaller": Fit.NOT_SMALLER,
}
_ONE_SIZE = exclusive(
    "size", "resize_x resize_y resize_z", "resize_shorter", "resize_longer", needed=True
)


@dataclass(frozen=True)
class Sizing:
    size: FloatsEach | None = None
    resize_x: FloatEach | None = None
    resize_y: FloatEach | None = None
    resize_z: FloatEach | None = None
    resize_shorter: FloatEach | None = None
    resize_longer: FloatEach | None = None
    mode: Annotated[str, Kind("str", choices=tuple(_FITS))] = "default"
    max_size: Floats | None = None
    roi_start: FloatsEach | None = None
    roi_end: FloatsEach | None = None
    roi_relative: Bool = False
    subpixel_scale: Bool = True

    def plan(
        self, data: Batch, how: Resampling
    ) -> tuple[Shapes, NDArray[np.float64], NDArray[np.float64]]:
        """The output's sizes, and the start and end of the window of the input that it shows."""
        extents = data.shapes[:, spatial_axes(data)]
        nodes = self.nodes(how, *extents.shape)
        if extents.all():
            return _remembered_plan(nodes, extents.tobytes())
        # An empty axis stays empty, and has no say in the sizes of the others.
        nodes, rank, is_empty = nodes.copy(), extents.shape[1], extents[:, ::-1] == 0
        fields = fields_of(nodes, ops.plan_resize)
        fields["wanted"][:, :rank][is_empty], fields["max_size"][:, :rank][is_empty] = 0, np.inf
        sizes, low, high = _planned(nodes, np.maximum(extents, 1))
        return sizes * (extents > 0), low, high

    @cache_by_identity
    def nodes(self, how: Resampling, count: int, rank: int) -> Words:
        """Nodes that leave each sample's new size and window on the stack."""
        if (self.roi_start is None) != (self.roi_end is None):
            raise ValueError("roi_start and roi_end must be given together")
        last = self.subpixel_scale, how.may_be_nearest()
        nodes = column(count, ops.plan_resize, 0, np.inf, 0, 0, 1, True, 0, 0, *last)
        fields = fields_of(nodes, ops.plan_resize)
        if self.roi_start is not None and self.roi_end is not None:
            fields["region_start"][:, :rank] = widen(self.roi_start, rank, "roi_start")[:, ::-1]
            fields["region_end"][:, :rank] = widen(self.roi_end, rank, "roi_end")[:, ::-1]
            fields["is_relative"] = self.roi_relative
        wanted, mode = self._wanted((count, rank))
        require(np.abs(wanted) < 2**28, "the size", wanted, "finite, and below 2^28")
        fields["wanted"][:, :rank] = wanted[:, ::-1]
        fields["fit"], fields["keeps_aspect"] = _FITS[mode], mode == "default"
        if self.max_size is not None:
            fields["max_size"][:, :rank] = widen(np.array([self.max_size]), rank, "max_size")[
                :, ::-1
            ]
        return nodes

    def _wanted(self, shape: tuple[int, ...]) -> tuple[FloatArray, str]:
        wanted = np.zeros(shape, np.float32, "F")
        for side, mode in (
            (self.resize_shorter, "not_smaller"),
            (self.resize_longer, "not_larger"),
        ):
            if side is not None:
                if self.mode not in ("default", mode):
                    raise ValueError(f"resize_shorter and resize_longer exclude mode={self.mode!r}")
                return wanted + side[:, None], mode
        if self.size is not None:
            return widen(self.size, shape[1], "size"), self.mode
        for axis, side in enumerate((self.resize_z, self.resize_y, self.resize_x)[-shape[1] :]):
            if side is not None:
                wanted[:, axis] = side
        return wanted, self.mode


def _planned(
    nodes: Words, extents: Shapes
) -> tuple[Shapes, NDArray[np.float64], NDArray[np.float64]]:
    count, rank = extents.shape
    if rank == 3:
        nodes = nodes.copy()
        fields_of(nodes, ops.plan_resize)["depth"] = extents[:, 0]
    numbers = evaluate(extents[:, :-3:-1], nodes, numbers=3 * rank)[:, 2:]
    sizes, starts, spans = numbers.reshape(count, 3, rank)[..., ::-1].swapaxes(0, 1)
    return sizes.astype(np.int64), starts, starts + spans


@cache_by_identity
def _remembered_plan(
    nodes: Words, extents: bytes
) -> tuple[Shapes, NDArray[np.float64], NDArray[np.float64]]:
    """After a crop, most batches have the same extents."""
    return _planned(nodes, np.frombuffer(extents, np.int64).reshape(len(nodes), -1))


@cache_by_identity
def _fixed_sizes(nodes: Words) -> Shapes | None:
    """The sizes that the nodes give to any images, or None if they depend on the images."""
    fields = fields_of(nodes, ops.plan_resize)
    if fields["fit"][0] != Fit.STRETCH or not fields["wanted"][:, :2].all():
        return None
    return _planned(nodes, np.ones((len(nodes), 2), np.int64))[0]


def resize_unsized(images: SymbolicImages, sizing: Sizing, how: Resampling) -> SymbolicImages:
    nodes = sizing.nodes(how, len(images), 2)
    return images.then(nodes).then(how.of_drawn_window(len(images), None), _fixed_sizes(nodes))


def _resize_fits(question: Question) -> Answer:
    images = question.images
    if misfit := resampling_misfit(question):
        return misfit
    if question.constant("save_attrs") and not images.is_sized:
        return NEEDS_SIZES._replace(argument="save_attrs")
    names = ["size"] if question.has("size") else ["resize_y", "resize_x"]
    if question.constant("mode") not in ("default", "stretch") or not all(map(question.has, names)):
        return images._replace(size=None)
    for name in () if images.is_sized else names:
        if not question.rows(name).all():
            # Later operators count on the sizes that a node gives.
            zero = Misfit("a size is zero", "give sizes other than zero", name)
            return zero if question.constant(name) is None else images
    size = None if question.has("max_size") else question.whole_size(names)
    return images._replace(is_sized=True, size=size)


def _resize_and_crop_fits(question: Question) -> Answer:
    if not question.images.is_sized:
        return NEEDS_SIZES._replace(remedy="use resize, and then crop_mirror_normalize")
    return resampling_misfit(question) or question.images._replace(size=None)


def _random_crop_fits(question: Question) -> Answer:
    images = question.images._replace(is_sized=True, size=question.whole_size(["size"]))
    return resampling_misfit(question) or images


@operator(
    "resize",
    (*RESAMPLING_HINTS, "image_type"),
    old_names=("experimental.resize",),
    outputs=lambda given: 2 if given.get("save_attrs") else 1,
    check=_ONE_SIZE,
    differences=RESAMPLING_DIFFERENCES,
    fusion=_resize_fits,
)
def resize(
    data: Batch, *, sizing: Sizing, how: Resampling, save_attrs: Bool = False
) -> Batch | tuple[Batch, Batch]:
    """Resizes images, sequences or volumes. With `save_attrs` it also gives the input's sizes."""
    if images := unsized(data):
        return resize_unsized(images, sizing, how)
    data = any_picture(data)
    resized = how.apply(data, *sizing.plan(data, how))
    if not save_attrs:
        return resized
    extents = data.shapes[:, spatial_axes(data)]
    return resized, Batch.of_dense(torch.from_numpy(extents).int()).to(data.device)


@operator(
    "resize_crop_mirror",
    RESAMPLING_HINTS,
    old_names=("fast_resize_crop_mirror",),
    check=_ONE_SIZE,
    differences=f"{RESAMPLING_DIFFERENCES} `mirror` means the same axes in every layout.",
    fusion=_resize_and_crop_fits,
)
def resize_crop_mirror(
    data: Batch, *, sizing: Sizing, how: Resampling, where: Crop, mirror: IntEach = 0
) -> Batch:
    """Resizes, crops and flips. `mirror` adds 1 for across, 2 for down and 4 for in depth."""
    data = any_picture(data)
    full, low, high = sizing.plan(data, how)
    starts, sizes = where.window(full)
    spans = high - low
    spans = np.where(how.may_be_nearest()[:, None], spans.astype(np.float32), spans)
    scales = spans / np.maximum(full, 1)
    low, high = low + starts * scales, low + (starts + sizes) * scales
    flips = mirror[:, None] >> np.arange(full.shape[1])[::-1] & 1
    return how.apply(data, sizes, np.where(flips, high, low), np.where(flips, low, high))


@cache_by_identity
def _for_each(size: Ints, count: int) -> Shapes:
    sizes = np.repeat(widen(np.array([size]), 2, "size"), count, 0)
    require(sizes > 0, "size", sizes, "positive")
    return sizes


@operator(
    "random_resized_crop",
    RESAMPLING_HINTS,
    random=True,
    differences=RESAMPLING_DIFFERENCES,
    fusion=_random_crop_fits,
)
def random_resized_crop(data: Batch, *, size: Ints, where: RandomArea, how: Resampling) -> Batch:
    """Resizes a window of random area, aspect and position to `size`."""
    data = any_picture(data)
    axes = spatial_axes(data)
    if len(axes) != 2:
        raise ValueError(f"it takes images and sequences, got the layout {data.layout!r}")
    sizes = _for_each(size, len(data))
    if images := unsized(data):
        drawn = images.then(where.drawing(len(images)))
        return drawn.then(how.of_drawn_window(len(images), sizes), sizes)
    starts, spans = where.window(data.shapes[:, axes])
    return how.apply(data, sizes, starts, starts + spans)
