"""Operators on spectra: Fourier transforms, mel bands, decibels and cepstral coefficients."""

import functools
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from torchdali._dali.data.algorithms.fourier import spectra, spectra_of
from torchdali._dali.data.algorithms.gather import aligned, remap
from torchdali._dali.data.algorithms.lines import Lines, map_lines, multiply
from torchdali._dali.data.algorithms.signals import cut_frames
from torchdali._dali.data.array_types import FloatArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.constants import constant_table
from torchdali._dali.data.layouts import axis_number
from torchdali._dali.ops.arguments import Bool, Float, Floats, Int, Kind, require, require_floats
from torchdali._dali.ops.declaring import GivenArguments, operator, positive
from torchdali._dali.ops.tensor.reductions import reduce
from torchdali._runtime.tasks import Border

_WINDOW_LENGTH = 512
_SAMPLE_RATE = 44100.0
# Slaney's scale is linear up to a knee, and logarithmic from there.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27
_LEAST_FLOAT = float(np.finfo(np.float32).smallest_subnormal)


def _check_transform(given: GivenArguments) -> None:
    positive("nfft")(given)
    if given.get("power", 2) not in (1, 2):
        raise ValueError(f"power must be 1 or 2, got {given['power']}")


def _check_spectrogram(given: GivenArguments) -> None:
    _check_transform(given)
    positive("window_length", "window_step")(given)
    length = given.get("window_length", _WINDOW_LENGTH)
    if given.get("nfft", length) < length:
        raise ValueError(f"nfft must be at least window_length={length}, got {given['nfft']}")
    if (count := len(given.get("window_fn", ()))) not in (0, length):
        raise ValueError(f"window_fn must have window_length={length} values, got {count}")


def _window(length: int, given: tuple[float, ...]) -> ArrayLike:
    """Returns the given window, or else a Hann window sampled at the middle of each step."""
    return given or 0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(length) + 0.5) / length)


