"""Compares ultralytics' loaders with torchdali's, in a process that its import may change.

The arguments are an empty folder and a device.
"""

import copy
import random
import sys
from pathlib import Path

import cv2
import numpy as np
from ultralytics.cfg import get_cfg
from ultralytics.data.build import build_dataloader, build_yolo_dataset

import torchdali
from support.oracles.tracing import assert_same_tree, seed_everything
from support.writers.images import picture
from torchdali._tracing.arrays.stand_in import files_of, living

COUNT, BATCH, SIDE = 20, 2, 64  # Its buffer holds eight batches.
DATA = {"names": {0: "a", 1: "b"}, "nc": 2, "channels": 3}


def write_detection_set(root, sides=(40, 130), png_every=COUNT + 1):
    generator = np.random.default_rng(0)
    for name in "images", "labels":
        (root / name).mkdir(parents=True)
    for number in range(1, COUNT + 1):
        image = picture(*generator.integers(*sides, 2).tolist(), number)
        name = f"{number}.{'jpg' if number % png_every else 'png'}"
        image.convert("RGB" if number % 5 else "L").save(root / "images" / name)
        boxes = generator.uniform(0.3, 0.6, (number % 4, 4))
        rows = [" ".join(map(str, [number % 2, *box])) for box in boxes]
        (root / "labels" / f"{number}.txt").write_text("\n".join(rows))
    return root


def compare(root, device, mode="train", workers=0, extra=None, **settings):
    """Without `extra`, it leaves out albumentations, whose CLAHE needs one image in a hundred."""
    config = get_cfg(overrides={"imgsz": SIDE, **settings})
    results = []
    for is_ours in False, True:
        dataset = build_yolo_dataset(copy.copy(config), str(root / "images"), BATCH, DATA, mode)
        for step in dataset.transforms.transforms:
            if type(step).__name__ == "Albumentations" and extra != "default":
                step.transform, step.contains_spatial = extra, False
        seed_everything()
        loader = build_dataloader(dataset, BATCH, workers, shuffle=mode == "train", device="cpu")
        if is_ours:
            loader = torchdali.wrap(loader, device=device, trace_arrays=True)
        results.append([batch for _ in range(2) for batch in loader])
        loader.close()
    assert_same_tree(results[1], results[0], device)
    return loader


def assert_accelerated(loader):
    report = loader.report()
    assert report.accelerated == report.images >= COUNT, report
    assert (report.reasons, report.pillow_decoded) == ([], 0), report


def check_settings(root, device):
    report = compare(root, device, workers=1, extra="default").report()
    assert report.accelerated == report.images >= COUNT, report
    assert all("clahe" in call for call in report.forced), report
    assert_accelerated(compare(root, device, mode="val"))
    assert_accelerated(compare(root, device, mosaic=0.0))
    mixing = {"mixup": 0.5, "cutmix": 0.5, "degrees": 9, "flipud": 0.5, "bgr": 0.5}
    assert_accelerated(compare(root, device, **mixing))


def check_that_a_forced_mosaic_forces_no_other(root, device):
    def needs_pixels(image):
        return {"image": np.sort(image, 0) if random.random() < 0.1 else image}

    report = compare(root, device, extra=needs_pixels).report()
    assert [call.partition(" ")[0] for call in report.forced] == ["numpy.sort"], report


def check_pngs_among_the_jpegs(root, device):
    report = compare(write_detection_set(root, png_every=9), device).report()
    assert not report.forced and not report.pillow_decoded and report.accelerated > COUNT / 2


def check_that_large_files_are_not_kept_in_memory(root, device):
    loader = compare(write_detection_set(root, sides=(300, 320)), device)
    assert_accelerated(loader)
    kept = [image for image in loader.dataset.ims if image is not None]
    assert set(map(id, kept)) <= set(map(id, living()))
    assert all(file.size > image.nbytes for image in kept for file in files_of(image))
    held = [file for image in kept for file in files_of(image) if file.data is not None]
    assert len(held) <= 2 * BATCH < len(kept)


if __name__ == "__main__":
    folder, device = Path(sys.argv[1]), sys.argv[2]
    cv2.ipp.setUseIPP(False)  # Its warp is within one level of ours, and no closer.
    check_settings(write_detection_set(folder / "plain"), device)
    check_that_a_forced_mosaic_forces_no_other(folder / "plain", device)
    check_pngs_among_the_jpegs(folder / "mixed", device)
    check_that_large_files_are_not_kept_in_memory(folder / "large", device)
