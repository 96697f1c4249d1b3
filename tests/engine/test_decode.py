"""Our decoder against Pillow, on sound files."""

import io
import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from support.writers.jpeg_writer import LAYOUTS, segment, write_jpeg

from torchdali import decode_images

SIZES = [(1, 1), (2, 3), (3, 2), (4, 4), (5, 9), (8, 8), (16, 16), (17, 33), (33, 17), (1, 70)]


@pytest.fixture
def check_native(decoder, sent_to_pillow):
    def check(files):
        for number, image in enumerate(decode_images(files, decoder)):
            assert image.device.type == decoder
            assert_identical(image, pillow_pixels(files[number]), f"in file {number}")
        assert sent_to_pillow == []

    return check


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_sampling_layout_at_awkward_sizes(layout, check_native):
    sizes = [*SIZES, (70, 1), (131, 77)]
    check_native([write_jpeg(*size, LAYOUTS[layout], seed=size[0]) for size in sizes])


def test_qualities_and_optimised_tables(check_native):
    options = itertools.product([1, 30, 75, 100], [0, 1, 2], [False, True])
    check_native(
        [
            encode(picture(143, 111, quality), quality=quality, subsampling=layout, optimize=tuned)
            for quality, layout, tuned in options
        ]
    )


def test_restart_intervals_from_one_block_to_longer_than_the_image(check_native):
    image = picture(640, 400)
    check_native(
        [
            encode(image, quality=92, subsampling=layout, restart_marker_blocks=interval)
            for interval in (1, 2, 7, 80, 333, 1500, 65535)
            for layout in (0, 2)
        ]
    )


def test_fill_bytes_before_markers_and_junk_after_the_end(check_native):
    file = write_jpeg(64, 64, restart=3)
    padded = file.replace(b"\xff\xd1", b"\xff" * 20 + b"\xff\xd1")[:-2] + b"\xff\xff\xff\xd9"
    check_native([padded, file + b"\xff\xc4junk\xff\xd0\xff\xff\x00" * 999, file + file])


def test_stuffing_and_markers_at_every_alignment(check_native):
    file = encode(picture(160, 160), quality=100, subsampling=0, restart_marker_blocks=11)
    check_native([file[:2] + segment(0xFE, b"x" * shift) + file[2:] for shift in range(33)])


def test_streams_that_never_fall_into_step(check_native):
    half_flat = picture(900, 700)
    half_flat.paste((250, 250, 250), (0, 100, 900, 600))
    check_native(
        [
            encode(Image.new("RGB", (1500, 1200), (9, 200, 77)), subsampling=2),
            encode(Image.new("L", (1500, 1200), 31), optimize=True),
            encode(half_flat, subsampling=2),
            encode(picture(400, 300), keep_rgb=True, quality=95),
            write_jpeg(160, 160, LAYOUTS["4:2:0"], code_ids=(0, 0, 0)),
            write_jpeg(160, 160, code_ids=(0, 1, 0)),
        ]
    )


def test_tables(check_native):
    standard = encode(picture(90, 60))
    without_codes = (
        standard[: standard.index(b"\xff\xc4")] + standard[standard.index(b"\xff\xda") :]
    )
    check_native(
        [
            without_codes,
            write_jpeg(120, 90, code_ids=(3, 0, 2)),
            write_jpeg(
                40,
                40,
                quantiser=300,
                make_block=lambda r: [*r.integers(-2, 3, 2).tolist(), *[0] * 62],
            ),
            write_jpeg(
                99, 99, quantiser=1, make_block=lambda r: r.integers(-300, 300, 64).tolist()
            ),
        ]
    )


def test_colour_space_follows_markers_then_component_ids(check_native):
    jfif = segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0")
    adobe = [segment(0xEE, b"Adobe\0d\0\0\0\0" + bytes([transform])) for transform in range(3)]
    headers = [b"", jfif, *adobe, jfif + adobe[0], segment(0xE0, b"JFIF\0\1\1\0")]
    check_native(
        [
            write_jpeg(24, 16, header=header, component_ids=ids)
            for header in headers
            for ids in (b"RGB", (1, 2, 3), (0, 9, 200))
        ]
    )


