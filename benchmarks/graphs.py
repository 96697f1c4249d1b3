"""Pipelines that run on either package. Only the public API is used, so any checkout runs them."""

import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchdali import Pipeline

MEAN = [255 * mean for mean in (0.485, 0.456, 0.406)]
STD = [255 * std for std in (0.229, 0.224, 0.225)]
# The file reader's arguments, or a function from the package to the nodes of files and labels.
Reader = dict[str, object] | Callable[[ModuleType], list[object]]


def image_graph(
    package: str, job: str, on_gpu: bool, reader: Reader, hw_decoder_load: float = 0.65
) -> Callable[..., "Pipeline"]:
    """ResNet-50's `training` or `validation`, or training with `colour` steps and a branch."""
    dali = importlib.import_module(package)
    fn, types = dali.fn, dali.types
    decoding = {"device": "mixed" if on_gpu else "cpu", "hw_decoder_load": hw_decoder_load}
    smooth = {"interp_type": types.INTERP_TRIANGULAR}

    @dali.pipeline_def(enable_conditionals=job == "colour", device_id=0 if on_gpu else None)
    def graph() -> tuple[object, object]:
        encoded, labels = reader(dali) if callable(reader) else fn.readers.file(**reader)
        if job == "validation":
            images = fn.decoders.image(encoded, **decoding)
            images, mirror = fn.resize(images, size=256, mode="not_smaller", **smooth), False
        else:
            area = {"random_aspect_ratio": [0.8, 1.25], "random_area": [0.1, 1.0]}
            images = fn.decoders.image_random_crop(encoded, num_attempts=100, **area, **decoding)
            images = fn.resize(images, resize_x=224, resize_y=224, **smooth)
            mirror = fn.random.coin_flip()
        if job == "colour":
            names = "brightness", "contrast", "saturation"
            factors = {name: fn.random.uniform(range=(0.6, 1.4)) for name in names}
            images = fn.color_twist(images, hue=fn.random.uniform(range=(-36, 36)), **factors)
            if fn.random.coin_flip():
                images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=(0.1, 2.0)))
        moments = {"mean": MEAN, "std": STD}
        images = fn.crop_mirror_normalize(images, crop=(224, 224), mirror=mirror, **moments)
        return images, labels.gpu() if on_gpu else labels

    return graph


def example_on(package: str, name: str) -> dict[str, object]:
    """The names of a program in examples/, with only the package changed."""
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    names: dict[str, object] = {"__name__": name}
    exec(compile(path.read_text().replace("torchdali", package), path, "exec"), names)
    return names
