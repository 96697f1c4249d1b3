"""Image decoders. Their result is a recipe, so that only what later operators keep is decoded."""

import functools
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from typing_extensions import Unpack

from torchdali._dali.data.batch import CPU, Batch, Shapes
from torchdali._dali.data.enums import DALIImageType
from torchdali._dali.data.files import UnreadFiles, bundle_of
from torchdali._dali.data.images import Encoded, SymbolicImages, unsized
from torchdali._dali.data.op_context import op_context
from torchdali._dali.data.pixels import decode_pixels
from torchdali._dali.ops.arguments import Bool, DType, ImageType
from torchdali._dali.ops.declaring import Declarer, operator
from torchdali._dali.ops.fusion import NEEDS_SIZES, Answer, ImageFacts, Misfit, Question, Rule
from torchdali._dali.ops.image.colour import convert_colours
from torchdali._dali.ops.image.cropping import Bounds, crop_fits, spatial_window, with_size
from torchdali._dali.ops.image.windows import Crop, RandomArea, Slice
from torchdali._engine.pillow import open_image, orientation_of, with_encoded
from torchdali._io.formats import deep_images
from torchdali._io.sources import Bundle
from torchdali._program import operations as ops
from torchdali._program.chains import BOX
from torchdali._program.columns import Words, column
from torchdali._runtime.native import evaluate

_HINTS = (
    *("affine", "cache_batch_copy", "cache_debug", "cache_size", "cache_threshold", "cache_type"),
    *("device_memory_padding", "device_memory_padding_jpeg2k", "host_memory_padding"),
    *("host_memory_padding_jpeg2k", "hw_decoder_load", "hybrid_huffman_threshold"),
    *("jpeg_fancy_upsampling", "memory_stats", "preallocate_height_hint", "preallocate_width_hint"),
    *("split_stages", "use_chunk_allocator", "use_fast_idct"),
)
_DIFFERENCES = (
    "Pixels are Pillow's on both devices. GRAY is computed from RGB. See "
    "[deep images](dali.md#images-that-are-not-8-bit-rgb) for more bits or channels."
)


class _Traits(TypedDict, total=False):
    random: bool
    fusion: Rule


def _decoder(name: str, old_name: str, **traits: Unpack[_Traits]) -> Declarer:
    return operator(
        f"decoders.{name}",
        _HINTS,
        devices=("cpu", "mixed"),
        host_inputs=(0, 1, 2),
        old_names=(old_name, f"experimental.decoders.{name}"),
        differences=_DIFFERENCES,
        **traits,
    )


def _header_of(encoded: bytes) -> tuple[int, int, int, int]:
    if (deep := deep_images.header_of(encoded)) is not None and deep.format != "PNG":
        return deep.height, deep.width, deep.channels, deep.orientation
    image = open_image(encoded)
    return image.height, image.width, Image.getmodebands(_own_mode(image)), orientation_of(image)


def _own_mode(image: Image.Image) -> str:
    if image.mode in ("LA", "RGBA"):
        return image.mode
    if (image.format, image.mode) == ("TIFF", "CMYK"):  # As in DALI.
        return "RGBA"
    if image.mode in ("P", "PA"):
        return "RGBA" if image.palette is not None and image.has_transparency_data else "RGB"
    return "L" if len(image.getbands()) == 1 else "RGB"


def _headers(bundle: Bundle, adjust_orientation: bool) -> tuple[Shapes, NDArray[np.int64]]:
    """The stored shapes, and the EXIF orientations to apply."""
    with op_context().waiting():
        headers = op_context().pool.peek(torch.from_numpy(bundle.memory), bundle.extents)
    for row in np.flatnonzero(headers[:, 0] == 0).tolist():
        headers[row] = with_encoded(bundle[row], _header_of)
    return headers[:, :3], np.maximum(headers[:, 3] * adjust_orientation, 1)


def _upright(shapes: Shapes, orientations: NDArray[np.int64]) -> Shapes:
    shapes = shapes.copy()
    if orientations.max() > 1:
        shapes[:, 1::-1] = evaluate(shapes[:, 1::-1], column(len(shapes), ops.turn, orientations))
    return shapes


def _decoding_fits(question: Question) -> Answer:
    output_type = question.constant("output_type")
    if output_type == DALIImageType.ANY_DATA:
        return Misfit("the channels depend on the files", "decode to RGB or GRAY", "output_type")
    return question.type_misfit() or ImageFacts(1 if output_type == DALIImageType.GRAY else 3)


def _cropped_decoding_fits(question: Question) -> Answer:
    if isinstance(images := _decoding_fits(question), Misfit):
        return images
    question.images = images
    return crop_fits(question)


_SLICES = NEEDS_SIZES._replace(remedy="use decoders.image_crop or decoders.image_random_crop")


