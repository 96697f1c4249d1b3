"""Programs with several inputs, shared values and several files, against Pillow and numpy."""

import random

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from support.programs.nodes import decoded, noise, run_programs

from torchdali._engine import lanes
from torchdali._program import operations as ops
from torchdali._program.schema import colour
from torchdali._program.types import Axis, Filter, Rule
from torchdali._runtime import memory


class Writer:
    """Writes a random program, and makes its image with Pillow."""

    def __init__(self, rng, images, first_source):
        self.rng, self.images, self.first_source, self.kept = rng, images, first_source, []

    def size(self):
        return self.rng.randint(1, 70), self.rng.randint(1, 70)

    def value(self, depth):
        rng = self.rng
        nodes, image = self.combined(depth - 1) if depth and rng.random() < 0.7 else self.leaf()
        for _ in range(rng.randrange(3)):
            more, image = self.changed(image)
            nodes += more
        if rng.random() < 0.4:
            nodes += ops.keep(len(self.kept))
            self.kept.append(image)
        return nodes, image

    def leaf(self):
        rng = self.rng
        if self.kept and rng.random() < 0.5:
            return ops.recall(slot := rng.randrange(len(self.kept))), self.kept[slot]
        if rng.random() < 0.2:
            size, fill = self.size(), tuple(rng.randbytes(3))
            return ops.blank(*size, colour(fill)), Image.new("RGB", size, fill)
        number = rng.randrange(len(self.images))
        return ops.load(self.first_source + number), self.images[number]

    def changed(self, image):
        rng, (width, height) = self.rng, image.size
        kind, filter, size = rng.randrange(7), rng.choice(list(Filter)), self.size()
        resample = Image.Resampling[filter.name]
        if kind == 0:
            return ops.resize(*size, filter, Rule.PILLOW), image.resize(size, resample)
        if kind == 1:
            box = [rng.uniform(0, side * 0.45) for side in image.size]
            box += [rng.choice([side, rng.uniform(side * 0.55, side)]) for side in image.size]
            return ops.resize_box(*size, filter, *box), image.resize(size, resample, box)
        if kind == 2:
            factors = rng.randint(1, 7), rng.randint(1, 7)
            return ops.reduce(*factors), image.reduce(factors)
        if kind == 3:
            left, top = rng.randrange(width), rng.randrange(height)
            size = rng.randint(1, width - left), rng.randint(1, height - top)
            box = left, top, left + size[0], top + size[1]
            return ops.crop(left, top, *size), image.crop(box)
        if kind == 4:
            return ops.flip(Axis.X), image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if kind == 5:
            return ops.grey(), image.convert("L").convert("RGB")
        return ops.saturation(1.5), ImageEnhance.Color(image).enhance(1.5)

    def combined(self, depth):
        rng = self.rng
        (first_nodes, first), (second_nodes, second) = self.value(depth), self.value(depth)
        if (kind := rng.randrange(3)) == 0:
            place, canvas = (rng.randint(-20, 40), rng.randint(-20, 40)), first.copy()
            canvas.paste(second, place)
            return first_nodes + second_nodes + ops.paste(*place), canvas
        second_nodes += ops.resize(*first.size, Filter.NEAREST, Rule.PILLOW)
        second = second.resize(first.size, Image.Resampling.NEAREST)
        weight = rng.choice([0, 1, rng.random(), rng.uniform(-1, 2)])
        if kind == 1:
            blended = Image.blend(first, second, weight)
            return first_nodes + second_nodes + ops.blend(weight), blended
        total = np.float32(0.6) * np.asarray(first, np.float32)
        total += np.float32(weight) * np.asarray(second, np.float32)
        nodes = first_nodes + ops.weigh(0.6) + second_nodes + ops.add_weighted(weight)
        return nodes + ops.truncate(), Image.fromarray(total.clip(0, 255).astype(np.uint8))


def check_random_programs(groups, device, seed, count):
    """Each program reads files of one group."""
    rng, files, chains, expected = random.Random(seed), [], [], []
    for number in range(count):
        group = groups[number % len(groups)]
        nodes, image = Writer(rng, list(map(decoded, group)), len(files)).value(3)
        files += group
        chains.append(nodes)
        expected.append(image)
    results = run_programs(files, [-1] * count, chains, device)
    for number, (result, image) in enumerate(zip(results, expected, strict=True)):
        assert np.array_equal(result, np.asarray(image)), f"program {number}"


JPEGS = [noise((80, 60), 1), noise((33, 90), 2, subsampling=0), noise((50, 50), 3)]
# Files for our host decoders, for Pillow, and for Pillow once our decoder has given up.
OTHERS = [
    noise((40, 30), 4, "PNG"),
    noise((30, 40), 5, progressive=True),
    noise((20, 50), 6, "BMP"),
    noise((50, 20), 7, "TIFF"),
    JPEGS[0][:-400] + b"\xff\xd9",
]


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(seed, device):
    check_random_programs([JPEGS], device, seed, 60)


def test_files_of_every_decoder_in_one_output(device):
    check_random_programs([JPEGS[:1] + OTHERS, JPEGS], device, 0, 60)


def test_a_group_runs_although_memory_is_short(device, monkeypatch):
    monkeypatch.setattr(memory, "_MOST_PILLOW_PIXELS", 1)
    monkeypatch.setattr(lanes, "_MOST_SCRATCH_BYTES", 1)
    check_random_programs([OTHERS, JPEGS], device, 1, 12)


def test_a_program_needs_no_file(device):
    (image,) = run_programs([JPEGS[0]], [-1], [ops.blank(3, 2, colour((1, 2, 3)))], device)
    assert image.tolist() == [[[1, 2, 3]] * 3] * 2


def test_long_runs_of_pastes(device):
    """They fold into stages of several layers, also across crops, and may be shared."""
    rng, images, chains, expected = random.Random(0), list(map(decoded, JPEGS)), [], []
    for _ in range(40):
        writer = Writer(rng, images, 0)
        nodes, canvas = ops.blank(90, 80, 0x030201), Image.new("RGB", (90, 80), (1, 2, 3))
        for _ in range(rng.randint(1, 13)):
            (more, piece), place = writer.value(0), (rng.randint(-40, 80), rng.randint(-40, 70))
            nodes, canvas = nodes + more + ops.paste(*place), canvas.copy()
            canvas.paste(piece, place)
            if rng.random() < 0.2:
                canvas = canvas.crop((2, 3, canvas.width - 1, canvas.height - 2))
                nodes += ops.crop(2, 3, *canvas.size)
            if rng.random() < 0.2:
                nodes += ops.keep(len(writer.kept))
                writer.kept.append(canvas)
        chains.append(nodes)
        expected.append(canvas)
    results = run_programs(JPEGS, [-1] * len(chains), chains, device)
    for number, (result, image) in enumerate(zip(results, expected, strict=True)):
        assert np.array_equal(result, np.asarray(image)), f"program {number}"
