"""A drop-in PyTorch DataLoader that decodes on the GPU and gives Pillow's exact pixels,
and DALI's Pipeline API on the same engine."""

import importlib
from typing import TYPE_CHECKING, Any

from torchdali._compat.old_pickles import add_old_modules as _add_old_modules
from torchdali._engine.decode import decode_images
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.previews import preview
from torchdali._loader.report import Report
from torchdali._loader.verify.trials import Verification, verify
from torchdali._loader.wrapping import wrap

if TYPE_CHECKING:
    from torchdali import datasets as datasets
    from torchdali.data_node import newaxis
    from torchdali.pipeline import Pipeline, pipeline_def

__all__ = [
    "DataLoader",
    "Pipeline",
    "Report",
    "Verification",
    "decode_images",
    "newaxis",
    "pipeline_def",
    "preview",
    "verify",
    "wrap",
]
__version__ = "0.1.0"

_add_old_modules()

# DALI's API is imported on first use: a DataLoader's workers have no need of it.
_MODULES = (
    "auto_aug",
    "backend",
    "data_node",
    "datasets",
    "fn",
    "math",
    "ops",
    "pipeline",
    "plugin",
    "tensors",
    "tfrecord",
    "types",
)
_HOMES = {"Pipeline": "pipeline", "pipeline_def": "pipeline", "newaxis": "data_node"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
