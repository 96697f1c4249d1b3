"""Writes a COCO data set with every kind of annotation."""

import json

import numpy as np
from PIL import Image


def packed(lengths):
    """Run lengths as COCO's text."""
    text = ""
    for place, length in enumerate(lengths):
        value, goes_on = length - (lengths[place - 2] if place > 2 else 0), True
        while goes_on:
            value, bits = divmod(value, 32)
            goes_on = value != -(bits >= 16)
            text += chr(48 + bits + 32 * goes_on)
    return text


def segmentation(random, kind, height, width):
    if kind < 2:
        cuts = np.sort(random.choice(height * width, 2 * random.integers(1, 5), replace=False))
        lengths = np.diff([0, *cuts, height * width]).tolist()
        return {"size": [height, width], "counts": packed(lengths) if kind else lengths}
    # They cross themselves, and leave the image.
    shapes = [(random.integers(3, 9), 2) for _ in range(random.integers(1, 3))]
    polygons = [random.uniform(-0.1, 1.1, shape) * (width, height) for shape in shapes]
    return [polygon.round(kind % 3).ravel().tolist() for polygon in polygons]


def write_coco(root, count):
    """Returns the reader's arguments."""
    random = np.random.default_rng(0)
    images, annotations, categories = [], [], [9, 2, 40, 4, 50, 53, 51, 52]
    for number in random.permutation(count).tolist():
        height, width = random.integers(30, 70, 2).tolist()
        name = f"{count - number}.jpg"
        images.append({"id": 3 * number, "file_name": name, "height": height, "width": width})
        coarse = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
        coarse.resize((width, height)).save(root / name, subsampling=0)
        for place, kind in enumerate(random.integers(8, size=number % 5).tolist()):
            low, high = np.sort(random.uniform(0, (width - 1, height - 1), (2, 2)), 0)
            annotations.append(
                {
                    "image_id": 3 * number,
                    # DALI loses a run-length mask that shares its label.
                    "category_id": 50 + place if kind < 2 else categories[random.integers(4)],
                    "bbox": np.round([*low, *(high - low) * (kind != 7)], 2).tolist(),
                    "iscrowd": int(kind < 2),
                    "segmentation": segmentation(random, kind, height, width),
                }
            )
    random.shuffle(annotations)
    content = {"images": images, "annotations": annotations}
    content["categories"] = [{"id": number} for number in categories]
    (root / "instances.json").write_text(json.dumps(content))
    return {"file_root": str(root), "annotations_file": str(root / "instances.json")}
