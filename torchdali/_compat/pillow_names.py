"""The private functions of Pillow that we call."""

from PIL import Image


def check_pixel_limit(size: tuple[int, int]) -> None:
    """Warns or raises as `Image.open` does for an image of this size."""
    Image._decompression_bomb_check(size)
