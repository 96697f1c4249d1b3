"""Every operation of a program, declared once. docs/programs.md shows how to add one.

A program works on a stack of images and a stack of numbers. An operation replaces the images that
it takes with its result.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated

from torchdali._program.schema import (
    Colour,
    Data,
    Double,
    DType,
    Example,
    Flag,
    Float,
    Int,
    Scalar,
    Traits,
    doubles,
    floats,
    native_enum,
    operation,
    within,
)
from torchdali._program.types import Axis, Filter, Fit, PadMode, Rule

if TYPE_CHECKING:
    from PIL.Image import Image

BYTES, FLOATS, OUTPUT = DType
MOST_KEPT = 256
LONGEST_SIDE = 1 << 28

Slot = Annotated[int, within(0, MOST_KEPT - 1)]
Side = Annotated[int, within(1, LONGEST_SIDE)]
Place = Annotated[int, within(-LONGEST_SIDE, LONGEST_SIDE)]
Radius = Annotated[float, Scalar("f", "float", 0, LONGEST_SIDE)]
Channel = Annotated[int, within(0, 2)]
Unsigned = Annotated[int, Scalar("I", "uint32_t")]
Matrix = Annotated[Sequence[float], doubles(8)]

_GIVEN_SIZE = "width", "height"
_NO_IMAGE = Traits(takes=(), size=None)


# Sources, order and the output.


@operation(_NO_IMAGE)
def skip(unread: Data, /) -> None:
    """Does nothing. It fills the rows of a column that its operation leaves alone."""


@operation(_NO_IMAGE)
def load(source: Int, /) -> None:
    """Pushes another of the recipe's images."""


@operation(Traits(takes=(), size=_GIVEN_SIZE, is_effect=True, examples=[Example((9, 7, 0x30201))]))
def blank(width: Side, height: Side, fill: Colour, /) -> None:
    """Pushes an image of one colour."""


@operation(_NO_IMAGE)
def keep(slot: Slot, /) -> None:
    """Remembers the top image, which stays on the stack, so that its work is done only once."""


@operation(_NO_IMAGE)
def recall(slot: Slot, /) -> None:
    """Pushes a kept image."""


@operation(_NO_IMAGE)
def when_below(limit: Double, nodes: Data, /) -> None:
    """Takes a number, and runs the nodes if it is below the limit."""


@operation(Traits(gives=OUTPUT))
def convert(table: Int, element_size: Annotated[int, within(1, 8)], is_grey: Flag, /) -> None:
    """Looks each byte up in one of the recipe's tables, which gives the output's elements."""


@operation(Traits(takes=(OUTPUT,), gives=OUTPUT))
def erase(
    left: Int, top: Int, width: Int, height: Int, is_uniform: Flag, elements: Data, /
) -> None:
    """Overwrites part of the output with elements of its type: [C, H, W], or [C] if uniform."""


# Draws. They push numbers, for `when_below` or for the drawn fields of a later node.


@operation(_NO_IMAGE)
def draw_uniform(low: Double, high: Double, /) -> None:
    """Pushes a number from `low` up to `high`."""


@operation(Traits(keeps_type=True))
def draw_place(width: Int, height: Int, /) -> None:
    """Pushes the left, top, width and height of RandomCrop's box."""


@operation(Traits(keeps_type=True))
def draw_area(
    least_share: Double, most_share: Double, least_ratio: Double, most_ratio: Double, /
) -> None:
    """Pushes the left, top, width and height of RandomResizedCrop's box, which may be empty."""


@operation(Traits())
def draw_window(
    least_share: Double,
    most_share: Double,
    least_ratio: Double,
    most_ratio: Double,
    attempts: Int,
    key: Int,
    row: Int,
    /,
) -> None:
    """Pushes the left, top, width and height of DALI's random window. It has a seed of its own."""


# Geometry.


@operation(Traits(size=_GIVEN_SIZE, keeps_type=True, examples=[Example((3, 5, 20, 30))]))
def crop(left: Int, top: Int, width: Int, height: Int, /) -> None:
    """The box must lie within the image."""


@operation(Traits(size=None, examples=[Example((3, 5, 20, 30))]))
def crop_for_resize(left: Int, top: Int, width: Int, height: Int, /) -> None:
    """As `crop`, but an empty box gives black, which is what Pillow resizes an empty image to."""


@operation(Traits(size=_GIVEN_SIZE, examples=[Example((120, 30))]))
def center_crop(width: Int, height: Int, /) -> None:
    """torchvision's, which pads a smaller image with black."""


@operation(Traits(size=_GIVEN_SIZE, examples=[Example((20, 30, 0.3, 0.9, 1))]))
def placed_crop(width: Int, height: Int, across: Double, down: Double, rounds: Flag, /) -> None:
    """DALI's crop, whose position is a share of the room on each axis."""


