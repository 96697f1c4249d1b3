"""Unedited scripts under `torchdali run`, in real processes."""

import json
import re
import textwrap

import pytest
from support.oracles.loading import environment_for, output_of, run_python, torchrun

pytestmark = pytest.mark.large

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
@pytest.mark.slow
def test_run_under_torchrun_or_after_other_imports(first_import, folder, tmp_path, free_port):
    script = tmp_path / "script.py"
    script.write_text(UNEDITED.format(first_import=first_import, spawn=False))
    launcher = [*torchrun(free_port), "-m"] if first_import == "" else ["-m"]
    output = output_of(
        *launcher, "torchdali", "run", script, folder, "--help", "-x", CUDA_VISIBLE_DEVICES=""
    )
    assert output.splitlines() == ["main compiled cpu cpu cpu"] * (2 if first_import == "" else 1)


@pytest.mark.slow
def test_run_reaches_spawned_children_and_moves_only_images(folder, tmp_path, device):
    script = tmp_path / "script.py"
    script.write_text(UNEDITED.format(first_import="", spawn=True))
    hidden = environment_for(device)
    output = output_of("-m", "torchdali", "run", script, folder, "--help", "-x", **hidden)
    assert output.splitlines() == [f"{who} compiled {device} cpu cpu" for who in ("main", 0)]


START = """
import gc, sys, torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms as t

def images(*steps):
    return datasets.ImageFolder(sys.argv[1], t.Compose([*steps, t.ToTensor()]))
"""


@pytest.fixture
def run(folder, tmp_path):
    """Returns the process, its lines from torchdali, and the loaders of its report."""

    def run(source, *options, launcher=(), device="cpu"):
        (tmp_path / "job.py").write_text(START + textwrap.dedent(source))
        command = ["-m", "torchdali", "run", "--report", tmp_path / "report.json", *options]
        result = run_python(
            *launcher, *command, tmp_path / "job.py", folder, **environment_for(device)
        )
        lines = re.findall(r"^torchdali: (.*)", result.stderr, re.MULTILINE)
        report = json.loads((tmp_path / "report.json").read_text())
        assert (report["format"], report["version"]) == ("torchdali.report", 1)
        return result, [re.sub(r"[\d.]+ s\b", "T", line) for line in lines], report["loaders"]

    return run


def test_a_module_gets_our_loader():
    code = "import torch.utils.data as data; print(data.DataLoader.__module__)"
    output = output_of("-m", "torchdali", "run", "-m", "timeit", "-n1", "-r1", "-s", code)
    assert output.startswith("torchdali.")


def test_each_used_loader_gets_a_line_when_the_script_fails(run):
    source = """
    torch.set_num_threads(1)

    class Nested(TensorDataset):
        def __getitem__(self, index):
            return next(iter(DataLoader(range(2))))

    unused = DataLoader(images())
    kept = DataLoader(images(t.RandomResizedCrop(8)), 5)
    list(kept), list(kept)
    batches = iter(DataLoader(images(t.CenterCrop(8), t.Lambda(lambda image: image)), 5))
    gc.collect()
    list(batches)
    del batches
    list(DataLoader(Nested(torch.zeros(4)), num_workers=1))
    fork = torch.multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: list(DataLoader(range(5))))
    child.start(), child.join()
    gc.collect()
    raise RuntimeError("Expected all tensors to be on the same device")
    """
    result, lines, loaders = run(source)
    assert result.returncode == 1 and "--device cpu" not in result.stderr
    of_child, first, second, third, crops = lines
    assert of_child.startswith("loader 1 (range)")
    assert first == "loader 1 (ImageFolder): 46 of 46 images accelerated, compiled route, waited T"
    assert re.match(r"loader 2 .*: 23 of 23 images accelerated, traced route.*Lambda", second)
    assert re.match(r"loader 3 \(Nested\): 0 of 0 images .* stock route.*no image", third)
    assert "not the stock loader's; `--route traced`" in crops
    assert [(row["samples"], row["own_random_draws"], row["rank"]) for row in loaders] == [
        (5, False, None),
        (46, True, None),
        (23, False, None),
        (4, False, None),
    ]


@pytest.mark.slow
def test_two_ranks_share_the_options_and_the_report(run, free_port, tmp_path):
    stale = {"format": "torchdali.report", "version": 1, "loaders": [{"rank": 7}]}
    (tmp_path / "report.json").write_text(json.dumps(stale))
    source = """
    torch.distributed.init_process_group("gloo")
    dataset = images(t.RandomResizedCrop(8))
    sampler = torch.utils.data.DistributedSampler(dataset)
    list(DataLoader(dataset, 4, sampler=sampler, num_workers=1))
    torch.distributed.destroy_process_group()
    sys.exit(0)
    """
    result, lines, loaders = run(source, "--route=traced", launcher=torchrun(free_port))
    assert result.returncode == 0, result.stderr
    assert sorted(lines) == [
        f"rank {rank}: loader 1 (ImageFolder): 12 of 12 images accelerated, traced route, waited T"
        for rank in (0, 1)
    ]
    assert [(row["rank"], row["accelerated"]) for row in loaders] == [(0, 12), (1, 12)]


HOST_USES = {
    "numpy": "batch.numpy()",
    "model": "torch.nn.Conv2d(3, 1, 1)(batch)",
    "constant": "batch - torch.zeros(3, 1, 1)",
}


@pytest.mark.gpu
@pytest.mark.parametrize("use", HOST_USES)
def test_using_images_on_the_host_gets_a_note(use, run):
    source = f"for batch, _ in DataLoader(images(t.CenterCrop(8)), 23): {HOST_USES[use]}"
    result, lines, _ = run(source, device="cuda")
    assert result.returncode == 1 and "--device cpu" in lines[0]
    assert "accelerated on the GPU" in lines[1]


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["compiled", "traced"])
def test_the_notes_advice_works(route, run):
    source = f"""
    for batch, _ in DataLoader(images(t.CenterCrop(8)), 23): {", ".join(HOST_USES.values())}
    assert not torch.cuda.is_initialized()
    torch.zeros(1).cuda().numpy()
    """
    result, _, [loader] = run(source, "--device=cpu", f"--route={route}", device="cuda")
    assert "can't convert cuda" in result.stderr and "--device cpu" not in result.stderr
    assert (loader["accelerated"], loader["on_gpu"]) == (23, False)


@pytest.mark.gpu
def test_a_named_gpu_takes_only_the_images(run):
    source = """
    for dataset in images(t.CenterCrop(8)), images(t.CenterCrop(8), lambda image: image):
        print(*(part.device for part in next(iter(DataLoader(dataset, 2)))))
    print(next(iter(DataLoader(range(2)))).device)
    """
    result, _, _ = run(source, "--device=cuda:0", device="cuda")
    assert result.stdout.splitlines() == ["cuda:0 cpu", "cuda:0 cpu", "cpu"]
