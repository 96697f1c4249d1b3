"""Builds the last commit's sdist and wheel into dist/, and tries each way to install it.

The wheel, the sdist and a git URL each go into a new environment outside the checkout, which
borrows this one's dependencies, and run the standard training job on the CPU against the stock
loader. It compiles three times, so it is for releases and not for CI.
"""

import os
import shutil
import site
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_WHEEL_BYTES = 50_000_000
SETTINGS = ("PYTHONPATH", "TORCH_CUDA_ARCH_LIST", "TORCHDALI_CPU_ONLY")
JOB = """
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

import torchdali
from torchdali._runtime.native import ops

assert Path(torchdali.__file__).is_relative_to(sys.prefix), torchdali.__file__
assert ops().has_cuda(), "it was built without CUDA"
for number in range(16):
    Path(f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(number).integers(256, size=(30, 40, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((400, 300)).save(f"images/{number % 2}/{number}.jpg")


def epoch(loader_class, *steps, **arguments):
    transform = T.Compose([*steps, T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)])
    loader = loader_class(ImageFolder("images", transform), batch_size=8, **arguments)
    return loader, torch.cat([images for images, _ in loader])


training = T.RandomResizedCrop(224), T.RandomHorizontalFlip()
loader, images = epoch(torchdali.DataLoader, *training, shuffle=True, device="cpu")
assert images.shape == (16, 3, 224, 224) and loader.report().route == "compiled"
validation = T.Resize(256), T.CenterCrop(224)
ours = epoch(torchdali.DataLoader, *validation, device="cpu")[1]
assert torch.equal(ours, epoch(torch.utils.data.DataLoader, *validation)[1])
assert callable(torchdali.fn.readers.file)
"""


def run(*command: str | Path, cwd: Path, **variables: str) -> None:
    environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    subprocess.run(command, cwd=cwd, env=environment | variables, check=True)


def build(clone: Path) -> tuple[Path, Path]:
    """The wheel is built from the sdist, in isolation and with the default architectures."""
    dist = clone / "dist"
    make_sdist = "from setuptools import build_meta; build_meta.build_sdist('dist')"
    run(sys.executable, "-c", make_sdist, cwd=clone)
    (sdist,) = dist.glob("*.tar.gz")
    run(sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", sdist, cwd=dist)
    (wheel,) = dist.glob("*.whl")
    return sdist, wheel


def check_wheel(wheel: Path, clone: Path) -> None:
    size = wheel.stat().st_size
    assert "-py3-none-" in wheel.name, f"{wheel.name} is tied to a Python version"
    assert size < MOST_WHEEL_BYTES, f"{wheel.name} has {size:,} bytes"
    sources = [*clone.glob("torchdali/**/*.py"), *clone.glob("torchdali/**/*.pyi")]
    wanted = {"torchdali/py.typed", *(str(path.relative_to(clone)) for path in sources)}
    with zipfile.ZipFile(wheel) as archive:
        lacking = wanted - set(archive.namelist())
    assert not lacking, f"{wheel.name} lacks {sorted(lacking)}"
    print(f"ok: {wheel.name}, {size / 1e6:.1f} MB", flush=True)


def check_install(target: str | Path, folder: Path, clone: Path) -> None:
    venv.create(folder, with_pip=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = folder / "bin" / "python"
    pip = python, "-m", "pip", "install", "--quiet"
    if not str(target).endswith(".whl"):
        run(*pip, "setuptools>=77", cwd=folder)
        run(python, "setup.py", "--quiet", "install_nvcc", cwd=clone)
    # The lending environment may have a torchdali of its own.
    alone = "--no-build-isolation", "--no-deps", "--ignore-installed", "--no-cache-dir"
    run(*pip, *alone, target, cwd=folder, TORCH_CUDA_ARCH_LIST="9.0")
    run(python, "-c", JOB, cwd=folder)
    run(folder / "bin" / "torchdali", "check", "images", "--device", "cpu", cwd=folder)
    print(f"ok: {target}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        clone = Path(temporary, "clone")
        run("git", "clone", "--quiet", ROOT, clone, cwd=ROOT)
        sdist, wheel = build(clone)
        shutil.copytree(wheel.parent, ROOT / "dist", dirs_exist_ok=True)
        check_wheel(wheel, clone)
        for name, target in {"wheel": wheel, "sdist": sdist, "git": f"git+file://{clone}"}.items():
            check_install(target, Path(temporary, name), clone)


if __name__ == "__main__":
    main()
