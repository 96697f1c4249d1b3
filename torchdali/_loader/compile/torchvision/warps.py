"""Rotation, and affine and perspective warps.

Each sum is in the library's order, since a last bit can move a pixel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torchvision.transforms as v1

from torchdali._compat import vision_names
from torchdali._loader.compile import arguments, pillow
from torchdali._loader.compile.rules import TORCHVISION, compiles
from torchdali._loader.compile.symbolic import Layout, SymbolicImage
from torchdali._loader.compile.torchvision.containers import sometimes
from torchdali._loader.compile.torchvision.geometry import resampling_of
from torchdali._program import formulas as f
from torchdali._program import torch_operations as torch_ops
from torchdali._program.formulas import Value
from torchdali._program.torch_operations import Api
from torchdali._tracing.vision.warps import fuses_grid

Pair = Sequence[Value]
_LEAST_FOR_BLAS = 67  # Pixels. torch multiplies a smaller grid by itself, without fusing.
# Where one of them is zero, the library's solver leaves about 1e-16, which can tip a rounding.
_PERSPECTIVE = "RandomPerspective's coefficients"


class Style(NamedTuple):
    api: Api
    mode: str  # The value of an InterpolationMode.
    fill: object


def style_of(image: SymbolicImage, item: v1.RandomAffine) -> Style:
    mode, api, _ = resampling_of(item)
    return Style(api, mode, vision_names.fill_of(item, image.kind))


def _warp(
    image: SymbolicImage,
    matrix: Sequence[Value],
    style: Style,
    size: tuple[Value, Value] | None = None,
) -> None:
    """A matrix of eight entries is a perspective."""
    if not image.is_tensor:
        filter, fill = arguments.pillow_filter(style.mode), arguments.levels(style.fill, False)
        return pillow.warp(image, matrix, filter, fill, size)
    if style.mode not in ("nearest", "bilinear"):
        raise ValueError(f"torchvision cannot warp a tensor with the {style.mode} filter")
    fill = arguments.levels(style.fill, image.as_operand())
    width, height = size or image.size()
    fuses = bool(fuses_grid(vision_names.matmul_precision(), 1))
    image.add(
        torch_ops.torch_warp,
        *(width, height, [*matrix, 0, 0][:8], len(matrix) == 8, style.mode == "bilinear"),
        *(style.fill is not None, fill),
        *(fuses * f.is_less(_LEAST_FOR_BLAS - 1, width * height), style.api),
    )
    image.copied(Layout.PLANAR)
    image.resized(width, height)


def _inverse_affine(
    image: SymbolicImage,
    api: Api,
    centre: Pair,
    angle: Value,
    shift: Pair,
    scale: Value,
    shear: Pair,
) -> list[Value]:
    keep = image.keep
    turn, slant = keep(f.radians(angle)), keep(f.tan(f.radians(shear[0])))
    tilt = keep(f.radians(shear[1]))
    cosine, sine, narrowing = keep(f.cos(turn - tilt)), keep(f.sin(turn - tilt)), keep(f.cos(tilt))
    a, c = cosine / narrowing, sine / narrowing
    if api == Api.V2:
        b, d = -(a * slant + f.sin(turn)), f.cos(turn) - c * slant
    else:
        b, d = -cosine * slant / narrowing - f.sin(turn), -sine * slant / narrowing + f.cos(turn)
    x, y = keep(centre[0] + shift[0]), keep(centre[1] + shift[1])
    matrix: list[Value] = []
    for first, second, middle in (d, -b, centre[0]), (-c, a, centre[1]):
        across, down = keep(first / scale), keep(second / scale)
        offset = (
            middle - across * x - down * y if api == Api.V2 else middle - (across * x + down * y)
        )
        matrix += across, down, keep(offset)
    return matrix


def _centre(image: SymbolicImage, given: Sequence[float] | None) -> Pair:
    """torch's grid counts from the middle of the image, and Pillow from its corner."""
    if given is None:
        return (0.0, 0.0) if image.is_tensor else [side * 0.5 for side in image.size()]
    x, y = (arguments.real(place, "center") for place in given)
    if not image.is_tensor:
        return x, y
    width, height = image.size()
    return x - width * 0.5, y - height * 0.5


def affine(
    image: SymbolicImage,
    style: Style,
    angle: Value = 0.0,
    shift: Pair = (0, 0),
    scale: Value = 1.0,
    shear: Pair = (0.0, 0.0),
    centre: Sequence[float] | None = None,
) -> None:
    middle = _centre(image, centre)
    _warp(image, _inverse_affine(image, style.api, middle, angle, shift, scale, shear), style)


