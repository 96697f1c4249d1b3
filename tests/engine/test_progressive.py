"""Our decoder for progressive files, against Pillow."""

import itertools
import random

import pytest
from PIL import Image
from support.oracles.decoding import check, check_crops, check_mutant, random_boxes
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from support.writers.jpeg_writer import (
    AC_COUNTS,
    DC_COUNTS,
    LAYOUTS,
    code_table,
    coded,
    segment,
    stuffed,
)
from support.writers.mutations import make_mutant
from support.writers.progressive_writer import ALL, SCRIPTS, Scan, by_bits, write_progressive

from torchdali import decode_images
from torchdali._runtime.codecs import screen_jpeg

GREY, HALVED = LAYOUTS["grey"], LAYOUTS["4:2:0"]
GREY_SCRIPT = by_bits((0,), 0, 0, 1) + by_bits((0,), 1, 63, 2)


def test_pillows_own_files(decoder, sent_to_pillow):
    options = itertools.product(["L", "RGB"], [1, 60, 100], [0, 1, 2], [0, 1, 5])
    check(
        decoder,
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
def test_every_layout_and_script_at_awkward_sizes(decoder, layout, sent_to_pillow):
    sampling = LAYOUTS[layout]
    scripts = [GREY_SCRIPT] if len(sampling) == 1 else SCRIPTS.values()
    sizes = [(1, 1), (5, 9), (16, 16), (17, 33), (41, 7)]
    check(
        decoder,
        [write_progressive(*size, sampling, script) for script in scripts for size in sizes],
    )
    assert sent_to_pillow == []


@pytest.mark.parametrize("script", SCRIPTS)
def test_crops(decoder, script, sent_to_pillow):
    file = write_progressive(75, 83, HALVED, SCRIPTS[script])
    check_crops(decoder, file, random_boxes(75, 83, 200, random.Random(0)))
    assert sent_to_pillow == []


def test_full_blocks_and_the_longest_runs_of_empty_ones(decoder, sent_to_pillow):
    def full(random):
        block = random.integers(4, 40, 64) * random.choice([-1, 1], 64)
        block[random.integers(1, 64, 2)] = 1  # New in the last scan, after many corrections.
        return block.tolist()

    flat = Image.new("L", (2100, 2100), 90)
    flat.paste(picture(20, 20).convert("L"), (2070, 2070))
    check(decoder, [write_progressive(96, 96, GREY, GREY_SCRIPT, make_block=full)])
    check(decoder, [encode(flat, progressive=True)])
    assert sent_to_pillow == []


@pytest.mark.large
def test_real_photos(decoder, sample_data, sent_to_pillow):
    photos = sorted((sample_data / "photos").iterdir())[::4]
    check(decoder, [encode(Image.open(path), progressive=True, quality="keep") for path in photos])
    assert sent_to_pillow == []


def _before_last_scan(file, addition):
    place = file.rindex(b"\xff\xda")
    return file[:place] + addition + file[place:]


def test_irregular_files_get_pillows_pixels(decoder, sent_to_pillow):
    dc, ac = Scan((0,), 0, 0), Scan((0,), 1, 63)
    scripts = [[dc], GREY_SCRIPT[:-1], [ac, dc], [dc, ac, ac], [dc, ac._replace(earlier_low_bit=1)]]
    files = [write_progressive(40, 40, GREY, script) for script in scripts]
    files.append(write_progressive(40, 40, HALVED, [Scan(ALL, 0, 0), ac]))
    sound = write_progressive(40, 40, GREY, GREY_SCRIPT)
    files.append(_before_last_scan(sound, segment(0xDB, [0] + [9] * 64)))
    files.append(sound[:-12] + sound[-2:])
    huge = [300] + [9000] * 63
    files.append(write_progressive(8, 8, GREY, GREY_SCRIPT, make_block=lambda _: huge))
    check(decoder, files)
    assert len(sent_to_pillow) == len(files)


def test_a_cut_off_file_fails_whatever_the_crop(decoder):
    file = encode(picture(64, 64), progressive=True)
    for size in (len(file) // 2, file.rindex(b"\xff\xda"), len(file) - 2):
        with pytest.raises(OSError, match=r"the file.*truncated"):
            check_crops(decoder, file[:size], [(0, 0, 1, 1)])


def test_a_file_of_too_many_scans_for_an_index(decoder, sent_to_pillow):
    script = [Scan((0,), 0, 0), *(s for z in range(1, 64) for s in by_bits((0,), z, z, 1))]
    check(decoder, [write_progressive(24, 9, GREY, script)])
    assert sent_to_pillow == []


def test_dc_values_that_overflow_below_the_crop_fail_as_in_pillow(decoder):
    """The first row of blocks is flat, and then each of over 2**16 adds 32,767."""
    side = 260
    sound = write_progressive(8, 8, GREY, [Scan((0,), 0, 0), Scan((0,), 1, 63)])
    header, dc, ac = sound.split(b"\xff\xda")
    header = header.replace(b"\x08\0\x08\0\x08", b"\x08" + 2 * (8 * side).to_bytes(2, "big"))
    codes = code_table(DC_COUNTS, range(16))
    dc_bits = side * coded(codes, 0, 0) + side * (side - 1) * coded(codes, 0, 32767)
    ac_bits = side * side * code_table(AC_COUNTS, range(256))[0]
    scans = dc[:8] + stuffed(dc_bits), ac[:8] + stuffed(ac_bits) + b"\xff\xd9"
    file = b"\xff\xda".join([header, *scans])
    with pytest.raises(OSError, match="broken data stream"):
        pillow_pixels(file)
    with pytest.raises(OSError, match=r"the file.*broken data stream"):
        check_crops(decoder, file, [(0, 0, 1, 1)])
    assert screen_jpeg(sound) and not screen_jpeg(file)


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_crops_of_mutants(decoder, monkeypatch, sent_to_pillow):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    rng = random.Random(0)
    seeds = [write_progressive(35, 41, HALVED, script) for script in SCRIPTS.values()]
    seeds.append(encode(picture(48, 56), progressive=True, quality=90))
    decoded_by_us = 0
    count = 800
    for _ in range(count):
        file = make_mutant(rng.choice(seeds), rng, progressive=True)
        sent_to_pillow.clear()
        decoded_by_us += check_mutant(decoder, file, rng) and not sent_to_pillow
    assert decoded_by_us > count / 15


@pytest.mark.large
@pytest.mark.slow
def test_more_pixels_than_the_host_holds_at_once(device, sent_to_pillow):
    image = Image.new("L", (7000, 7000), 90)
    image.paste(picture(40, 40).convert("L"), (6950, 6950))
    file = encode(image, progressive=True)
    expected = pillow_pixels(file)
    for decoded in decode_images([file] * 4, device):
        assert_identical(decoded, expected)
    assert sent_to_pillow == []
