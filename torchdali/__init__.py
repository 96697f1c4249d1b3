"""A drop-in PyTorch DataLoader that decodes on the GPU and gives Pillow's exact pixels."""

from torchdali._engine.decode import decode_images
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.previews import preview
from torchdali._loader.report import Report
from torchdali._loader.wrapping import wrap

__all__ = ["DataLoader", "Report", "decode_images", "preview", "wrap"]
__version__ = "0.1.0"
