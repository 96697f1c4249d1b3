"""`torchdali doctor`."""

import argparse
import importlib.metadata
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
import torch
import torchvision
from PIL import Image, features

import torchdali
from torchdali._cli.arguments import Commands
from torchdali._cli.bench.pixels import check_pixels
from torchdali._cli.bench.workload import Workload, generate_folder
from torchdali._engine import probe
from torchdali._engine.devices import choose_device, default_threads, usable_cores
from torchdali._engine.video import nvdec
from torchdali._io.cache_folder import cache_folder
from torchdali._io.video.library import av
from torchdali._runtime.native import lend_libraries, ops, require_kernels
from torchdali._tracing.probe import distrusted_steps

# The packages that each extra brings.
EXTRAS = {
    "audio": ["soundfile"],
    "dali": ["nvidia-dali-cuda120"],
    "images": ["tifffile", "imagecodecs"],
    "lmdb": ["lmdb", "protobuf"],
    "lz4": ["lz4"],
    "parquet": ["pyarrow"],
    "stores": ["obstore", "botocore"],
    "tensorflow": ["tensorflow"],
    "video": ["av"],
    "volumes": ["scipy"],
}
_OTHER_BUILDS = {"nvidia-dali-cuda120": "nvidia-dali-cuda130", "tensorflow": "tensorflow-cpu"}
_REPORT_IT = "install a Pillow wheel from PyPI; if that does not help, report this output"


class Finding(NamedTuple):
    name: str
    value: str
    is_problem: bool = False  # Then the value ends with the fix.


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check the installation, and print what a bug report needs",
        description="Prints versions, the GPU, codecs, video decoders, extras and the results of "
        "the probes. It names the fix for each problem, and exits with status 1 if there is one.",
    )
    parser.set_defaults(run=_run)


def _versions() -> Iterator[Finding]:
    yield Finding("torchdali", f"{torchdali.__version__}, in {Path(torchdali.__file__).parent}")
    yield Finding("Python", platform.python_version())
    yield Finding("system", platform.platform())
    yield Finding("torch", f"{torch.__version__}, for CUDA {torch.version.cuda}")
    for name, module in ("torchvision", torchvision), ("Pillow", PIL), ("numpy", np):
        yield Finding(name, module.__version__)


def _machine() -> Iterator[Finding]:
    vectors = torch.backends.cpu.get_cpu_capability()
    yield Finding("cores", f"{usable_cores()}, with {vectors}")
    yield Finding("cache folder", str(cache_folder()))
    if program := shutil.which("nvidia-smi"):
        query = "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"
        answer = subprocess.run([program, *query], capture_output=True, text=True, timeout=60)
        for line in answer.stdout.strip().splitlines():
            yield Finding("GPU and driver", line)
    yield Finding("native library", "with CUDA" if ops().has_cuda() else "for the CPU only")
    device = choose_device(None)
    if device.type == "cuda":
        require_kernels(device)
    yield Finding("device", f"{device}, with {default_threads(device)} threads by default")


def _codecs() -> Iterator[Finding]:
    turbo = features.version_feature("libjpeg_turbo")
    yield Finding("Pillow's JPEG", f"libjpeg-turbo {turbo}" if turbo else "not libjpeg-turbo")
    lent = lend_libraries()
    if lent.libdeflate:
        yield Finding("PNG", "with libdeflate")
    else:
        yield Finding("PNG", "slower without libdeflate; run: pip install -U deflate", True)
    if lent.libwebp:
        yield Finding("WebP", f"with libwebp {features.version_module('webp')}")
    else:
        yield Finding("WebP", "Pillow has no libwebp to share; run: pip install -U pillow", True)
    Image.init()
    others = [name for name in ("AVIF", "BMP", "GIF", "JPEG2000", "TIFF") if name in Image.OPEN]
    yield Finding("through Pillow", ", ".join(others))


def _installed(package: str) -> str | None:
    for name in package, _OTHER_BUILDS.get(package, package):
        for found in importlib.metadata.distributions(name=name):
            return f"{name} {found.version}"
    return None


def _video() -> Iterator[Finding]:
    """What is missing is a problem only for those who have asked for it, and have a use for it."""
    try:
        yield Finding("on the host", f"with PyAV and FFmpeg {av.ffmpeg_version_info}")
    except ImportError as error:
        yield Finding("on the host", str(error), bool(_installed("av")))
    reason = nvdec.why_no_driver()
    is_wanted = bool(_installed("av")) and torch.cuda.is_available()
    yield Finding("libnvcuvid", reason or "can be loaded", bool(reason) and is_wanted)


def _extras() -> Iterator[Finding]:
    for extra, packages in EXTRAS.items():
        found = {package: _installed(package) for package in packages}
        parts = [text or f"no {package}" for package, text in found.items()]
        advice = "" if all(found.values()) else f"; to add it: pip install 'torchdali[{extra}]'"
        yield Finding(extra, ", ".join(parts) + advice)


def _probes() -> Iterator[Finding]:
    if probe.pillow_pass_order() is None:
        outcome = f"{probe.describe_mismatch()}, so nothing is accelerated; {_REPORT_IT}"
        yield Finding("decode and resize", outcome, True)
        return
    yield Finding("decode and resize", "equal to Pillow's")
    if differing := ", ".join(sorted(distrusted_steps())):
        yield Finding("other operations", f"{differing} are left to Pillow; {_REPORT_IT}", True)
    else:
        yield Finding("other operations", "equal to Pillow's")
    device = choose_device(None).type
    with tempfile.TemporaryDirectory(prefix="torchdali-doctor-") as folder:
        generate_folder(Path(folder), classes=2, images_per_class=2)
        yield Finding(f"a batch on {device}", check_pixels(Workload(Path(folder), device=device)))


_SECTIONS: dict[str, Callable[[], Iterator[Finding]]] = {
    "Versions": _versions,
    "Machine": _machine,
    "Codecs": _codecs,
    "Video decoding": _video,
    "Extras": _extras,
    "Probes": _probes,
}


def _findings(section: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """A failure ends its section only, since a broken installation is when this is run."""
    try:
        yield from section()
    except Exception as error:
        yield Finding(type(error).__name__, str(error), True)


def _run(options: argparse.Namespace) -> None:
    problems = set()
    for title, section in _SECTIONS.items():
        print(title)
        for name, value, is_problem in _findings(section):
            print(f"{'!' if is_problem else ' '} {name + ':':20}{value}", flush=True)
            problems |= {value} if is_problem else set()
    if problems:
        raise RuntimeError(f"{len(problems)} problem(s); see the lines that start with '!'")
    print("No problem found.")