@dataclass(frozen=True)
class Decoding:
    output_type: ImageType = DALIImageType.RGB
    dtype: DType = torch.uint8
    adjust_orientation: Bool = True

    def open(self, encoded: Batch) -> Batch:
        """Gives the images in RGB, grey, or each file's own channels."""
        if op_context().only_plans:
            return self._in_advance(encoded)
        bundle = bundle_of(encoded)
        shapes, turns = _headers(bundle, self.adjust_orientation)
        if self.output_type != DALIImageType.ANY_DATA:
            shapes[:, 2] = 1 if self.output_type == DALIImageType.GRAY else 3
        is_odd = shapes[0, 2] not in (1, 3) or np.count_nonzero(shapes[:, 2] != shapes[0, 2])
        if is_odd or self.dtype != torch.uint8:
            return encoded.passing_info_to(self._one_by_one(bundle, shapes, turns))
        images = SymbolicImages(Encoded(bundle), shapes, op_context().device)
        images.source_info = encoded.source_info
        if turns.max() > 1:
            images = images.step(ops.turn, turns, sizes=_upright(shapes, turns)[:, :2])
        return images.step(ops.grey) if self.output_type == DALIImageType.GRAY else images

    def _in_advance(self, encoded: Batch) -> SymbolicImages:
        files = encoded.paths if isinstance(encoded, UnreadFiles) else bundle_of(encoded)
        is_grey = self.output_type == DALIImageType.GRAY
        images = SymbolicImages(Encoded(files, self.adjust_orientation), 1 if is_grey else 3, CPU)
        images.source_info = encoded.source_info
        images = images.fixed_step(ops.turn, 0) if self.adjust_orientation else images
        return images.fixed_step(ops.grey) if is_grey else images

    def finish(self, images: Batch) -> Batch:
        if self.output_type in (DALIImageType.BGR, DALIImageType.YCbCr):
            return convert_colours(images, DALIImageType.RGB, self.output_type)
        return images

    def _one_by_one(self, bundle: Bundle, shapes: Shapes, turns: NDArray[np.int64]) -> Batch:
        def decode(row: int) -> torch.Tensor:
            how = int(shapes[row, 2]), self.dtype, int(turns[row])
            return with_encoded(bundle[row], functools.partial(decode_pixels, *how))

        with op_context().waiting():
            samples = list(op_context().pool.python_threads.map(decode, range(len(bundle))))
        return Batch.of_samples(samples, "HWC").to(op_context().device)


@_decoder("image", "image_decoder", fusion=_decoding_fits)
def image(encoded: Batch, *, how: Decoding) -> Batch:
    """Decodes to HWC, upright by the EXIF orientation."""
    return how.finish(how.open(encoded))


@_decoder("image_crop", "image_decoder_crop", fusion=_cropped_decoding_fits)
def image_crop(encoded: Batch, *, how: Decoding, where: Crop) -> Batch:
    """Decodes the window that `crop` would cut."""
    images = with_size(how.open(encoded), where)
    return how.finish(Bounds().cut(images, spatial_window(images, where)))


@functools.lru_cache(maxsize=16)
def _drawn_crop(count: int) -> Words:
    return column(count, ops.crop, 0, 0, 0, 0, drawn=BOX)


@_decoder("image_random_crop", "image_decoder_random_crop", random=True, fusion=_decoding_fits)
def image_random_crop(encoded: Batch, *, how: Decoding, where: RandomArea) -> Batch:
    """Decodes a window of random area, aspect and position."""
    images = how.open(encoded)
    if symbolic := unsized(images):
        return how.finish(symbolic.then(where.drawing(len(images))).then(_drawn_crop(len(images))))
    return how.finish(Bounds().cut(images, spatial_window(images, where)))


@_decoder("image_slice", "image_decoder_slice", fusion=lambda _: _SLICES)
def image_slice(
    encoded: Batch,
    anchor: Batch | None = None,
    shape: Batch | None = None,
    *,
    how: Decoding,
    where: Slice,
) -> Batch:
    """Decodes the window that `slice` would cut."""
    images = how.open(encoded)
    return how.finish(Bounds().cut(images, where.window(images, anchor, shape)))


@operator(
    "peek_image_shape",
    devices=("cpu",),
    old_names=("experimental.peek_image_shape",),
    renamed={"type": "dtype"},
    is_heavy=True,
)
def peek_image_shape(
    encoded: Batch,
    *,
    adjust_orientation: Bool = True,
    image_type: ImageType = DALIImageType.RGB,
    dtype: DType = torch.int64,
) -> Batch:
    """The height, width and channels that decoding would give, from the header alone."""
    shapes = _upright(*_headers(bundle_of(encoded), adjust_orientation))
    if image_type != DALIImageType.ANY_DATA:
        shapes[:, 2] = 1 if image_type == DALIImageType.GRAY else 3
    return Batch.of_dense(torch.from_numpy(shapes).to(dtype))
