"""The benchmarks that need no GPU, at sizes too small to time anything."""

import re
import runpy

import pytest
import timm
import torch
from support.loading import ROOT, output_of, run_python

BENCHMARKS = ROOT / "benchmarks"


def test_the_chart_shows_the_figures_of_the_docs():
    figures = runpy.run_path(BENCHMARKS / "chart.py")["read_figures"]()
    drawn = re.findall(r">([\d,]+)</text>", (ROOT / "docs" / "speed.svg").read_text())
    assert drawn == figures, "run benchmarks/chart.py"


@pytest.mark.large
def test_training_on_the_traced_route_gives_the_stock_losses(folder, tmp_path):
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "weights.pth")
    options = ["--epochs=2", "--repeats=1", "--batch-size=7", "--size=32", "--workers=2"]
    result = run_python(
        BENCHMARKS / "fine_tune.py",
        *[folder, "--weights", tmp_path / "weights.pth", *options],
        CUDA_VISIBLE_DEVICES="",
    )
    assert "traced: 6 of 6 losses equal" in result.stdout, result.stdout + result.stderr


@pytest.mark.large
def test_compare_on_a_web_mix(folder):
    options = ["--scenarios=cpu-web-mix", "--copies=2", "--seconds=0.1", "--no-peers"]
    output = output_of(BENCHMARKS / "compare.py", folder, *options)
    assert "on 23 files, of which 0 took the Pillow path" in output
    assert re.search(r"torchdali +[\d,]+ +1.00x", output)
