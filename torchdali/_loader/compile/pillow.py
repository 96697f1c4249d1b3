"""The calls of Pillow that both torchvision and timm make."""

from collections.abc import Sequence

from torchdali._loader.compile.symbolic import Action, SymbolicImage
from torchdali._program import formulas as f
from torchdali._program import operations as ops
from torchdali._program.formulas import Value
from torchdali._program.schema import colour
from torchdali._program.types import Filter, Rule
from torchdali._tracing.hooks.pillow.colours import smoothing_weights

_TURNS = 1, 8, 3, 6  # The orientations that `turn` takes, for each quarter anticlockwise.


def sharpness(image: SymbolicImage, factor: Value) -> None:
    image.add(ops.convolve, smoothing_weights(), factor)


def warp(
    image: SymbolicImage,
    matrix: Sequence[Value],
    filter: Value,
    fill: Sequence[float],
    size: tuple[Value, Value] | None = None,
) -> None:
    """`Image.transform`. A matrix of eight entries is a perspective."""
    if isinstance(filter, Filter) and filter > Filter.BICUBIC:
        raise ValueError(f"Pillow cannot warp with the {filter.name.lower()} filter")
    entries, level = [*matrix, 0, 0][:8], colour(list(map(int, fill)))
    image.add(
        ops.warp, *(size or image.size()), entries, len(matrix) == 8, filter, Rule.PILLOW, level
    )
    if size is not None:
        image.resized(*size)


def turn_or(image: SymbolicImage, angle: Value, expands: bool, otherwise: Action) -> None:
    """Right angles have a short cut. The angle is from 0 to 360."""

    def turn() -> None:
        image.add(ops.turn, f.pick(angle / 90, _TURNS))
        if expands:
            image.know(size=None)

    is_right = f.is_equal(angle % 90, 0) * f.is_less(angle, 360)
    if is_right != 0 and not expands:  # A quarter turn must keep the size.
        is_right *= f.most(f.is_equal(angle % 180, 0), f.is_equal(*image.size()))
    image.when(is_right, turn, otherwise)


def rotate(
    image: SymbolicImage,
    angle: Value,
    filter: Value,
    fill: Sequence[float],
    expands: bool = False,
    centre: Sequence[float] | None = None,
) -> None:
    """`Image.rotate`. Each sum is in Pillow's order, since a last bit can move a pixel."""
    angle = image.keep(angle % 360.0)

    def by_matrix() -> None:
        width, height = image.size()
        centre_x, centre_y = centre or (width / 2, height / 2)
        cosine = image.keep(f.rounded_to_15_places(f.cos(-f.radians(angle))))
        sine = image.keep(f.rounded_to_15_places(f.sin(-f.radians(angle))))

        def moved(x: Value, y: Value, left: Value, top: Value) -> tuple[Value, Value]:
            return image.keep(cosine * x + sine * y + left), image.keep(
                -sine * x + cosine * y + top
            )

        shift, size = moved(-centre_x, -centre_y, centre_x, centre_y), None
        if expands:
            corners = [moved(x, y, *shift) for x in (0, width) for y in (0, height)]
            across, down = (f.ceiling(high) - f.floor(low) for low, high in extremes(corners))
            size = image.keep(across), image.keep(down)
            shift = moved(-(size[0] - width) / 2, -(size[1] - height) / 2, *shift)
        warp(image, (cosine, sine, shift[0], -sine, cosine, shift[1]), filter, fill, size)

    if centre:
        by_matrix()
    else:
        turn_or(image, angle, expands, by_matrix)


def extremes(corners: Sequence[Sequence[Value]]) -> list[tuple[Value, Value]]:
    """The least and the most of four points, on each axis."""
    return [
        (f.least(f.least(a, b), f.least(c, d)), f.most(f.most(a, b), f.most(c, d)))
        for a, b, c, d in zip(*corners, strict=True)
    ]
