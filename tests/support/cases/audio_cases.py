"""Argument combinations for the audio operators, in the form of `operator_cases`."""

from dataclasses import replace

import numpy as np

from support.oracles.pipelines import assert_close
from support.oracles.tolerances import EXACT, ROUNDED

_random = np.random.default_rng(0)


def tones(*shapes):
    """Within -1 and 1, with time along the first axis."""
    made = []
    for shape in shapes:
        noise = _random.uniform(-0.02, 0.02, shape)
        time = np.arange(len(noise)).reshape(-1, *[1] * (noise.ndim - 1))
        pitches = _random.uniform(0.03, 0.3, (2, *noise.shape[1:]))
        sound = 0.5 * np.sin(time * pitches[0]) + 0.3 * np.cos(time * pitches[1]) + noise
        made.append(sound.astype(np.float32))
    return made


def _powers(*shapes):
    return [(10 ** _random.uniform(-5, 1, shape)).astype(np.float32) for shape in shapes]


def _faded(length, before, after):
    swell = np.sin(np.linspace(0, np.pi, length)) ** 6
    return np.pad(tones(length)[0] * swell.astype(np.float32), (before, after))


_PAUSED = [_faded(30000, 5000, 17000), _faded(700, 0, 3000), _faded(9000, 2500, 0)]

DATA = {
    "mono": (tones(1500, 701, 1024), None),
    "noise": ([_random.uniform(-1, 1, n).astype(np.float32) for n in (5000, 256, 33)], None),
    "equal": (tones(600, 600, 600), "t"),
    "tiny": (tones(1, 2, 5), None),
    "columns": (tones((900, 1), (600, 1), (777, 1)), "tc"),
    "stereo": (tones((900, 2), (600, 2), (777, 3)), "tc"),
    "shorts": ([(x * 32767).astype(np.int16) for x in tones(500, 301, 64)], None),
    "bytes": ([(x * 127 + 128).astype(np.uint8) for x in tones(500, 301, 64)], None),
    "doubles": ([x.astype(np.float64) for x in tones(50, 31, 64)], None),
    "paused": (_PAUSED, None),
    "paused shorts": ([(x * 32767).astype(np.int16) for x in _PAUSED], None),
    "silent": ([np.zeros(length, np.float32) for length in (3000, 1, 10)], None),
    "with an empty one": (tones(40, 1, 0), None),
    "ft": (_powers((65, 9), (65, 40), (65, 1)), "ft"),
    "tf": (_powers((9, 257), (40, 257), (1, 257)), "tf"),
    "equal ft": (_powers(*[(33, 7)] * 3), None),
    "cft": (_powers((2, 65, 9), (1, 65, 4), (3, 65, 6)), "cft"),
    "unequal bins": (_powers((33, 9), (65, 4), (33, 6)), None),
}

