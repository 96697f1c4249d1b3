"""Holds the decoding of whole files, and of their crops, to Pillow's."""

import io

import numpy as np
import pytest
from PIL import Image

from support.writers.images import assert_identical, pillow_pixels
from torchdali import decode_images
from torchdali._engine.devices import choose_device
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import InMemory
from torchdali._program import operations as ops
from torchdali._program.programs import Program, Programs, identity_table


def check(device, files):
    for number, image in enumerate(decode_images(files, device)):
        assert_identical(image, pillow_pixels(files[number]), f"in file {number}")


def check_crops(device, file, boxes):
    """Each box is decoded by itself."""
    programs = Programs([Program([ops.crop(*box)], identity_table()) for box in boxes])
    sources = [InMemory(np.frombuffer(file, np.uint8), "the file")] * len(boxes)
    engine = Engine(choose_device(device), 1)
    engine.add(Recipe(sources, programs, programs.rows(range(len(boxes))), SeparateBytes()))
    images, whole = engine.take().images, pillow_pixels(file)
    for (x, y, width, height), image in zip(boxes, images, strict=True):
        assert_identical(image, whole[y : y + height, x : x + width], f"at {x}, {y}")


def random_boxes(width, height, count, rng):
    corners = [(rng.randrange(width), rng.randrange(height)) for _ in range(count)]
    return [(x, y, rng.randint(1, width - x), rng.randint(1, height - y)) for x, y in corners]


def check_mutant(device, file, rng):
    """A random crop has Pillow's pixels, or its kind of error. Returns whether it has pixels."""
    try:
        size = Image.open(io.BytesIO(file)).convert("RGB").size
    except Exception as error:
        with pytest.raises(type(error), match="cannot decode the file"):
            check_crops(device, file, [(0, 0, 1, 1)])
        return False
    check_crops(device, file, random_boxes(*size, 1, rng))
    return True
