"""The audio operators, against the real DALI and against librosa."""

import json
import re

import numpy as np
import pytest
import torch
from support.cases.audio_cases import CASES, DATA, assert_near, tones
from support.oracles.loading import ROOT, environment_for, output_of
from support.oracles.pipelines import feed, run_graph

pytestmark = pytest.mark.filterwarnings("ignore")
each_case = pytest.mark.parametrize(("data", "tolerance", "call"), CASES)


def run_call(call, samples, layout=None, package="torchdali", where="cpu"):
    def graph(dali):
        def each(*values, dtype=np.float32):
            return feed(dali, values, dtype=dtype)

        x = feed(dali, samples, layout, where)
        return eval(call, {**vars(dali), "np": np, "each": each, "x": x})

    return run_graph(graph, len(samples), package)[0]


@each_case
def test_against_dali(data, tolerance, call):
    expected = run_call(call, *DATA[data], "nvidia.dali")
    assert_near(run_call(call, *DATA[data]), expected, tolerance)


@pytest.mark.gpu
@each_case
def test_the_gpu_against_the_cpu(data, tolerance, call):
    assert_near(run_call(call, *DATA[data], where="gpu"), run_call(call, *DATA[data]), tolerance)


@pytest.mark.slow
def test_features_against_librosa(anywhere, monkeypatch):
    monkeypatch.setenv("NUMBA_OPT", "0")  # Compiling librosa's loops is most of this test's time.
    librosa = pytest.importorskip("librosa")
    signals = tones(4000, 2345)
    window = librosa.filters.get_window("hann", 400).tolist()

    def graph(dali):
        x = feed(dali, signals, where=anywhere)
        power = dali.fn.spectrogram(
            x, nfft=512, window_length=400, window_step=160, window_fn=window
        )
        mel = dali.fn.mel_filter_bank(power, nfilter=40, sample_rate=16000)
        htk = dali.fn.mel_filter_bank(
            power, nfilter=30, sample_rate=16000, mel_formula="htk", normalize=False, freq_low=50
        )
        decibels = dali.fn.to_decibels(mel, cutoff_db=-80)
        return power, mel, htk, decibels, dali.fn.mfcc(decibels, normalize=True, lifter=22)

    def reference(signal):
        frames = {"n_fft": 512, "win_length": 400, "hop_length": 160, "pad_mode": "reflect"}
        power = np.abs(librosa.stft(signal, **frames)) ** 2
        mel = librosa.feature.melspectrogram(S=power, sr=16000, n_mels=40)
        htk = librosa.feature.melspectrogram(
            S=power, sr=16000, n_mels=30, htk=True, norm=None, fmin=50
        )
        decibels = librosa.power_to_db(mel, ref=np.max, top_db=80)
        return power, mel, htk, decibels, librosa.feature.mfcc(S=decibels, lifter=22)

    expected = [("ft", samples) for samples in zip(*map(reference, signals), strict=True)]
    assert_near(run_graph(graph, 2)[0], expected, 1e-5)


def test_resampling_keeps_a_tone(where):
    """Over a long signal, in which a rounded position would drift."""
    tone = np.sin(0.3 * np.arange(400_000)).astype(np.float32)
    [(_, [made])] = run_call("fn.audio_resample(x, in_rate=441, out_rate=480)", [tone], where=where)
    expected = np.sin(0.3 * np.arange(len(made)) * 441 / 480)
    np.testing.assert_allclose(made[20:-20], expected[20:-20], atol=2e-4)


def test_empty_signals(where):
    """DALI can crash on these."""
    samples, _ = DATA["with an empty one"]
    call = """(
        fn.nonsilent_region(x)[1], fn.audio_resample(x, scale=2),
        fn.audio_resample(x, out_length=0), fn.preemphasis_filter(x, border="reflect"),
    )"""
    (_, lengths), *signals = run_call(call, samples, where=where)
    assert np.ravel(lengths).tolist() == [40, 1, 0]
    assert [list(map(len, made)) for _, made in signals] == [[80, 2, 0], [0, 0, 0], [40, 1, 0]]


