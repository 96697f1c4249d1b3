"""Decoding, and the fusion of what follows it."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from support.oracles.pipelines import assert_close, feed, largest_gap, mixed, run_graph
from support.oracles.tolerances import EXACT, FLOAT, ROUNDED, ROUNDED_TWICE
from support.writers.images import encode, picture
from support.writers.png_writer import INDEXED, join_chunks, png_chunks

from torchdali import fn, pipeline_def
from torchdali._engine.devices import choose_device
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import Bundle
from torchdali._program.programs import Program, Programs, identity_table

pytestmark = pytest.mark.filterwarnings("ignore")
MEAN, STD = [124, 116, 104], [58, 57, 57]


def buffers(dali, files):
    return feed(dali, [np.frombuffer(file, np.uint8) for file in files])


def oriented(orientation, format="JPEG", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture(37, 22), format, exif=exif, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"format": "TIFF"}, {"format": "PNG"}, {"format": "WEBP"}],
)
def test_orientation(options, anywhere):
    files = [oriented(turn, **options) for turn in range(1, 9)]

    def graph(dali):
        encoded = buffers(dali, files)
        return dali.fn.decoders.image(encoded, device=mixed(anywhere)), dali.fn.peek_image_shape(
            encoded
        )

    (_, images), (_, shapes) = run_graph(graph, 8)[0]
    for file, image, shape in zip(files, images, shapes, strict=True):
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
        assert np.array_equal(image, expected)
        assert tuple(shape) == expected.shape


def test_a_png_without_its_palette_decodes_as_in_pillow():
    file = join_chunks([chunk for chunk in png_chunks(5, 4, INDEXED) if chunk[0] != b"PLTE"])

    def graph(dali):
        return dali.fn.decoders.image(buffers(dali, [file]), output_type=dali.types.ANY_DATA)

    ((_, [image]),) = run_graph(graph, 1)[0]
    assert np.array_equal(image, Image.open(io.BytesIO(file)).convert("RGB"))


_WIDE = Image.fromarray(np.uint16([[0, 255, 256, 65535], [9, 30000, 1000, 128]]))
FILES = {
    "JPEG": [
        encode(picture(30, 21), subsampling=0),
        oriented(6),
        encode(picture(9, 14).convert("L")),
    ],
    "PNG": [encode(picture(30, 21).convert(mode), "PNG") for mode in ("RGBA", "P", "L", "1")],
    "others": [
        encode(picture(30, 21), "BMP"),
        encode(picture(9, 9), "PPM"),
        encode(picture(8, 9), "TIFF"),
    ],
    "16 bits": [encode(_WIDE, "PNG")],
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "call",
    [
        "decoders.image(x)",
        "decoders.image(x, output_type=types.BGR, adjust_orientation=False)",
        "decoders.image(x, output_type=types.YCbCr)",
        "decoders.image(x, dtype=types.UINT16)",
        "decoders.image(x, dtype=types.FLOAT)",
        "decoders.image_crop(x, crop=(2, 3), crop_pos_x=0.9)",
        "decoders.image_slice(x, rel_start=[0.25, 0.5], rel_end=[1.0, 1.0])",
        "peek_image_shape(x, image_type=types.ANY_DATA)",
    ],
)
def test_against_dali(kind, call):
    def graph(dali):
        return eval(f"fn.{call}", {**vars(dali), "x": buffers(dali, FILES[kind])})

    ours, theirs = (
        run_graph(graph, len(FILES[kind]), name)[0] for name in ("torchdali", "nvidia.dali")
    )
    assert_close(ours, theirs, FLOAT if "FLOAT" in call else EXACT)


def test_any_data_keeps_each_files_channels(where):
    pictures = [picture(9, 7).convert(mode) for mode in ("L", "LA", "RGB", "RGBA")]

    def graph(dali):
        encoded = buffers(dali, [encode(image, "PNG") for image in pictures])
        return dali.fn.decoders.image(encoded, device=mixed(where), output_type=dali.types.ANY_DATA)

    ((_, images),) = run_graph(graph, 4)[0]
    assert all(map(np.array_equal, images, (np.atleast_3d(image) for image in pictures)))


CHAINS = {
    "training": [
        "decoders.image_random_crop(x, device=mixed, seed=1)",
        "resize(x, resize_x=24, resize_y=20, interp_type=types.INTERP_TRIANGULAR)",
        "crop_mirror_normalize(x, mean=MEAN, std=STD, mirror=fn.random.coin_flip(seed=2))",
    ],
    "validation": [
        "decoders.image(x, device=mixed)",
        "resize(x, size=30, mode='not_smaller', antialias=False)",
        "crop_mirror_normalize(x, crop=(24, 24), std=9, dtype=types.FLOAT16, output_layout='HWC')",
    ],
    "colours": [
        "decoders.image(x, device=mixed, output_type=types.BGR)",
        "color_twist(x, hue=fn.random.uniform(range=(-90, 90), seed=1), contrast=1.3)",
        "gaussian_blur(x, sigma=fn.random.uniform(range=(0.1, 2), shape=[2], seed=2))",
        "color_space_conversion(x, image_type=types.RGB, output_type=types.GRAY)",
        "brightness_contrast(x, brightness=0.8, brightness_shift=0.1)",
        "color_space_conversion(x, image_type=types.GRAY, output_type=types.YCbCr)",
        "brightness(x, brightness=fn.random.uniform(range=(0, 2), seed=3))",
    ],
    "flips between": [
        "decoders.image_crop(x, device=mixed, crop=(20, 21))",
        "flip(x, vertical=fn.random.coin_flip(seed=3))",
        "random_resized_crop(x, size=17, seed=4)",
        "flip(x)",
        "crop(x, crop=(9, 11))",
        "crop_mirror_normalize(x, mean=MEAN)",
    ],
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_one_recipe_with_the_unfused_results(name, anywhere, folder, recipes):
    files = [path.read_bytes() for path in folder.rglob("*.jpg")] + [
        oriented(7),
        oriented(2, "PNG"),
    ]

    def stages(dali):
        nodes = [buffers(dali, files)]
        for call in CHAINS[name]:
            names = {
                **vars(dali),
                "x": nodes[-1],
                "mixed": mixed(anywhere),
                "MEAN": MEAN,
                "STD": STD,
            }
            nodes.append(eval(f"fn.{call}", names))
        return nodes

    ((_, fused),) = run_graph(lambda dali: stages(dali)[-1], len(files), prefetch_queue_depth=1)[0]
    assert len(recipes) == 1
    *_, (_, unfused) = run_graph(stages, len(files), prefetch_queue_depth=1)[0]
    assert len(recipes) >= 3
    assert all(map(np.array_equal, fused, unfused))


def test_files_may_start_anywhere_in_their_buffer(decoder):
    files = [encode(picture(40 + number, 33)) for number in range(40)]
    gaps = [*range(32), 4000, 4095, 4096, 4097, 4300, 9000, 0, 1]
    contents = b"".join(b"\xff" * gap + file for gap, file in zip(gaps, files, strict=True))
    memory = torch.zeros(1 << 18, dtype=torch.uint8, pin_memory=decoder == "cuda")
    memory.numpy()[: len(contents)] = np.frombuffer(contents, np.uint8)
    sizes = np.array(list(map(len, files)))
    extents = np.stack([(sizes + gaps).cumsum() - sizes, sizes], 1)
    bundle = Bundle(memory.numpy(), extents, [""] * len(files), memory)
    programs = Programs([Program([], identity_table())])
    engine = Engine(choose_device(decoder), 2)
    engine.add(Recipe(bundle, programs, programs.rows([0] * len(files)), SeparateBytes()))
    result = engine.take()
    assert result.pillow_decoded == 0
    for file, image in zip(files, result.images, strict=True):
        assert np.array_equal(image.cpu(), Image.open(io.BytesIO(file)))


@pytest.mark.large
def test_the_validation_chain_on_photos(sample_data, where):
    files = sorted((sample_data / "photos").iterdir())

    def graph(dali, device=None):
        encoded, _ = dali.fn.readers.file(files=list(map(str, files)))
        images = dali.fn.decoders.image(encoded, device=device or mixed(where))
        return dali.fn.crop(dali.fn.resize(images, resize_shorter=256), crop=(224, 224))

    theirs = run_graph(lambda dali: graph(dali, "cpu"), len(files), "nvidia.dali")[0]
    # Few photos have a size that gives coarse weights.
    tolerance = replace(ROUNDED_TWICE, bias=ROUNDED.bias)
    assert_close(run_graph(graph, len(files))[0], theirs, tolerance)


def test_random_windows_have_dalis_distribution():
    rows, columns = np.mgrid[:90, :240]
    file = encode(Image.fromarray(np.dstack([rows, columns, rows]).astype(np.uint8)), "PNG")

    def windows(package):
        def graph(dali):
            return dali.fn.decoders.image_random_crop(
                buffers(dali, [file] * 500), num_attempts=3, seed=1
            )

        images = [
            image for ((_, batch),) in run_graph(graph, 500, package, steps=4) for image in batch
        ]
        return np.array([[*image[0, 0, :2], *image.shape[:2]] for image in images], float)

    ours, theirs = windows("torchdali"), windows("nvidia.dali")
    for own, their in zip(ours.T, theirs.T, strict=True):
        assert largest_gap(own, their) < 0.07  # Chance exceeds this once in 10,000.


@pytest.mark.parametrize("content", [b"", b"text", encode(picture(90, 90))[:900]])
def test_a_bad_file_is_named_and_the_next_batch_is_whole(content, tmp_path, anywhere):
    (tmp_path / "bad.jpg").write_bytes(content)
    (tmp_path / "good.jpg").write_bytes(encode(picture(9, 9)))

    @pipeline_def(batch_size=1)
    def graph():
        encoded, label = fn.readers.file(
            file_root=tmp_path, files=["bad.jpg", "gone.jpg", "good.jpg"]
        )
        return fn.decoders.image(encoded, device=mixed(anywhere)), label

    pipeline = graph()
    for name in ("bad", "gone"):
        with pytest.raises(OSError, match=rf"test_decoders.py:\d+.*{name}.jpg"):
            pipeline.run()
    assert pipeline.run()[1].at(0) == 2
