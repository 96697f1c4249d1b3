"""The steps after a video's decoding run as one program, and give what they give one by one."""

import gc
import re
import weakref

import numpy as np
import pytest
from support.oracles.pipelines import (
    api,
    assert_close,
    feed,
    mixed,
    pipeline_of,
    run_graph,
    samples_of,
)
from support.oracles.tolerances import EXACT, ROUNDED

pytest.importorskip("av")
from support.writers.videos import decode_video, write_video

import torchdali.experimental.dynamic as ndd
from torchdali._dali.data.clips import Widened
from torchdali._dali.data.images import OutputImages
from torchdali._dali.ops.video import frames as decoding
from torchdali.pipeline.experimental import pipeline_def

FILL = [9, 200, 70]
NUMBERS = [3, 1, 1, 4], [0, 2, 50], [5, 6]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, sizes = tmp_path_factory.mktemp("videos"), [(64, 48), (38, 50), (64, 48)]
    return [write_video(folder / f"{k}.mp4", frames=7, size=size) for k, size in enumerate(sizes)]


@pytest.fixture
def programs(monkeypatch):
    """The number of frames in each program that the engine runs."""
    counts, recipe = [], OutputImages.recipe

    def spy(images):
        counts.append(len(images))
        return recipe(images)

    monkeypatch.setattr(OutputImages, "recipe", spy)
    return counts


def each(dali, *values):
    return feed(dali, values, dtype=np.float32 if isinstance(values[0], float) else np.int32)


def normalized(dali, video, layout="FCHW", **how):
    moments = {"mean": [110.0, 100, 90], "std": 57.0, "mirror": each(dali, 1, 0, 1)}
    return dali.fn.crop_mirror_normalize(video, output_layout=layout, **moments, **how)


def training(dali, video):
    return dali.fn.random_resized_crop(video, size=[20, 24], seed=3)


def evaluation(dali, video):
    return dali.fn.crop(dali.fn.resize(video, resize_shorter=30), crop=(24, 24))


def recolouring(dali, video):
    video = dali.fn.hsv(
        dali.fn.flip(video, vertical=each(dali, 0, 1, 1)), hue=each(dali, 9.0, 0, 70)
    )
    return normalized(dali, dali.fn.contrast(video, contrast=1.3), "CFHW", crop=(30, 31))


def greying(dali, video):
    spaces = {"image_type": dali.types.RGB, "output_type": dali.types.GRAY}
    window = dali.fn.slice(video, start=[3, 5], shape=[20, 9], axis_names="HW")
    return dali.fn.color_space_conversion(window, **spaces)


def flickering(dali, video):
    hues = feed(dali, [20.0 * np.array(own) for own in NUMBERS], dtype=np.float32)
    return normalized(dali, dali.fn.hue(video, hue=dali.fn.per_frame(hues)), "FHWC")


def rearranging(dali, video):
    order = feed(dali, [[3, 0], [2, 2, 1], [1, 0, 1, 0]], dtype=np.int32)
    video = dali.fn.flip(video, horizontal=each(dali, 0, 1, 0))
    return normalized(dali, dali.fn.sequence_rearrange(video, new_order=order))


def extracting(dali, video):
    return normalized(dali, dali.fn.element_extract(video, element_map=[1]), "CHW", crop=(8, 9))


def branching(dali, video):
    if each(dali, 1, 0, 1):
        video = dali.fn.crop(video, crop=(20, 21))
    else:
        video = dali.fn.brightness(video, brightness=0.7)
    return normalized(dali, video)


def run(process, source):
    """One batch, and none ahead of it."""

    @api("torchdali").pipeline_def(batch_size=3, num_threads=2, enable_conditionals=True)
    def outputs(dali):
        once = dali.fn.external_source([np.zeros(3)])
        video = process(dali, source(dali))
        return video, video.source_info(), once

    return [(batch.layout(), samples_of(batch)) for batch in outputs(api("torchdali")).run()[:2]]


