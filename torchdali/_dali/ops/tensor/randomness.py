"""Random numbers and noise. Each is a function of the operator's seed and the iteration."""

import warnings
from collections.abc import Callable
from operator import lt
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from torchdali._dali.data.algorithms.gather import aligned, each_sample
from torchdali._dali.data.array_types import FloatArray, NumberArray
from torchdali._dali.data.batch import Batch, InNumpy, Shapes, are_equal, numpy_type
from torchdali._dali.data.layouts import channel_axis
from torchdali._dali.data.numbers import computable, saturate, wrap
from torchdali._dali.data.op_context import op_context
from torchdali._dali.ops.arguments import (
    Bool,
    DType,
    FloatEach,
    FloatsEach,
    IntsEach,
    RaggedFloats,
    require,
    widen,
)
from torchdali._dali.ops.declaring import Declarer, exclusive, operator
from torchdali._dali.ops.tensor.creation import shapes_from

_Values = TypeVar("_Values", torch.Tensor, FloatArray)


def _source(name: str, **traits: Any) -> Declarer:
    return operator(f"random.{name}", random=True, **{"shape_inputs": (0,), **traits})


def _draw(
    draw: Callable[..., torch.Tensor], shapes: Shapes, dtype: torch.dtype | None = None
) -> Batch:
    wide = dtype is not None and dtype.itemsize > (4 if dtype.is_floating_point else 2)
    batch = Batch.empty(shapes, torch.float64 if wide else torch.float32, op_context().device)
    draw(batch.data, generator=op_context().generator())
    return batch


def _combine(
    formula: Callable[..., torch.Tensor], dtype: torch.dtype, batches: list[Batch], *rows: ArrayLike
) -> Batch:
    """The formula gets the batches' elements, and then each sample's parameters."""
    first = batches[0]
    operands, _ = aligned([*batches, *(each_sample(first, values) for values in rows)])
    return first.holding(saturate(formula(*operands), dtype).reshape(-1))


def _generate(
    kind: str, formula: Callable[..., Any], shapes: Shapes, dtype: torch.dtype, *rows: NumberArray
) -> Batch:
    """Draws "uniform" or "normal" numbers, and combines them with each sample's parameters."""
    if op_context().device.type != "cpu":
        drawn = _draw(getattr(torch.Tensor, f"{kind}_"), shapes, dtype)
        if not drawn.is_dense and not all(map(are_equal, rows)):
            return _combine(formula, dtype, [drawn], *rows)
        given = (v[0].item() if are_equal(v) else drawn.constant(v[:, None]) for v in rows)
        values = formula(drawn.data.view(len(drawn) if drawn.is_dense else 1, -1), *given)
        return drawn.holding(saturate(values, dtype).view(-1))
    # Most draws are one number for each sample, for which numpy is several times as quick.
    count = len(shapes)
    if shapes.shape[1]:
        sizes = shapes.prod(1)
        count, rows = sizes.sum(), tuple(values.repeat(sizes) for values in rows)
    random = op_context().random()
    values = formula((random.random if kind == "uniform" else random.standard_normal)(count), *rows)
    if values.dtype == bool or dtype.is_floating_point:
        return InNumpy(values.astype(numpy_type(dtype)), shapes)
    return Batch(saturate(torch.from_numpy(values), dtype), shapes)


def _stretched(values: _Values, offset: _Values | float, scale: _Values | float) -> _Values:
    """Changes the values, which are fresh draws."""
    values *= scale
    values += offset
    return values


def _whole_range(ends: NDArray[np.float32], dtype: torch.dtype) -> NDArray[np.float64]:
    whole = wrap(ends, dtype).astype(np.float64)
    if (wrapped := (whole != np.trunc(ends)).any(0)).any():
        given, taken = (values[:, wrapped.argmax()].tolist() for values in (ends, whole))
        warnings.warn(
            f"the range {given} of random.uniform does not fit {dtype}, so as in DALI it wraps "
            f"around to {taken}",
            stacklevel=1,
        )
    return whole


