"""Our decoder for progressive files, against Pillow."""

import itertools
import random
import re

import pytest
from PIL import Image
from support.oracles.decoding import check, check_crops, check_mutant, random_boxes
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from support.writers.jpeg_writer import LAYOUTS, segment
from support.writers.mutations import make_mutant, mutate
from support.writers.progressive_writer import ALL, SCRIPTS, Scan, by_bits, write_progressive

from torchdali import decode_images

GREY, HALVED = LAYOUTS["grey"], LAYOUTS["4:2:0"]
GREY_SCRIPT = by_bits((0,), 0, 0, 1) + by_bits((0,), 1, 63, 2)


def test_pillows_own_files(device, sent_to_pillow):
    options = itertools.product(["L", "RGB"], [1, 60, 100], [0, 1, 2], [0, 1, 5])
    check(
        device,
        [
            encode(
                picture(143, 111, quality).convert(mode),
                progressive=True,
                quality=quality,
                subsampling=layout,
                restart_marker_blocks=restart,
            )
            for mode, quality, layout, restart in options
        ],
    )
    assert sent_to_pillow == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_script_at_awkward_sizes(device, layout, sent_to_pillow):
    sampling = LAYOUTS[layout]
    scripts = [GREY_SCRIPT] if len(sampling) == 1 else SCRIPTS.values()
    sizes = [(1, 1), (5, 9), (16, 16), (17, 33), (41, 7)]
    check(
        device, [write_progressive(*size, sampling, script) for script in scripts for size in sizes]
    )
    assert sent_to_pillow == []


@pytest.mark.parametrize("script", SCRIPTS)
def test_crops(device, script, sent_to_pillow):
    file = write_progressive(75, 83, HALVED, SCRIPTS[script])
    check_crops(device, file, random_boxes(75, 83, 200, random.Random(0)))
    assert sent_to_pillow == []


def test_full_blocks_and_the_longest_runs_of_empty_ones(device, sent_to_pillow):
    def full(random):
        block = random.integers(4, 40, 64) * random.choice([-1, 1], 64)
        block[random.integers(1, 64, 2)] = 1  # New in the last scan, after many corrections.
        return block.tolist()

    flat = Image.new("L", (2100, 2100), 90)
    flat.paste(picture(20, 20).convert("L"), (2070, 2070))
    check(device, [write_progressive(96, 96, GREY, GREY_SCRIPT, make_block=full)])
    check(device, [encode(flat, progressive=True)])
    assert sent_to_pillow == []


@pytest.mark.large
def test_real_photos(device, sample_data, sent_to_pillow):
    photos = sorted((sample_data / "photos").iterdir())[::4]
    check(device, [encode(Image.open(path), progressive=True, quality="keep") for path in photos])
    assert sent_to_pillow == []


def _before_last_scan(file, addition):
    place = file.rindex(b"\xff\xda")
    return file[:place] + addition + file[place:]


def test_irregular_files_get_pillows_pixels(device, sent_to_pillow):
    dc, ac = Scan((0,), 0, 0), Scan((0,), 1, 63)
    scripts = [[dc], GREY_SCRIPT[:-1], [ac, dc], [dc, ac, ac], [dc, ac._replace(earlier_low_bit=1)]]
    files = [write_progressive(40, 40, GREY, script) for script in scripts]
    files.append(write_progressive(40, 40, HALVED, [Scan(ALL, 0, 0), ac]))
    sound = write_progressive(40, 40, GREY, GREY_SCRIPT)
    files.append(_before_last_scan(sound, segment(0xDB, [0] + [9] * 64)))
    files.append(sound[:-12] + sound[-2:])
    huge = [300] + [9000] * 63
    files.append(write_progressive(8, 8, GREY, GREY_SCRIPT, make_block=lambda _: huge))
    check(device, files)
    assert len(sent_to_pillow) == len(files)


def test_a_cut_off_file_fails_whatever_the_crop(device):
    file = encode(picture(64, 64), progressive=True)
    for size in (len(file) // 2, file.rindex(b"\xff\xda"), len(file) - 2):
        with pytest.raises(OSError, match=r"the file.*truncated"):
            check_crops(device, file[:size], [(0, 0, 1, 1)])


def _in_a_later_header(file, rng):
    start = rng.choice([found.start() for found in re.finditer(rb"\xff[\xc4\xda\xdd]", file)])
    return mutate(file, rng, start, min(start + 14, len(file)))


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
def test_crops_of_mutants(device, monkeypatch, sent_to_pillow):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    rng = random.Random(0)
    seeds = [write_progressive(35, 41, HALVED, script) for script in SCRIPTS.values()]
    seeds.append(encode(picture(48, 56), progressive=True, quality=90))
    decoded_by_us = 0
    count = 1500 if device == "cpu" else 150  # The same decoder serves both.
    for _ in range(count):
        file = rng.choice([make_mutant, _in_a_later_header])(rng.choice(seeds), rng)
        sent_to_pillow.clear()
        decoded_by_us += check_mutant(device, file, rng) and not sent_to_pillow
    assert decoded_by_us > count / 15


@pytest.mark.large
def test_more_pixels_than_the_host_holds_at_once(device, sent_to_pillow):
    image = Image.new("L", (7000, 7000), 90)
    image.paste(picture(40, 40).convert("L"), (6950, 6950))
    file = encode(image, progressive=True)
    expected = pillow_pixels(file)
    for decoded in decode_images([file] * 4, device):
        assert_identical(decoded, expected)
    assert sent_to_pillow == []
