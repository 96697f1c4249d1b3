"""The COCO reader, and the programs that people write around it."""

import ctypes
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support.oracles.loading import ROOT, environment_for, output_of
from support.oracles.pipelines import api, assert_close, mixed, run_graph
from support.writers.coco import write_coco

import torchdali
from torchdali import fn, ops, types
from torchdali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("coco"), 60)


def read(package="torchdali", **arguments):
    steps = run_graph(lambda dali: dali.fn.readers.coco(**arguments), 25, package, steps=3)
    return [output for outputs in steps for output in outputs]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"ltrb": True, "ratio": True, "skip_empty": True, "image_ids": True},
        {"ratio": True, "avoid_class_remapping": True, "save_img_ids": True},
        {"size_threshold": 9.0, "include_iscrowd": False, "skip_empty": True},
        {"size_threshold": 0.0, "polygon_masks": True},
        {"polygon_masks": True, "ratio": True, "image_ids": True},
        {"masks": True, "ltrb": True},
        {"pixelwise_masks": True, "image_ids": True},
        {"pixelwise_masks": True, "avoid_class_remapping": True, "include_iscrowd": False},
        {"images": ["7.jpg", "60.jpg", "7.jpg", "2.jpg"], "polygon_masks": True},
        {"shard_id": 1, "num_shards": 7, "pad_last_batch": True, "dont_use_mmap": True},
        {"shard_id": 2, "num_shards": 3, "stick_to_shard": True},
    ],
    ids=str,
)
def test_against_dali(coco, arguments):
    assert_close(read(**coco, **arguments), read("nvidia.dali", **coco, **arguments))


def test_masks_of_one_label_add_up(coco, tmp_path):
    shapes = [{"size": [2, 3], "counts": counts} for counts in ([0, 1, 5], [5, 1])]
    common = {"image_id": 5, "category_id": 1, "bbox": [0, 0, 1, 1]}
    content = {
        "images": [{"id": 5, "file_name": "1.jpg", "height": 2, "width": 3}],
        "categories": [{"id": 1}],
        "annotations": [
            common | {"segmentation": s} for s in [*shapes, [[1, 0, 2, 0, 2, 1, 1, 1]]]
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    _, masks = read(**coco | {"annotations_file": tmp_path / "a.json"}, pixelwise_masks=True)[3]
    assert masks[0][:, :, 0].tolist() == [[1, 1, 0], [0, 0, 1]]


def test_ratio_leaves_pixel_masks_alone(coco):
    assert_close(*(read(**coco, pixelwise_masks=True, ratio=r)[3::4] for r in (True, False)))


@pytest.mark.parametrize("masks", ["polygon_masks", "pixelwise_masks", "masks"])
def test_preprocessed_annotations(coco, tmp_path, masks):
    outputs = {masks: True, "image_ids": True}
    saving = {"dump_meta_files": True, "save_preprocessed_annotations_dir": tmp_path / "new"}
    expected = read(**coco, **outputs, **saving, ltrb=True, ratio=True, skip_empty=True)
    stored = {"file_root": coco["file_root"], "preprocessed_annotations": tmp_path / "new"}
    assert_close(read(**stored, **outputs), expected)
    with pytest.raises(ValueError, match=r"include_iscrowd is False, and .* saved with True"):
        read(**stored, include_iscrowd=False)


def test_preprocessed_annotations_that_cannot_be_read(coco, tmp_path):
    stored = {"file_root": coco["file_root"], "meta_files_path": tmp_path}
    with pytest.raises(FileNotFoundError, match="DALI's preprocessed annotations cannot be read"):
        read(**stored)
    path = tmp_path / "annotations.npz"
    np.savez(path, header=np.frombuffer(b'{"format": "torchdali.coco", "version": 2}', np.uint8))
    with pytest.raises(ValueError, match=r"version 2, and this torchdali reads .* version 1"):
        read(**stored)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"cannot read .*annotations\.npz"):
        read(**stored)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category_id": 77}, "category_id 77 is not among"),
        ({"bbox": [1, 2, 3]}, "4 values"),
        ({"segmentation": [[1, 2, 3]]}, "list of x and y"),
        ({"segmentation": {"size": [3, 4]}}, "'counts' is missing"),
        ({"segmentation": {"size": [4, 3], "counts": [12]}}, r"size \[4, 3\], not \[3, 4\]"),
        ({"segmentation": {"size": [3, 4], "counts": [5, 99]}}, "do not add up"),
        ({"segmentation": {"size": [3, 4], "counts": "1a"}}, "damaged"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, change, message):
    content = {
        "images": [{"id": 5, "file_name": "a.jpg", "height": 3, "width": 4}],
        "categories": [{"id": 1}],
        "annotations": [{"image_id": 5, "category_id": 1, "bbox": [0, 0, 1, 1], **change}],
    }
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=rf"bad\.json, image 5: .*{message}"):
        read(file_root=tmp_path, annotations_file=tmp_path / "bad.json", pixelwise_masks=True)


