"""Our decoder for PNG files, against Pillow."""

import random
import zlib

import pytest
from PIL import Image
from support.oracles.decoding import check, check_crops, check_mutant, random_boxes
from support.writers.images import encode, picture
from support.writers.png_writer import (
    CHANNELS,
    INDEXED,
    RGB,
    join_chunks,
    make_png_mutant,
    png_chunks,
    sound_pngs,
)

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")


def test_pillows_own_files(device, sent_to_pillow):
    images = [picture(143, 111).convert(mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    options = [{}, {"compress_level": 0}, {"optimize": True, "icc_profile": b"a", "dpi": (9, 9)}]
    check(device, [encode(image, "PNG", **own) for image in images for own in options])
    check(device, sound_pngs())
    assert sent_to_pillow == []


@pytest.mark.parametrize("kind", CHANNELS)
def test_every_filter_at_awkward_sizes_and_in_crops(device, kind, sent_to_pillow):
    sizes, filters = [(1, 1), (1, 9), (9, 1), (33, 17)], [[0], [1], [2], [3], [4], range(5)]
    check(device, [join_chunks(png_chunks(*size, kind, own)) for size in sizes for own in filters])
    file = join_chunks(png_chunks(75, 83, kind, parts=7))
    check_crops(device, file, random_boxes(75, 83, 100, random.Random(0)))
    assert sent_to_pillow == []


@pytest.mark.large
def test_real_photos(device, sample_data, sent_to_pillow):
    photos = sorted((sample_data / "photos").iterdir())[::10]
    check(device, [encode(Image.open(path), "PNG", compress_level=1) for path in photos])
    assert sent_to_pillow == []


def test_unusual_files_get_pillows_pixels(device, sent_to_pillow):
    image, short_palette = picture(20, 15), png_chunks(9, 9, INDEXED)
    short_palette[1] = b"PLTE", bytes(range(30))
    files = [
        encode(image.convert("1"), "PNG"),
        encode(image.quantize(4), "PNG"),
        encode(image.convert("I;16"), "PNG"),
        encode(image, "PNG", save_all=True, append_images=[picture(20, 15, 1)]),
        join_chunks(short_palette),
        join_chunks(png_chunks(9, 9, RGB, before=[(b"eXIf", b"")])),
        join_chunks(png_chunks(9, 9, RGB)[:-1]),
    ]
    check(device, files)
    assert len(sent_to_pillow) == len(files)


BOMB = b"Name\0\0" + zlib.compress(bytes(2 << 20))


@pytest.mark.parametrize(
    "options",
    [
        {"filters": [5]},
        {"before": [(b"iCCP", BOMB)]},
        {"after": [(b"zTXt", BOMB)]},
        {"before": [(b"tEXt", b"interlace\0yes")]},
    ],
)
def test_what_pillow_refuses_fails_whatever_the_crop(device, options):
    with pytest.raises((OSError, ValueError), match="cannot decode the file"):
        check_crops(device, join_chunks(png_chunks(9, 40, RGB, **options)), [(0, 0, 1, 1)])


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
def test_crops_of_mutants(device, monkeypatch, sent_to_pillow):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    rng, decoded_by_us = random.Random(0), 0
    count = 1500 if device == "cpu" else 150  # The same decoder serves both.
    for _ in range(count):
        sent_to_pillow.clear()
        decoded_by_us += check_mutant(device, make_png_mutant(rng), rng) and not sent_to_pillow
    assert decoded_by_us > count / 15
