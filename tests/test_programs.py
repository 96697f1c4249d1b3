"""The examples and the command, run as users run them."""

import re

import pytest
from support.images import pillow_pixels, write_folder
from support.loading import ROOT, environment_for, output_of, run_python, torchrun

from torchdali._bench.contenders import dali_is_installed

pytestmark = pytest.mark.large


@pytest.mark.parametrize("ranks", [1, 2])
def test_train_imagenet(ranks, tmp_path, device, free_port):
    write_folder(tmp_path / "train", 16)
    write_folder(tmp_path / "val", 7)
    output = output_of(
        *(torchrun(free_port) if ranks > 1 else []),
        ROOT / "examples" / "train_imagenet.py",
        tmp_path,
        *["--model=resnet18", "--epochs=2", "--batch-size=4", "--image-size=32", "--backend=gloo"],
        **environment_for(device),
    )
    epochs = re.findall(r"epoch (\d): loss [\d.]+ on 16 images.* on 7 images", output)
    assert epochs == ["0", "1"]
    assert re.search(rf"route: +compiled\nsamples: +{32 // ranks}\n", output)


def test_demo(device):
    hidden = environment_for(device)
    output = output_of(ROOT / "examples" / "demo.py", **hidden)
    first, second = map(float, re.findall(r"loss ([\d.]+)", output))
    assert second < first
    assert re.search(r"stock loader +[\d,]+ img/s\n +torchdali +[\d,]+ img/s", output)


def test_bench(folder):
    options = ["--seconds=0.2", "--batch-size=8", "--device=cpu"]
    output = output_of("-m", "torchdali", "bench", folder, *options)
    assert "Pixels equal Pillow's and torchvision's on 23 files" in output
    measured = re.findall(r"^(\w+) +[\d,]+ +[\d.]+x", output, re.MULTILINE)
    assert measured == ["torchdali", "stock", *["DALI"] * dali_is_installed()]


def test_bench_names_a_folder_without_images(tmp_path):
    result = run_python("-m", "torchdali", "bench", tmp_path)
    assert result.returncode == 1
    assert result.stderr.endswith(f"torchdali: no images found under {tmp_path}\n")


UNEDITED = """
import sys
{first_import}
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms as t

def work(who, root):
    folder = datasets.ImageFolder(root, t.Compose([t.CenterCrop(8), t.ToTensor()]))
    loader = DataLoader(folder, batch_size=4, num_workers=1)
    images, labels = next(iter(loader))
    (features,) = next(iter(DataLoader(TensorDataset(torch.zeros(4, 3, 2, 2)), 2, num_workers=1)))
    assert isinstance(loader, torch.utils.data.dataloader.DataLoader)
    devices = [tensor.device.type for tensor in (images, labels, features)]
    sys.stdout.write(f"{{who}} {{loader.report().route}} {{' '.join(devices)}}\\n")

if __name__ == "__main__":
    assert sys.argv[2:] == ["--help", "-x"], sys.argv
    work("main", sys.argv[1])
    if {spawn}:
        torch.multiprocessing.spawn(work, (sys.argv[1],))
"""


@pytest.mark.parametrize("first_import", ["", "import torchdali", "import torchvision"])
def test_run_under_torchrun_or_after_other_imports(first_import, folder, tmp_path, free_port):
    script = tmp_path / "script.py"
    script.write_text(UNEDITED.format(first_import=first_import, spawn=False))
    launcher = [*torchrun(free_port), "-m"] if first_import == "" else ["-m"]
    output = output_of(
        *launcher, "torchdali", "run", script, folder, "--help", "-x", CUDA_VISIBLE_DEVICES=""
    )
    assert output.splitlines() == ["main compiled cpu cpu cpu"] * (2 if first_import == "" else 1)


def test_run_reaches_spawned_children_and_moves_only_images(folder, tmp_path, device):
    script = tmp_path / "script.py"
    script.write_text(UNEDITED.format(first_import="", spawn=True))
    hidden = environment_for(device)
    output = output_of("-m", "torchdali", "run", script, folder, "--help", "-x", **hidden)
    assert output.splitlines() == [f"{who} compiled {device} cpu cpu" for who in ("main", 0)]


def test_preview(folder, tmp_path):
    sheet = tmp_path / "sheet.png"
    output_of("-m", "torchdali", "preview", folder, "-o", sheet, "--count=30", "--size=20")
    pixels = pillow_pixels(sheet)
    assert pixels.shape == (5 * 22 + 2, 6 * 22 + 2, 3)
    assert len(pixels.unique()) > 200
