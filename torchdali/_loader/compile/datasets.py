"""Finds the files behind a dataset's indices, without calling its __getitem__."""

import copy
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
import torch
import torchvision
from torch.utils.data import ConcatDataset
from torchvision.datasets.folder import DatasetFolder, pil_loader

from torchdali._compat.originals import home_of, library_class_name
from torchdali._compat.python_functions import without_hooks
from torchdali._datasets.image_files import ImageFiles
from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.video_clips import ClipDataset, VideoClips, VideoShards
from torchdali._loader.compile.patches import Patched, Roots, check_patches
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.transforms import (
    Chain,
    compile_chain,
    read_chain,
)

# From indices to keys, and the numbers of the innermost datasets that have them. A folder's key is
# an entry of its `samples`: a path and a target. That of our own datasets is their index.
Gather = Callable[[Sequence[int]], tuple[list[object], list[int]]]
_FOLDERS = "ImageFolder", "ImageNet", "DatasetFolder"
# As they were before anyone could replace them.
_OWN_METHODS: dict[type, dict[str, object]] = {
    kind: {name: getattr(kind, name) for name in ("__getitem__", "__getitems__", "__len__")}
    for kind in (ImageFiles, ImageShards, VideoClips, VideoShards)
}


class CompiledDataset:
    """A dataset, as the files behind its indices and the programs for them.

    With `copies`, later edits of `samples` and `indices` go unseen, as they do in a worker.
    """

    def __init__(self, dataset: object, copies: bool = False) -> None:
        self.parts: list[object] = []  # The dataset, and those inside it.
        self.chains: list[Chain] = []  # That of each program.
        self.origins: list[ImageFiles | ImageShards | None] = []  # None stands for all folders.
        # By the number of an innermost dataset.
        self.origin_numbers: list[int] = []
        self.program_numbers: list[int] = []
        self.target_transforms: list[Callable[[object], object] | None] = []
        self.clip_datasets: list[ClipDataset] = []  # Empty for images.
        self._frame_counts: set[int | None] = set()
        self._field_counts: set[int | None] = set()
        self._numbers_by_transform: dict[int, int] = {}
        self._loaders: dict[FunctionType, None] = {}
        self._copies: dict[int, Any] | None = {} if copies else None
        self.gather = self._gatherer(dataset)
        if len(self._field_counts) > 1:
            raise NotCompilable("the concatenated datasets give samples of different lengths")
        if len(self._frame_counts) > 1:
            raise NotCompilable("the concatenated datasets give different numbers of frames")
        (self.frames,) = self._frame_counts  # Of a clip. None for images.
        # What follows the image. None if a sample is the image alone, and no tuple.
        (self.field_count,) = self._field_counts
        self.check_patches()  # Before any of their code runs.
        self.programs = list(map(compile_chain, self.chains))
        dtypes = sorted({str(program.table.dtype) for program in self.programs})
        if len(dtypes) > 1:
            raise NotCompilable(
                f"the concatenated datasets give images of different dtypes: {', '.join(dtypes)}"
            )

    @property
    def has_only_folders(self) -> bool:
        return self.origins == [None]

    def check_patches(self) -> None:
        roots = Roots(
            _classes(part for part in self.parts if type(part) not in _OWN_METHODS),
            tuple(self._loaders),
            _classes(item for chain in self.chains for item in chain.on_images),
            _classes(item for chain in self.chains for item in chain.on_tensors),
            tuple(dict.fromkeys(function for chain in self.chains for function in chain.functions)),
        )
        try:
            _check_own_methods(self.parts)
            check_patches(roots)
        except Patched as patch:
            raise NotCompilable(
                f"{patch}, and the compiled route would pass over it; undo that to have it compiled"
            ) from None

    def _gatherer(self, dataset: Any) -> Gather:
        self.parts.append(dataset)
        if getattr(dataset, "__dict__", {}).get("__getitems__"):
            raise NotCompilable(
                f"the dataset {class_name(dataset)} has a __getitems__ set on the instance"
            )
        if library_class_name(dataset, "torchvision.datasets") in _FOLDERS:
            return self._folder(dataset)
        if type(dataset) in _OWN_METHODS:
            return self._own(dataset)
        name = library_class_name(dataset, "torch.utils.data")
        if name == "Subset":
            inner, chosen = self._gatherer(dataset.dataset), self._reader(dataset, "indices")
            return lambda indices: inner(chosen(indices))
        if name == "ConcatDataset":
            return self._concatenation(dataset)
        raise NotCompilable(
            f"the dataset {class_name(dataset)} is not an ImageFolder, ImageFiles or ImageShards, "
            "or a Subset or ConcatDataset of those"
        )

    def _folder(self, folder: DatasetFolder) -> Gather:
        _check_loader(folder.loader)
        self._loaders[folder.loader] = None
        self._field_counts.add(1)
        number = self._add_innermost(None, folder.transform, folder.target_transform)
        entries = self._reader(folder, "samples")
        return lambda indices: (entries(indices), [number] * len(indices))

    def _own(self, dataset: ImageFiles | ImageShards) -> Gather:
        if not isinstance(dataset, ClipDataset):
            self._loaders[pil_loader] = None  # They use just what it uses of Pillow.
        if isinstance(dataset, ImageShards):
            self._field_counts.add(len(dataset._index.columns.fields))
        else:
            self._field_counts.add(None if dataset.labels is None else 1)
            if self._copies is not None:
                dataset = copy.copy(dataset)
                dataset.labels = _copy(dataset.labels)
        number = self._add_innermost(dataset, dataset.transform, None)
        return lambda indices: (list(indices), [number] * len(indices))

    def _add_innermost(
        self,
        origin: ImageFiles | ImageShards | None,
        transform: object,
        target_transform: Callable[[object], object] | None,
    ) -> int:
        frames = None
        if isinstance(origin, ClipDataset):
            self.clip_datasets.append(origin)
            frames = origin._spacing.frames
        self._frame_counts.add(frames)
        if origin not in self.origins:
            self.origins.append(origin)
        self.origin_numbers.append(self.origins.index(origin))
        number = self._numbers_by_transform.setdefault(id(transform), len(self.chains))
        if number == len(self.chains):
            self.chains.append(read_chain(transform, of_clips=frames is not None))
        self.program_numbers.append(number)
        self.target_transforms.append(target_transform)
        return len(self.program_numbers) - 1

    def _reader(self, dataset: object, name: str) -> Callable[[Sequence[int]], list[Any]]:
        if self._copies is None:
            return lambda indices: list(map(getattr(dataset, name).__getitem__, indices))
        original = getattr(dataset, name)
        if id(original) not in self._copies:
            self._copies[id(original)] = original, _copy(original)
        items = self._copies[id(original)][1]
        return lambda indices: list(map(items.__getitem__, indices))

    def _concatenation(self, dataset: ConcatDataset[object]) -> Gather:
        parts = [self._gatherer(part) for part in dataset.datasets]
        starts, size = np.array([0, *dataset.cumulative_sizes]), len(dataset)

        def gather(indices: Sequence[int]) -> tuple[list[object], list[int]]:
            wanted = np.array(indices, np.int64)
            if (outside := wanted[(wanted < -size) | (wanted >= size)]).size:
                raise IndexError(f"index {outside[0]} is outside a dataset of {size} samples")
            wanted %= size
            owners = starts.searchsorted(wanted, side="right") - 1
            entries, folders = [], []
            for part in np.unique(owners).tolist():
                found = parts[part]((wanted[owners == part] - starts[part]).tolist())
                entries += found[0]
                folders += found[1]
            places = owners.argsort(kind="stable").argsort().tolist()
            return list(map(entries.__getitem__, places)), list(map(folders.__getitem__, places))

        return gather


def _check_own_methods(parts: Iterable[object]) -> None:
    for kind in filter(_OWN_METHODS.__contains__, _classes(parts)):
        for name, original in _OWN_METHODS[kind].items():
            if getattr(kind, name) is not original:
                raise Patched(f"{kind.__module__}.{kind.__name__}.{name} is replaced")


def _classes(instances: Iterable[object]) -> tuple[type, ...]:
    return tuple(dict.fromkeys(map(type, instances)))


def _copy(items: object) -> object:
    """Other containers may be lazy, or too long to copy."""
    if type(items) is torch.Tensor:
        return items.clone()
    return items.copy() if type(items) is list or type(items) is np.ndarray else items


def _check_loader(loader: object) -> None:
    name = None
    if type(loader) is FunctionType and home_of(loader) == "torchvision.datasets.folder":
        name = without_hooks(loader).__code__.co_name
    if name == "default_loader" and (backend := torchvision.get_image_backend()) != "PIL":
        raise NotCompilable(f"torchvision's image backend is {backend!r}; set it to 'PIL'")
    if name not in ("pil_loader", "default_loader"):
        raise NotCompilable(
            f"the dataset's loader {class_name(loader)} is not torchvision's own default_loader "
            "or pil_loader"
        )