@operator("spectrogram", check=_check_spectrogram)
def spectrogram(
    data: Batch,
    *,
    nfft: Int | None = None,
    window_length: Int = _WINDOW_LENGTH,
    window_step: Int = 256,
    window_fn: Floats | None = None,
    power: Int = 2,
    center_windows: Bool = True,
    reflect_padding: Bool = True,
    layout: Annotated[str, Kind("str", choices=("ft", "tf"))] = "ft",
) -> Batch:
    """The magnitudes of a short-time Fourier transform of one channel, to the given power."""
    require_floats(data, "data")
    lengths = data.sizes
    is_a_line = (lengths > 0) & (lengths == data.shapes.max(1, initial=1))
    require(is_a_line, "the shape", data.shapes, "that of one channel, and not empty")
    room = lengths if center_windows else lengths - window_length
    require(room > -window_step, "a signal's length", lengths, f"at least {window_length}")
    counts = np.maximum(room, 0) // window_step + 1
    write_frames = functools.partial(
        cut_frames,
        data,
        counts,
        constant_table(data.device, _window, window_length, tuple(window_fn or ())),
        -(window_length // 2) if center_windows else 0,
        window_step,
        Border.REFLECT_101 if center_windows and reflect_padding else Border.FILL,
    )
    size = int(counts.sum()), nfft or window_length
    matrix = spectra(write_frames, *size, power, data.device)
    bins = Lines(matrix, np.stack([counts, counts], 1), layout.index("f"), layout)
    return data.passing_info_to(bins)


@operator("power_spectrum", check=_check_transform, differences="It also runs on the GPU.")
def power_spectrum(
    data: Batch, *, nfft: Int | None = None, axis: Int = -1, power: Int = 2
) -> Batch:
    """The magnitudes of the Fourier transform along an axis, to the given power."""
    require_floats(data, "data")
    axis = axis_number(axis, data.ndim)
    if nfft is not None and (data.shapes[:, axis] != nfft).any():
        shapes = data.shapes.copy()
        shapes[:, axis] = nfft
        data = remap(data, shapes)
    return map_lines(data, axis, lambda lines: spectra_of(lines, power))


def _to_mels(hz: float, formula: str) -> float:
    if formula == "htk":
        return float(np.log1p(hz / 700))  # Its factor would cancel out.
    if hz < _KNEE_HZ:
        return hz * _KNEE_MELS / _KNEE_HZ
    return float(_KNEE_MELS + np.log(hz / _KNEE_HZ) / _LOG_STEP)


def _to_hz(mels: FloatArray, formula: str) -> FloatArray:
    if formula == "htk":
        return 700 * np.expm1(mels)
    above = _KNEE_HZ * np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    return np.where(mels < _KNEE_MELS, mels * _KNEE_HZ / _KNEE_MELS, above)


def _mel_weights(
    bins: int, bands: int, rate: float, low: float, high: float, formula: str, unit_area: bool
) -> Any:
    edges = _to_hz(np.linspace(_to_mels(low, formula), _to_mels(high, formula), bands + 2), formula)
    hz, widths = np.linspace(0, rate / 2, bins)[:, None], np.diff(edges)
    triangles = np.minimum((hz - edges[:-2]) / widths[:-1], (edges[2:] - hz) / widths[1:]).clip(0)
    return triangles * (2 / (edges[2:] - edges[:-2]) if unit_area else 1)


def _check_bands(given: GivenArguments) -> None:
    positive("nfilter", "sample_rate")(given)
    low, high = given.get("freq_low", 0), given.get("freq_high", 0)
    high = high if high > 0 else given.get("sample_rate", _SAMPLE_RATE) / 2
    if not 0 <= low < high:
        raise ValueError(f"freq_low must be at least 0, and below {high} Hz, got {low}")


@operator("mel_filter_bank", check=_check_bands)
def mel_filter_bank(
    data: Batch,
    *,
    nfilter: Int = 128,
    sample_rate: Float = _SAMPLE_RATE,
    freq_low: Float = 0.0,
    freq_high: Float = 0.0,
    mel_formula: Annotated[str, Kind("str", choices=("slaney", "htk"))] = "slaney",
    normalize: Bool = True,
) -> Batch:
    """Sums the frequency axis ('f', or else the last but one) into triangular mel bands."""
    require_floats(data, "data")
    if data.layout and "f" not in data.layout:
        raise ValueError(f"the layout {data.layout!r} has no axis 'f'")
    axis = data.layout.index("f") if data.layout else axis_number(max(data.ndim - 2, 0), data.ndim)
    high = freq_high if freq_high > 0 else sample_rate / 2
    bands = nfilter, sample_rate, freq_low, high, mel_formula, normalize

    def transform(lines: torch.Tensor) -> torch.Tensor:
        return multiply(lines, _mel_weights, lines.shape[1], *bands)

    return map_lines(data, axis, transform)


def _check_decibels(given: GivenArguments) -> None:
    for name in ("reference", "multiplier"):
        if given.get(name) == 0:
            raise ValueError(f"{name} must not be zero")


@operator("to_decibels", check=_check_decibels)
def to_decibels(
    data: Batch,
    *,
    multiplier: Float = 10.0,
    reference: Float | None = None,
    cutoff_db: Float = -200.0,
) -> Batch:
    """Gives multiplier * log10(x / reference), and at least `cutoff_db`.

    The reference is by default each sample's greatest value.
    """
    require_floats(data, "data")
    if reference is None:
        flat = Batch(data.data, data.sizes[:, None])
        peaks = reduce(flat, [0], "amax")
        peaks = peaks.holding(torch.where(peaks.data > 0, peaks.data, 1))
        ratios = torch.div(*aligned([flat, peaks])[0]).view(-1)
    else:
        ratios = data.data if reference == 1 else data.data / reference
    least = max(10 ** min(cutoff_db / multiplier, 38), _LEAST_FLOAT)
    return data.holding(ratios.nan_to_num(0, np.inf).clamp_(min=least).log10_().mul_(multiplier))


def _cosine_weights(
    length: int, count: int, kind: int, orthonormal: bool, lifter: float
) -> FloatArray:
    if kind == 1 and length < 2:
        raise ValueError("dct_type=1 needs at least two values along the axis")
    places, orders = np.arange(length)[:, None], np.arange(min(count, length))
    phases = (places + 0.5 * (kind in (2, 4))) * (orders + 0.5 * (kind in (3, 4)))
    weights = np.cos(np.pi * phases / (length - (kind == 1)))
    if kind == 1:
        weights[[0, -1]] /= 2
    elif kind == 3:
        weights[0] *= np.sqrt(0.5) if orthonormal else 0.5
    elif kind == 2 and orthonormal:
        weights[:, 0] *= np.sqrt(0.5)
    if orthonormal:
        weights *= np.sqrt(2 / length)
    return weights * (1 + lifter / 2 * np.sin(np.pi * (orders + 1) / lifter) if lifter else 1)


def _check_cepstrum(given: GivenArguments) -> None:
    positive("n_mfcc")(given)
    if (kind := given.get("dct_type", 2)) not in (1, 2, 3, 4):
        raise ValueError(f"dct_type must be 1, 2, 3 or 4, got {kind}")
    if kind == 1 and given.get("normalize"):
        raise ValueError("dct_type=1 has no normalized form")


@operator("mfcc", check=_check_cepstrum)
def mfcc(
    data: Batch,
    *,
    n_mfcc: Int = 20,
    axis: Int = 0,
    dct_type: Int = 2,
    normalize: Bool = False,
    lifter: Float = 0.0,
) -> Batch:
    """The first coefficients of a cosine transform along an axis of mel bands in decibels."""
    require_floats(data, "data")
    basis = n_mfcc, dct_type, normalize, lifter

    def transform(lines: torch.Tensor) -> torch.Tensor:
        return multiply(lines, _cosine_weights, lines.shape[1], *basis)

    return map_lines(data, axis_number(axis, data.ndim), transform)
