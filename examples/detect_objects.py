"""Trains a small single-shot detector with SSD's input chain, on a generated COCO data set."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

from torchdali import fn, pipeline_def, types
from torchdali.plugin.pytorch import DALIGenericIterator

COLOURS = "red", "green", "blue"
SIZE, CELLS, SCALES = 96, 6, (0.3, 0.6)
HAS_GPU = torch.cuda.is_available()


def generate_coco(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    images, annotations = [], []
    for number in range(count):
        width, height = random.integers(120, 200, 2).tolist()
        image = Image.new("RGB", (width, height), "gray")
        for kind in random.integers(len(COLOURS), size=random.integers(1, 4)).tolist():
            w, h = random.integers(30, 70, 2).tolist()
            x, y = random.integers([width - w, height - h]).tolist()
            ImageDraw.Draw(image).rectangle([x, y, x + w - 1, y + h - 1], COLOURS[kind])
            annotations.append({"image_id": number, "category_id": kind, "bbox": [x, y, w, h]})
        image.save(root / f"{number}.jpg")
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
    categories = [{"id": kind, "name": name} for kind, name in enumerate(COLOURS)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content))


def anchors() -> list[float]:
    centres = [(cell + 0.5) / CELLS for cell in range(CELLS)]
    boxes = [(x, y, scale / 2) for y in centres for x in centres for scale in SCALES]
    return [edge for x, y, half in boxes for edge in (x - half, y - half, x + half, y + half)]


@pipeline_def(batch_size=16, num_threads=4, seed=0)
def training(root: Path) -> Any:
    files, boxes, labels = fn.readers.coco(
        file_root=root,
        annotations_file=root / "instances.json",
        ratio=True,
        ltrb=True,
        skip_empty=True,
        random_shuffle=True,
        name="Reader",
    )
    start, shape, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1],
        aspect_ratio=[0.5, 2],
    )
    images = fn.decoders.image_slice(files, start, shape, device="mixed" if HAS_GPU else "cpu")
    images = fn.resize(images, size=[SIZE, SIZE], min_filter=types.INTERP_TRIANGULAR)
    images = fn.hsv(images, saturation=fn.random.uniform(range=[0.5, 1.5]), dtype=types.FLOAT)
    images = fn.brightness_contrast(
        images,
        brightness=fn.random.uniform(range=[0.875, 1.125]),
        contrast=fn.random.uniform(range=[0.5, 1.5]),
        contrast_center=128,
        dtype=types.UINT8,
    )
    mirror = fn.random.coin_flip()
    images = fn.crop_mirror_normalize(images, mean=128, std=64, mirror=mirror)
    boxes = fn.bb_flip(boxes.gpu() if HAS_GPU else boxes, ltrb=True, horizontal=mirror)
    offsets, labels = fn.box_encoder(boxes, labels, anchors=anchors(), offset=True)
    return images, offsets, labels


def train(root: Path, epochs: int) -> None:
    names = ["images", "offsets", "labels"]
    loader = DALIGenericIterator(training(root), names, reader_name="Reader")
    values = 4 + 1 + len(COLOURS)  # For each anchor: an offset, and scores with the background's.
    model = nn.Sequential(
        nn.Conv2d(3, 16, 8, stride=8),
        nn.ReLU(),
        nn.Conv2d(16, 32, 6, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(32, len(SCALES) * values, 3, padding=1),
    ).to("cuda" if HAS_GPU else "cpu")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for epoch in range(epochs):
        losses = []
        for (batch,) in loader:
            guesses = model(batch["images"]).permute(0, 2, 3, 1).reshape(-1, values)
            offsets, labels = batch["offsets"].view(-1, 4), batch["labels"].view(-1).long()
            loss = nn.functional.cross_entropy(guesses[:, 4:], labels)
            loss += nn.functional.smooth_l1_loss(guesses[labels > 0, :4], offsets[labels > 0])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    epochs = parser.parse_args().epochs
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as root:
        generate_coco(Path(root), 128)
        train(Path(root), epochs)


if __name__ == "__main__":
    main()
