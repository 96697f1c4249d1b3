"""Chains of geometry, and the cropped decoding behind them, against Pillow."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from support.writers.jpeg_writer import write_jpeg
from torchvision.transforms import functional

from torchdali._engine import lanes
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.probe import pillow_pass_order
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import InMemory
from torchdali._program import operations as ops
from torchdali._program.programs import Program, Programs, identity_table
from torchdali._program.schema import colour
from torchdali._program.types import Axis, Filter, PadMode, PassOrder, Rule

FILES = [
    encode(picture(150, 110), quality=95, subsampling=0),
    encode(picture(151, 173), quality=95, subsampling=2),
    encode(picture(97, 64), subsampling=1, restart_marker_blocks=3),
    encode(picture(200, 200), quality=98, subsampling=2, restart_marker_rows=4),
    encode(picture(31, 45).convert("L")),
    encode(picture(80, 60), "BMP"),
    write_jpeg(75, 50, [(1, 2), (1, 1), (1, 1)]),
    write_jpeg(75, 50, [(4, 1), (1, 1), (1, 1)]),
    write_jpeg(75, 50, [(3, 2), (1, 1), (1, 2)]),
    write_jpeg(3, 2, [(2, 2), (1, 1), (1, 1)]),
]


def run(files, chains, device, order=None, sources=None):
    programs = Programs([Program(chain, identity_table()) for chain in chains])
    rows = programs.rows(range(len(chains)))
    if sources is not None:
        rows[:, 0] = sources
    named = [InMemory(np.frombuffer(file, np.uint8), "file") for file in files]
    engine = Engine(torch.device(device, 0) if device == "cuda" else torch.device(device), 2)
    order = pillow_pass_order() if order is None else order
    engine.add(Recipe(named, programs, rows, SeparateBytes(), order))
    return engine.take().images


def opened(file):
    return Image.fromarray(pillow_pixels(file).numpy())


def pixels_of(image):
    return torch.from_numpy(np.array(image))


def random_step(rng, image):
    """A step, and the image after it."""
    kind = rng.choice(["resize", "resize", "crop", "pad", "flip"])
    size = tuple(
        rng.choice([1, 2, side, rng.randint(1, 220), rng.randint(1, 90)]) for side in image.size
    )
    if kind == "resize":
        filter = rng.choice(list(Filter))
        return ops.resize(*size, filter, Rule.PILLOW), image.resize(
            size, Image.Resampling[filter.name]
        )
    if kind == "crop":
        return ops.center_crop(*size), functional.center_crop(image, size[::-1])
    if kind == "pad":
        sides = [rng.choice([0, 1, 5, 70]) for _ in range(4)]
        mode, fill = rng.choice(list(PadMode)), tuple(rng.randbytes(3))
        return ops.pad(*sides, 0, 0, mode, colour(fill)), functional.pad(
            image, sides, fill, mode.name.lower()
        )
    axis = rng.choice(list(Axis))
    return ops.flip(axis), (functional.hflip if axis == Axis.X else functional.vflip)(image)


def random_chains(seed, files):
    rng, chains, expected = random.Random(seed), [], []
    for file in files:
        chain, image = [], opened(file)
        for _ in range(rng.randint(1, 5)):
            step, image = random_step(rng, image)
            chain.append(step)
        chains.append(chain)
        expected.append(pixels_of(image))
    return chains, expected


def assert_all_identical(images, expected, chains):
    for image, pixels, chain in zip(images, expected, chains, strict=True):
        assert_identical(image, pixels, f"after {chain}")


@pytest.mark.parametrize("seed", range(3))
def test_random_chains(seed, decoder):
    chains, expected = random_chains(seed, FILES * 25)
    assert_all_identical(run(FILES * 25, chains, decoder), expected, chains)


def test_views_share_one_decode(device):
    chains, expected = random_chains("views", FILES * 4)
    sources = list(range(len(FILES))) * 4
    assert_all_identical(run(FILES, chains, device, sources=sources), expected, chains)


def test_crops_at_every_phase_of_the_blocks(decoder, sent_to_pillow):
    rng, files, chains, expected = random.Random(0), [], [], []
    for file in [*FILES[:5], *FILES[6:9]] * 25:
        whole = pillow_pixels(file)
        height, width, _ = whole.shape
        left, top = rng.randrange(width), rng.randrange(height)
        right, bottom = rng.randint(left + 1, width), rng.randint(top + 1, height)
        # Padding moves the wanted rectangle to the centre.
        sides = [width - right, height - bottom, left, top]
        crop = ops.center_crop(right - left, bottom - top)
        files.append(file)
        chains.append([ops.pad(*sides, 0, 0, PadMode.EDGE, 0), crop])
        expected.append(whole[top:bottom, left:right])
    assert_all_identical(run(files, chains, decoder), expected, chains)
    assert sent_to_pillow == []


@pytest.mark.parametrize("filter", Filter)
def test_extreme_scales(filter, device):
    cases = [
        ((3000, 2000), (7, 5)),
        ((2, 3), (900, 700)),
        ((4, 2500), (9, 30)),
        ((2500, 4), (1, 1)),
    ]
    files = [encode(picture(*size)) for size, _ in cases]
    chains = [[ops.resize(*size, filter, Rule.PILLOW)] for _, size in cases]
    expected = [
        pixels_of(opened(file).resize(size, Image.Resampling[filter.name]))
        for file, (_, size) in zip(files, cases, strict=True)
    ]
    assert_all_identical(run(files, chains, device), expected, chains)


@pytest.mark.parametrize(
    ("size", "new_size", "vertical_first"),
    [
        ((90, 60), (30, 40), []),
        ((60, 90), (50, 70), []),
        ((60, 90), (50, 69), [PassOrder.IF_ROWS_SHRINK]),
        ((60, 90), (70, 89), [PassOrder.IF_ROWS_SHRINK]),
        ((60, 90), (90, 91), []),
        ((9, 900), (5, 300), [PassOrder.IF_ROWS_SHRINK]),
        ((9, 901), (5, 300), [PassOrder.IF_ROWS_SHRINK, PassOrder.IF_VERY_TALL]),
    ],
)
def test_the_pass_order_of_each_pillow_version(size, new_size, vertical_first, device):
    file = encode(picture(*size), quality=98)
    for order in PassOrder:
        between = (size[0], new_size[1]) if order in vertical_first else (new_size[0], size[1])
        expected = opened(file).resize(between, Image.BICUBIC).resize(new_size, Image.BICUBIC)
        (image,) = run(
            [file], [[ops.resize(*new_size, Filter.BICUBIC, Rule.PILLOW)]], device, order
        )
        assert_identical(image, pixels_of(expected), order.name)


@pytest.mark.gpu
def test_a_batch_beyond_the_scratch_limit_runs_in_parts(monkeypatch):
    monkeypatch.setattr(lanes, "_MOST_SCRATCH_BYTES", 1 << 20)
    files = [*FILES, FILES[0][:-500] + b"\xff\xd9"] * 8
    chains, expected = random_chains("parts", files)
    assert_all_identical(run(files, chains, "cuda"), expected, chains)
