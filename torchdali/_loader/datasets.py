"""Finds the files behind a dataset's indices, without calling its __getitem__."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torchvision
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import DatasetFolder, ImageFolder, ImageNet
from torchvision.datasets.folder import default_loader, pil_loader

from torchdali._engine.recipe import Program
from torchdali._loader.transforms import NotCompilable, class_name, compile_transform

# From indices to their entries in `samples` (a path and a target each), and their folders' numbers.
Gather = Callable[[Sequence[Any]], tuple[list[Any], list[int]]]


class CompiledDataset:
    """Reads `samples` and `indices` as it goes, so it costs nothing up front and sees edits."""

    def __init__(self, dataset: Any) -> None:
        self.programs: list[Program] = []
        self.transforms: list[Any] = []  # That of each program.
        # By folder number.
        self.program_numbers: list[int] = []
        self.target_transforms: list[Callable[[Any], Any] | None] = []
        self._numbers_by_transform: dict[int, int] = {}
        self.gather = self._gatherer(dataset)
        if len({program.table.dtype for program in self.programs}) > 1:
            raise NotCompilable("the concatenated datasets give images of different dtypes")

    def _gatherer(self, dataset: Any) -> Gather:
        if type(dataset) in (ImageFolder, ImageNet, DatasetFolder):
            return self._folder(dataset)
        if type(dataset) is Subset:
            inner = self._gatherer(dataset.dataset)
            return lambda indices: inner(list(map(dataset.indices.__getitem__, indices)))
        if type(dataset) is ConcatDataset:
            return self._concatenation(dataset)
        raise NotCompilable(
            f"the dataset {class_name(dataset)} is not an ImageFolder, "
            "or a Subset or ConcatDataset of one"
        )

    def _folder(self, folder: Any) -> Gather:
        uses_pillow = folder.loader is pil_loader or (
            folder.loader is default_loader and torchvision.get_image_backend() == "PIL"
        )
        if not uses_pillow:
            raise NotCompilable(
                f"the dataset's loader {class_name(folder.loader)} is not the default Pillow one"
            )
        number = self._numbers_by_transform.setdefault(id(folder.transform), len(self.programs))
        if number == len(self.programs):
            self.programs.append(compile_transform(folder.transform))
            self.transforms.append(folder.transform)
        folder_number = len(self.program_numbers)
        self.program_numbers.append(number)
        self.target_transforms.append(folder.target_transform)
        return lambda indices: (
            list(map(folder.samples.__getitem__, indices)),
            [folder_number] * len(indices),
        )

    def _concatenation(self, dataset: Any) -> Gather:
        parts = [self._gatherer(part) for part in dataset.datasets]
        starts, size = np.array([0, *dataset.cumulative_sizes]), len(dataset)

        def gather(indices: Sequence[Any]) -> tuple[list[Any], list[int]]:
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