@operation(Traits(size=None, examples=[Example((1, 2, 3, 4, 0, 99, PadMode.REFLECT, 0))]))
def pad(
    left: Int,
    top: Int,
    right: Int,
    bottom: Int,
    least_width: Int,
    least_height: Int,
    mode: PadMode,
    fill: Colour,
    /,
) -> None:
    """An axis that is still below its least size gets the shortfall on both sides."""


@operation(Traits(keeps_type=True, examples=[Example((Axis.Y,))]))
def flip(axis: Axis, /) -> None:
    """Reverses an axis."""


@operation(
    Traits(
        size=("input_height", "input_width"), is_effect=True, keeps_type=True, examples=[Example()]
    )
)
def swap_axes() -> None:
    """Mirrors the image along its main diagonal."""


@operation(Traits(size=None, keeps_type=True, examples=[Example((7,))]))
def turn(orientation: Annotated[int, within(0, 8)], /) -> None:
    """Turns an image of this EXIF orientation upright. Zero stands for its file's own."""


_PILLOW_FILTERS = {Filter.LANCZOS: 1, Filter.BOX: 4, Filter.HAMMING: 5}


def _resized(filter: Filter) -> Example:
    number = _PILLOW_FILTERS[filter]
    return Example((41, 77, filter, Rule.PILLOW), lambda image: image.resize((41, 77), number))


@operation(Traits(size=_GIVEN_SIZE, examples=list(map(_resized, _PILLOW_FILTERS))))
def resize(width: Int, height: Int, filter: Filter, rule: Rule, /) -> None:
    """Resamples the whole image."""


@operation(Traits(size=None, examples=[Example((40, 50, Filter.BICUBIC, Rule.PILLOW))]))
def resize_short_side(size: Int, max_size: Int, filter: Filter, rule: Rule, /) -> None:
    """torchvision's sizing. Either limit may be zero, for none."""


@operation(
    Traits(
        size=_GIVEN_SIZE,
        examples=[
            Example(
                (41, 77, Filter.BICUBIC, 2.3, 0.5, 80.1, 55),
                lambda image: image.resize((41, 77), 3, (2.3, 0.5, 80.1, 55)),
            ),
            Example(
                (90, 17, Filter.NEAREST, 2.3, 0.5, 80.1, 55),
                lambda image: image.resize((90, 17), 0, (2.3, 0.5, 80.1, 55)),
            ),
        ],
    )
)
def resize_box(
    width: Int, height: Int, filter: Filter, left: Float, top: Float, right: Float, bottom: Float, /
) -> None:
    """Pillow's resize of a fractional box, whose filter also reads the pixels around the box."""


@native_enum
class DaliFilter(IntEnum):
    """DALI's filters, numbered as in its DALIInterpType."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2
    LANCZOS = 3
    TRIANGULAR = 4
    GAUSSIAN = 5


@operation(_NO_IMAGE)
def plan_resize(
    depth: Int,
    max_size: Annotated[Sequence[float], doubles(3)],
    wanted: Annotated[Sequence[float], floats(3)],
    region_start: Annotated[Sequence[float], floats(3)],
    region_end: Annotated[Sequence[float], floats(3)],
    is_relative: Flag,
    fit: Fit,
    keeps_aspect: Flag,
    keeps_scale: Flag,
    is_nearest: Flag,
    /,
) -> None:
    """DALI's sizing of the top image or, given a depth, of a volume with such slices.

    Arrays are in the order x, y, z. A wanted size of zero is not given, and a negative one flips.
    It pushes the new sizes, then the starts of the window, and then its extents.
    """


@operation(
    Traits(
        size=_GIVEN_SIZE,
        examples=[
            Example((40, 70, 1.5, 60, 90.2, -55, own, own, True, own not in (0, 1, 4)))
            for own in DaliFilter
        ],
    )
)
def resize_window(
    width: Int,
    height: Int,
    left: Double,
    top: Double,
    across: Double,
    down: Double,
    shrinking: DaliFilter,
    growing: DaliFilter,
    antialias: Flag,
    in_floats: Flag,
    /,
) -> None:
    """DALI's resampling of a window. A negative extent flips, and edge pixels repeat outwards.

    Without `in_floats` it rounds between the axes, and takes only nearest and triangular filters.
    """


@operation(
    Traits(
        size=("(input_width + across - 1) // across", "(input_height + down - 1) // down"),
        is_effect=True,
        examples=[Example((3, 7), lambda image: image.reduce((3, 7)))],
    )
)
def reduce(
    across: Annotated[int, within(1, 2048)], down: Annotated[int, within(1, 2048)], /
) -> None:
    """Pillow's average over whole cells."""


_SHEAR = 0.9, 0.3, -7.1, -0.2, 1.1, 4.3, 0, 0


