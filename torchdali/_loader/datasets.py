"""Finds the files behind a dataset's indices, without calling its __getitem__."""

import bisect
from collections.abc import Callable
from typing import Any

import torchvision
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import DatasetFolder, ImageFolder, ImageNet
from torchvision.datasets.folder import default_loader, pil_loader

from torchdali._engine.recipe import Program
from torchdali._loader.transforms import NotCompilable, class_name, compile_transform

# A sample's entry in `samples` (its path and target), its program's number and its
# target_transform.
Located = tuple[Any, int, Callable[[Any], Any] | None]
Locator = Callable[[Any], Located]


class CompiledDataset:
    """Reads `samples` and `indices` as it goes, so it costs nothing up front and sees edits."""

    def __init__(self, dataset: Any) -> None:
        self.programs: list[Program] = []
        self._program_numbers: dict[int, int] = {}  # By the transform's id.
        self.locate = self._locator(dataset)
        if len({program.table.dtype for program in self.programs}) > 1:
            raise NotCompilable("the concatenated datasets give images of different dtypes")

    def _locator(self, dataset: Any) -> Locator:
        if type(dataset) in (ImageFolder, ImageNet, DatasetFolder):
            return self._folder(dataset)
        if type(dataset) is Subset:
            inner = self._locator(dataset.dataset)
            return lambda index: inner(dataset.indices[index])
        if type(dataset) is ConcatDataset:
            return self._concatenation(dataset)
        raise NotCompilable(
            f"the dataset {class_name(dataset)} is not an ImageFolder, "
            "or a Subset or ConcatDataset of one"
        )

    def _folder(self, folder: Any) -> Locator:
        uses_pillow = folder.loader is pil_loader or (
            folder.loader is default_loader and torchvision.get_image_backend() == "PIL"
        )
        if not uses_pillow:
            raise NotCompilable(
                f"the dataset's loader {class_name(folder.loader)} is not the default Pillow one"
            )
        number = self._program_numbers.setdefault(id(folder.transform), len(self.programs))
        if number == len(self.programs):
            self.programs.append(compile_transform(folder.transform))
        target_transform = folder.target_transform
        return lambda index: (folder.samples[index], number, target_transform)

    def _concatenation(self, dataset: Any) -> Locator:
        parts = [self._locator(part) for part in dataset.datasets]
        starts = [0, *dataset.cumulative_sizes]

        def locate(index: Any) -> Located:
            if not -starts[-1] <= index < starts[-1]:
                raise IndexError(f"index {index} is outside a dataset of {starts[-1]} samples")
            index = index % starts[-1]
            part = bisect.bisect_right(starts, index) - 1
            return parts[part](index - starts[part])

        return locate
