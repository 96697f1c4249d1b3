"""Learns the dtype and strides of a call's result, by making the call once on tiny tensors.

A model has its tensor's order of axes, gaps and axes of size one, which is all that torch goes by.
So images of all sizes share one rehearsal.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torchvision import tv_tensors

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.memory.windows import Shape, Window

_MOST_REMEMBERED = 1024


class Outcome(NamedTuple):
    dtype: torch.dtype
    model: Window
    is_alias: bool  # Of the first operand.
    is_written: bool  # The first operand is changed.
    is_input: bool  # The result is that very object.
    is_tv_image: bool

    def window(self, shape: Shape, first: Window) -> Window | None:
        """The window of a new result, given its real shape and the first operand's window."""
        return _enlarged(self.model, shape, first.strides)


_outcomes: dict[Hashable, Outcome | None] = {}


def small(size: int) -> int:
    return min(size, 4)


@functools.lru_cache(1024)
def model_of(shape: Shape, strides: Shape) -> Window:
    return with_sizes(shape, strides, tuple(map(small, shape)))


def with_sizes(shape: Shape, strides: Shape, sizes: Shape) -> Window:
    """A window of other sizes, with the same order of axes and the same gaps."""
    steps = {0: 0}
    reach = small_reach = 1
    last = 0
    for stride, size, new_size in sorted(zip(strides, shape, sizes, strict=True)):
        if stride not in steps:
            least = small_reach if stride > reach else 0
            last = steps[stride] = small_reach if stride == reach else max(last, least) + 1
        if size > 1 and stride:
            reach, small_reach = stride * size, steps[stride] * new_size
    return Window(sizes, tuple(steps[stride] for stride in strides))


def rehearse(
    key: Hashable,
    run: Callable[..., object],
    operands: Sequence[tuple[Window, torch.dtype]],
    on_tv_image: bool = False,
) -> Outcome | None:
    """Calls `run` on tiny models of the operands, once for each key and layout.

    Returns None if the call fails, or gives no plain tensor on the host.
    """
    models = [(model_of(window.shape, window.strides), dtype) for window, dtype in operands]
    key = key, on_tv_image, torch.get_default_dtype(), *models
    try:
        return _outcomes[key]
    except KeyError:
        if len(_outcomes) > _MOST_REMEMBERED:  # The arguments may be random.
            _outcomes.clear()
    with default_modes():
        return _outcomes.setdefault(key, _run_on_models(run, models, on_tv_image))


def _run_on_models(
    run: Callable[..., object], models: Sequence[tuple[Window, torch.dtype]], on_tv_image: bool
) -> Outcome | None:
    if any(0 in model.shape for model, _ in models):
        return None
    tensors = [torch.ones(len(w.span()), dtype=dtype).as_strided(*w) for w, dtype in models]
    first = tensors[0]
    given = first.as_subclass(tv_tensors.Image) if on_tv_image else first
    version = torch_names.version_of(first)
    try:
        result = run(given, *tensors[1:])
    except Exception:  # The real call will raise it.
        return None
    if not isinstance(result, torch.Tensor) or type(result) not in (torch.Tensor, tv_tensors.Image):
        return None
    plain = result.as_subclass(torch.Tensor)
    if not plain.is_cpu or plain.requires_grad or plain.layout != torch.strided:
        return None
    model = Window(tuple(plain.shape), plain.stride())
    is_alias, is_written = (
        plain.data_ptr() == first.data_ptr(),
        torch_names.version_of(first) != version,
    )
    is_same = (model, plain.dtype) == models[0]
    if not (is_same if is_alias else model.is_dense() and not is_written):
        return None
    is_tv_image = type(result) is tv_tensors.Image
    return Outcome(plain.dtype, model, is_alias, is_written, result is given, is_tv_image)


@functools.lru_cache(1024)
def _enlarged(model: Window, shape: Shape, given: Shape) -> Window | None:
    if tuple(map(small, shape)) != model.shape:
        return None
    steps, small_step, step = {1: 1}, 1, 1
    for axis in model.order()[::-1]:
        small_step, step = small_step * model.shape[axis], step * shape[axis]
        steps[small_step] = step
    # Any other stride is that of an axis of size one, which torch has copied from the operand.
    copied = (1,) * (len(shape) - len(given)) + given
    return Window(shape, tuple(map(steps.get, model.strides, copied)))
