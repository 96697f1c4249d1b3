"""accelerate and Ray Train rebuild loaders as torch's class, and offer no hook. These add one.

Each does nothing until its library has been imported.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType

import torch

from torchdali._compat.python_functions import code_calling, copy_of, without_hooks

_Finish = Callable[[object, object], object]  # From the old loader and the new, the one to return.
_RAY_MODULES = ("ray.train.torch.train_loop_utils", "ray.train.v2.torch.train_loop_utils")


def hook_accelerate(function_name: str, finish: _Finish) -> None:
    def call(
        original: Callable[..., object], dataloader: object, *args: object, **kwargs: object
    ) -> object:
        return finish(dataloader, original(dataloader, *args, **kwargs))

    _around("accelerate.data_loader", function_name, call)


def hook_ray(call: Callable[..., object]) -> None:
    """Hooks `prepare_data_loader`. `call` gets the original function, and then its arguments."""
    for module in _RAY_MODULES:
        _around(module, "prepare_data_loader", call)


def ray_device() -> torch.device:
    return sys.modules["ray.train.torch"].get_device()  # type: ignore[no-any-return]


def unwrap_ray_loader(loader: object) -> tuple[object, torch.device] | None:
    """The loader and the device inside Ray's wrapper, or None for any other object."""
    kind = type(loader)
    if kind.__name__ != "_WrappedDataLoader" or not kind.__module__.startswith("ray."):
        return None
    return vars(loader)["_dataloader"], vars(loader)["device"]


def _around(module: str, name: str, call: Callable[..., object]) -> None:
    """Swaps the function's code, so that names which were imported earlier get the hook too."""
    function = getattr(sys.modules.get(module), name, None)
    if not isinstance(function, FunctionType) or function.__closure__:
        return
    if without_hooks(function) is function:
        original = vars(function)["__wrapped__"] = copy_of(function)
        function.__code__ = code_calling(functools.partial(call, original), original)
