"""The private names of Pillow that we use."""

from PIL import Image

WEBP_DECODER = "_decoder"  # An attribute of an opened WebP.


def check_pixel_limit(size: tuple[int, int]) -> None:
    """Warns or raises as `Image.open` does for an image of this size."""
    Image._decompression_bomb_check(size)


def tile_like(tile: tuple[object, ...], *fields: object) -> tuple[object, ...]:
    """Newer versions have a class for tiles."""
    return fields if type(tile) is tuple else type(tile)(*fields)  # type: ignore[arg-type]
