"""Conversions to tensors and between dtypes, and the transforms that models' weights come with."""

import functools
from collections.abc import Callable

import torch
from torchvision.transforms import functional

from torchdali._loader.compile import arguments
from torchdali._loader.compile.refusal import NotCompilable
from torchdali._loader.compile.rules import TIMM, TORCHVISION, Role, compiles
from torchdali._loader.compile.symbolic import Ramp, SymbolicImage
from torchdali._loader.compile.torchvision import geometry

_conversion = functools.partial(compiles, role=Role.CONVERSION, is_random=False, probes=0)


@_conversion(TORCHVISION, "ToTensor", "PILToTensor", "ToImage", makes_tensor=True)
@_conversion(TORCHVISION, "ConvertImageDtype", "ToDtype", "ToPureTensor", "Normalize")
@_conversion(TIMM, "ToTensor", "MaybeToTensor", "MaybePILToTensor", makes_tensor=True)
def _convert(image: SymbolicImage, item: Callable[[Ramp], Ramp]) -> None:
    _check_statistics(item)
    image.convert(item, type(item).__name__)


def _check_statistics(item: object) -> None:
    """Normalize also takes a whole image of means."""
    for name in "mean", "std":
        shape = torch.as_tensor(getattr(item, name, 0)).shape
        if shape not in ((), (1,), (3,), (1, 1, 1), (3, 1, 1)):
            raise NotCompilable("Normalize does not have one mean and one std for each channel")


@compiles(
    TORCHVISION,
    *("ImageClassification", "SemanticSegmentation", "ObjectDetection"),
    is_random=False,
    makes_tensor=True,
    calls_tensor_code=True,
    probes=1,
)
def _preset(image: SymbolicImage, item: torch.nn.Module) -> None:
    """The result of `weights.transforms()`. Each has some of these steps."""
    settings, name = vars(item), type(item).__name__
    if settings.get("resize_size") is not None:
        size = settings["resize_size"]
        geometry.resize_by(image, size, None, geometry.resampling_of(item))
    if "crop_size" in settings:
        geometry.center_crop(image, arguments.crop_size((list(settings["crop_size"]) * 2)[:2]))
    if not image.is_tensor:
        image.convert(functional.pil_to_tensor, name)
    image.convert(lambda ramp: functional.convert_image_dtype(ramp, torch.float32), name)
    if "mean" in settings:
        _check_statistics(item)
        image.convert(lambda ramp: functional.normalize(ramp, item.mean, item.std), name)