@operation(
    Traits(
        size=_GIVEN_SIZE,
        examples=[Example((50, 40, _SHEAR, 0, Filter(n), Rule.PILLOW, 0x30201)) for n in range(3)],
    )
)
def warp(
    width: Int,
    height: Int,
    matrix: Matrix,
    is_perspective: Flag,
    filter: Filter,
    rule: Rule,
    fill: Colour,
    /,
) -> None:
    """The matrix leads from the output to the input, row by row. Its ninth entry is one."""


_WARP_STAGE = Traits(size=_GIVEN_SIZE, is_effect=True, is_internal=True)


@operation(_WARP_STAGE)
def warp_in_doubles(
    width: Side, height: Side, matrix: Matrix, filter: Filter, fill: Colour, /
) -> None:
    """Pillow's general case."""


@operation(_WARP_STAGE)
def warp_in_fixed_point(
    width: Side,
    height: Side,
    matrix: Annotated[Sequence[int], Scalar("I", "uint32_t", count=6)],
    fill: Colour,
    /,
) -> None:
    """Pillow's affine case with the nearest filter. The matrix has 16 bits of fraction."""


@operation(_WARP_STAGE)
def warp_by_index(width: Side, height: Side, fill: Colour, indices: Data, /) -> None:
    """The data has an input column for each column, and then rows; -1 is outside."""


# Colour.


@operation(
    Traits(
        is_effect=True, channels=3, data_size="768", examples=[Example((bytes(range(192)) * 4,))]
    )
)
def look_up(tables: Data, /) -> None:
    """Maps each byte through a table. There are 256 entries for each of three channels."""


@operation(
    Traits(
        is_effect=True,
        channels=1,
        needs_colour=True,
        examples=[Example((), lambda image: image.convert("L"))],
    )
)
def grey() -> None:
    """Pillow's conversion to mode L."""


def _merged(*planes: "Image") -> "Image":
    from PIL import Image  # The build reads this module without Pillow.

    return Image.merge("RGB", planes)


@operation(
    Traits(
        keeps_type=True,
        is_effect=True,
        needs_colour=True,
        examples=[Example((2, 0, 0), lambda image: _merged(*map(image.getchannel, "BRR")))],
    )
)
def shuffle_channels(red: Channel, green: Channel, blue: Channel, /) -> None:
    """Each field names the input's channel from which that of the output is taken."""


@operation(Traits(is_effect=True, examples=[Example((1.7,))]))
def brightness(factor: Float, /) -> None:
    """Pillow's enhancement: zero gives black, and one the image itself."""


@operation(Traits(is_effect=True, needs_colour=True, examples=[Example((1.7,))]))
def saturation(factor: Float, /) -> None:
    """Pillow's enhancement: zero gives grey."""


@operation(Traits(is_effect=True, examples=[Example((0.3,))]))
def contrast(factor: Float, /) -> None:
    """Pillow's enhancement: zero gives the mean grey."""


@operation(Traits(is_effect=True, needs_colour=True, examples=[Example((-40,))]))
def hue(shift: Annotated[int, within(-255, 255)], /) -> None:
    """torchvision's shift for Pillow images. A full turn is 255."""


def _by_image_ops(name: str, argument: int) -> Example:
    def by_pillow(image: "Image") -> "Image":
        from PIL import ImageOps  # The build reads this module without Pillow.

        changed: Image = getattr(ImageOps, name)(image, argument)
        return changed

    return Example((argument,), by_pillow)


@operation(Traits(is_effect=True, examples=[_by_image_ops("solarize", 99)]))
def solarize(threshold: Annotated[int, within(0, 256)], /) -> None:
    """Inverts the levels from the threshold on."""


@operation(Traits(is_effect=True, examples=[Example((150, 128))]))
def solarize_add(
    amount: Annotated[int, within(0, 255)], threshold: Annotated[int, within(0, 256)], /
) -> None:
    """timm's, which adds to the levels below the threshold."""


@operation(Traits(is_effect=True, examples=[_by_image_ops("posterize", 3)]))
def posterize(bits: Annotated[int, within(0, 8)], /) -> None:
    """Keeps the highest bits of each level."""


@operation(Traits(is_effect=True, examples=[Example((7, 3))]))
def autocontrast(dark_percent: Double, light_percent: Double, /) -> None:
    """Pillow's, which ignores those shares of the darkest and the lightest pixels."""


@operation(Traits(is_effect=True, examples=[Example()]))
def equalize() -> None:
    """Pillow's histogram equalization."""


@operation(Traits(is_effect=True, channels=3, examples=[Example(([0.3, 0.5, -0.1, 9] * 3,))]))
def mix(matrix: Annotated[Sequence[float], floats(12)], /) -> None:
    """DALI's affine map of the channels: three rows of three factors and an offset."""