@pytest.mark.parametrize(
    ("process", "tolerance", "frames"),
    [
        (training, ROUNDED, 9),
        (evaluation, ROUNDED, 9),
        *(
            (process, EXACT, 9)
            for process in (recolouring, greying, flickering, rearranging, branching)
        ),
        (extracting, EXACT, 3),
    ],
)
def test_a_chain_is_one_program(process, tolerance, frames, paths, anywhere, programs):
    clips = []
    for path, numbers in zip(paths, NUMBERS, strict=True):
        whole = decode_video(path)
        clips.append([whole[k] if k < 7 else np.full_like(whole[0], FILL) for k in numbers])

    def decoded(dali):
        files, _ = dali.fn.readers.file(files=paths)
        which = {"frames": feed(dali, NUMBERS, dtype=np.int32), "fill_value": FILL}
        return dali.fn.decoders.video(files, device=mixed(anywhere), **which)

    video, (_, names) = run(process, decoded)
    assert programs == [frames]
    assert [name.tobytes().decode() for name in names] == paths
    assert_close([video], run(process, lambda dali: feed(dali, clips, "FHWC"))[:1], tolerance)


def test_floats_are_not_made_for_operators_that_read_bytes(paths, anywhere, monkeypatch):
    def outputs(dali, video):
        return dali.fn.resize(video, size=[9, 11]), normalized(
            dali, video, dtype=dali.types.FLOAT16
        )

    def read(dali):
        how = {"sequence_length": 7, "dtype": dali.types.FLOAT, "device": anywhere}
        return outputs(dali, dali.fn.readers.video(filenames=paths, **how))

    def fed(dali):
        return outputs(dali, feed(dali, map(decode_video, paths), "FHWC", anywhere, np.float32))

    monkeypatch.delattr(Widened, "_make_data")
    assert_close(run_graph(read, 3)[0], run_graph(fed, 3)[0])


@pytest.mark.gpu
@pytest.mark.parametrize("shuffles", [False, True])
def test_frames_from_nvdec(shuffles, tmp_path):
    path = write_video(tmp_path / "a.mp4", frames=150, size=(320, 240), key_every=70)
    frames = decode_video(path)
    frames = np.concatenate([frames, 0 * frames[:1]])[:, :99, 199::-1].transpose(0, 3, 1, 2)

    def graph(dali):
        how = {"random_shuffle": shuffles, "pad_sequences": True, "enable_frame_num": "sequence"}
        given = {"filenames": [path] * 9, "sequence_length": 16, "stride": 2}
        video, numbers = dali.fn.readers.video(device="gpu", **given, **how)
        window = {"crop": (99, 200), "crop_pos_x": 0, "crop_pos_y": 0, "mirror": 1}
        return dali.fn.crop_mirror_normalize(video, output_layout="FCHW", **window), numbers

    pipeline = pipeline_of(graph, 3)
    for _ in range(30):
        clips, numbers = map(samples_of, pipeline.run())
        assert np.array_equal(clips, frames[np.array(numbers)])
    assert "frames by NVDEC" in pipeline.report().video


def test_dynamic_mode_fuses_and_keeps_only_the_result(paths, programs, monkeypatch):
    planes, piece = [], decoding.Piece

    def spy(numbers, made):
        planes.append(weakref.ref(made))
        return piece(numbers, made)

    monkeypatch.setattr(decoding, "Piece", spy)
    video = ndd.decoders.video(np.fromfile(paths[0], np.uint8))
    corner = ndd.flip(ndd.crop(video, crop=(8, 9), crop_pos_x=0, crop_pos_y=0))
    del video
    assert np.array_equal(corner.cpu(), decode_video(paths[0])[:, :8, 8::-1])
    gc.collect()
    assert programs == [7] and [held() for held in planes] == [None]


def test_debug_mode_gives_the_same(paths):
    dali = api("torchdali")

    def graph():
        video = dali.fn.readers.video(
            filenames=paths, sequence_length=3, step=5, pad_sequences=True
        )
        return dali.fn.crop_mirror_normalize(dali.fn.flip(video), std=3.0, output_layout="FCHW")

    settings = {"batch_size": 3, "num_threads": 1, "device_id": None}
    plain, debugged = (pipeline_def(graph, debug=debug, **settings)() for debug in (False, True))
    for _ in range(2):
        assert_close(*([("", samples_of(pipeline.run()[0]))] for pipeline in (debugged, plain)))


def test_the_report_says_who_decodes(paths):
    pipeline = pipeline_of(
        lambda dali: dali.fn.readers.video(filenames=paths, sequence_length=3), 2
    )
    assert "decodes videos" in pipeline.report().reason and pipeline.report().video is None
    pipeline.run()
    # Clips of the batches ahead count as soon as each is decoded.
    assert re.match(r"(6|9|12|15|18) frames by the host", pipeline.report().video)
