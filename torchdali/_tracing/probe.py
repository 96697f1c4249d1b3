"""Checks once that each kind of step gives the installed Pillow's pixels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter
from torchvision.transforms.functional import adjust_hue

from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.probe import noise_jpeg
from torchdali._engine.recipe import Program, Programs, Recipe, identity_table
from torchdali._engine.sources import InMemory
from torchdali._engine.steps import kind_of
from torchdali._tracing import colours, geometry
from torchdali._tracing.recording import File, Recording
from torchdali._tracing.tracer import Tally

_SIZE = (97, 61)


def _cases(image: Recording) -> Iterator[Any]:
    yield colours.convert(image, "L")
    yield colours.autocontrast(image, 7)
    yield colours.equalize(image)
    yield colours.filter(image, ImageFilter.GaussianBlur(1.7))
    yield colours.filter(image, ImageFilter.BoxBlur(2.3))
    for factor in (0.3, 1.7):
        yield colours.hue(image, adjust_hue, (1 - factor) / 2)
        for name in ("Brightness", "Color", "Contrast", "Sharpness"):
            yield colours.enhance(image, getattr(ImageEnhance, name), factor)
    for resample in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
        for method, matrix in (
            (Image.Transform.AFFINE, (0.9, 0.3, -7.1, -0.2, 1.1, 4.3)),
            (Image.Transform.AFFINE, (0.7, 0, -3.3, 0, 1.3, 2.1)),
            (Image.Transform.PERSPECTIVE, (0.9, 0.3, -7.1, -0.2, 1.1, 4.3, 0.002, -0.001)),
        ):
            yield geometry.transform(image, _SIZE, method, matrix, resample, (9, 99, 199))


@functools.cache
def distrusted_steps() -> frozenset[bytes]:
    file = noise_jpeg(_SIZE, "4:4:4")
    image = Recording(File(file, "the probe image", Tally()), _SIZE, "RGB")
    cases = list(filter(None, _cases(image)))
    programs = Programs([Program([case.steps], identity_table()) for case in cases])
    sources = [InMemory(np.frombuffer(file, np.uint8), image.file.name)] * len(cases)
    engine = Engine(torch.device("cpu"), threads=1)
    engine.add(Recipe(sources, programs, programs.rows(range(len(cases))), SeparateBytes()))
    results = engine.take().images
    engine.close()
    return frozenset(
        kind_of(case.steps)
        for case, result in zip(cases, results, strict=True)
        if case.realise().convert("RGB").tobytes() != result.numpy().tobytes()
    )
