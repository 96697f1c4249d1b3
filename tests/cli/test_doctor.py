import re
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from support.oracles.loading import ROOT, environment_for, output_of

from torchdali._cli import doctor, main
from torchdali._runtime.native import LentLibraries


def failing_output(capsys):
    with pytest.raises(SystemExit) as ending:
        main(["doctor"])
    assert ending.value.code == 1
    return capsys.readouterr().out


def test_a_sound_installation(device):
    output = output_of("-m", "torchdali", "doctor", **environment_for(device))
    assert re.search(rf"torch: +{re.escape(torch.__version__)}", output)
    assert re.search(rf"a batch on {device}: +Pixels equal", output)
    assert re.search(r"Video decoding\n.*\n  libnvcuvid: ", output)
    assert ("GPU and driver" in output) >= (device == "cuda")
    assert output.endswith("No problem found.\n") and "\n!" not in output


def test_it_knows_every_extra():
    tomllib = pytest.importorskip("tomllib")
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    del extras["dev"]
    names = {name: [re.match(r"[\w-]+", need)[0] for need in extras[name]] for name in extras}
    assert names == doctor.EXTRAS


def test_a_missing_extra_is_no_problem(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "EXTRAS", {"video": ["numpy", "absent-package"]})
    main(["doctor"])
    line = r"  video: +numpy \S+, no absent-package; to add it: pip install 'torchdali\[video\]'"
    assert re.search(line, capsys.readouterr().out)


def test_a_missing_codec_names_its_fix(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "lend_libraries", lambda: LentLibraries(False, True))
    assert re.search(r"! PNG: .*pip install -U deflate", failing_output(capsys))


@pytest.mark.parametrize(
    ("has_driver", "expected"),
    [(True, r"\nlibnvcuvid: can be loaded$"), (False, r"\n!libnvcuvid: .*DRIVER_CAPABILITIES$")],
)
@pytest.mark.parametrize(("has_gpu", "has_extra"), [(True, True), (True, False), (False, True)])
def test_video_decoding(monkeypatch, has_driver, expected, has_gpu, has_extra):
    """What cannot be loaded is a problem only with both a GPU and the extra."""
    pytest.importorskip("av")
    load = mock.Mock(side_effect=None if has_driver else OSError)
    monkeypatch.setattr(doctor.nvdec, "ctypes", SimpleNamespace(CDLL=load))
    monkeypatch.setattr(doctor, "_installed", lambda package: has_extra and package)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    text = "\n".join(f"{'!' * bad}{name}: {value}" for name, value, bad in doctor._video())
    assert re.match(r"on the host: with PyAV and FFmpeg \S+\n", text)
    is_wanted = has_gpu and has_extra
    assert re.search(expected if is_wanted else expected.replace("!", ""), text)
    assert is_wanted or "!" not in text


def test_a_failing_probe_names_its_fix(monkeypatch, capsys):
    monkeypatch.setattr(doctor.probe, "pillow_pass_order", lambda: None)
    assert re.search(r"! decode and resize: .*install a Pillow wheel", failing_output(capsys))


def test_a_driver_that_is_too_old_does_not_end_the_report(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    output = failing_output(capsys)
    assert re.search(r"! RuntimeError: .*Update the driver", output)
    assert "Extras" in output and "equal to Pillow's" in output
