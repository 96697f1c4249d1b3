"""accelerate and Ray Train rebuild loaders as torch's class, and offer no hook. These add one.

Each does nothing until its library has been imported.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType

import torch

_Finish = Callable[[object, object], object]  # From the old loader and the new, the one to return.
_KEY = "_torchdali_call"
_RAY_MODULES = ("ray.train.torch.train_loop_utils", "ray.train.v2.torch.train_loop_utils")


def after_accelerate(function_name: str, finish: _Finish) -> None:
    def call(
        original: Callable[..., object], dataloader: object, *args: object, **kwargs: object
    ) -> object:
        return finish(dataloader, original(dataloader, *args, **kwargs))

    _around("accelerate.data_loader", function_name, call)


def around_ray(call: Callable[..., object]) -> None:
    """`call` gets the original `prepare_data_loader`, and then its arguments."""
    for module in _RAY_MODULES:
        _around(module, "prepare_data_loader", call)


def ray_device() -> torch.device:
    return sys.modules["ray.train.torch"].get_device()  # type: ignore[no-any-return]


def inside_rays(loader: object) -> tuple[object, torch.device] | None:
    """The loader and the device, if it is Ray's wrapper that moves batches."""
    kind = type(loader)
    if kind.__name__ != "_WrappedDataLoader" or not kind.__module__.startswith("ray."):
        return None
    return vars(loader)["_dataloader"], vars(loader)["device"]


def _around(module: str, name: str, call: Callable[..., object]) -> None:
    """Swaps the function's code, so that names which were imported earlier get the hook too."""
    function = getattr(sys.modules.get(module), name, None)
    if not isinstance(function, FunctionType) or function.__closure__ or _KEY in vars(function):
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    bound = functools.partial(call, original)
    vars(function).update({_KEY: bound, "__wrapped__": original})
    function.__defaults__, function.__kwdefaults__ = None, {_KEY: bound}
    function.__code__ = _relay.__code__


def _relay(*args: object, _torchdali_call: Callable[..., object], **kwargs: object) -> object:
    return _torchdali_call(*args, **kwargs)