def test_orientation_and_thumbnails_are_ignored(check_native):
    exif = Image.Exif()
    exif[0x0112] = 6
    thumbnail = segment(0xE5, encode(picture(8, 8)))
    check_native([encode(picture(50, 30), exif=exif), write_jpeg(50, 30, header=thumbnail)])


def test_junk_between_segments(check_native):
    check_native([write_jpeg(20, 20, header=segment(0xFE, b"") + b"junk\xff\x00\xff\xff")])


def test_longest_sides(check_native):
    check_native([encode(picture(65500, 3)), encode(picture(3, 65500), subsampling=0)])


@pytest.mark.large
@pytest.mark.slow
def test_a_hundred_megapixels(decoder, sent_to_pillow):
    file = encode(Image.fromarray(np.tile(np.asarray(picture(1000, 1000)), (10, 10, 1))))
    with pytest.warns(Image.DecompressionBombWarning, match=r"sources\[0\]"):
        (image,) = decode_images([file], decoder)
    with pytest.warns(Image.DecompressionBombWarning):
        assert torch.equal(image.cpu(), pillow_pixels(file))
    assert sent_to_pillow == []


def test_real_photos(sample_data, check_native):
    check_native(sorted((sample_data / "photos").iterdir()))


@pytest.mark.filterwarnings("ignore")
def test_the_formats_own_test_files(sample_data, decoder):
    expected = {}
    for path in sorted((sample_data / "images").glob("*/*")):
        try:
            expected[path] = pillow_pixels(path)
        except OSError:
            with pytest.raises(OSError, match=path.name):
                decode_images([path], decoder)
    assert len(expected) > 100
    for path, image in zip(expected, decode_images(expected, decoder), strict=True):
        assert_identical(image, expected[path], path.name)


def test_other_formats_join_the_batch_whatever_their_names(tmp_path, device, sent_to_pillow):
    image = picture(61, 47)
    others = [
        encode(image, progressive=True),
        encode(image.convert("RGBA"), "PNG"),
        encode(image, "WEBP"),
        encode(image.convert("CMYK")),
        encode(image.convert("P"), "GIF"),
        encode(image, "BMP"),
    ]
    paths = []
    for number, file in enumerate(itertools.chain(*([other, encode(image)] for other in others))):
        paths.append(tmp_path / f"{number}.JPEG")
        paths[-1].write_bytes(file)
    for path, decoded in zip(paths, decode_images(paths, device), strict=True):
        assert_identical(decoded, pillow_pixels(path), path.name)
    assert sorted(sent_to_pillow) == sorted(map(str, paths[6::2]))


def test_every_kind_of_source(tmp_path, device):
    file = encode(picture(30, 20))
    path = tmp_path / "café \udcff.jpg"
    path.write_bytes(file)
    sources = [path, file, str(path), bytearray(file), io.BytesIO(file).getbuffer()]
    images = decode_images(iter(sources), device)
    assert len(images) == len(sources)
    for image in images:
        assert image.is_contiguous()
        assert_identical(image, pillow_pixels(file))


def test_more_sources_than_are_ever_in_flight(device):
    files = [encode(picture(8 + number, 8, number)) for number in range(7)]
    images = decode_images(files * 200, device)
    assert [image.shape[1] for image in images] == list(range(8, 15)) * 200
    assert_identical(images[-1], pillow_pixels(files[-1]))
    assert decode_images([], device) == []


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="in a list"):
        decode_images("photo.jpg")
    with pytest.raises(TypeError, match=r"sources\[1\] must be a path or bytes, got int"):
        decode_images(["photo.jpg", 3])
    with pytest.raises(ValueError, match="null character"):
        decode_images(["a\0b"], "cpu")
    with pytest.raises(ValueError, match="'meta'"):
        decode_images([], "meta")