def rotate(
    image: SymbolicImage,
    style: Style,
    angle: Value,
    expands: bool = False,
    centre: Sequence[float] | None = None,
) -> None:
    if not image.is_tensor:
        filter, fill = arguments.pillow_filter(style.mode), arguments.levels(style.fill, False)
        return pillow.rotate(image, angle, filter, fill, expands, centre)
    if style.api == Api.V2:
        angle = image.keep(angle % 360)

    def by_matrix() -> None:
        middle = _centre(image, centre)
        matrix = _inverse_affine(image, style.api, middle, -angle, (0.0, 0.0), 1.0, (0.0, 0.0))
        _warp(image, matrix, style, _expanded(image, matrix, style.api) if expands else None)

    if style.api == Api.V1 or centre is not None:
        return by_matrix()
    pillow.turn_or(image, angle, expands, by_matrix)
    image.copied()
    if angle in (90, 270):
        image.know(may_be_transposed=True)


def _expanded(image: SymbolicImage, matrix: Sequence[Value], api: Api) -> tuple[Value, Value]:
    """The size that holds all of a warped tensor, which torchvision works out in float32."""
    single, halves = f.float32, [side * 0.5 for side in image.size()]
    rows = [[image.keep(single(entry)) for entry in row] for row in (matrix[:3], matrix[3:])]
    corners = [
        [image.keep(single(single(single(a * x) + b * y) + c)) for a, b, c in rows]
        for x in (-halves[0], halves[0])
        for y in (-halves[1], halves[1])
    ]

    def edge(place: Value) -> Value:
        steps = single(place) * 1e4 if api == Api.V2 else single(place) / single(1e-4)
        return single(f.truncate(single(steps)) * single(1e-4))

    width, height = (
        image.keep(f.ceiling(edge(high + half)) - f.floor(edge(low + half)))
        for (low, high), half in zip(pillow.extremes(corners), halves, strict=True)
    )
    return width, height


def _draw(image: SymbolicImage, bounds: Sequence[float], name: str) -> Value:
    low, high = arguments.interval(bounds, name, least=-math.inf)
    drawn = image.uniform32(low, high)
    return f.float32(low) if low == high else drawn


@compiles(TORCHVISION, "RandomRotation")
def _random_rotation(image: SymbolicImage, item: v1.RandomRotation) -> None:
    angle = _draw(image, item.degrees, "degrees")
    rotate(image, style_of(image, item), angle, bool(item.expand), item.center)


@compiles(TORCHVISION, "RandomAffine")
def _random_affine(image: SymbolicImage, item: v1.RandomAffine) -> None:
    angle = _draw(image, item.degrees, "degrees")
    shift: list[Value] = [0, 0]
    shear: list[Value] = [0.0, 0.0]
    for axis, side in enumerate(image.size() if item.translate is not None else ()):
        farthest = arguments.real(item.translate[axis], "translate") * side
        shift[axis] = f.rounded(image.uniform32(-farthest, farthest))
    scale = 1.0 if item.scale is None else _draw(image, item.scale, "scale")
    for axis in range(0 if item.shear is None else len(item.shear) // 2):
        shear[axis] = _draw(image, item.shear[2 * axis : 2 * axis + 2], "shear")
    affine(image, style_of(image, item), angle, shift, scale, shear, item.center)


@compiles(TORCHVISION, "RandomPerspective")
def _random_perspective(image: SymbolicImage, item: v1.RandomPerspective) -> None:
    distortion = arguments.real(item.distortion_scale, "distortion_scale")

    def distort() -> None:
        size = image.size()
        reach = [image.keep(f.truncate(distortion * f.floor(side / 2))) for side in size]

        def draw(axis: int, is_far: int) -> Value:
            start = size[axis] - 1 - reach[axis] if is_far else 0
            return image.integer(start, start + reach[axis])

        corners = [(draw(0, x), draw(1, y)) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
        _warp(image, _homography(image, corners, size), style_of(image, item))

    image.inexact.add(_PERSPECTIVE)
    sometimes(image, item.p, distort)


def _homography(image: SymbolicImage, corners: Sequence[Pair], size: Pair) -> list[Value]:
    """The map from these corners, clockwise from the top left, to the image's own.

    torchvision solves for it in doubles, and rounds to float32.
    """
    keep = image.keep
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = corners
    # First the map from the unit square to the corners, times `i` so that it has whole numbers.
    bend_x, bend_y = keep(x0 - x1 + x2 - x3), keep(y0 - y1 + y2 - y3)
    g = keep(bend_x * (y3 - y2) - bend_y * (x3 - x2))
    h = keep(bend_y * (x1 - x2) - bend_x * (y1 - y2))
    i = keep((x1 - x2) * (y3 - y2) - (y1 - y2) * (x3 - x2))
    a, b, c = keep((x1 - x0) * i + g * x1), keep((x3 - x0) * i + h * x3), keep(x0 * i)
    d, e, k = keep((y1 - y0) * i + g * y1), keep((y3 - y0) * i + h * y3), keep(y0 * i)
    last = keep(a * e - b * d)
    image.refuse_if(f.is_equal(last, 0), "the drawn corners of the perspective lie on a line")
    inverse = [
        *(entry * (size[0] - 1) for entry in (e * i - k * h, c * h - b * i, b * k - c * e)),
        *(entry * (size[1] - 1) for entry in (k * g - d * i, a * i - c * g, c * d - a * k)),
        *(d * h - e * g, b * g - a * h),
    ]
    return [f.float32(entry / last) for entry in inverse]
