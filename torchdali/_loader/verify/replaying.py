"""Runs a compiled dataset's own transforms with the crops and flips that the engine drew."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset, default_collate, get_worker_info

from torchdali._loader.compile.transforms import flatten

_BITS = 2**64 - 1
_INCREMENT = 0x9E3779B97F4A7C15
_Box = tuple[int, int, int, int]  # Top, left, height, width.


class Draws:
    """One sample's random numbers, as csrc/program/random.h makes them."""

    def __init__(self, seed: int, position: int) -> None:
        self._state = _mix(_mix(seed) + position * _INCREMENT)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * (self._next() >> 11) * 2.0**-53

    def box(self, image_width: int, image_height: int, width: int, height: int) -> _Box:
        top = self._next() % (image_height - height + 1)
        return top, self._next() % (image_width - width + 1), height, width

    def _next(self) -> int:
        self._state += _INCREMENT
        return _mix(self._state)


def _mix(bits: int) -> int:
    bits &= _BITS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
    return bits ^ bits >> 31


class Indices(list[object]):
    """A batch's indices."""

    position: int  # The number of samples before it in the epoch.


class Positioned:
    """A batch sampler that gives another's batches with their positions."""

    def __init__(self, batches: Iterable[Iterable[object]]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Indices]:
        return self._position(iter(self._batches))  # Some samplers draw at iter().

    def _position(self, batches: Iterator[Iterable[object]]) -> Iterator[Indices]:
        position = 0
        for batch in batches:
            indices = Indices(batch)
            indices.position, position = position, position + len(indices)
            yield indices


@dataclass
class Replayed:
    batch: object  # None if all its samples were skipped.
    indices: list[object]
    replaced: list[int]  # Rows whose file is bad, and which hold a copy of another row.


class Replay(Dataset[object]):
    """Stands in for the dataset, the collate_fn and the worker_init_fn of torch's loader."""

    def __init__(
        self,
        dataset: Dataset[object],
        seed: int,
        on_error: str,
        worker_init_fn: Callable[[int], None] | None,
    ) -> None:
        self._dataset = dataset
        self._seed = seed
        self._on_error = on_error
        self._worker_init_fn = worker_init_fn

    def start_worker(self, worker: int) -> None:
        object.__setattr__(get_worker_info(), "dataset", self._dataset)
        if self._worker_init_fn is not None:
            self._worker_init_fn(worker)

    def __getitems__(self, indices: Indices) -> Replayed:
        transforms: list[_DrawnTransform] = []
        dataset = _with_drawn_transforms(self._dataset, transforms)
        samples: list[object] = []
        kept: list[object] = []
        for index in indices:
            for transform in transforms:
                transform.draws = Draws(self._seed, indices.position + len(kept))
            sample = None
            try:
                sample = dataset[index]
            except Exception:
                # An error after the file was decoded is not a bad file's.
                if self._on_error == "raise" or any(t.draws is None for t in transforms):
                    raise
            if sample is not None or self._on_error == "replace":
                samples.append(sample)
                kept.append(index)
        replaced = [row for row, sample in enumerate(samples) if sample is None]
        filler = next(filter(None, samples), None)
        batch = filler and default_collate([sample or filler for sample in samples])
        return Replayed(batch, kept, replaced)

    @staticmethod
    def collate(replayed: Replayed) -> Replayed:
        return replayed


def _with_drawn_transforms(dataset: Any, transforms: list["_DrawnTransform"]) -> Any:
    dataset = copy.copy(dataset)
    if isinstance(dataset, Subset):
        dataset.dataset = _with_drawn_transforms(dataset.dataset, transforms)
    elif isinstance(dataset, ConcatDataset):
        dataset.datasets = [_with_drawn_transforms(part, transforms) for part in dataset.datasets]
    else:
        dataset.transform = _DrawnTransform(list(flatten(dataset.transform)))
        transforms.append(dataset.transform)
    return dataset


@dataclass
class _DrawnTransform:
    items: Sequence[Any]
    draws: Draws | None = None  # For the next image.

    def __call__(self, image: object) -> object:
        draws, self.draws = self.draws, None
        assert draws is not None
        for item in self.items:
            image = _with_draws(item, draws)(image)
        return image


def _with_draws(item: Any, draws: Draws) -> Any:
    """A copy of the transform in which only the choice of parameters is replaced."""
    name, drawn = type(item).__name__, copy.copy(item)
    if name in ("RandomHorizontalFlip", "RandomVerticalFlip"):
        drawn.p = float(draws.uniform(0, 1) < item.p)
    elif name == "RandomResizedCrop":
        drawn.get_params = lambda image, *_: _random_area(item, image, draws)
        drawn.make_params = lambda images: _named(_random_area(item, images[0], draws))
    elif name == "RandomCrop":
        drawn.get_params = lambda image, _: _random_crop_v1(item, image, draws)
        drawn.make_params = lambda images: _random_crop_v2(item, images[0], draws)
    return drawn


def _named(box: _Box) -> dict[str, object]:
    return dict(zip(("top", "left", "height", "width"), box, strict=True))


def _random_area(item: Any, image: Image.Image, draws: Draws) -> _Box:
    for _ in range(10):
        area = image.width * image.height * draws.uniform(*item.scale)
        ratio = math.exp(draws.uniform(*map(math.log, item.ratio)))
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < width <= image.width and 0 < height <= image.height:
            return draws.box(*image.size, width, height)
    # No crop of no area fits, so torchvision gives its own fallback.
    fallback: _Box = type(item).get_params(image, (0.0, 0.0), item.ratio)
    return fallback


def _random_crop_v1(item: Any, image: Image.Image, draws: Draws) -> _Box:
    _, _, height, width = item.get_params(image, item.size)
    return draws.box(*image.size, width, height)


def _random_crop_v2(item: Any, image: Image.Image, draws: Draws) -> dict[str, object]:
    parameters: dict[str, Any] = item.make_params([image])
    left, top, right, bottom = parameters["padding"]
    padded = left + image.width + right, top + image.height + bottom
    return parameters | _named(draws.box(*padded, parameters["width"], parameters["height"]))
