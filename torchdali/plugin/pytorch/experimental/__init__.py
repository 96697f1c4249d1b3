"""Interfaces that DALI calls experimental."""

from torchdali.plugin.pytorch.experimental import proxy

__all__ = ["proxy"]
