"""Applies torchvision's transforms as DALI does: on a device, and with draws for each sample."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import torch
from PIL import Image

from torchdali._dali.dynamic import devices
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.graph.nodes import seed_of

Picture = Image.Image | torch.Tensor  # A tensor is CHW, or NCHW for a batch.
Pictures = Picture | list[Image.Image]  # A list is what ToPILImage makes of a batch.


def check_picture(data: object) -> None:
    if not isinstance(data, (Image.Image, torch.Tensor)):
        raise TypeError(f"expected a PIL image or a torch tensor, got {type(data).__name__}")
    if isinstance(data, torch.Tensor) and data.ndim not in (3, 4):
        raise ValueError(f"a tensor must be CHW or NCHW, and has the shape {tuple(data.shape)}")


def _check_device(device: object = "cpu", **_: object) -> None:
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', got {device!r}")


def _check_probability(p: float = 0, **_: object) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, got {p}")


def placed(data: Picture, device: devices.DeviceLike) -> Picture:
    """A PIL image stays with Pillow. A tensor that is on a GPU stays there for a plain "gpu"."""
    if not isinstance(data, torch.Tensor) or device == ("gpu" if data.is_cuda else "cpu"):
        return data
    if (gpu := devices.gpu_of(devices.device(device))) is not None:
        return data.to(gpu)
    if data.is_cuda:
        warnings.warn(
            "a tensor on the GPU is copied to the CPU for a transform; pass device='gpu'",
            stacklevel=4,
        )
    return data.cpu()


def is_batch(data: Pictures) -> bool:
    return isinstance(data, torch.Tensor) and data.ndim == 4


class Draws:
    """A transform's random state. With a seed, it stands in for torch's generator on the host."""

    def __init__(self, seed: object) -> None:
        own = seed_of(seed)
        self._state = None if own is None else torch.Generator().manual_seed(own).get_state()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        if self._state is None:
            yield
            return
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._state)
            yield
            self._state = torch.get_rng_state()


class Operator:
    """The base of the transforms. Each wraps a function of one image, or of a batch."""

    #: The checks that :meth:`verify_args` makes. torchvision checks its own arguments.
    arg_rules: ClassVar[Sequence[Callable[..., None]]] = (_check_device, _check_probability)
    #: The checks that :meth:`verify_data` makes.
    input_rules: ClassVar[Sequence[Callable[[object], None]]] = (check_picture,)
    _draws_for_each_sample: ClassVar[bool] = False

    def __init__(self, transform: Callable[[Picture], Picture], device: str) -> None:
        self.verify_args(device=device)
        self.device, self._transform = device, transform

    @classmethod
    def verify_args(cls, **kwargs: object) -> None:
        """Raises if a ``device`` or a ``p`` is not valid."""
        for rule in cls.arg_rules:
            rule(**kwargs)

    @classmethod
    def verify_data(cls, data_input: object) -> None:
        """Raises unless it is a PIL image, or a tensor in CHW or NCHW."""
        for rule in cls.input_rules:
            rule(data_input)

    @classmethod
    def preprocess_data(cls, data_input: Picture) -> Picture:
        """The input, in the form that the transform takes."""
        return data_input

    def __call__(self, data_input: Picture) -> Pictures:
        return run_steps([self], data_input, self.device)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(device={self.device!r})"

    def _apply(self, data: Picture, device: devices.DeviceLike) -> Pictures:
        data = placed(self.preprocess_data(data), device)
        if not (self._draws_for_each_sample and is_batch(data)):
            return self._transform(data)
        return torch.stack(list(map(self._transform, data)))  # type: ignore[arg-type]


Step = Callable[[Picture], Pictures]


def run_steps(steps: Sequence[Step], data: Pictures, device: devices.DeviceLike) -> Pictures:
    for place, step in enumerate(steps):
        if place and isinstance(data, list):
            parts = [run_steps(steps[place:], image, device) for image in data]
            return torch.stack(parts) if isinstance(parts[0], torch.Tensor) else parts  # type: ignore[arg-type, return-value]
        if isinstance(step, Operator):
            step.verify_data(data)
            data = step._apply(data, device)  # type: ignore[arg-type]
        else:
            data = step(data)  # type: ignore[arg-type]
    return data


def device_of(steps: Sequence[Step], device: str = "cpu") -> str:
    """Tensors go to the GPU once, if any step asks for that."""
    if not isinstance(steps, Sequence) or not all(map(callable, steps)):
        raise TypeError(f"op_list must be a list of transforms, got {steps!r:.200}")
    return "gpu" if any(getattr(step, "device", None) == "gpu" for step in steps) else device


class RandomApply(Operator):
    """Applies all of `op_list` to each image with the probability `p`."""

    def __init__(self, op_list: Sequence[Step], p: float = 0.5, device: str = "cpu") -> None:
        self.verify_args(device=device, p=p)
        self.device, self.op_list, self.p = device_of(op_list, device), list(op_list), p

    def _apply(self, data: Picture, device: devices.DeviceLike) -> Pictures:
        data = placed(data, device)
        count = len(data) if isinstance(data, torch.Tensor) and is_batch(data) else 1
        (rows,) = torch.where(torch.rand(count, device="cpu") < self.p)
        if len(rows) in (0, count):
            return run_steps(self.op_list, data, device) if len(rows) else data
        assert isinstance(data, torch.Tensor)
        chosen = data[rows := rows.to(data.device, non_blocking=True)]
        made = run_steps(self.op_list, chosen, device)
        if not isinstance(made, torch.Tensor) or (made.shape, made.dtype) != (
            chosen.shape,
            chosen.dtype,
        ):
            raise ValueError(f"{self.op_list} changes the shape or type of only a part of a batch")
        return data.index_copy(0, rows, made)


class Compose(Operator):
    """Applies transforms in turn, on the GPU if any of them has ``device="gpu"``.

    Of a pipeline's arguments, `seed` and `device_id` count. The others are hints.
    """

    def __init__(
        self,
        op_list: Sequence[Step],
        batch_size: int = 16,
        num_threads: int = 1,
        **dali_pipeline_kwargs: object,
    ) -> None:
        inspect.signature(Pipeline).bind(batch_size, num_threads, **dali_pipeline_kwargs)
        self.device, self.op_list = device_of(op_list), list(op_list)
        self.batch_size, self.num_threads = batch_size, num_threads
        self._gpu = dali_pipeline_kwargs.get("device_id")
        self._draws = Draws(dali_pipeline_kwargs.get("seed"))

    def __repr__(self) -> str:
        return f"Compose({self.op_list})"

    def _apply(self, data: Picture, device: devices.DeviceLike) -> Pictures:
        if device == "gpu" and self._gpu is not None:
            device = f"gpu:{self._gpu}"
        with self._draws.in_use():
            return run_steps(self.op_list, data, device)