@_source("uniform", old_names=("uniform",), check=exclusive("range", "values"))
def uniform(
    shape_like: Batch | None = None,
    *,
    range: FloatsEach = (-1.0, 1.0),
    values: RaggedFloats | None = None,
    shape: IntsEach | None = None,
    dtype: DType | None = None,
) -> Batch:
    """Uniform over a range, or over a list of values.

    For an integer type the range's ends are truncated, and the numbers are then rounded.
    """
    shapes, dtype = shapes_from(shape, shape_like), dtype or torch.float32
    if values is None:
        low, high = widen(range, 2, "range").T
        require(low <= high, "range", range, "rising")
        if not dtype.is_floating_point:
            low, high = _whole_range(np.array([low, high]), dtype)
        return _generate("uniform", _stretched, shapes, dtype, low, high - low)
    shares = _draw(torch.Tensor.uniform_, shapes)
    counts, table = np.isfinite(values).sum(1), shares.constant(values).view(-1)
    require(counts > 0, "values", values, "at least one number")

    def pick(share: torch.Tensor, first: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        return table[first + torch.minimum((share * count).long(), count - 1)]

    return _combine(pick, dtype, [shares], np.arange(len(values)) * values.shape[1], counts)


@_source("normal", old_names=("normal_distribution",))
def normal(
    shape_like: Batch | None = None,
    *,
    mean: FloatEach = 0.0,
    stddev: FloatEach = 1.0,
    shape: IntsEach | None = None,
    dtype: DType | None = None,
) -> Batch:
    """Normally distributed numbers."""
    shapes = shapes_from(shape, shape_like)
    return _generate("normal", _stretched, shapes, dtype or torch.float32, mean, stddev)


@_source("coin_flip", old_names=("coin_flip",))
def coin_flip(
    shape_like: Batch | None = None,
    *,
    probability: FloatEach = 0.5,
    shape: IntsEach | None = None,
    dtype: DType | None = None,
) -> Batch:
    """One with the given probability, and otherwise zero."""
    shapes = shapes_from(shape, shape_like)
    return _generate("uniform", lt, shapes, dtype or torch.int32, probability)


@_source("beta", devices=("cpu",))
def beta(
    shape_like: Batch | None = None,
    *,
    alpha: FloatEach = 1.0,
    beta: FloatEach = 1.0,
    shape: IntsEach | None = None,
    dtype: DType | None = None,
) -> Batch:
    """Numbers of the beta distribution."""
    require((alpha > 0) & (beta > 0), "alpha and beta", np.stack([alpha, beta], 1), "positive")
    shapes = shapes_from(shape, shape_like)
    values = op_context().random().beta(alpha.repeat(shapes.prod(1)), beta.repeat(shapes.prod(1)))
    return Batch(saturate(torch.from_numpy(values), dtype or torch.float32), shapes)


@_source("choice", devices=("cpu",), shape_inputs=(1,))
def choice(
    a: Batch,
    shape_like: Batch | None = None,
    *,
    p: RaggedFloats | None = None,
    shape: IntsEach | None = None,
) -> Batch:
    """Picks from a list, or from the numbers below a scalar, with probabilities `p`."""
    if a.ndim > 1 or (a.ndim == 0 and a.dtype.is_floating_point):
        raise TypeError(f"the input must be 1-D, or a whole number, got {a.ndim}-D {a.dtype}")
    shapes, counts = (
        shapes_from(shape, shape_like),
        a.sizes if a.ndim else a.numpy().astype(np.int64),
    )
    require(counts > 0, "the number of choices", counts, "positive")
    rows = np.repeat(np.arange(len(a)), shapes.prod(1))
    if p is None:
        picks = op_context().random().integers(counts[rows])
    else:
        weights = np.nan_to_num(p).astype(np.float64)
        fits = (np.isfinite(p).sum(1) == counts) & (weights >= 0).all(1) & (weights.sum(1) > 0)
        require(fits, "p", p, "a probability for each choice")
        # Each sample's steps take up one unit of a single rising line.
        line = (
            weights.cumsum(1) / weights.sum(1, keepdims=True) + np.arange(len(a))[:, None]
        ).ravel()
        places = line.searchsorted(rows + op_context().random().random(len(rows)), side="right")
        picks = np.minimum(places - rows * p.shape[1], counts[rows] - 1)
    if a.ndim == 0:
        return Batch(torch.from_numpy(picks).to(a.dtype), shapes)
    return Batch(torch.from_numpy(a.data.numpy()[a.offsets[rows] + picks]), shapes)


@operator("noise.gaussian", random=True)
def gaussian(data: Batch, *, mean: FloatEach = 0.0, stddev: FloatEach = 1.0) -> Batch:
    """Adds normally distributed noise."""
    noise = _draw(torch.Tensor.normal_, data.shapes)

    def add(values: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
        noise: torch.Tensor = _stretched(*rest)
        return computable(values) + noise

    return _combine(add, data.dtype, [data, noise], mean, stddev)


@operator("noise.salt_and_pepper", random=True)
def salt_and_pepper(
    data: Batch,
    *,
    prob: FloatEach = 0.05,
    salt_vs_pepper: FloatEach = 0.5,
    salt_val: FloatEach | None = None,
    pepper_val: FloatEach | None = None,
    per_channel: Bool = False,
) -> Batch:
    """Sets a share of the pixels to the greatest or the least value."""
    shapes, axis = data.shapes.copy(), channel_axis(data) if data.layout else data.ndim - 1
    if not per_channel and axis is not None and data.ndim:
        shapes[:, axis] = 1
    limits = None if data.dtype.is_floating_point else torch.iinfo(data.dtype)
    defaults = (limits.max, limits.min) if limits else (1, -1)
    extremes = (
        wrap([default] * len(data) if given is None else given, data.dtype)
        for given, default in zip((salt_val, pepper_val), defaults, strict=True)
    )

    def sprinkle(
        values: torch.Tensor,
        share: torch.Tensor,
        either: torch.Tensor,
        salty: torch.Tensor,
        salt: torch.Tensor,
        pepper: torch.Tensor,
    ) -> torch.Tensor:
        grains = torch.where(share < salty, computable(salt), computable(pepper))
        return torch.where(share < either, grains, computable(values)).to(data.dtype)

    shares = _draw(torch.Tensor.uniform_, shapes)
    return _combine(sprinkle, data.dtype, [data, shares], prob, prob * salt_vs_pepper, *extremes)


@operator("noise.shot", random=True)
def shot(data: Batch, *, factor: FloatEach = 12.0) -> Batch:
    """Counts Poisson events, each worth `factor`, whose expected total is the input."""

    def count(values: torch.Tensor, worth: torch.Tensor) -> torch.Tensor:
        values = values.float()
        rates = torch.where(worth == 0, 0, values / worth).nan_to_num(0, 0, 0).clamp(min=0)
        return torch.where(
            worth == 0, values, torch.poisson(rates, op_context().generator()) * worth
        )

    return _combine(count, data.dtype, [data], factor)
