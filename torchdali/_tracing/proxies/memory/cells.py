"""The memory behind a stand-in, which its views share."""

import os
import threading

import torch

from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.memory import tape
from torchdali._tracing.proxies.memory.values import Computed, Value, ancestry
from torchdali._tracing.proxies.memory.windows import Window

# Held to record an operation, and to change a stand-in. Pillow decodes without it.
lock = threading.RLock()
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


class Cell:
    """Writing in place gives it another value. A real value is flat, and starts its storage."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Value | torch.Tensor) -> None:
        self.value = value

    def is_real(self) -> bool:
        return type(self.value) is torch.Tensor

    def realise(self) -> torch.Tensor:
        """Another thread may write in place meanwhile, or make the values first."""
        while True:
            value = self.value
            if isinstance(value, torch.Tensor):
                return value
            with default_modes():
                real, read = tape.realise(value)
            with lock:
                if self.value is value:
                    self.value = real
                _keep_measured_images(value, read)

    def real_view(self, window: Window) -> torch.Tensor:
        """The window must have no negative strides."""
        memory = self.realise()
        with default_modes():
            return memory.as_strided(*window)


def _keep_measured_images(value: Value, read: dict[int, torch.Tensor]) -> None:
    """An image whose mean was read has been made, and the engine need not make it again."""
    for each in ancestry([value])[1] if read else ():
        cell = each.measured() if isinstance(each, Computed) and each.measured else None
        if isinstance(cell, Cell) and id(cell.value) in read:
            cell.value = read.pop(id(cell.value))