def test_short_transforms_against_numpy(where):
    """DALI cannot plan some of these."""
    samples = tones((4, 1), (2, 3), (5, 2), (1, 3))
    expected = [(np.abs(np.fft.rfft(sample)) ** 2).astype(np.float32) for sample in samples]
    assert_near(run_call("fn.power_spectrum(x)", samples, where=where), [("", expected)], 1e-6)


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_a_lower_matmul_precision_changes_nothing(precision, where):
    call = "fn.mfcc(fn.mel_filter_bank(x, nfilter=64), axis=1)"
    expected = run_call(call, *DATA["tf"])
    torch.set_float32_matmul_precision(precision)
    try:
        assert_near(run_call(call, *DATA["tf"], where=where), expected, 2e-6)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("data", "call", "message"),
    [
        ("mono", "fn.audio_resample(x)", "one of in_rate out_rate, scale, out_length is needed"),
        ("mono", "fn.audio_resample(x, in_rate=2)", "must be given together"),
        ("mono", "fn.audio_resample(x, scale=2, out_length=3)", "exclude each other"),
        ("mono", "fn.audio_resample(x, scale=each(1, 0, 1))", "scale must be positive, got 0"),
        ("mono", "fn.audio_resample(x, scale=float('nan'))", "scale must be positive, got nan"),
        ("mono", "fn.audio_resample(x, scale=1e30)", r"fewer than 2\^30 elements"),
        ("mono", "fn.audio_resample(x, scale=2, quality=101)", "between 0 and 100, got 101"),
        ("with an empty one", "fn.audio_resample(x, out_length=4)", "0 for an empty signal"),
        ("cft", "fn.audio_resample(x, scale=2)", "got 3-D"),
        ("stereo", "fn.nonsilent_region(x)", "must be 1-D"),
        ("mono", "fn.nonsilent_region(x, window_length=0)", "window_length must be positive"),
        ("mono", "fn.preemphasis_filter(x, border='wrap')", "border must be"),
        ("stereo", "fn.spectrogram(x)", r"one channel.*\[900, 2\]"),
        ("with an empty one", "fn.spectrogram(x)", "not empty"),
        ("shorts", "fn.spectrogram(x)", "must be float32"),
        ("tiny", "fn.spectrogram(x, center_windows=False)", "at least 512, got 1"),
        ("mono", "fn.spectrogram(x, nfft=256)", "at least window_length=512"),
        ("mono", "fn.spectrogram(x, window_fn=[1, 2])", "512 values, got 2"),
        ("mono", "fn.spectrogram(x, window_length=2**40)", r"below 2\^30"),
        ("mono", "fn.power_spectrum(x, power=3)", "1 or 2, got 3"),
        ("with an empty one", "fn.power_spectrum(x)", "axis 0 of sample 2 is empty"),
        ("stereo", "fn.mel_filter_bank(x)", "no axis 'f'"),
        ("ft", "fn.mel_filter_bank(x, freq_low=30000)", "below 22050.0 Hz"),
        ("ft", "fn.to_decibels(x, reference=0)", "must not be zero"),
        ("ft", "fn.mfcc(x, dct_type=1, normalize=True)", "no normalized form"),
        ("ft", "fn.mfcc(x, axis=2)", "axis 2 is out of range"),
    ],
)
def test_errors(data, call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        run_call(call, *DATA[data])


def test_the_training_chain_with_old_names(anywhere):
    """Its GPU branches: noise in a signal's shape, and statistics over unequal lengths."""
    signals = tones(9000, 4321, 6000)

    def graph(dali):
        ops, x = dali.ops, feed(dali, signals, where=anywhere)
        noise = ops.NormalDistribution(device=anywhere, mean=1.0, stddev=3.0)(x)
        power = ops.Spectrogram(device=anywhere, window_length=128, window_step=64)(x + noise)
        features = ops.Normalize(device=anywhere, axes=[1], ddof=1, scale=2, shift=5)(power)
        return noise, features, ops.Shapes(device=anywhere)(power)

    (_, noise), (_, features), (_, shapes) = run_graph(graph, 3, seed=1)[0]
    for signal, drawn, sample, shape in zip(signals, noise, features, shapes, strict=True):
        assert drawn.shape == signal.shape
        np.testing.assert_allclose([drawn.mean(), drawn.std()], [1, 3], atol=0.2)
        assert sample.shape == tuple(shape) == (65, len(signal) // 64 + 1)
        np.testing.assert_allclose(sample.mean(1), 5, 1e-5)
        np.testing.assert_allclose(sample.std(1, ddof=1), 2, 1e-5)


@pytest.mark.large
def test_the_example(device):
    hidden = environment_for(device)
    lines = output_of(ROOT / "examples" / "speech_features.py", **hidden).splitlines()
    assert len(lines) == 3
    for line in lines:
        shape, place, frames = re.fullmatch(r"(.*) on (\w+).*, frames: (.*)", line).groups()
        longest = max(json.loads(frames))
        assert (json.loads(shape), place) == ([8, 64, longest + -longest % 16], device)
        assert 80 < longest < 450
