"""A drop-in PyTorch DataLoader that decodes on the GPU and gives Pillow's exact pixels."""

from torchdali._engine.decode import decode_images
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.report import Report

__all__ = ["DataLoader", "Report", "decode_images"]
__version__ = "0.1.0"
