"""Our codec for WebP files, against Pillow."""

import random

import pytest
from PIL import Image
from support.oracles.decoding import check, check_crops, check_mutant, random_boxes
from support.writers.images import encode, picture, pillow_pixels
from support.writers.webp_writer import (
    join_webp_chunks,
    make_webp_mutant,
    sound_webps,
    webp_chunks,
)


def test_whole_files_and_crops(device, sent_to_pillow):
    tiny = [encode(picture(*size), "WEBP") for size in [(1, 1), (1, 18), (2, 2), (19, 1)]]
    check(device, [*sound_webps(), *tiny, tiny[0] + b"trailing"])
    for file in [*sound_webps(), *tiny]:
        height, width, _ = pillow_pixels(file).shape
        check_crops(device, file, random_boxes(width, height, 40, random.Random(0)))
    assert sent_to_pillow == []


def test_unusual_files_get_pillows_pixels(device, sent_to_pillow):
    files = [
        encode(picture(20, 15), "WEBP", save_all=True, append_images=[picture(20, 15, 1)]),
        join_webp_chunks([*webp_chunks(sound_webps()[5]), (b"NOTE", b"unknown")]),
    ]
    check(device, files)
    assert len(sent_to_pillow) == len(files)


@pytest.mark.parametrize("lossless", [False, True])
def test_damage_below_the_crop_fails_every_time(device, lossless):
    sound = encode(picture(64, 200), "WEBP", lossless=lossless)
    [(name, data)] = webp_chunks(sound)
    check_crops(device, sound, [(0, 0, 4, 4)])
    for _ in range(2):
        with pytest.raises(OSError, match="cannot decode the file"):
            check_crops(device, join_webp_chunks([(name, data[:-40])]), [(0, 0, 4, 4)])


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
def test_crops_of_mutants(device, monkeypatch, sent_to_pillow):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    rng, decoded_by_us, count = random.Random(0), 0, 300 if device == "cpu" else 100
    for _ in range(count):
        sent_to_pillow.clear()
        decoded_by_us += check_mutant(device, make_webp_mutant(rng), rng) and not sent_to_pillow
    assert decoded_by_us > count / 10
