"""The loader's `dtype` and `memory_format`."""

from dataclasses import dataclass

import torch

_DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32)
_MEMORY_FORMATS = (torch.contiguous_format, torch.channels_last)


@dataclass(frozen=True)
class ImageFormat:
    """The dtype and memory format of delivered images. None keeps the transform's."""

    dtype: torch.dtype | None
    memory_format: torch.memory_format | None

    def __post_init__(self) -> None:
        if self.dtype is not None and self.dtype not in _DTYPES:
            raise ValueError(f"dtype must be one of {_DTYPES}, got {self.dtype!r}")
        if self.memory_format is not None and self.memory_format not in _MEMORY_FORMATS:
            raise ValueError(
                f"memory_format must be one of {_MEMORY_FORMATS}, got {self.memory_format!r}"
            )

    @property
    def changes_images(self) -> bool:
        return self.dtype is not None or self.memory_format is not None

    def cast(self, values: torch.Tensor) -> torch.Tensor:
        if self.dtype == torch.uint8 and values.dtype != torch.uint8:
            raise ValueError(
                f"dtype=torch.uint8 would destroy the {values.dtype} values that the transform "
                "gives; end the transform with PILToTensor() or ToImage() instead"
            )
        return values if self.dtype is None else values.to(self.dtype)

    def apply(self, images: torch.Tensor) -> torch.Tensor:
        images = self.cast(images)
        if self.memory_format is None:
            return images
        return images.contiguous(memory_format=self.memory_format)


def looks_like_images(tensor: torch.Tensor) -> bool:
    """A batch of grey, colour or RGBA images."""
    pixels = tensor.is_floating_point() or tensor.dtype == torch.uint8
    return pixels and tensor.ndim == 4 and tensor.shape[1] in (1, 3, 4)
