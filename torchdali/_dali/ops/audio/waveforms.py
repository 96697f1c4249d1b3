"""Operators on waveforms: decoding, resampling, silence detection and pre-emphasis."""

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.algorithms.gather import aligned, each_sample, remap
from torchdali._dali.data.algorithms.signals import Signals, find_nonsilence, resample
from torchdali._dali.data.array_types import IntArray, NumberArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import DALIDataType, torch_type
from torchdali._dali.data.files import bundle_of
from torchdali._dali.data.numbers import positive_range, saturate
from torchdali._dali.data.op_context import CPU
from torchdali._dali.formats.sounds import Sound, decode_sounds
from torchdali._dali.ops.arguments import (
    Bool,
    DType,
    Float,
    FloatEach,
    Int,
    IntEach,
    Kind,
    require,
)
from torchdali._dali.ops.declaring import GivenArguments, exclusive, operator, positive
from torchdali._runtime.tasks import Border

_DECODED_TYPES = {torch.float32: "float32", torch.int16: "int16", torch.int32: "int32"}
_BORDERS = {"zero": Border.FILL, "clamp": Border.CLAMP, "reflect": Border.REFLECT_101}


def _check_quality(given: GivenArguments) -> None:
    if not 0 <= given.get("quality", 0) <= 100:
        raise ValueError(f"quality must be between 0 and 100, got {given['quality']}")


def check_decoder(given: GivenArguments) -> None:
    _check_quality(given)
    if given.get("dtype") is not None and torch_type(given["dtype"]) not in _DECODED_TYPES:
        name = DALIDataType(given["dtype"]).name
        raise TypeError(f"dtype must be FLOAT, INT16 or INT32, got {name}")


def _to_full_scale(signals: Batch, dtype: torch.dtype) -> Batch:
    if dtype == signals.dtype:
        return signals
    return signals.holding(saturate(signals.data * float(positive_range(dtype)), dtype))


@operator(
    "decoders.audio",
    outputs=2,
    devices=("cpu",),
    old_names=("audio_decoder",),
    check=check_decoder,
    differences="Files other than 16-bit WAV need soundfile. A `sample_rate` of zero gives the "
    "file's rate as the second output, and a negative one is an error.",
    is_heavy=True,
)
def decode(
    encoded: Batch,
    *,
    sample_rate: FloatEach = 0.0,
    downmix: Bool = False,
    dtype: DType = torch.float32,
    quality: Float = 50.0,
) -> tuple[Batch, Batch]:
    """Gives the [frames, channels] of WAV, FLAC or Ogg, or 1-D with `downmix`; and the rate."""
    require((sample_rate >= 0) & (sample_rate < np.inf), "sample_rate", sample_rate, "positive")
    read = functools.partial(decode_sounds, bundle_of(encoded))
    decoded, own_rates = signals_of(read, sample_rate, downmix, dtype, quality)
    rates = np.where(sample_rate > 0, sample_rate, own_rates)
    return encoded.passing_info_to(decoded), Batch.of_dense(rates.astype(np.float32))


def signals_of(
    read: Callable[[str, Callable[[int, int, int], bool]], list[Sound]],
    sample_rate: NDArray[np.float32],
    downmix: bool,
    dtype: torch.dtype,
    quality: float,
) -> tuple[Batch, NDArray[np.float64]]:
    """The signals, and the files' own rates. `read` takes the last arguments of `decode_sounds`."""

    def is_filtered(row: int, rate: int, channels: int) -> bool:
        return sample_rate[row] not in (0, rate) or (downmix and channels > 1)

    sounds = read(_DECODED_TYPES[dtype], is_filtered)
    own_rates = np.array([sound.rate for sound in sounds], np.float64)
    rates = np.where(sample_rate > 0, sample_rate, own_rates)

    def as_floats(rows: "list[int] | IntArray") -> Batch:
        chosen = [sounds[row].frames for row in rows]
        shapes = np.array([frames.shape for frames in chosen], np.int64)
        return resample(
            [frames.ctypes.data for frames in chosen],
            shapes,
            CPU,
            lengths=np.ceil(shapes[:, 0] * rates[rows] / own_rates[rows]),
            steps=own_rates[rows] / rates[rows],
            quality=quality,
            are_shorts=[frames.dtype == np.int16 for frames in chosen],
            as_mono=downmix,
        )

    if dtype == torch.float32:
        decoded = as_floats(np.arange(len(sounds)))
    else:  # Integers that need no filter keep all their bits.
        rows = [k for k, (f, rate) in enumerate(sounds) if is_filtered(k, rate, f.shape[1])]
        made = _to_full_scale(as_floats(rows), dtype).samples() if rows else []
        filtered = dict(zip(rows, made, strict=True))
        decoded = Batch.of_samples(
            [
                filtered[row] if row in filtered else _widened(sound.frames, dtype, downmix)
                for row, sound in enumerate(sounds)
            ]
        )
    return decoded, own_rates


