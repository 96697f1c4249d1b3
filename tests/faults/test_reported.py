"""Faults that users of other loaders have reported, where no other test has the very case."""

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support.cases.ways import BATCH, COUNT, WAYS, build, check_batches
from support.oracles.loading import assert_compiles_exactly
from support.oracles.pipelines import feed, run_graph
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from torchvision.datasets import ImageFolder

from torchdali import DataLoader, Pipeline, fn, types
from torchdali.plugin.pytorch import DALIClassificationIterator, LastBatchPolicy


def shard_of(count, batch_size, policy, **reader):
    with Pipeline(batch_size, 1) as pipeline:
        pipeline.set_outputs(*fn.readers.file(files=[__file__] * count, name="Reader", **reader))
    return DALIClassificationIterator(
        pipeline, reader_name="Reader", last_batch_policy=policy, auto_reset=True
    )


def ids_of(iterator):
    return [step["label"].flatten().tolist() for (step,) in iterator]


def folder_of(root, files, *geometry):
    (root / "class").mkdir()
    for number, file in enumerate(files):
        (root / "class" / f"{number}.JPEG").write_bytes(file)
    return ImageFolder(root, v1.Compose([*geometry, v1.PILToTensor()]))


def decoded(files, device, then=lambda images: images, **how):
    def graph(dali):
        encoded = feed(dali, [np.frombuffer(file, np.uint8) for file in files])
        return then(
            fn.decoders.image(encoded, device="mixed" if device == "cuda" else "cpu", **how)
        )

    return run_graph(graph, len(files))[0][0][1]


def check_both_apis(files, root, device):
    assert_compiles_exactly(folder_of(root, files), device, batch_size=len(files))
    for file, image in zip(files, decoded(files, device), strict=True):
        assert_identical(torch.from_numpy(image), pillow_pixels(file))


def test_a_short_padded_shard_keeps_ranks_in_step_with_an_empty_batch():
    reader = {"num_shards": 4, "pad_last_batch": True}
    ranks = [shard_of(26, 6, LastBatchPolicy.PARTIAL, shard_id=k, **reader) for k in range(4)]
    for _ in range(2):
        epoch = list(map(ids_of, ranks))
        assert sorted(index for rank in epoch for step in rank for index in step) == [*range(26)]
        assert sorted([*map(len, rank)] for rank in epoch) == [[6, 0], [6, 0], [6, 1], [6, 1]]


@pytest.mark.parametrize("way", WAYS)
def test_after_a_break_loaders_restart_and_dalis_iterator_goes_on(way, root, crops, device):
    epochs = build(way, root, device, num_workers=0)
    next(iter(epochs))
    check_batches(epochs, crops, range(BATCH * hasattr(epochs, "pipeline"), COUNT))


@pytest.mark.parametrize("policy", LastBatchPolicy)
@pytest.mark.parametrize("padded", [True, False])
def test_a_fixed_shard_does_not_drift(policy, padded):
    reader = {"num_shards": 3, "stick_to_shard": True, "pad_last_batch": padded}
    for shard in range(3):
        iterator = shard_of(7, 2, policy, shard_id=shard, **reader)
        epochs = [(len(iterator), ids_of(iterator)) for _ in range(5)]
        assert all(length == len(steps) for length, steps in epochs)
        assert not padded or epochs == [epochs[0]] * 5


@pytest.mark.parametrize("size", [(512, 384), (511, 383)])
def test_downscaling_is_antialiased(size, tmp_path, device):
    board = np.indices(size[::-1]).sum(0)[..., None].repeat(3, 2) % 2 * 255
    noise = np.random.default_rng(0).integers(0, 256, board.shape)
    files = [encode(Image.fromarray(own.astype(np.uint8)), quality=100) for own in (board, noise)]
    dataset = folder_of(tmp_path, files, v1.Resize(256), v1.CenterCrop(224))
    assert_compiles_exactly(dataset, device, batch_size=2)
    # DALI rounds the longer side to the nearest, where torchvision rounds it down.
    size = [256, 256 * size[0] // size[1]]
    images = decoded(files, device, lambda images: fn.resize(images, size=size))
    crops = [v1.CenterCrop(224)(torch.from_numpy(image).permute(2, 0, 1)) for image in images]
    for crop, (expected, _) in zip(crops, dataset, strict=True):
        assert (crop.int() - expected).abs().max() <= 1


def test_chroma_is_interpolated_up_to_the_last_row_and_column(tmp_path, device):
    is_red = (np.indices((17, 33)) // [[[4]], [[8]]]).sum(0)[..., None] % 2
    image = Image.fromarray(np.where(is_red, [255, 0, 0], [0, 0, 255]).astype(np.uint8))
    check_both_apis([encode(image, subsampling=own) for own in (2, 0)], tmp_path, device)


def test_empty_and_text_files_between_good_ones(tmp_path, device):
    good = encode(picture(9, 9))
    dataset = folder_of(tmp_path, [good, b"", b"text", good])
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    with pytest.raises(OSError, match=r"1\.JPEG"):
        list(DataLoader(dataset, 4, device=device))
    for on_error, expected in [("skip", 2), ("replace", 4)]:
        loader = DataLoader(dataset, 4, device=device, on_error=on_error)
        ((_, labels),) = loader
        assert (len(labels), set(labels.tolist())) == (expected, {0, 3})
        assert len(loader.report().skipped) == 2


def test_cmyk_and_ycck_beside_rgb_and_grey(tmp_path, device):
    files = [encode(picture(16, 16).convert(mode)) for mode in ("CMYK", "RGB", "L")]
    ycck = bytearray(files[0])
    ycck[ycck.index(b"Adobe") + 11] = 2  # The colour transform.
    assert not torch.equal(pillow_pixels(bytes(ycck)), pillow_pixels(files[0]))
    check_both_apis([*files, bytes(ycck)], tmp_path, device)


def test_the_format_comes_from_the_content(tmp_path, device):
    options = [{}, {"progressive": True}, {"format": "PNG"}]
    files = [encode(picture(20, 20, seed), **own) for seed, own in enumerate(options)]
    check_both_apis(files, tmp_path, device)


def test_sixteen_bit_png(tmp_path, device):
    values = np.uint16([[0, 255], [256, 65535]])
    files = [encode(Image.fromarray(values), "PNG")]
    (wide,) = decoded(files, device, output_type=types.GRAY, dtype=types.UINT16)
    assert wide[..., 0].tolist() == values.tolist()
    assert decoded(files, device)[0][..., 0].tolist() == [[0, 1], [1, 255]]
    assert_compiles_exactly(folder_of(tmp_path, files), device)  # Pillow clips.
