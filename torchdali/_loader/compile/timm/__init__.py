"""Compiles the transforms that timm's `create_transform` makes. Importing it registers them.

It does not import timm. Each makes its draws in timm's own order, so that timm can replay them.
"""

from torchdali._loader.compile.timm import erasing, geometry, policies

__all__ = ["erasing", "geometry", "policies"]
