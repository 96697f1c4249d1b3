"""Checks once that we give the installed Pillow's pixels, whatever its version says."""

import functools
import io

import numpy as np
import PIL
import torch
from PIL import Image

from torchdali._engine import steps
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.recipe import Program, Programs, Recipe, identity_table
from torchdali._engine.sources import InMemory
from torchdali._engine.steps import Filter, PassOrder

_Size = tuple[int, int]
_Case = tuple[_Size, str, _Size, Filter]  # Size, chroma sampling, new size, filter.

_DECODES: list[_Case] = [
    ((37, 29), sampling, (37, 29), Filter.NEAREST) for sampling in ("4:4:4", "4:2:2", "4:2:0")
]
# Between them, these tell every known pass order from every other.
_RESIZES: list[_Case] = [
    ((37, 29), "4:4:4", (17, 19), Filter.BILINEAR),
    ((37, 29), "4:4:4", (50, 41), Filter.BICUBIC),
    ((37, 29), "4:4:4", (23, 47), Filter.NEAREST),
    ((29, 61), "4:4:4", (23, 19), Filter.BICUBIC),
    ((29, 61), "4:4:4", (19, 41), Filter.BILINEAR),
    ((29, 61), "4:4:4", (19, 40), Filter.BILINEAR),
    ((5, 523), "4:4:4", (3, 57), Filter.BILINEAR),
]


def describe_mismatch() -> str:
    return f"a probe image differs from what the installed Pillow ({PIL.__version__}) makes of it"


@functools.cache
def decoder_matches_pillow() -> bool:
    return _matches(_DECODES, PassOrder.NEVER)


@functools.cache
def pillow_pass_order() -> PassOrder | None:
    """None if no order gives Pillow's pixels."""
    if not decoder_matches_pillow():
        return None
    return next((order for order in reversed(PassOrder) if _matches(_RESIZES, order)), None)


def noise_jpeg(size: _Size, sampling: str) -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).save(file, "JPEG", quality=90, subsampling=sampling)
    return file.getvalue()


def _matches(cases: list[_Case], order: PassOrder) -> bool:
    files = [noise_jpeg(size, sampling) for size, sampling, _, _ in cases]
    sources = [InMemory(np.frombuffer(file, np.uint8), "the probe image") for file in files]
    programs = Programs(
        [Program([steps.resize(*size, filter)], identity_table()) for _, _, size, filter in cases]
    )
    # The GPU runs the same arithmetic, and asking it would start CUDA.
    engine = Engine(torch.device("cpu"), threads=1)
    engine.add(Recipe(sources, programs, programs.rows(range(len(cases))), SeparateBytes(), order))
    images = engine.take().images
    engine.close()
    for file, (_, _, size, filter), image in zip(files, cases, images, strict=True):
        decoded = Image.open(io.BytesIO(file)).convert("RGB")
        if decoded.resize(size, Image.Resampling[filter.name]).tobytes() != image.numpy().tobytes():
            return False
    return True
