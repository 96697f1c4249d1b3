"""Runs a selection of the tests against OpenCV 4, and the oldest Pillow that pyproject.toml allows.

They go into a temporary folder, so the environment stays as it is. Arguments are for
pytest, in place of the selection.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
OPENCV = "opencv-python-headless<5"
SELECTION = [
    "tests/loader/test_pixels.py",
    "tests/tracing/test_albumentations.py",
    "tests/tracing/test_combining.py",
    "tests/tracing/test_forcing.py",
    "tests/tracing/test_image_stand_ins.py",
    "tests/tracing/test_opencv.py",
    "tests/tracing/test_opencv_rules.py",
    "tests/tracing/test_operations.py::test_chains_of_operations",
    "tests/tracing/test_operations.py::test_exif_orientation",
    "tests/tracing/test_user_patches.py::test_nothing_counts_as_replaced",
]


def main() -> int:
    (version,) = re.findall(r'"pillow>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--target", folder]
        pip = [sys.executable, "-m", "pip", "install", *options, f"pillow=={version}", OPENCV]
        subprocess.run(pip, check=True)
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path}
        check = f"import PIL, cv2; assert all({folder!r} in m.__file__ for m in (PIL, cv2))"
        subprocess.run([sys.executable, "-c", check], env=environment, check=True)
        pytest = [sys.executable, "-m", "pytest", "--quiet", *(sys.argv[1:] or SELECTION)]
        return subprocess.run(pytest, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
