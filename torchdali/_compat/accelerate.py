"""accelerate rebuilds loaders as torch's class, and offers no hook. These add one."""

import sys
from collections.abc import Callable
from types import FunctionType

_Finish = Callable[[object, object], object]  # From the old loader and the new, the one to return.
_KEY = "_torchdali_call"


def after_rebuilding(function_name: str, finish: _Finish) -> None:
    """Does nothing until accelerate has been imported.

    The function's code is swapped, so that names which were imported earlier get the hook too.
    """
    function = getattr(sys.modules.get("accelerate.data_loader"), function_name, None)
    if not isinstance(function, FunctionType) or function.__closure__ or _KEY in vars(function):
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def call(dataloader: object, *args: object, **kwargs: object) -> object:
        return finish(dataloader, original(dataloader, *args, **kwargs))

    vars(function).update({_KEY: call, "__wrapped__": original})
    function.__defaults__, function.__kwdefaults__ = None, {_KEY: call}
    function.__code__ = _relay.__code__


def _relay(*args: object, _torchdali_call: Callable[..., object], **kwargs: object) -> object:
    return _torchdali_call(*args, **kwargs)