def _widened(frames: NumberArray, dtype: torch.dtype, as_mono: bool) -> torch.Tensor:
    tensor = torch.from_numpy(frames[:, 0] if as_mono else frames)
    return tensor if tensor.dtype == dtype else tensor.to(dtype) << 16


def _check_resampling(given: GivenArguments) -> None:
    _check_quality(given)
    exclusive("in_rate out_rate", "scale", "out_length", needed=True)(given)
    if ("in_rate" in given) != ("out_rate" in given):
        raise ValueError("in_rate and out_rate must be given together")


@operator("audio_resample", old_names=("experimental.audio_resample",), check=_check_resampling)
def audio_resample(
    data: Batch,
    *,
    in_rate: FloatEach | None = None,
    out_rate: FloatEach | None = None,
    scale: FloatEach | None = None,
    out_length: IntEach | None = None,
    quality: Float = 50.0,
    dtype: DType | None = None,
) -> Batch:
    """Resamples [frames] or [frames, channels] with a windowed sinc. Types span full scale."""
    if data.ndim not in (1, 2):
        raise ValueError(f"the data must be [frames] or [frames, channels], got {data.ndim}-D data")
    dtype, frames = dtype or data.dtype, data.shapes[:, 0]
    for name, values in {"in_rate": in_rate, "out_rate": out_rate, "scale": scale}.items():
        if values is not None:
            require((values > 0) & (values < np.inf), name, values, "positive")
    if out_length is None:
        old, new = (1.0, scale) if in_rate is None else (in_rate, out_rate)
        new = np.asarray(new, np.float64)
        out_length, steps = np.ceil(frames * new / old), old / new
    else:
        require(out_length >= 0, "out_length", out_length, "zero or more")
        require((frames > 0) | (out_length == 0), "out_length", out_length, "0 for an empty signal")
        steps = frames / np.maximum(out_length, 1)
    values = data.data.float()
    if not data.dtype.is_floating_point:
        values = values * (1 / positive_range(data.dtype))
    if data.dtype.is_signed != dtype.is_signed:
        values = values * 2 - 1 if dtype.is_signed else (values + 1) * 0.5
    result = resample(
        data.holding(values).addresses,
        data.shapes if data.ndim == 2 else np.stack([frames, np.ones_like(frames)], 1),
        data.device,
        lengths=out_length,
        steps=steps,
        quality=quality,
        as_mono=data.ndim == 1,
    )
    named = data.passing_info_to(Signals(result.data, result.shapes, data.layout))
    return _to_full_scale(named, dtype)


def _check_silence(given: GivenArguments) -> None:
    positive("window_length", "reference_power")(given)
    if given.get("reset_interval") != -1:
        positive("reset_interval")(given)


@operator("nonsilent_region", outputs=2, check=_check_silence)
def nonsilent_region(
    data: Batch,
    *,
    cutoff_db: Float = -60.0,
    reference_power: Float | None = None,
    window_length: Int = 2048,
    reset_interval: Int = 8192,
) -> tuple[Batch, Batch]:
    """The start and the length of what lies between the leading and the trailing silence."""
    if data.ndim != 1:
        raise ValueError(f"the data must be 1-D, got {data.ndim}-D data; decode it with downmix")
    share = 10 ** min(cutoff_db / 10, 38)
    spans = find_nonsilence(data, window_length, reset_interval, share, reference_power)
    return Batch.of_dense(spans[:, 0]), Batch.of_dense(spans[:, 1])


@operator("preemphasis_filter")
def preemphasis_filter(
    data: Batch,
    *,
    preemph_coeff: FloatEach = 0.97,
    border: Annotated[str, Kind("str", choices=tuple(_BORDERS))] = "clamp",
    dtype: DType = torch.float32,
) -> Batch:
    """Gives x[t] - preemph_coeff * x[t - 1]. `border` says what comes before the first element."""
    values = data.data if data.dtype == torch.float64 else data.data.float()
    flat = Batch(values, data.sizes[:, None])
    earlier = remap(flat, flat.shapes, start=-1, border=_BORDERS[border])
    if (preemph_coeff == preemph_coeff[0]).all():
        weighted = earlier.data.mul_(float(preemph_coeff[0]))
    else:
        weighted = torch.mul(*aligned([earlier, each_sample(earlier, preemph_coeff)])[0]).view(-1)
    return data.holding(saturate(torch.sub(values, weighted, out=weighted), dtype))
