"""Runs programs that are written node by node."""

import io

import numpy as np
import torch
from PIL import Image

from torchdali._engine.engine import Engine
from torchdali._engine.outputs import SeparateBytes
from torchdali._engine.probe import pillow_pass_order
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import InMemory
from torchdali._program.programs import Program, Programs, identity_table


def noise(size, seed=0, format="JPEG", **options):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decoded(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def run_programs(files, starts, chains, device="cpu"):
    """Each chain starts with the file of that number, or with none if it is negative."""
    programs = Programs([Program([chain], identity_table()) for chain in chains])
    rows = programs.rows(range(len(chains)))
    rows[:, 0] = starts
    sources = [InMemory(np.frombuffer(file, np.uint8), f"file {n}") for n, file in enumerate(files)]
    engine = Engine(torch.empty(0, device=device).device, threads=2)
    engine.add(Recipe(sources, programs, rows, SeparateBytes(), pillow_pass_order()))
    return [image.cpu().numpy() for image in engine.take().images]