def test_other_errors(coco, tmp_path):
    (tmp_path / "cut.json").write_text(Path(coco["annotations_file"]).read_text()[:500])
    for arguments, message in [
        ({"annotations_file": tmp_path / "cut.json"}, r"cut\.json, character \d+"),
        ({"images": ["1.jpg", "x.jpg"]}, r"no image named 'x\.jpg'"),
        ({"file_root": tmp_path}, r"60\.jpg"),
        ({"polygon_masks": True, "pixelwise_masks": True}, "exclude each other"),
        ({"annotations_file": None}, "one of annotations_file, preprocessed_annotations"),
        ({"size_threshold": 99, "skip_empty": True}, "no images with objects"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            read(**coco | arguments)


def test_a_stored_pipeline_resumes(coco):
    @torchdali.pipeline_def(batch_size=7, seed=1)
    def crops():
        _, boxes, labels = fn.coco_reader(**coco, ratio=True, shuffle_after_epoch=True)
        return fn.random_bbox_crop(boxes, labels, ltrb=False, scaling=[0.3, 1])

    first = crops()
    first.run()
    second = torchdali.Pipeline.deserialize(first.serialize(), checkpoint=first.checkpoint())
    for ours, expected in zip(second.run(), first.run(), strict=True):
        assert [ours.at(k).tolist() for k in range(7)] == [
            expected.at(k).tolist() for k in range(7)
        ]


CROP = {
    "aspect_ratio": [0.5, 2.0],
    "thresholds": [0, 0.1, 0.3, 0.5, 0.7, 0.9],
    "scaling": [0.3, 1.0],
    "bbox_layout": "xyXY",
    "allow_no_crop": True,
    "num_attempts": 1,
}
CELLS = [(x / 4, y / 4) for x in range(4) for y in range(4)]
ANCHORS = [edge for x, y in CELLS for edge in (x, y, x + 0.25, y + 0.25)]


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """White squares on black, so that a box can be checked against its image."""
    root = tmp_path_factory.mktemp("squares")
    content = {"images": [], "annotations": [], "categories": [{"id": 8}]}
    for number in range(10):
        pixels, x, y = np.zeros((200, 240, 3), np.uint8), 10 + 12 * number, 90 - 8 * number
        pixels[y : y + 90, x : x + 90] = 255
        Image.fromarray(pixels).save(root / f"{number}.jpg")
        size = {"height": 200, "width": 240}
        content["images"].append({"id": number, "file_name": f"{number}.jpg", **size})
        content["annotations"].append(
            {"image_id": number, "category_id": 8, "bbox": [x, y, 90, 90]}
        )
    (root / "a.json").write_text(json.dumps(content))
    return {"file_root": root, "annotations_file": root / "a.json", "ratio": True, "ltrb": True}


def assert_shows(image, box):
    """The image is HWC, and brighter than 128 in the square."""
    rows, columns = np.nonzero(image.mean(2) > 128)
    found = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    np.testing.assert_allclose(found / np.tile(image.shape[1::-1], 2), box, atol=0.04)


def assert_encodes(images, boxes, labels):
    for image, own, kinds in zip(images.float().cpu(), boxes.cpu(), labels.cpu(), strict=True):
        centre, size = own[kinds == 1][0].numpy().reshape(2, 2)
        assert_shows(image.permute(1, 2, 0).numpy(), [*centre - size / 2, *centre + size / 2])


def test_ssd_with_functions_and_an_iterator(squares, anywhere):
    @torchdali.pipeline_def(batch_size=4, num_threads=2, seed=3)
    def ssd():
        files, boxes, labels = fn.readers.coco(
            **squares, skip_empty=True, shuffle_after_epoch=True, name="Reader"
        )
        start, shape, boxes, labels = fn.random_bbox_crop(boxes, labels, device="cpu", **CROP)
        images = fn.decoders.image_slice(
            files, start, shape, device=mixed(anywhere), output_type=types.RGB
        )
        images = fn.resize(images, resize_x=64, resize_y=64, min_filter=types.INTERP_TRIANGULAR)
        factor = fn.random.uniform(range=[0.9, 1.1])
        images = fn.hsv(images, dtype=types.FLOAT, hue=factor, saturation=factor)
        images = fn.brightness_contrast(
            images, contrast_center=128, dtype=types.UINT8, brightness=factor, contrast=factor
        )
        coin = fn.random.coin_flip(probability=0.5)
        boxes = fn.bb_flip(boxes.gpu() if anywhere == "gpu" else boxes, ltrb=True, horizontal=coin)
        images = fn.crop_mirror_normalize(images, crop=(64, 64), mirror=coin, dtype=types.FLOAT16)
        return images, *fn.box_encoder(boxes, labels, criteria=0.5, anchors=ANCHORS)

    names = ["images", "boxes", "labels"]
    loader = DALIGenericIterator(
        ssd(), names, reader_name="Reader", last_batch_policy=LastBatchPolicy.FILL
    )
    batches = [batch for _ in range(2) for (batch,) in loader]
    assert len(batches) == 5
    for batch in batches:
        assert_encodes(*map(batch.get, names))


def test_ssd_with_classes_and_an_iterator_of_its_own(squares, where):
    dali = api("torchdali")

    class SSD(dali.Pipeline):
        def __init__(self):
            super().__init__(batch_size=5, num_threads=2, device_id=None, seed=3)
            self.input = dali.ops.readers.COCO(**squares, skip_empty=True, shard_id=0, num_shards=1)
            self.crop = dali.ops.RandomBBoxCrop(device="cpu", **CROP)
            self.decode = dali.ops.decoders.ImageSlice(device="cpu", output_type=dali.types.RGB)
            self.coin = dali.ops.random.CoinFlip(probability=0.5)
            self.flip, self.bb_flip = dali.ops.Flip(device="cpu"), dali.ops.BbFlip(ltrb=True)
            self.resize = dali.ops.Resize(resize_x=64, resize_y=64)
            self.normalize = dali.ops.CropMirrorNormalize(device=where, mirror=0)
            self.encode = dali.ops.BoxEncoder(device="cpu", criteria=0.5, anchors=ANCHORS)

        def define_graph(self):
            files, boxes, labels = self.input(name="Reader")
            start, shape, boxes, labels = self.crop(boxes, labels)
            coin = self.coin()
            images = self.resize(self.flip(self.decode(files, start, shape), horizontal=coin))
            outputs = images, *self.encode(self.bb_flip(boxes, horizontal=coin), labels)
            images, boxes, labels = (node.gpu() if where == "gpu" else node for node in outputs)
            return self.normalize(images), boxes, labels

    pipeline = SSD()
    pipeline.build()
    assert pipeline.epoch_size("Reader") == 10
    pipeline._prefetch()
    for _ in range(3):
        copies = []
        for output in pipeline.share_outputs():
            tensor = output.as_tensor()
            zeros = np.zeros(tensor.shape(), types.to_numpy_type(tensor.dtype))
            copies.append(torch.from_numpy(zeros).to("cuda" if where == "gpu" else "cpu"))
            tensor.copy_to_external(ctypes.c_void_p(copies[-1].data_ptr()))
        pipeline.release_outputs()
        pipeline.schedule_run()
        assert_encodes(*copies)


def test_retinanet_with_old_names_and_ragged_outputs(squares, anywhere):
    pipeline = torchdali.Pipeline(5, 2, None, seed=42, prefetch_queue_depth=2)
    with pipeline:
        files, boxes, labels, ids = ops.COCOReader(**squares, save_img_ids=True)()
        start, shape, boxes, labels = ops.RandomBBoxCrop(device="cpu", **CROP)(boxes, labels)
        decode = ops.ImageDecoderSlice(device=mixed(anywhere))
        resize = ops.Resize(device=anywhere, interp_type=types.INTERP_CUBIC, save_attrs=True)
        longer = ops.Uniform(range=[80.0, 96.0])()
        images, sources = resize(decode(files, start, shape), resize_longer=longer)
        coin = ops.CoinFlip(probability=0.5)()
        boxes = ops.BbFlip(device="cpu", ltrb=True)(boxes, horizontal=coin)
        images = ops.Flip(device=anywhere)(images, horizontal=coin)
        contrast = ops.NormalDistribution(mean=1.0, stddev=0.05)()
        images = ops.BrightnessContrast(device=anywhere)(images, contrast=contrast)
        paste = ops.Paste(
            device=anywhere, fill_value=0, ratio=1.0, min_canvas_size=96, paste_x=0, paste_y=0
        )
        pipeline.set_outputs(paste(images), boxes, labels, ids, sources, images)
    for step in range(2):
        canvases, boxes, labels, ids, sources, images = pipeline.run()
        assert canvases.shape() == [(96, 96, 3)] * 5
        for row in range(5):
            assert (ids.at(row).tolist(), labels.at(row).tolist()) == ([5 * step + row], [1])
            height, width, _ = images[row].shape()
            source = sources.as_cpu().at(row)
            assert height / width == pytest.approx(source[0] / source[1], abs=0.05)
            assert_shows(canvases.as_cpu().at(row)[:height, :width], boxes.at(row)[0])


@pytest.mark.large
def test_the_example_learns(device):
    hidden = environment_for(device)
    output = output_of(ROOT / "examples" / "detect_objects.py", "--epochs=3", **hidden)
    first, _, last = map(float, re.findall(r"loss ([\d.]+)", output))
    assert last < 0.7 * first
