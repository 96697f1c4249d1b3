"""Graphs that run as one recipe, written before any file is opened, against the general way."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.images import encode, picture
from support.pipelines import api, mixed, samples_of
from support.records import FORMATS, payload_node, write_payloads

from torchdali._engine.engine import Engine
from torchdali._graph import executor
from torchdali._graph.workers import Workers
from torchdali.auto_aug.rand_augment import rand_augment

pytestmark = pytest.mark.filterwarnings("ignore")

FUSED = [
    "resize(image(), size=(17, 23))",
    "resize(image(), resize_x=each(3, 90), resize_y=each(3, 90), antialias=False)",
    "resize(image(), size=31.5, mode='stretch', min_filter=types.INTERP_NN)",
    "resize(image(adjust_orientation=False), size=40, interp_type=types.INTERP_NN)",
    "crop(resize(image(), resize_shorter=each(20, 70)), crop=(19, 20), crop_pos_x=each(0, 1))",
    "crop(resize(image(), size=(90, 70), mode='not_larger'), crop=(4, 5), rounding='truncate')",
    "crop_mirror_normalize(resize(image(), size=33, mode='not_smaller'), crop=(32, 32), mean=9)",
    "crop_mirror_normalize(image(), crop_h=8, crop_w=each(2, 9), mirror=coin(), std=[1, 2, 3])",
    "resize(image_random_crop(num_attempts=1, random_area=[0.5, 0.9]), size=12)",
    "resize(image_random_crop(output_type=types.GRAY, random_aspect_ratio=[9, 10]), size=12)",
    "flip(random_resized_crop(image(), size=(20, 9)), vertical=coin())",
    "image_crop(crop=(9, 7), crop_pos_y=each(0, 1), output_type=types.BGR)",
    "gaussian_blur(hsv(resize(image(), size=20), hue=each(0, 99) * coin()), sigma=each(0.1, 2))",
    "rand_augment(resize(image_random_crop(), size=24), n=2, m=9, shape=[24, 24])",
]
GENERAL = [
    "image()",
    "resize(image(), resize_x=20)",
    "resize(image(), size=(-20, 20))",
    "resize(image(), size=20, interp_type=types.INTERP_CUBIC)",
    "resize(image(), resize_shorter=20, max_size=25)",
    "crop(image(), crop=(90, 90), out_of_bounds_policy='pad')",
    "cast(resize(image(), size=20), dtype=types.FLOAT)",
    "resize(image(), size=20 + reductions.max(zeros(shape=[5000])))",
]


@pytest.fixture(scope="module")
def files(folder, tmp_path_factory):
    """Every orientation, by our decoder and by Pillow, and a scan that turns out to be damaged."""
    own = shutil.copytree(folder, tmp_path_factory.mktemp("fusing") / "images")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        plain = encode(picture(47, 32), exif=exif)
        variants = {
            "plain": plain,
            "damaged": plain[:-60] + b"\xff\xd3" + plain[-58:],
            "progressive": encode(picture(47, 32), exif=exif, progressive=True),
            "tiff": encode(picture(47, 32), "TIFF", exif=exif),
        }
        for name, contents in variants.items():
            (own / f"{name}{orientation}.jpg").write_bytes(contents)
    return sorted(map(str, own.rglob("*.jpg")))


def build(call, files, device, batch_size=19):
    dali = api("torchdali")
    fn = dali.fn

    def decoder(name):
        how = {"device": mixed(device)}
        return lambda **arguments: getattr(fn.decoders, name)(encoded, **how, **arguments)

    with dali.Pipeline(batch_size, 2, None, seed=5) as pipeline:
        encoded, labels = fn.readers.file(files=files)
        names = {
            **{name: getattr(fn, name) for name in dir(fn)},
            **{name: decoder(name) for name in ("image", "image_crop", "image_random_crop")},
            "types": dali.types,
            "rand_augment": rand_augment,
            "coin": fn.random.coin_flip,
            "each": lambda *limits: fn.random.uniform(range=limits),
        }
        moved = labels.gpu() if device == "gpu" else labels
        pipeline.set_outputs(moved * 2, eval(call, names), labels, moved)
    return pipeline


def steps_of(pipeline, count=3):
    return [
        [(type(b), b.layout(), b.dtype, b[0].source_info(), samples_of(b)) for b in pipeline.run()]
        for _ in range(count)
    ]


@pytest.fixture
def handed_over(monkeypatch):
    """The numbers of the iterations that the workers ran."""
    numbers, start = [], Workers.start
    monkeypatch.setattr(
        Workers, "start", lambda own, work: (numbers.append(work.number), start(own, work))[1]
    )
    return numbers


@pytest.mark.parametrize("call", FUSED + GENERAL)
def test_both_ways_give_the_same(call, files, anywhere, handed_over, monkeypatch):
    tried = steps_of(build(call, files, anywhere))
    assert bool(handed_over) == (call in GENERAL)
    monkeypatch.setattr(executor, "may_fuse", lambda _: False)
    np.testing.assert_equal(tried, steps_of(build(call, files, anywhere)))


@pytest.mark.parametrize(
    ("contents", "error", "text"),
    [
        (None, FileNotFoundError, r"readers\.file .*bad\.jpg"),
        (b"text", OSError, r"decoders\.image .*bad\.jpg"),
        (encode(picture(5, 5)), ValueError, r"crop .*outside .*bad\.jpg"),
    ],
    ids=["missing", "no image", "too small"],
)
def test_a_bad_file_fails_its_own_batch(contents, error, text, files, anywhere, tmp_path):
    if contents:
        (tmp_path / "bad.jpg").write_bytes(contents)
    listed = [*files[:3], str(tmp_path / "bad.jpg"), *files[3:9]]
    pipeline = build("crop(image(), crop=(9, 9))", listed, anywhere, batch_size=2)
    pipeline.run()
    with pytest.raises(error, match=text):
        pipeline.run()
    assert np.ravel(samples_of(pipeline.run()[2])).tolist() == [4, 5]
    assert pipeline._executor._fuser.applies


def test_ctrl_c_loses_no_batch(files, anywhere, monkeypatch):
    expected, pipeline = (
        steps_of(build(FUSED[0], files, anywhere), 8),
        build(FUSED[0], files, anywhere),
    )
    first = steps_of(pipeline, 1)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "take", interrupt)
        pipeline.run()
    np.testing.assert_equal(first + steps_of(pipeline, 7), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_records_are_read_ahead_by_the_workers(
    format, files, anywhere, handed_over, tmp_path, monkeypatch
):
    reads, submit = [], Workers.in_background
    monkeypatch.setattr(
        Workers, "in_background", lambda own, read: (reads.append(read), submit(own, read))[1]
    )
    path = tmp_path / "records"
    write_payloads(format, path, [Path(file).read_bytes() for file in files])

    def images(read):
        dali = api("torchdali")
        with dali.Pipeline(19, 2, None, seed=5) as pipeline:
            decoded = dali.fn.decoders.image(read(dali), device=mixed(anywhere))
            pipeline.set_outputs(dali.fn.resize(decoded, size=(9, 8)))
        return [samples_of(pipeline.run()[0]) for _ in range(9)]

    np.testing.assert_equal(
        images(lambda dali: payload_node(dali, format, [path])),
        images(lambda dali: dali.fn.readers.file(files=files)[0]),
    )
    assert handed_over == []
    assert len(reads) > 9  # More than the iterations that were asked for.