@operation(Traits(is_effect=True, examples=[Example((0.3,))]))
def dali_contrast(factor: Float, /) -> None:
    """As `contrast`, but the mean grey keeps its fraction, and the results are rounded."""


@operation(Traits(is_effect=True, examples=[Example(before=brightness(0.5))]))
def dali_autocontrast() -> None:
    """Stretches each channel to the whole range, and rounds."""


# Filters.


@operation(Traits(is_effect=True, examples=[Example(([0.1] * 9 + [3], 0.5))]))
def convolve(weights_and_offset: Annotated[Sequence[float], floats(10)], factor: Float, /) -> None:
    """Pillow's 3x3 filter. A factor of zero gives the filtered image, and one the input."""


@operation(Traits(examples=[Example((2.3, 0.4))]))
def box_blur(radius_x: Radius, radius_y: Radius, /) -> None:
    """Pillow's."""


@operation(Traits(examples=[Example((1.7, 0.9))]))
def pillow_gaussian_blur(sigma_x: Radius, sigma_y: Radius, /) -> None:
    """Three box blurs along each axis."""


@operation(Traits(examples=[Example((3, 2, 1.7, 0.9))]))
def torch_gaussian_blur(radius_x: Int, radius_y: Int, sigma_x: Double, sigma_y: Double, /) -> None:
    """torchvision's. Each radius must be less than the image's size."""


@operation(Traits(is_effect=True, is_internal=True))
def box_blur_pass(axis: Axis, radius: Place, weight: Unsigned, rim_weight: Unsigned, /) -> None:
    """The rim is the pixel just beyond the radius, on either side."""


@operation(Traits(is_effect=True, is_internal=True))
def separable_blur(radius_x: Place, radius_y: Place, weights: Data, /) -> None:
    """The data has the weights across, and then down, as floats."""


# Two images. The second is the top of the stack.


def _pasted(canvas: "Image", piece: "Image") -> "Image":
    canvas = canvas.copy()
    canvas.paste(piece, (-9, 20))
    return canvas


def _blended(first: "Image", second: "Image") -> "Image":
    from PIL import Image  # The build reads this module without Pillow.

    return Image.blend(first, second, 0.3)


@operation(Traits(takes=(BYTES, BYTES), examples=[Example((-9, 20), _pasted)]))
def paste(left: Place, top: Place, /) -> None:
    """Lays the second image on the first. It may reach over the edges."""


_ByLayer = Annotated[Sequence[int], Scalar("i", "int32_t", count=5)]


@operation(Traits(takes=(), size=None, is_effect=True, is_internal=True))
def collage(layers: Side, lefts: _ByLayer, tops: _ByLayer, fills: _ByLayer, /) -> None:
    """A run of pastes, from the bottom up. Each layer is an input, or else has its fill colour."""


@operation(
    Traits(
        takes=(BYTES, BYTES),
        same_sizes=True,
        is_effect=True,
        examples=[Example((0.3,), _blended)],
    )
)
def blend(alpha: Float, /) -> None:
    """Pillow's. Zero gives the first image, and one the second."""


def _with_other_green(first: "Image", second: "Image") -> "Image":
    return _merged(first.getchannel("R"), second.getchannel("G"), first.getchannel("B"))


@operation(
    Traits(
        takes=(BYTES, BYTES),
        same_sizes=True,
        channels=3,
        is_effect=True,
        examples=[Example((False, True, False), _with_other_green)],
    )
)
def take_channels(red: Flag, green: Flag, blue: Flag, /) -> None:
    """The flagged channels are the second image's, and the others the first's."""


@operation(
    Traits(
        takes=(BYTES, BYTES),
        same_sizes=True,
        is_effect=True,
        data_size="65536",
        examples=[Example(((bytes(range(251)) * 262)[:65536],))],
    )
)
def look_up_pairs(table: Data, /) -> None:
    """The table has a row for each byte of the first image, and serves all channels."""


# Sums in float32, as numpy makes them.


@operation(
    Traits(takes=(BYTES, BYTES), same_sizes=True, is_effect=True, examples=[Example((0.3, 0.7))])
)
def mix_rounded(first_weight: Float, second_weight: Float, /) -> None:
    """Adds a multiple of each image, clips to the range of a byte, and rounds halves to even."""


@operation(Traits(gives=FLOATS, is_effect=True, examples=[Example((0.3,))]))
def weigh(weight: Float, /) -> None:
    """Multiplies the bytes."""


@operation(
    Traits(
        takes=(FLOATS, BYTES),
        same_sizes=True,
        gives=FLOATS,
        is_effect=True,
        examples=[Example((0.9,))],
    )
)
def add_weighted(weight: Float, /) -> None:
    """Adds a multiple of the second image to the first."""


@operation(Traits(takes=(FLOATS,), is_effect=True, examples=[Example()]))
def truncate() -> None:
    """Clips to the range of a byte, and rounds toward zero."""
