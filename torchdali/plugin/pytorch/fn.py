"""Operators that work on torch tensors."""

from torchdali.fn import torch_python_function

__all__ = ["torch_python_function"]
