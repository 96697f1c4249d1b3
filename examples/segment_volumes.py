"""Trains a small 3-D network to segment generated scans, with nnU-Net's augmentations.

python examples/segment_volumes.py
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchdali import fn, math, pipeline_def, types
from torchdali.plugin.pytorch import DALIGenericIterator

CHANNELS = CLASSES = 4


def generate_scans(folder: Path, count: int, shape: tuple[int, ...]) -> None:
    """Noise with a few balls, each of three nested classes. A class shows in its own channel."""
    random = np.random.default_rng(0)
    noise = random.standard_normal((CHANNELS, *(size + size // 16 for size in shape)), np.float32)
    for number in range(count):
        depth, height, width = sizes = [size + random.integers(size // 16 + 1) for size in shape]
        mask = np.zeros((1, *sizes), np.uint8)
        for _ in range(3):
            radius = 1 + int(min(sizes) * random.uniform(0.08, 0.2))
            z, y, x = np.ogrid[(slice(-radius, radius + 1),) * 3]
            ball = np.ceil(3 - 3 * np.sqrt(z * z + y * y + x * x) / radius).clip(0).astype(np.uint8)
            corner = [random.integers(size - len(ball) + 1) for size in sizes]
            place = mask[0][tuple(slice(start, start + len(ball)) for start in corner)]
            np.maximum(place, ball, out=place)
        signal = mask == np.arange(CHANNELS, dtype=np.uint8).reshape(-1, 1, 1, 1)
        np.save(folder / f"{number:03}_x.npy", noise[:, :depth, :height, :width] / 2 + signal)
        np.save(folder / f"{number:03}_y.npy", mask)


def coin(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability)


def between(low: float, high: float) -> Any:
    return fn.random.uniform(range=(low, high))


def noise_like(image: Any) -> Any:
    return fn.random.normal(image, stddev=between(0.0, 0.33))


def sometimes(changed: Any, unchanged: Any) -> Any:
    chosen = fn.cast(coin(0.15), dtype=types.BOOL)
    return chosen * changed + (chosen ^ True) * unchanged


def patch_start(mask: Any, patch: list[int]) -> Any:
    """Four patches in ten are placed on an object."""
    start, end = fn.segmentation.random_object_bbox(
        mask, background=0, format="start_end", foreground_prob=0.4, cache_objects=True
    )
    corner = fn.roi_random_crop(mask, roi_start=start, roi_end=end, crop_shape=[1, *patch])
    return fn.slice(corner, 1, 3, axes=[0])


@pipeline_def
def patches(folder: Path, size: int, on_gpu: bool, reading: dict[str, Any]) -> Any:
    # The two readers shuffle alike, so each image stays with its mask.
    image, mask = (
        fn.readers.numpy(file_root=str(folder), file_filter=f"*_{n}.npy", name=n, seed=1, **reading)
        for n in "xy"
    )
    image, mask, patch = (
        fn.reshape(image, layout="CDHW"),
        fn.reshape(mask, layout="CDHW"),
        [size] * 3,
    )
    image, mask = fn.slice(
        [image, mask],
        patch_start(mask, patch),
        types.Constant(np.array(patch), dtype=types.INT64),
        axis_names="DHW",
        out_of_bounds_policy="pad",
    )
    if on_gpu:
        image, mask = image.gpu(), mask.gpu()

    zoomed = size * sometimes(between(0.7, 1.0), 1.0)
    image, mask = fn.crop([image, mask], crop_d=zoomed, crop_h=zoomed, crop_w=zoomed)
    image = fn.resize(image, size=patch, interp_type=types.INTERP_CUBIC)
    mask = fn.resize(mask, size=patch, interp_type=types.INTERP_NN)
    image, mask = fn.flip(
        [image, mask], horizontal=coin(0.5), vertical=coin(0.5), depthwise=coin(0.5)
    )

    image = sometimes(image + noise_like(image), image)
    image = sometimes(fn.gaussian_blur(image, sigma=between(0.5, 1.5)), image)
    image = image * sometimes(between(0.7, 1.3), 1.0)
    contrast = sometimes(between(0.65, 1.5), 1.0)
    return math.clamp(image * contrast, fn.reductions.min(image), fn.reductions.max(image)), mask


def train(folder: Path, epochs: int, size: int) -> None:
    on_gpu = torch.cuda.is_available()
    pipeline = patches(
        *(folder, size, on_gpu),
        reading={"shuffle_after_epoch": True},
        batch_size=2,
        num_threads=8,
        device_id=0 if on_gpu else None,
        seed=0,
    )
    batches = DALIGenericIterator(pipeline, ["image", "mask"], reader_name="x", auto_reset=True)
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv3d(CHANNELS, 8, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv3d(8, CLASSES, 1)
    ).to("cuda" if on_gpu else "cpu")
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for epoch in range(epochs):
        losses = []
        for (batch,) in batches:
            scores = model(batch["image"])
            loss = torch.nn.functional.cross_entropy(scores, batch["mask"][:, 0].long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f} on {len(losses)} batches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--patch", type=int, default=24, help="the side of a patch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        generate_scans(Path(folder), 16, (options.patch * 4 // 3,) * 3)
        train(Path(folder), options.epochs, options.patch)


if __name__ == "__main__":
    main()
