"""Compiles torchvision's transforms, v1 and v2 alike. Importing it registers them.

Each makes its draws in the library's own order, so that the library can replay them.
"""

from torchdali._loader.compile.torchvision import (
    colours,
    containers,
    conversions,
    erasing,
    geometry,
    policies,
    warps,
)

__all__ = ["colours", "containers", "conversions", "erasing", "geometry", "policies", "warps"]
