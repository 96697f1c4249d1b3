"""Records the weighted sum of torchvision's AugMix, whose own code runs unchanged.

It computes `mix = weight * image`, and then `mix.add_(weight * other)` for each chain. Elsewhere
such a product is better kept as a table, so these handlers work only inside AugMix.
"""

import threading
from collections.abc import Callable

import torch

from torchdali._compat import modules
from torchdali._program import operations as ops
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.media import OnTensor
from torchdali._tracing.proxies.memory import floats, pictures
from torchdali._tracing.proxies.memory.reading import read_one, value_of
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.proxies.tensor_ops.calls import Args, Function, Kwargs, new_tensor
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse
from torchdali._tracing.proxies.tensors import handlers, part_of, view_of


class _State(threading.local):
    is_mixing = False


_state = _State()


@intercepts("torchvision.transforms.autoaugment", "AugMix.forward", Purpose.WATCHING)
@intercepts(modules.V2_AUTO_AUGMENT, "AugMix.forward", Purpose.WATCHING)
def _forward(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    outer, _state.is_mixing = _state.is_mixing, True
    try:
        return original(*args, **kwargs)
    finally:
        _state.is_mixing = outer


def _weigh(image: torch.Tensor, weight: float) -> torch.Tensor:
    return image.float() * weight


def _add_weighted(total: torch.Tensor, image: torch.Tensor, weight: float) -> torch.Tensor:
    return total + _weigh(image, weight)


_WEIGH = OnTensor(_weigh)


def _multiply(function: Function, args: Args, kwargs: Kwargs) -> object:
    if not _state.is_mixing or kwargs or len(args) != 2 or (part := part_of(args[1])) is None:
        return NotImplemented
    weight, (value, window) = args[0], part
    if not (isinstance(weight, torch.Tensor) and is_constant(weight)):
        return NotImplemented
    if weight.shape != (1,) * len(window.shape) or weight.dtype != torch.float32:
        return NotImplemented
    picture = read_one(value, window) if value.dtype == torch.uint8 else None
    recording, number = picture and pictures.as_recording(picture), weight.item()
    weighed = recording and recording.then(ops.weigh(number), (_WEIGH, number))
    key = "weigh", weight.stride()
    outcome = rehearse(key, lambda image: function(weight, image), [(window, torch.uint8)])
    target = outcome and outcome.window(window.shape, window)
    if weighed is None or target is None or target.strides[-1] > target.strides[-2]:
        return NotImplemented
    table = floats.float_table(window.shape[-3], torch.float32, True)
    return new_tensor(value_of([Picture(weighed, table)], target), target, *args)


def _add_in_place(function: Function, args: Args, kwargs: Kwargs) -> object:
    if not _state.is_mixing or kwargs or len(args) != 2:
        return NotImplemented
    view, part = view_of(args[0]), part_of(args[1])
    if view is None or part is None or view[1].shape != part.window.shape:
        return NotImplemented
    (cell, window), product = view, read_one(*part)
    total = cell.value
    if type(total) is not Picture or read_one(total, window) is not total or product is None:
        return NotImplemented
    if any(each.patches or each.dtype != torch.float32 for each in (total, product)):
        return NotImplemented
    weighed = product.recording
    if not total.table.holds_floats or weighed.parent is None or weighed.call[0] is not _WEIGH:
        return NotImplemented
    call = OnTensor(_add_weighted), weighed.call[1]
    summed = join(total.recording, weighed.parent, ops.add_weighted(weighed.call[1]), call)
    if summed is None:
        return NotImplemented
    cell.value = total._replace(recording=summed)
    return args[0]


handlers[torch.Tensor.mul].insert(0, _multiply)
handlers[torch.Tensor.add_].insert(0, _add_in_place)
