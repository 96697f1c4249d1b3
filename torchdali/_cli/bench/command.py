"""`torchdali bench`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from torchdali._cli.arguments import positive
from torchdali._cli.bench.contenders import DALI, STOCK, TORCHDALI, dali_is_installed
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import format_table, measure_at_best
from torchdali._cli.bench.pixels import check_pixels
from torchdali._cli.bench.workload import Workload, find_images, generate_folder


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "bench",
        help="compare torchdali with the stock loader and DALI",
        description="Runs the standard training job (RandomResizedCrop(224), flip, normalize) with "
        "torchdali, the stock loader and, if it is installed, DALI.",
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, help="searched for images (default: generated ones)"
    )
    parser.add_argument("--batch-size", type=positive(int), default=256, help="(default: 256)")
    parser.add_argument(
        "--seconds", type=positive(float), default=5.0, help="to time each loader (default: 5)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="(default: cuda, given a GPU)")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="torchdali-bench-") as scratch:
        folder = options.folder or Path(scratch)
        if options.folder is None:
            generate_folder(folder, classes=4, images_per_class=25)
        device = options.device or ("cuda" if torch.cuda.device_count() else "cpu")
        workload = Workload(folder, "train", device, options.batch_size, seconds=options.seconds)
        origin = f"under {folder}" if options.folder else "generated"
        print(
            f"{len(find_images(folder)):,} images {origin}; batch {options.batch_size}; {device}."
        )
        # A CUDA context in this process would count towards every contender's memory.
        print(in_new_process(check_pixels, workload), flush=True)
        contenders = [TORCHDALI, STOCK, *([DALI] if dali_is_installed() else [])]
        progress = tqdm(contenders, "timing", unit="loader", leave=False, disable=None)
        print(format_table([measure_at_best(contender, workload) for contender in progress]))
        if DALI not in contenders:
            print("DALI is not installed; the package's `dali` extra adds it to the comparison.")