# Data sets, the tolerance as a share of the peak, and calls. Integers may differ by one more.
_GROUPS = [
    (
        "mono,noise,tiny,stereo,shorts,bytes",
        1e-5,
        """
        fn.audio_resample(x, in_rate=16000, out_rate=11025)
        fn.audio_resample(x, scale=each(1.0, 2.0, 1.1), dtype=types.FLOAT)
        fn.audio_resample(x, out_length=each(700, 333, 9, dtype=np.int64), quality=0)
        ops.AudioResample(quality=100, dtype=types.INT16)(x, in_rate=each(8., 4., 3.), out_rate=5.)
        fn.experimental.audio_resample(x, scale=0.9, quality=23, dtype=types.UINT8)
        """,
    ),
    (
        "paused,paused shorts,tiny,silent",
        0,
        """
        fn.nonsilent_region(x)
        fn.nonsilent_region(x, cutoff_db=-20, window_length=100, reset_interval=-1)
        fn.nonsilent_region(x, cutoff_db=-70, window_length=500, reset_interval=1000)
        fn.nonsilent_region(x, cutoff_db=-25, window_length=1)
        ops.NonsilentRegion(reference_power=0.5, cutoff_db=-30, window_length=512)(x)
        fn.nonsilent_region(x, reference_power=1e12, cutoff_db=-3)
        fn.slice(x, *fn.nonsilent_region(x, cutoff_db=-40), axes=[0])
        """,
    ),
    (
        "mono,equal,stereo,shorts,bytes,doubles",
        0,
        """
        fn.preemphasis_filter(x)
        fn.preemphasis_filter(x, preemph_coeff=each(0.0, 0.5, 1.0), border="reflect")
        ops.PreemphasisFilter(border="zero", dtype=types.INT16)(x)
        """,
    ),
    (
        "mono,equal,columns",
        1e-5,
        """
        fn.spectrogram(x)
        fn.spectrogram(x, nfft=512, window_length=320.0, window_step=160.0, power=1)
        fn.spectrogram(x, window_length=75, window_step=100, layout="tf", reflect_padding=False)
        fn.spectrogram(x, nfft=101, window_length=64, window_step=7, center_windows=False)
        fn.spectrogram(x, window_length=640, window_step=300, center_windows=False)
        ops.Spectrogram(nfft=8, window_length=3, window_step=50, window_fn=[1, 2, 0.5])(x)
        fn.mel_filter_bank(fn.spectrogram(x), nfilter=20)
        fn.mfcc(fn.mel_filter_bank(fn.spectrogram(x, layout="tf"), nfilter=20), axis=1, n_mfcc=5)
        """,
    ),
    ("tiny", 1e-5, "fn.spectrogram(x, window_length=16, window_step=2)"),
    (
        "mono,equal,cft",
        1e-5,
        """
        fn.power_spectrum(x)
        fn.power_spectrum(x, nfft=2048, axis=0, power=1)
        ops.PowerSpectrum(nfft=6)(x)
        """,
    ),
    (
        "ft,tf,equal ft,cft,unequal bins",
        1e-4,
        """
        fn.mel_filter_bank(x)
        fn.mel_filter_bank(x, nfilter=10, sample_rate=16000, normalize=False)
        ops.MelFilterBank(nfilter=23, mel_formula="htk", freq_low=300, freq_high=7000.5)(x)
        fn.mel_filter_bank(x, nfilter=5, sample_rate=8000, freq_low=1200, mel_formula="slaney")
        """,
    ),
    (
        "ft,tf,equal ft,cft,unequal bins",
        1e-5,
        """
        fn.to_decibels(x)
        ops.ToDecibels(multiplier=20, reference=0.3, cutoff_db=-50)(x)
        fn.mfcc(x)
        ops.MFCC(n_mfcc=100, lifter=22, normalize=True)(x)
        fn.mfcc(x, n_mfcc=7, dct_type=3, axis=1, lifter=1.5)
        fn.mfcc(x, n_mfcc=7, dct_type=3, normalize=True)
        fn.mfcc(x, n_mfcc=7, dct_type=4)
        fn.mfcc(x, n_mfcc=7, dct_type=4, normalize=True)
        fn.normalize(fn.to_decibels(x), axes=[1])
        fn.normalize(x, axes=[0, 1], ddof=1, epsilon=0.1, scale=2.0, shift=1.0)
        """,
    ),
    ("ft,equal ft,unequal bins", 1e-5, "fn.mfcc(x, n_mfcc=7, dct_type=1)"),
    (
        "mono,silent,with an empty one",
        1e-5,
        """
        fn.to_decibels(x)
        fn.to_decibels(x, reference=1, cutoff_db=-300)
        """,
    ),
]

CASES = [
    (data, tolerance, call.strip())
    for names, tolerance, calls in _GROUPS
    for call in calls.strip().splitlines()
    for data in names.split(",")
]


def assert_near(ours, theirs, share):
    """Within a share of each sample's peak. Unless it is zero, integers may round either way."""
    assert_close(ours, theirs, replace(ROUNDED, share=share) if share else EXACT)
