"""How far results may be from DALI's, or from another device's.

A bound on the largest error cannot tell rounding from a small shift of every value. So the mean
error of each output is bounded too, with and without its sign.
"""

from dataclasses import dataclass, replace

import numpy as np

# A constant that is rounded differently moves all values the same way, but only by last bits. As a
# share of the peak, this is 16 of a float32's.
_FLOAT_BIAS = 16 * 2.0**-23


@dataclass(frozen=True)
class Tolerance:
    """A sample's peak is its largest magnitude: the error of a sum scales with its terms."""

    share: float = 0  # The largest error of a float, as a share of the peak.
    levels: int = 0  # The largest error of an integer. With none, integers must be equal.
    mean: float = 0  # The mean error of integers, without its sign.
    bias: tuple[float, float] = (0, 0)  # The range of their mean error, as ours minus theirs.


EXACT = Tolerance()
# The same float32 operations in another order, or another library's logarithms and roots.
FLOAT = Tolerance(share=1e-5)
# Floats that are rounded to integers. Only those at or next to a half can go the other way, which
# is a few in a hundred at most. At a half DALI often takes the even neighbour, and we the outer.
ROUNDED = replace(FLOAT, levels=1, mean=0.02, bias=(-0.01, 0.01))
# The last bit of a coordinate is magnified by the image's size, or by a small anchor.
POSITIONS = replace(ROUNDED, share=1e-4)
# The engine's linear resize also rounds between the axes, by a quarter of a level on average. It
# rounds halves up, which is a real bias: 1/(2n) for each axis whose weights are multiples of 1/n.
# This allows for eighths, as in halving. test_tolerances.py bounds the coarser weights.
ROUNDED_TWICE = replace(ROUNDED, mean=0.25, bias=(-0.01, 1 / 8))


def between_devices(tolerance):
    """Both devices round in the same places and in the same way, so neither may lean."""
    return replace(ROUNDED, share=tolerance.share, bias=(0, 0)) if tolerance.levels else tolerance


def _errors(sample, wanted):
    same = (sample == wanted) | (np.isnan(sample) & np.isnan(wanted))
    with np.errstate(invalid="ignore"):
        errors = np.where(same, 0, sample.astype(float) - wanted.astype(float))
    # As floats, two 64-bit integers may be equal although they differ.
    return np.where(np.isnan(errors) | (~same & (errors == 0)), np.inf, errors)


def difference(samples, expected, tolerance):
    """Says how the samples of one output exceed the tolerance, or returns None."""
    if len(samples) != len(expected):
        return f"{len(samples)} samples, expected {len(expected)}"
    count = total = distance = squares = peaks = 0
    for row, (sample, wanted) in enumerate(zip(samples, expected, strict=True)):
        if (sample.dtype, sample.shape) != (wanted.dtype, wanted.shape):
            return f"sample {row}: {sample.dtype}{sample.shape}, not {wanted.dtype}{wanted.shape}"
        peak = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        if is_float := wanted.dtype.kind == "f":
            last_bit = float(np.finfo(wanted.dtype).eps)
            allowed = tolerance.share and max(tolerance.share, last_bit) * peak
        else:  # They were floats before they were rounded.
            allowed = tolerance.levels and tolerance.levels + tolerance.share * peak
        errors = _errors(sample, wanted)
        if wrong := np.count_nonzero(np.abs(errors) > allowed):
            worst = tuple(map(int, np.unravel_index(np.abs(errors).argmax(), wanted.shape)))
            return (
                f"sample {row}: {wrong} of {wanted.size} values are off by more than {allowed:.3g};"
                f" the worst, at {worst}, is {sample[worst]}, expected {wanted[worst]}"
            )
        if is_float and peak:
            errors, peak = errors / peak, 1
        count, peaks = count + errors.size, peaks + errors.size * peak
        total, distance = total + errors.sum(), distance + np.abs(errors).sum()
        squares += np.square(errors).sum()
    if not distance:
        return None
    # Errors of random sign add up like a random walk. This is three standard deviations of it.
    chance = 3 * squares**0.5 / count
    slack = chance + _FLOAT_BIAS * peaks / count
    low, high = (0, 0) if is_float else tolerance.bias
    if not low - slack <= total / count <= high + slack:
        unit = "of the peak" if is_float else "levels"
        bounds = f"{low - slack:+.3g} to {high + slack:+.3g}"
        return f"a bias of {total / count:+.3g} {unit}, outside {bounds}"
    most = tolerance.mean + chance + tolerance.share * peaks / count
    if not is_float and distance / count > most:
        return f"a mean error of {distance / count:.3g} levels, above {most:.3g}"
    return None
