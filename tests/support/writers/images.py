"""Generated images, and Pillow's view of them."""

import io

import numpy as np
import torch
from PIL import Image


def picture(width, height, seed=0):
    """Smooth shapes, sharp edges and noise, so that every rounding shows."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (5, 7, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC), np.int16)
    pixels = pixels + random.integers(-25, 25, pixels.shape, np.int16)
    pixels[height // 3 : height // 2, width // 4 : width // 2] = (255, 0, 255)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def pillow_pixels(source):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return torch.from_numpy(np.array(image.convert("RGB")))


def write_folder(root, count, sizes=None):
    """Three classes of JPEGs, which cycle through chroma layouts and grey."""
    random = np.random.default_rng(count)
    for number in range(count):
        width, height = sizes[number % len(sizes)] if sizes else random.integers(40, 200, 2)
        image = picture(int(width), int(height), number)
        path = root / f"class{number % 3}" / f"{number:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number % 4 == 3:
            image.convert("L").save(path)
        else:
            image.save(path, quality=90, subsampling=number % 4)
    return root


def assert_identical(actual, expected, what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    differing = int((actual.cpu() != expected.cpu()).sum())
    assert differing == 0, f"{differing} of {expected.numel()} values differ {what}"
